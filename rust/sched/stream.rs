// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Telling a stream of bulk data from other traffic.

use softib_time::{AtomicInstant, Duration, Instant};

/// The most bursts that a port sends, or receives, in one turn. A turn cannot be preempted, and
/// this is a full window of credit.
pub const BURSTS_PER_TURN: u32 = 4;

/// A longer burst holds more than one full packet and the short ones around it.
const BULK_BYTES: usize = 6 * 1024;

/// How long a stream lasts after its last bulk burst, and how long a process that has polled it is
/// expected back. It spans the pause in which a process reaps completions and posts again.
const STREAM_GAP: Duration = Duration::from_millis(3);

/// How long work waits for a process that has gone to fetch completions: a quarter of the stream's
/// age, within these limits. Timers are dear in a guest, but a short stream must not end late.
const WATCHDOG: (Duration, Duration) = (Duration::from_micros(200), Duration::from_millis(4));

/// What a node has given its neighbour to do, lightest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Traffic {
    /// Short bursts, or room on the cable that the neighbour was waiting for.
    Light,
    /// Long uncoded bursts. Moving their bytes to another CPU costs more than it saves, so
    /// the process that sends them busy-polls, and no worker takes over.
    Bulk,
    /// Long coded bursts, which a second CPU can decode while the next are encoded.
    CodedBulk,
}

impl Traffic {
    /// The class of one burst.
    #[inline]
    pub fn of(bytes: usize, is_coded: bool) -> Self {
        match (bytes > BULK_BYTES, is_coded) {
            (false, _) => Self::Light,
            (true, false) => Self::Bulk,
            (true, true) => Self::CodedBulk,
        }
    }

    /// Whether it makes a stream.
    #[inline]
    pub fn is_bulk(self) -> bool {
        self != Self::Light
    }

    /// Whether a port stops for this turn after such a burst, so that the far end can start on it,
    /// or has its credit back, while this one codes the next.
    #[inline]
    pub fn ends_turn(self) -> bool {
        self == Self::CodedBulk
    }
}

/// The stream that a node carries. Every field is a hint, so races on them are harmless.
#[derive(Default)]
pub(crate) struct Stream {
    since: AtomicInstant,
    /// The clock's start, once a turn has seen this time pass.
    until: AtomicInstant,
    /// Until when a process is expected to come back and poll.
    process_until: AtomicInstant,
}

impl Stream {
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.until.get() != Instant::default()
    }

    pub(crate) fn note_burst(&self, now: Instant) {
        if self.until.get() < now {
            self.since.set(now);
        }
        self.until.set(now.plus(STREAM_GAP));
    }

    #[inline]
    pub(crate) fn expire(&self, now: Instant) {
        if self.is_active() && self.until.get() < now {
            self.until.set(Instant::default());
        }
    }

    pub(crate) fn note_process(&self, now: Instant) {
        self.process_until.set(now.plus(STREAM_GAP));
    }

    pub(crate) fn has_process(&self, now: Instant) -> bool {
        now <= self.process_until.get()
    }

    /// When a worker must take over from a process that leaves at `now`, unless it is back.
    pub(crate) fn watchdog(&self, now: Instant) -> Instant {
        let age = now.since(self.since.get());
        now.plus(age.scaled(1, 4).max(WATCHDOG.0).min(WATCHDOG.1))
    }
}
