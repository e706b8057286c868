// SPDX-License-Identifier: GPL-2.0

//! Spreading a stream of traffic over CPUs that have nothing better to do.
//!
//! A node at either end of a stream is *busy*. One thread may then *stay* with it and take all its
//! turns, so that its neighbours only ask for them, and one end encodes while the other decodes. That
//! thread is a process that would otherwise poll an empty CQ, or a worker on an idle CPU. Nothing
//! depends on there being one: a node with which nobody stays is run by whoever gives it work.

use super::{relay::BUDGET, take_turn, Engine, Node, Relay};
use core::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Relaxed, SeqCst},
};
use softib_os::{
    context::{has_cpu_to_itself, should_yield},
    now,
};

/// How long a node is busy after its last large burst.
const BUSY_NANOSECONDS: u64 = 3_000_000;

/// How long work may wait for a process that has gone to fetch its completions. Timers are dear, so
/// between these limits it is a quarter of the stream's age.
const MIN_ABSENCE_NANOSECONDS: u64 = 200_000;
const MAX_ABSENCE_NANOSECONDS: u64 = 4_000_000;

/// The turns after which a worker leaves, so that it can be stopped.
const WORKER_BUDGET: u32 = 2048;

/// How long a process spins for work before it looks at its CQ again.
const POLLER_PATIENCE_NANOSECONDS: u64 = 30_000;

/// How long a worker spins for work, besides as long as its last turn took.
const WORKER_PATIENCE_NANOSECONDS: u64 = 200_000;

/// What a node needs for threads to stay with it.
#[derive(Default)]
pub(super) struct Company {
    present: AtomicBool,
    busy_since: AtomicU64,
    /// Zero once a step has seen that time pass.
    busy_until: AtomicU64,
    /// Until when a process is expected back, so that no worker need come.
    expected_until: AtomicU64,
    /// [`Engine::completions`] at the end of the last step.
    completions: AtomicU64,
}

impl Company {
    /// Whether a thread stays with the node. That thread checks `wanted` after it has left.
    #[inline]
    pub(super) fn is_present(&self) -> bool {
        self.present.load(SeqCst)
    }

    #[inline]
    pub(super) fn is_busy(&self) -> bool {
        self.busy_until.load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn completions(&self) -> u64 {
        self.completions.load(Relaxed)
    }

    /// Notes that the node is busy, and returns whether it could do with a worker.
    pub(super) fn note_stream(&self, now: u64) -> bool {
        if self.busy_until.load(Relaxed) < now {
            self.busy_since.store(now, Relaxed);
        }
        self.busy_until.store(now + BUSY_NANOSECONDS, Relaxed);
        !self.is_present() && now > self.expected_until.load(Relaxed)
    }

    /// Notes a step, and returns when to step again in case the process that stays does not return.
    #[inline]
    pub(super) fn note_step(&self, now: u64, completions: u64) -> Option<u64> {
        self.completions.store(completions, Relaxed);
        let busy_until = self.busy_until.load(Relaxed);
        if busy_until != 0 && busy_until < now {
            self.busy_until.store(0, Relaxed);
        }
        (busy_until != 0 && now < self.expected_until.load(Relaxed)).then(|| {
            let age = now.saturating_sub(self.busy_since.load(Relaxed));
            now + (age / 4).clamp(MIN_ABSENCE_NANOSECONDS, MAX_ABSENCE_NANOSECONDS)
        })
    }
}

/// The duty to take a node's turns. Whoever begins it calls one of the methods that end it.
#[must_use]
pub(super) struct Stay<'a, E: Engine>(&'a Node<E>);

impl<'a, E: Engine> Stay<'a, E> {
    /// Stays with the node if it is busy and alone.
    #[inline]
    pub(super) fn begin(node: &'a Node<E>) -> Option<Self> {
        let company = &node.company;
        (company.is_busy() && !company.present.swap(true, SeqCst)).then_some(Self(node))
    }

    /// For a process: ends when the node has made more than `completions`, or has no work. Only a
    /// process that `is_polling` waits for some. One that is likely to ring again leaves the rest to
    /// itself, or else to the timer.
    pub(super) fn until_completion(self, completions: u64, is_polling: bool) {
        let Self(node) = self;
        let company = &node.company;
        company
            .expected_until
            .store(now() + BUSY_NANOSECONDS, Relaxed);
        let patience = POLLER_PATIENCE_NANOSECONDS * u64::from(is_polling);
        let is_left_over = self.serve(
            BUDGET,
            |_| patience,
            || company.completions() == completions,
        );
        let will_return = (is_polling || company.completions() != completions) && !should_yield();
        if is_left_over && !(will_return && node.is_due_by(now() + MAX_ABSENCE_NANOSECONDS)) {
            node.wake();
        }
    }

    /// For a worker: ends when another task needs the CPU, or the stream does.
    pub(super) fn while_spare(self) {
        let Self(node) = self;
        let patience = |last_turn| WORKER_PATIENCE_NANOSECONDS + last_turn;
        if self.serve(WORKER_BUDGET, patience, has_cpu_to_itself) {
            node.wake();
        }
    }

    /// Takes turns while `go_on`, and waits for each for the `patience` that the last one's length
    /// gives. Returns whether work is left.
    fn serve(self, budget: u32, patience: impl Fn(u64) -> u64, go_on: impl Fn() -> bool) -> bool {
        let Self(node) = self;
        let (mut turns, mut time) = (0, now());
        let mut give_up = time + patience(0);
        while turns < budget && node.company.is_busy() && go_on() && !should_yield() {
            let state = node.wanted.load(SeqCst).then(|| node.state.try_lock());
            let stepped = state
                .flatten()
                .map(|state| Relay::run(node, |relay| take_turn(node, state, relay)));
            let start = core::mem::replace(&mut time, now());
            if stepped.is_some() {
                turns += 1;
                give_up = time + patience(time - start);
            } else if time > give_up {
                break;
            }
        }
        node.company.present.store(false, SeqCst);
        node.wanted.load(SeqCst)
    }
}
