// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What all threads know of a node without its lock.

use crate::stream::Stream;
use core::sync::atomic::{
    fence, AtomicBool, AtomicU64,
    Ordering::{Relaxed, SeqCst},
};
use softib_time::Instant;

/// A node that the scheduler can run.
pub trait Schedulable {
    /// Its scheduling state.
    fn schedule_state(&self) -> &NodeState;
}

/// A node's scheduling state.
///
/// No request is lost: a requester sets `pending` and then looks at `polled` and the lock, while a
/// poller or a holder gives up its own and then looks at `pending`.
#[derive(Default)]
pub struct NodeState {
    /// Whether the node has been given work since its last turn began.
    pending: AtomicBool,
    /// A bit for each port that has been sent a burst since then.
    arrivals: AtomicU64,
    /// Whether a thread busy-polls the node, and so takes all its turns.
    polled: AtomicBool,
    /// Whether that work has been left to a worker.
    awaits_worker: AtomicBool,
    /// How many completions the node had made when its last turn ended.
    completions: AtomicU64,
    pub(crate) stream: Stream,
}

impl NodeState {
    /// The node has work. Returns whether the caller must find it a thread, as nobody polls it.
    #[inline]
    pub(crate) fn request(&self) -> bool {
        self.pending.store(true, SeqCst);
        !self.polled.load(SeqCst)
    }

    /// The node has work that the caller cannot do: a timer's, an interrupt's or a kernel
    /// consumer's. Returns whether to wake a worker.
    #[inline]
    #[must_use]
    pub fn request_worker(&self) -> bool {
        let needs_thread = self.request();
        if needs_thread {
            self.awaits_worker.store(true, SeqCst);
        }
        needs_thread
    }

    /// The caller has locked the node for a turn, which answers every request so far.
    #[inline]
    pub fn begin_turn(&self) {
        self.awaits_worker.store(false, Relaxed);
        self.pending.store(false, SeqCst);
    }

    /// A neighbour has sent to this port of the node, and will see to it that the node gets a turn.
    #[inline]
    pub fn note_arrival(&self, port: u8) {
        self.arrivals
            .fetch_or(1u64.checked_shl(port.into()).unwrap_or(0), SeqCst);
    }

    /// In a turn: a bit for each port that has been noted since the last call.
    #[inline]
    pub fn take_arrivals(&self) -> u64 {
        self.arrivals.swap(0, SeqCst)
    }

    /// The turn's work is done, and the node has made so many `completions` in its life.
    #[inline]
    pub fn end_turn(&self, now: Instant, completions: u64) {
        self.completions.store(completions, Relaxed);
        self.stream.expire(now);
    }

    /// The caller has unlocked the node. Returns whether it must find the node a thread, for
    /// somebody who found it locked.
    #[inline]
    #[must_use]
    pub fn missed_request(&self) -> bool {
        fence(SeqCst);
        self.is_pending()
    }

    /// Whether a process that finds its CQ empty should ring the doorbell, and so lend its CPU.
    ///
    /// It then carries a stream, or does the work of a worker that it may be keeping from running.
    #[inline]
    pub fn wants_poller(&self) -> bool {
        !self.polled.load(SeqCst) && (self.awaits_worker.load(SeqCst) || self.stream.is_active())
    }

    #[inline]
    pub(crate) fn is_pending(&self) -> bool {
        self.pending.load(SeqCst)
    }

    #[inline]
    pub(crate) fn is_polled(&self) -> bool {
        self.polled.load(SeqCst)
    }

    #[inline]
    pub(crate) fn completions(&self) -> u64 {
        self.completions.load(Relaxed)
    }

    /// Makes the caller the node's poller, if the node carries a stream and has none.
    #[inline]
    pub(crate) fn claim(&self) -> bool {
        self.stream.is_active() && !self.polled.swap(true, SeqCst)
    }

    /// Ends a [`Self::claim`], and returns whether work is left.
    pub(crate) fn release(&self) -> bool {
        self.polled.store(false, SeqCst);
        self.is_pending()
    }
}
