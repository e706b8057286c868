// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Ringing one doorbell for a batch of requests, since a doorbell is a system call.
//!
//! A process that posts again and again without waiting asks for a *window*. While that is open it
//! may put off its doorbell, and rings when it has a batch or starts to wait. If it never does, the
//! driver finds the requests when the window closes.

use core::num::NonZeroU64;
use softib_time::{Duration, Instant};

/// The post, counted from a wait, with which batching starts. A request and its reply, or a write
/// and the send that announces it, are two, and must not be delayed.
const BATCH_FROM: u32 = 3;

/// The most posts for one doorbell. More would save little, and delay the first of them.
const MAX_BATCH: u32 = 64;

/// A window that closes on no more posts than this shows a client that waits for each without
/// polling a CQ, such as by watching its memory.
const FEW_POSTS: u32 = 2;

/// The posts for which such a client then rings at once, so that it pays for one window in so many.
const UNBATCHED_POSTS: u32 = 256;

/// A window's first length, and how much it grows whenever a process rings in time by itself.
const WINDOW_STEP: Duration = Duration::from_micros(100);

/// Its greatest length, at which its timer costs next to nothing.
const MAX_WINDOW: Duration = Duration::from_millis(2);

/// What a process does about a post for which the engine needs a doorbell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doorbell {
    /// It rings.
    Ring,
    /// It rings, and asks for a window.
    RingForWindow,
    /// It only notes the QP, for the next doorbell or the window's end.
    Defer,
}

/// A process's side, for one send queue.
pub struct Batch {
    limit: u32,
    waits: u64,
    posts_since_wait: u32,
    /// The posts for which a doorbell is owed.
    deferred: u32,
    window: Option<NonZeroU64>,
    deferred_in_window: u32,
    unbatched: u32,
}

impl Batch {
    /// For a queue of `depth` requests. A batch leaves half of them for the client to fill meanwhile.
    pub fn new(depth: u32) -> Self {
        Self {
            limit: MAX_BATCH.min(depth / 2),
            waits: 0,
            posts_since_wait: 0,
            deferred: 0,
            window: None,
            deferred_in_window: 0,
            unbatched: 0,
        }
    }

    /// The client has posted. `waits` is any number that changes whenever it waits for a CQ.
    #[inline]
    pub fn note_post(&mut self, waits: u64) {
        if core::mem::replace(&mut self.waits, waits) != waits {
            (self.posts_since_wait, self.deferred_in_window) = (0, 0);
        }
        self.posts_since_wait = self.posts_since_wait.saturating_add(1);
        self.unbatched = self.unbatched.saturating_sub(1);
    }

    /// That post needs a doorbell. `window` names the one that is open.
    #[inline]
    pub fn doorbell(&mut self, window: Option<NonZeroU64>) -> Doorbell {
        if core::mem::replace(&mut self.window, window) != window {
            if (1..=FEW_POSTS).contains(&core::mem::take(&mut self.deferred_in_window)) {
                self.unbatched = UNBATCHED_POSTS;
            }
            self.deferred = 0;
        }
        let is_streaming = self.posts_since_wait >= BATCH_FROM && self.unbatched == 0;
        self.deferred = self.deferred.saturating_add(1);
        if is_streaming && window.is_some() && self.deferred < self.limit {
            self.deferred_in_window = self.deferred_in_window.saturating_add(1);
            return Doorbell::Defer;
        }
        self.deferred = 0;
        match is_streaming {
            true => Doorbell::RingForWindow,
            false => Doorbell::Ring,
        }
    }
}

/// The driver's side, for all the processes of one HCA.
pub struct Window {
    /// How many have been opened.
    number: NonZeroU64,
    length: Duration,
    closes_at: Option<Instant>,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            number: NonZeroU64::MIN,
            length: WINDOW_STEP,
            closes_at: None,
        }
    }
}

impl Window {
    /// A process has asked for a window. Returns the name of the one that is now open.
    pub fn open(&mut self, now: Instant) -> NonZeroU64 {
        if self.closes_at.is_none() {
            self.closes_at = Some(now.plus(self.length));
            self.number = self.number.saturating_add(1);
        }
        self.number
    }

    /// When the open window closes.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        self.closes_at
    }

    /// A process has rung for posts that it had put off.
    pub fn note_rung(&mut self) {
        self.length = self.length.plus(WINDOW_STEP).min(MAX_WINDOW);
    }

    /// The driver has closed the window at its deadline, and has `found_posts` or not.
    pub fn close(&mut self, found_posts: bool) {
        self.closes_at = None;
        if found_posts {
            self.length = WINDOW_STEP;
        }
    }
}
