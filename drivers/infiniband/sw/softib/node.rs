// SPDX-License-Identifier: GPL-2.0

//! A node of the fabric: the state machine of an HCA or of a switch, behind one mutex.
//!
//! Its data path runs in [turns](turn), on whichever thread [`softib_sched`] picks. Its control path,
//! here, waits for the mutex.

mod drain;
pub(crate) mod hca;
pub(crate) mod switch;
mod transceiver;
mod transceivers;
mod turn;
mod workers;

pub(crate) use transceiver::{Neighbour, Plug, Transceiver};
pub(crate) use turn::ring_doorbell;
pub(crate) use workers::Workers;

use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use softib_abi::PollHint;
use softib_link::Link;
use softib_mgmt::Identity;
use softib_os::{
    context::{NoIo, NoPreempt},
    pages::SharedPages,
    task,
    work::Work,
};
use softib_sched::{Backlog, NodeState, Notice, Role, Run, Schedulable};
use softib_time::Instant;
use softib_wire::Lid;
use transceivers::Transceivers;

/// The protocol state of an HCA or of a switch. Ports are counted from 1.
pub(crate) trait Engine: Send + Unpin + 'static {
    fn identity(&self) -> &Identity;

    /// Lends `f` a port's link, if there is such a port.
    fn with_link(&mut self, port: u8, f: impl FnOnce(&mut Link));

    fn lid(&self, port: u8) -> Lid;

    /// Does a bounded amount of work without sleeping, in a fabric that has `drained` since that time.
    fn step(&mut self, now: Instant, drained: Instant, transceivers: &mut Transceivers) -> Step;

    /// What waits in its queues and its ports' cables, which it tells of `notice`.
    fn survey(&self, transceivers: &mut Transceivers, notice: &Notice) -> Backlog;

    /// When to step again if nothing else happens.
    fn deadline(&self, transceivers: &Transceivers) -> Option<Instant>;

    /// How many completions it has made.
    fn completions(&self) -> u64 {
        0
    }
}

/// What is left after [`Engine::step`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Step {
    /// Whether more could be done at once.
    more: bool,
    /// Whether a timer that has run out waits for the fabric to drain.
    awaits_drain: bool,
}

struct State<E> {
    engine: E,
    transceivers: Transceivers,
    last_step: Step,
}

/// What a [`Node`] holds.
#[pin_data]
pub(crate) struct Core<E> {
    schedule: NodeState,
    /// Where the processes of an HCA read [`NodeState::wants_poller`].
    poll_hint: Option<PollHint<SharedPages>>,
    workers: Arc<Workers>,
    #[pin]
    state: Mutex<State<E>>,
}

/// An HCA or a switch.
pub(crate) type Node<E> = Work<Core<E>, { workers::ITEMS }>;

/// A reference to a node of either kind.
pub(crate) type NodeRef = Arc<dyn AnyNode>;

/// Creates a node with no cables.
pub(crate) fn new<E: Engine>(
    workers: &Arc<Workers>,
    engine: E,
    poll_hint: Option<SharedPages>,
) -> Result<Arc<Node<E>>> {
    let transceivers = Transceivers::new(engine.identity().ports())?;
    let core = try_pin_init!(Core::<E> {
        schedule: NodeState::default(),
        poll_hint: poll_hint.map(PollHint),
        workers: workers.clone(),
        state <- new_mutex!(State { engine, transceivers, last_step: Step::default() }),
    });
    Work::new(workers.queues(), core)
}

/// The control path of a node. Each method waits for the node, and so may sleep.
pub(crate) trait Control<E> {
    /// Lends the engine to `f`, which gives it no work.
    fn control<R: Send>(&self, f: impl FnOnce(&mut E) -> R + Send) -> R;

    /// Lends the engine to `f`, and has a worker follow up.
    fn change<R: Send>(&self, f: impl FnOnce(&mut E) -> R + Send) -> R;

    /// Lends the engine to `f`, and follows up before returning. Consumers' handlers run meanwhile, so
    /// this is for system calls and workers only.
    fn change_and_run<R: Send>(&self, f: impl FnOnce(&mut E) -> R + Send) -> R;
}

impl<E: Engine> Control<E> for Node<E> {
    fn control<R: Send>(&self, f: impl FnOnce(&mut E) -> R + Send) -> R {
        locked(self, false, f)
    }

    fn change<R: Send>(&self, f: impl FnOnce(&mut E) -> R + Send) -> R {
        let result = self.control(f);
        self.wake();
        result
    }

    fn change_and_run<R: Send>(&self, f: impl FnOnce(&mut E) -> R + Send) -> R {
        locked(self, true, f)
    }
}

