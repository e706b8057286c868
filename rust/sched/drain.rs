// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Telling a packet that is lost from one that only waits for a CPU.
//!
//! The protocols' timeouts are written for hardware that is up to a thousand times faster than a loaded
//! guest. So a timer that has run out fires only once the fabric has *drained* since it started: all that
//! was under way then has arrived and been answered, or never will be. Like a grace period of RCU,
//! that takes no time in an idle fabric, and ends however much new traffic there is.
//!
//! While a timer waits, one thread makes *passes*, in which it gives each node a turn and notes its
//! [`Backlog`]. A fabric in which no timer runs out pays nothing.

mod local;

use local::Local;
use softib_time::{Duration, Instant};

/// The cables between machines across which a drain reaches: enough for a star of them.
pub const REACH: usize = 2;

/// How long another machine's answer may take, so that it cannot stop this one's timers.
const ANSWER_LIMIT: Duration = Duration::from_millis(5000);

/// The limits of the pause after a pass that must wait for traffic. Between them it is four times the
/// pass's length, so that passes take a fifth of a CPU.
const PAUSE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(32));

/// What a node holds, just after a turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// When it sent the oldest burst that is still in a cable.
    pub unread: Option<Instant>,
    /// When the oldest packet in its queues, or QP with one to send, joined its queue.
    pub queued: Option<Instant>,
    /// Since when the lane that has waited longest has sent nothing.
    pub blocked: Option<Instant>,
    /// How many packets it has ever sent.
    pub sent: u64,
    /// Whether it has more to do, or waits for credit from another machine.
    pub is_busy: bool,
    /// Whether it is a switch.
    pub is_switch: bool,
    /// Whether one of its timers waits for a drain.
    pub awaits_drain: bool,
    /// Its cables to other machines, if it has any.
    pub remote: Option<Remote>,
}

/// The questions that are open on some cables to other machines, for each reach.
#[derive(Clone, Copy, Debug, Default)]
pub struct Remote {
    /// Whether a far end waits for this machine to drain.
    pub asks: [bool; REACH],
    /// Whether a far end has yet to answer [`Notice::asked`].
    pub owes: [bool; REACH],
}

impl Remote {
    /// Adds these cables to `others`.
    pub fn merge_into(self, others: &mut Option<Self>) {
        let all = others.get_or_insert_default();
        let ours = self.asks.into_iter().chain(self.owes);
        for (any, one) in all.asks.iter_mut().chain(&mut all.owes).zip(ours) {
            *any |= one;
        }
    }
}

/// What a machine tells its neighbours. Index N is about all machines within N cables of the one
/// that drains, so a question passed on has a lower index, and none goes round for ever.
#[derive(Clone, Copy, Debug, Default)]
pub struct Notice {
    /// When it last asked them to drain.
    pub asked: [Instant; REACH],
    /// The time since which it has itself drained.
    pub drained: [Instant; REACH],
}

/// When to make another pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextPass {
    /// At once.
    Now,
    /// At this time.
    At(Instant),
    /// When a node [awaits a drain](Backlog::awaits_drain), or another machine [asks](Remote::asks).
    OnDemand,
}

/// A drain that takes in other machines: requests leave this one, the others drain, and their
/// responses cross this one.
#[derive(Clone, Copy, Default)]
struct Wave {
    stage: Stage,
    started: Instant,
    asked: Instant,
    drained: Instant,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Idle,
    Out,
    Away,
    Back(Instant),
}

impl Wave {
    /// Takes the next step if it can, and returns whether it did.
    fn advance(&mut self, now: Instant, local: Instant, is_wanted: bool, is_owed: bool) -> bool {
        self.stage = match self.stage {
            Stage::Idle if is_wanted => {
                self.started = now;
                Stage::Out
            }
            Stage::Out if local >= self.started => {
                self.asked = now;
                Stage::Away
            }
            Stage::Away if !is_owed || now.since(self.asked) > ANSWER_LIMIT => Stage::Back(now),
            Stage::Back(since) if local >= since => {
                self.drained = self.started;
                Stage::Idle
            }
            _ => return false,
        };
        true
    }
}

/// One machine's drains.
#[derive(Default)]
pub struct Drain {
    local: Local,
    /// Index N reaches across N + 1 cables.
    waves: [Wave; REACH],
    /// What the nodes of this pass have said.
    is_awaited: bool,
    remote: Option<Remote>,
}

impl Drain {
    /// A timer that started before this time may fire.
    pub fn drained(&self) -> Instant {
        let [.., widest] = &self.waves;
        widest.drained
    }

    /// Starts a pass, and returns what its nodes must tell other machines.
    pub fn begin_pass(&mut self, now: Instant) -> Notice {
        (self.is_awaited, self.remote) = (false, None);
        self.local.begin_pass(now);
        let [near, _] = &self.waves;
        Notice {
            asked: self.waves.map(|wave| wave.asked),
            drained: [self.local.drained(), near.drained],
        }
    }

    /// A node has had its turn in this pass.
    pub fn note(&mut self, backlog: &Backlog) {
        self.local.note(backlog);
        self.is_awaited |= backlog.awaits_drain;
        if let Some(remote) = backlog.remote {
            remote.merge_into(&mut self.remote);
        }
    }

    /// Every node has. Afterwards, tell them of [`Self::drained`].
    pub fn end_pass(&mut self, now: Instant) -> NextPass {
        let has_progressed = self.local.end_pass(now);
        let local = self.local.drained();
        let (mut needs_local, mut has_advanced) = (self.is_awaited, false);
        if let Some(Remote {
            asks: [here, near],
            owes,
        }) = self.remote
        {
            for ((wave, is_wanted), is_owed) in
                self.waves.iter_mut().zip([near, self.is_awaited]).zip(owes)
            {
                has_advanced |= wave.advance(now, local, is_wanted, is_owed);
            }
            needs_local = here
                || self
                    .waves
                    .iter()
                    .any(|it| matches!(it.stage, Stage::Out | Stage::Back(_)));
        } else {
            self.waves = [Wave {
                drained: local,
                ..Wave::default()
            }; REACH];
        }
        if has_advanced || (needs_local && has_progressed) {
            NextPass::Now
        } else if needs_local || self.waves.iter().any(|it| it.stage != Stage::Idle) {
            let pause = now.since(self.local.pass_start()).scaled(4, 1);
            NextPass::At(now.plus(pause.max(PAUSE.0).min(PAUSE.1)))
        } else {
            self.local.rest();
            NextPass::OnDemand
        }
    }
}
