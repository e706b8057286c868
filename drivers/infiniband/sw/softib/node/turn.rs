// SPDX-License-Identifier: GPL-2.0

//! Taking turns: carrying out the scheduler's decisions on the current thread.

use super::{
    drain::Drainer, AnyNode, Core, Engine, Neighbour, Node, NodeRef, State, Step, Transceivers,
};
use kernel::sync::MutexGuard;
use softib_mgmt::PortSet;
use softib_os::{context::NoPreempt, task};
use softib_sched::{spin_for_lock, Cpu, Decision, Role, Run, Target};
use softib_time::Instant;

struct ThisCpu;

impl Cpu for ThisCpu {
    #[inline]
    fn now(&self) -> Instant {
        softib_os::now()
    }

    #[inline]
    fn should_yield(&self) -> bool {
        task::should_yield()
    }

    #[inline]
    fn is_otherwise_idle(&self) -> bool {
        task::has_cpu_to_itself()
    }
}

/// Gives a node work from a system call, and follows it through the fabric without ever sleeping:
/// by `answer` if the node is free, and else by `leave_note` for whoever takes its next turn.
/// `answer` says whether it found any work.
#[inline]
pub(crate) fn ring_doorbell<E: Engine>(
    node: &Node<E>,
    answer: impl FnOnce(&mut E) -> bool,
    leave_note: impl FnOnce(),
) {
    if !NoPreempt::IS_EFFECTIVE && task::is_low_priority() {
        leave_note();
        return node.wake();
    }
    let scope = NoPreempt::enter();
    let Some(mut state) = spin_for_lock(&ThisCpu, || node.state.try_lock()) else {
        leave_note();
        return run(node, Role::Poster, None, scope);
    };
    let role = match answer(&mut state.engine) {
        true => Role::Poster,
        false => Role::Poller,
    };
    run(node, role, Some(state), scope);
}

/// Does all that the scheduler asks of a thread that has come for `origin`, and may hold it already.
pub(super) fn run<E: Engine>(
    origin: &Node<E>,
    role: Role,
    locked: Option<MutexGuard<'_, State<E>>>,
    _scope: NoPreempt,
) {
    let mut run = Run::new(&origin.schedule, role);
    if let Some(state) = locked {
        let again = take(origin, state, &mut run);
        run.turn_taken(Target::Origin, again);
    }
    loop {
        match run.next(&ThisCpu) {
            Decision::Turn(target) => {
                let again = match &target {
                    Target::Origin => origin.try_turn(&mut run),
                    Target::Other(node) => node.try_turn(&mut run),
                };
                if let Some(again) = again {
                    run.turn_taken(target, again);
                }
            }
            Decision::Wake(Target::Origin) => origin.wake(),
            Decision::Wake(Target::Other(node)) => node.wake(),
            Decision::WakeAt(time) => origin.expire_by(time),
            Decision::Spin => {}
            Decision::Done => return origin.update_poll_hint(),
        }
    }
}

/// Steps the engine once and unlocks it. Returns whether it needs another turn.
pub(super) fn take<E: Engine>(
    node: &Node<E>,
    mut state: MutexGuard<'_, State<E>>,
    run: &mut Run<'_, NodeRef>,
) -> bool {
    node.schedule.begin_turn();
    let State {
        engine,
        transceivers,
        last_step,
    } = &mut *state;
    let (now, drainer) = (softib_os::now(), &node.workers.drainer);
    transceivers.begin_turn(PortSet::from_bits(node.schedule.take_arrivals()));
    let mut is_asked_to_drain = false;
    for port in transceivers.remote().iter() {
        if let Some(transceiver) = transceivers.get_mut(port) {
            if let Some(event) = transceiver.poll(now) {
                engine.with_link(port, |link| transceiver.handle(link, event));
            }
            is_asked_to_drain |= transceiver.is_asked_to_drain();
        }
    }
    let step = engine.step(now, drainer.drained(), transceivers);
    let more =
        step.more || !transceivers.due().is_empty() || !sleep(node, engine, transceivers, now);
    *last_step = Step { more, ..step };
    if step.awaits_drain || is_asked_to_drain {
        Drainer::request(drainer);
    }
    transceivers.end_turn(
        |Neighbour {
             node: neighbour,
             port,
         },
         traffic| {
            neighbour.schedule().note_arrival(*port);
            if traffic.is_bulk() {
                for end in [node, &**neighbour] {
                    if run.note_bulk(end.schedule(), traffic, now) {
                        end.offer_to_idle_cpu(now);
                    }
                }
            }
            if run.enqueue(neighbour, traffic).is_err() {
                neighbour.wake();
            }
        },
    );
    node.schedule.end_turn(now, engine.completions());
    drop(state);
    node.update_poll_hint();
    more || node.schedule.missed_request()
}

/// Sets the timer of a node that has run out of work. Returns false if a cable has more after all.
#[inline]
fn sleep<E: Engine>(
    node: &Node<E>,
    engine: &E,
    transceivers: &mut Transceivers,
    now: Instant,
) -> bool {
    let cables = (transceivers.remote().iter())
        .filter_map(|port| transceivers.get_mut(port)?.sleep(now))
        .min();
    if cables.is_some_and(|deadline| deadline <= now) {
        return false;
    }
    if let Some(deadline) = Instant::earlier(cables, engine.deadline(transceivers)) {
        node.expire_by(deadline);
    }
    true
}

impl<E> Core<E> {
    #[inline]
    pub(super) fn update_poll_hint(&self) {
        if let Some(hint) = &self.poll_hint {
            hint.follow(|| self.schedule.wants_poller());
        }
    }
}
