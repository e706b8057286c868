// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Draining the nodes of one machine.
//!
//! They have drained when nothing moves. Under endless traffic they have after enough *rounds*, in each
//! of which every queue and cable passes on all that it held when the round began.

use super::Backlog;
use softib_time::Instant;

/// The passes in a row that show that nothing moves. A packet is read within two, and the credit
/// that it frees within two more.
const STILL_PASSES: u32 = 5;

/// The queues that a request and its response wait in: three in each HCA and its cable, then two
/// for each switch on each way.
const ROUNDS: u32 = 6;
const ROUNDS_PER_SWITCH: u32 = 4;

/// No route is longer than a directed one can be.
const MAX_HOPS: u32 = 63;

/// The passes after which a lane that has sent nothing is stuck, as in a credit loop, and holds up no
/// round. In each, the busiest link has carried at least a burst for its other senders.
const PATIENCE: u32 = 2048;

/// What the nodes of one pass have said.
#[derive(Default)]
struct Pass {
    start: Instant,
    sent: u64,
    switches: u32,
    is_busy: bool,
    /// Whether a burst from before the last pass is unread, so that its receiver lacks a CPU.
    is_starved: bool,
    holds_round: bool,
}

/// The rounds of one drain.
#[derive(Clone, Copy)]
struct Rounds {
    first_start: Instant,
    latest_start: Instant,
    done: u32,
    /// The passes that have held up the latest, and when their count began.
    waited: u32,
    waited_since: Instant,
}

impl Rounds {
    fn new(now: Instant) -> Self {
        Self {
            first_start: now,
            latest_start: now,
            done: 0,
            waited: 0,
            waited_since: now,
        }
    }
}

#[derive(Default)]
pub(super) struct Local {
    drained: Instant,
    /// A lane that has been blocked since before this is stuck.
    stuck: Instant,
    rounds: Option<Rounds>,
    still_passes: u32,
    pass: Pass,
    last_pass: Pass,
}

impl Local {
    pub(super) fn drained(&self) -> Instant {
        self.drained
    }

    pub(super) fn pass_start(&self) -> Instant {
        self.pass.start
    }

    pub(super) fn begin_pass(&mut self, start: Instant) {
        self.last_pass = core::mem::replace(
            &mut self.pass,
            Pass {
                start,
                ..Pass::default()
            },
        );
        self.rounds.get_or_insert(Rounds::new(start));
    }

    pub(super) fn note(&mut self, node: &Backlog) {
        let is_before = |time: Option<Instant>, limit| time.is_some_and(|time| time < limit);
        let (pass, round) = (
            &mut self.pass,
            self.rounds.map_or(Instant::NEVER, |it| it.latest_start),
        );
        pass.sent = pass.sent.wrapping_add(node.sent);
        pass.switches = pass.switches.saturating_add(node.is_switch.into());
        pass.is_busy |= node.is_busy;
        pass.is_starved |= is_before(node.unread, self.last_pass.start);
        pass.holds_round |= is_before(node.unread, round)
            || (is_before(node.queued, round) && !is_before(node.blocked, self.stuck));
    }

    /// Returns whether the pass has brought the drain nearer.
    pub(super) fn end_pass(&mut self, now: Instant) -> bool {
        let pass = &self.pass;
        let is_still = !pass.is_busy && !pass.is_starved && pass.sent == self.last_pass.sent;
        self.still_passes = if is_still {
            self.still_passes.saturating_add(1)
        } else {
            0
        };
        let rounds = self.rounds.get_or_insert(Rounds::new(now));
        if self.still_passes >= STILL_PASSES {
            (self.drained, self.rounds) = (pass.start, None);
        } else if !pass.holds_round {
            *rounds = Rounds {
                first_start: rounds.first_start,
                done: rounds.done.saturating_add(1),
                ..Rounds::new(now)
            };
            let in_switches = pass
                .switches
                .min(MAX_HOPS)
                .saturating_mul(ROUNDS_PER_SWITCH);
            if rounds.done >= in_switches.saturating_add(ROUNDS) {
                (self.drained, self.rounds) = (rounds.first_start, None);
            }
        } else if !pass.is_starved {
            rounds.waited = rounds.waited.saturating_add(1);
            if rounds.waited >= PATIENCE {
                self.stuck = core::mem::replace(&mut rounds.waited_since, now);
                rounds.waited = 0;
            }
        }
        is_still || !pass.holds_round
    }

    /// Nobody waits, so the next drain starts afresh.
    pub(super) fn rest(&mut self) {
        self.rounds = None;
    }
}
