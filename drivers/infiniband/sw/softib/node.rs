// SPDX-License-Identifier: GPL-2.0

//! A node of the fabric: a state machine behind one mutex, and the ways in which it gets to run.
//!
//! Whoever gives a node work asks it for a *turn*. If another thread holds the node, the request is
//! left in `wanted`, which every holder checks after unlocking. So no turn ever waits for a lock.

pub(crate) mod hca;
mod inline;
mod relay;
mod stay;
pub(crate) mod switch;

pub(crate) use inline::run;

use crate::socket::Socket;
use core::sync::atomic::{fence, AtomicBool, Ordering::SeqCst};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex, MutexGuard},
};
use relay::Relay;
use softib_link::Link;
use softib_mgmt::Identity;
use softib_os::{
    context::NoIo,
    worker::{Job, Queue, Worker},
};
use softib_wire::Lid;
use stay::{Company, Stay};

/// The protocol state of an HCA or of a switch. Ports are counted from 1, and `sockets` from 0.
pub(crate) trait Engine: Send + Unpin + 'static {
    fn identity(&self) -> &Identity;

    /// Lends `f` a port's link, if there is such a port.
    fn with_link(&mut self, port: u8, f: impl FnOnce(&mut Link));

    fn lid(&self, port: u8) -> Lid;

    /// Does a bounded amount of work, and returns whether more could be done at once.
    fn step(&mut self, now: u64, sockets: &mut [Socket]) -> bool;

    /// When to step again if nothing else happens.
    fn deadline(&self, sockets: &[Socket]) -> Option<u64>;

    /// Has its completions ask the processes that poll them to run the node, or not.
    fn set_busy(&mut self, _busy: bool) {}

    /// How many completions it has made.
    fn completions(&self) -> u64 {
        0
    }
}

struct State<E> {
    engine: E,
    sockets: KVec<Socket>,
}

/// What a [`Node`] holds.
#[pin_data]
pub(crate) struct Core<E> {
    wanted: AtomicBool,
    company: Company,
    #[pin]
    state: Mutex<State<E>>,
}

impl<E: Engine> Job for Core<E> {
    fn run(node: &Node<E>) {
        Relay::run(node, |relay| node.turn(relay));
    }

    fn run_spare(node: &Node<E>) {
        if let Some(stay) = Stay::begin(node) {
            stay.while_spare();
        }
    }

    #[inline]
    fn delegate(&self) -> bool {
        self.wanted.store(true, SeqCst);
        self.company.is_present()
    }
}

/// An HCA or a switch.
pub(crate) type Node<E> = Worker<Core<E>>;

/// A reference to a node of either kind.
pub(crate) type NodeRef = Arc<dyn AnyNode>;

/// Creates a node with no cables.
pub(crate) fn new<E: Engine>(queue: &Arc<Queue>, engine: E) -> Result<Arc<Node<E>>> {
    let mut sockets = KVec::new();
    for _ in 0..engine.identity().ports() {
        sockets.push(Socket::new()?, GFP_KERNEL)?;
    }
    let core = try_pin_init!(Core::<E> {
        wanted: AtomicBool::new(false),
        company: Company::default(),
        state <- new_mutex!(State { engine, sockets }),
    });
    Worker::new(queue, core)
}

/// The control path of a node. Each method waits for the node, and so may sleep.
pub(crate) trait Control<E> {
    /// Lends the engine to `f`, which gives it no work.
    fn control<R>(&self, f: impl FnOnce(&mut E) -> R) -> R;

    /// Lends the engine to `f`, and has the worker follow up.
    fn change<R>(&self, f: impl FnOnce(&mut E) -> R) -> R;

    /// Lends the engine to `f`, and follows up on this thread. Consumers' handlers run meanwhile, so
    /// this is for system calls only.
    fn change_and_run<R>(&self, f: impl FnOnce(&mut E) -> R) -> R;
}

impl<E: Engine> Control<E> for Node<E> {
    fn control<R>(&self, f: impl FnOnce(&mut E) -> R) -> R {
        with_state(self, |state| f(&mut state.engine))
    }

    fn change<R>(&self, f: impl FnOnce(&mut E) -> R) -> R {
        let result = self.control(f);
        self.wake();
        result
    }

    fn change_and_run<R>(&self, f: impl FnOnce(&mut E) -> R) -> R {
        let result = self.control(f);
        let state = self.state.lock();
        Relay::run(self, |relay| take_turn(self, state, relay));
        result
    }
}

