// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Busy-polling: one thread takes all the turns of a node that carries a stream.
//!
//! With a poller at each end of a coded cable, one CPU encodes while the other decodes. Nothing
//! depends on there being one: a node without a poller is run by whoever gives it work.

use crate::{Cpu, Decision, NodeState, Role, Target};
use softib_time::{Duration, Instant};

/// The turns after which a process returns to its program, with or without a completion.
const PROCESS_BUDGET: u32 = 64;

/// The turns after which a worker leaves, so that it can be stopped.
const WORKER_BUDGET: u32 = 2048;

/// How long a process spins for work before it looks at its CQs again, which another HCA may fill.
const PROCESS_SPIN: Duration = Duration::from_micros(30);

/// How long a worker spins for work, on top of its last turn's length: the far end needs about as
/// long for the next burst, and a wake-up costs more than this.
const WORKER_SPIN: Duration = Duration::from_micros(200);

/// A thread's claim on a node.
pub(crate) struct BusyPoll {
    turns: u32,
    /// When the latest turn was asked for.
    turn_start: Option<Instant>,
    /// When to stop spinning. It is set anew after each turn.
    give_up: Option<Instant>,
}

impl BusyPoll {
    #[inline]
    pub(crate) fn claim(node: &NodeState) -> Option<Self> {
        node.claim().then_some(Self {
            turns: 0,
            turn_start: None,
            give_up: None,
        })
    }

    #[inline]
    pub(crate) fn note_turn(&mut self) {
        self.turns = self.turns.saturating_add(1);
        self.give_up = None;
    }

    /// What to do next, unless polling is over. `has_completed` says whether the node has made a
    /// completion since the thread came.
    pub(crate) fn next<N>(
        &mut self,
        node: &NodeState,
        role: Role,
        has_completed: bool,
        cpu: &impl Cpu,
    ) -> Option<Decision<N>> {
        let now = cpu.now();
        let process_stays = self.turns < PROCESS_BUDGET && !has_completed;
        let (stays, spin) = match role {
            Role::Poster => (process_stays, Duration::ZERO),
            Role::Poller => (process_stays, PROCESS_SPIN),
            Role::Worker | Role::IdleWorker => (
                self.turns < WORKER_BUDGET && cpu.is_otherwise_idle(),
                WORKER_SPIN.plus(now.since(self.turn_start.unwrap_or(now))),
            ),
        };
        let give_up = *self.give_up.get_or_insert(now.plus(spin));
        if !stays || now > give_up || cpu.should_yield() || !node.stream.is_active() {
            return None;
        }
        if !node.is_pending() {
            return Some(Decision::Spin);
        }
        self.turn_start = Some(now);
        Some(Decision::Turn(Target::Origin))
    }

    /// Releases the node. A process that is likely to ring again leaves what is left to itself,
    /// since a worker would take its CPU, and a timer makes sure.
    pub(crate) fn end<N>(
        self,
        node: &NodeState,
        role: Role,
        has_completed: bool,
        cpu: &impl Cpu,
    ) -> Decision<N> {
        let now = cpu.now();
        if matches!(role, Role::Poster | Role::Poller) {
            node.stream.note_process(now);
        }
        let will_return = role == Role::Poller || (role == Role::Poster && has_completed);
        match node.release() {
            false => Decision::Done,
            true if will_return && !cpu.should_yield() => {
                Decision::WakeAt(node.stream.watchdog(now))
            }
            true => Decision::Wake(Target::Origin),
        }
    }
}
