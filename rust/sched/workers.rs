// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Choosing a worker's priority.
//!
//! Processes that poll on every CPU would keep an ordinary worker waiting for a time slice, so
//! workers preempt them. They do so only for a share of the time, and then compete as equals:
//! otherwise any user who kept an HCA busy would starve every process.

use softib_time::{AtomicInstant, Duration, Instant};

/// How far high-priority workers may run ahead of their share, which is half of one CPU.
const BURST: Duration = Duration::from_millis(20);

/// What each high-priority run costs on top of its own time. A worker that preempts whoever gives
/// it work never finds a batch, so more than a thousand runs a second are better made as equals.
const PREEMPTION: Duration = Duration::from_millis(1);

/// How long to look for no idle CPU after finding none. Each try disturbs a running task, but a CPU
/// is often busy only for a moment.
const BACKOFF: Duration = Duration::from_millis(1);

/// A set of workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    /// On the waker's CPU, ahead of ordinary tasks.
    HighPriority,
    /// On any CPU, as an ordinary task.
    Normal,
}

/// The workers of all nodes.
#[derive(Default)]
pub struct Workers {
    /// When the high-priority pool will have paid for the time that it has had.
    paid_at: AtomicInstant,
    /// Until when every CPU is taken to be in use.
    crowded_until: AtomicInstant,
}

impl Workers {
    /// Where to wake a worker. `cpu_is_real_time` says whether the waker's CPU runs a real-time
    /// task, which no worker can preempt.
    #[inline]
    pub fn pool(&self, now: Instant, cpu_is_real_time: bool) -> Pool {
        match cpu_is_real_time || self.paid_at.get() > now.plus(BURST) {
            true => Pool::Normal,
            false => Pool::HighPriority,
        }
    }

    /// A high-priority worker has run from `start` to `end`.
    pub fn charge(&self, start: Instant, end: Instant) {
        let cost = end.since(start).scaled(2, 1).plus(PREEMPTION);
        self.paid_at.extend(start, cost);
    }

    /// Whether it is worth waking an [idle worker](crate::Role::IdleWorker).
    #[inline]
    pub fn may_have_idle_cpu(&self, now: Instant) -> bool {
        now > self.crowded_until.get()
    }

    /// Such a worker has found that its CPU is not idle.
    pub fn note_no_idle_cpu(&self, now: Instant) {
        self.crowded_until.set(now.plus(BACKOFF));
    }
}