/// Lends the engine to `f`, and then takes a turn if `runs`.
fn locked<E: Engine, R: Send>(node: &Node<E>, runs: bool, f: impl FnOnce(&mut E) -> R + Send) -> R {
    let (mut f, mut result) = (Some(f), None);
    with_state(node, runs, &mut |state| {
        result = f.take().map(|f| f(&mut state.engine))
    });
    result.expect("`with_state` calls its closure")
}

/// Calls `f` once, under the node's lock. A task of low priority could sit on the lock for seconds
/// without a CPU, so a worker takes it on that task's behalf.
fn with_state<E: Engine>(node: &Node<E>, runs: bool, f: &mut (dyn FnMut(&mut State<E>) + Send)) {
    let mut call = || {
        let _no_io = NoIo::enter();
        let mut state = node.state.lock();
        f(&mut state);
        if runs {
            return turn::run(node, Role::Worker, Some(state), NoPreempt::enter());
        }
        drop(state);
        if node.schedule.missed_request() {
            node.wake();
        }
    };
    match task::is_low_priority() {
        true => node.workers.normal.call(&mut call),
        false => call(),
    }
}

/// One port of a locked node.
pub(crate) struct Port<'a> {
    pub(crate) lid: Lid,
    pub(crate) link: &'a mut Link,
    pub(crate) transceiver: &'a mut Transceiver,
}

/// What HCAs and switches have in common.
pub(crate) trait AnyNode: Send + Sync {
    fn schedule(&self) -> &NodeState;

    /// Takes a turn as part of `run` if the node is free, and returns whether it needs another.
    fn try_turn(&self, run: &mut Run<'_, NodeRef>) -> Option<bool>;

    /// Sees to it that the node gets a turn. Callable in any context.
    fn wake(&self);

    /// Has a worker busy-poll the node, if a CPU is idle.
    fn offer_to_idle_cpu(&self, now: Instant);

    /// Takes a turn for a pass of a [drain](softib_sched::Drain), and returns what is left. May sleep.
    fn survey(&self, notice: &Notice) -> Backlog;

    /// Ends the node's workers for good. Call this once it has no cables.
    fn halt(&self);

    fn identity(&self) -> Identity;

    /// Lends `visit` a port, if the node has it. Use `with_port`.
    fn visit_port(&self, port: u8, visit: &mut (dyn FnMut(Port<'_>) + Send));
}

impl dyn AnyNode {
    /// Lends `f` a port, or fails if the node lacks it.
    pub(crate) fn with_port<R: Send>(
        &self,
        port: u8,
        f: impl FnOnce(Port<'_>) -> R + Send,
    ) -> Result<R> {
        let (mut f, mut result) = (Some(f), None);
        self.visit_port(port, &mut |port| result = f.take().map(|f| f(port)));
        result.ok_or(ENODEV)
    }
}

impl Schedulable for dyn AnyNode {
    #[inline]
    fn schedule_state(&self) -> &NodeState {
        self.schedule()
    }
}

impl<E: Engine> AnyNode for Node<E> {
    fn schedule(&self) -> &NodeState {
        &self.schedule
    }

    fn try_turn(&self, run: &mut Run<'_, NodeRef>) -> Option<bool> {
        Some(turn::take(self, self.state.try_lock()?, run))
    }

    fn wake(&self) {
        workers::wake(self);
    }

    fn offer_to_idle_cpu(&self, now: Instant) {
        workers::offer_to_idle_cpu(self, now);
    }

    fn survey(&self, notice: &Notice) -> Backlog {
        self.change_and_run(|_| ());
        let mut backlog = Backlog::default();
        with_state(self, false, &mut |state| {
            backlog = state.engine.survey(&mut state.transceivers, notice);
            backlog.is_busy |= state.last_step.more;
            backlog.awaits_drain = state.last_step.awaits_drain;
        });
        backlog
    }

    fn halt(&self) {
        self.stop();
        // A run that met the node through a cable must not be the one to free it: it cannot sleep.
        NoPreempt::synchronize();
    }

    fn identity(&self) -> Identity {
        self.control(|engine| engine.identity().clone())
    }

    fn visit_port(&self, port: u8, visit: &mut (dyn FnMut(Port<'_>) + Send)) {
        with_state(self, false, &mut |state| {
            let State {
                engine,
                transceivers,
                ..
            } = state;
            let lid = engine.lid(port);
            transceivers.change(port, |transceiver| {
                engine.with_link(port, |link| {
                    visit(Port {
                        lid,
                        link,
                        transceiver,
                    })
                });
            });
        });
    }
}