fn with_state<E: Engine, R>(node: &Node<E>, f: impl FnOnce(&mut State<E>) -> R) -> R {
    let result = {
        let _no_io = NoIo::enter();
        f(&mut node.state.lock())
    };
    if is_wanted(node) {
        node.wake();
    }
    result
}

/// Call this after unlocking: either it sees a request, or the requester got the lock.
#[inline]
fn is_wanted<E: Engine>(node: &Node<E>) -> bool {
    fence(SeqCst);
    node.wanted.load(SeqCst)
}

/// Steps the engine once and unlocks it. Returns whether it needs another turn.
fn take_turn<E: Engine>(
    node: &Node<E>,
    mut state: MutexGuard<'_, State<E>>,
    relay: &mut Relay,
) -> bool {
    node.wanted.store(false, SeqCst);
    let State { engine, sockets } = &mut *state;
    let now = softib_os::now();
    for (port, socket) in (1..).zip(&mut *sockets) {
        if let Some(event) = socket.poll(now) {
            engine.with_link(port, |link| socket.follow(link, event));
        }
    }
    engine.set_busy(node.company.is_busy());
    let mut more = engine.step(now, sockets);
    for remote in sockets.iter_mut().filter_map(Socket::remote) {
        more = more || !remote.sleep();
        if let Some(deadline) = remote.endpoint().deadline() {
            node.wake_by(deadline);
        }
    }
    if let Some(deadline) = engine.deadline(sockets).filter(|_| !more) {
        node.wake_by(deadline);
    }
    for (peer, load) in sockets.iter_mut().filter_map(Socket::take_loaded_peer) {
        relay.note_load(node, load, now);
        relay.note_load(&**peer, load, now);
        relay.add(peer);
    }
    if let Some(deadline) = node.company.note_step(now, engine.completions()) {
        node.wake_by(deadline);
    }
    drop(state);
    more || is_wanted(node)
}

/// One port of a locked node.
pub(crate) struct Port<'a> {
    pub(crate) lid: Lid,
    pub(crate) link: &'a mut Link,
    pub(crate) socket: &'a mut Socket,
}

/// What HCAs and switches have in common.
pub(crate) trait AnyNode: Send + Sync {
    /// Takes one turn unless another thread will. Returns whether the node needs another.
    fn turn(&self, relay: &mut Relay) -> bool;

    /// Has the worker take a turn. Callable in any context.
    fn schedule(&self);

    /// Notes that the node is busy, and finds it a CPU if `needs_cpu`.
    fn note_stream(&self, now: u64, needs_cpu: bool);

    /// Ends the worker for good.
    fn halt(&self);

    fn identity(&self) -> Identity;

    /// Lends `visit` a port, if the node has it. Use `with_port`.
    fn visit_port(&self, port: u8, visit: &mut dyn FnMut(Port<'_>));
}

impl dyn AnyNode {
    /// Lends `f` a port, or fails if the node lacks it.
    pub(crate) fn with_port<R>(&self, port: u8, f: impl FnOnce(Port<'_>) -> R) -> Result<R> {
        let (mut f, mut result) = (Some(f), None);
        self.visit_port(port, &mut |port| result = f.take().map(|f| f(port)));
        result.ok_or(ENODEV)
    }
}

impl<E: Engine> AnyNode for Node<E> {
    fn turn(&self, relay: &mut Relay) -> bool {
        !self.delegate()
            && (self.state.try_lock()).is_some_and(|state| take_turn(self, state, relay))
    }

    fn note_stream(&self, now: u64, needs_cpu: bool) {
        if self.company.note_stream(now) && needs_cpu {
            self.wake_spare(now);
        }
    }

    fn schedule(&self) {
        self.wake();
    }

    fn halt(&self) {
        self.stop();
    }

    fn identity(&self) -> Identity {
        self.control(|engine| engine.identity().clone())
    }

    fn visit_port(&self, port: u8, visit: &mut dyn FnMut(Port<'_>)) {
        with_state(self, |State { engine, sockets }| {
            let socket = sockets.get_mut(usize::from(port).checked_sub(1)?)?;
            let lid = engine.lid(port);
            engine.with_link(port, |link| visit(Port { lid, link, socket }));
            Some(())
        });
    }
}
