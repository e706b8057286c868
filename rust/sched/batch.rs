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

/// The most posts that wait for one doorbell. More would save little, and delay the first of them.
const MAX_BATCH: u32 = 63;

/// A window that closes on no more posts than this shows a client that waits for them without polling
/// a CQ, such as by watching its memory. So many doorbells cost less than that wait.
const FEW_POSTS: u32 = 16;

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

/// A process's side, for all the send queues of one context.
#[derive(Default)]
pub struct Batch {
    /// Counts the doorbells, so that a queue can tell whether its posts are still put off.
    number: u64,
    waits: u64,
    posts_since_wait: u32,
    /// The posts for which a doorbell is owed.
    deferred: u32,
    window: Option<NonZeroU64>,
    posts_in_window: u32,
    /// Whether the window before had more than [`FEW_POSTS`].
    had_many: bool,
    unbatched: u32,
}

/// One send queue's part in a [`Batch`].
pub struct Share {
    /// The most of its posts that may be put off. The next one rings.
    limit: u32,
    batch: u64,
    deferred: u32,
    waits: u64,
    /// Its posts since then that the batch has not heard of, as the engine was at work on the queue.
    posts: u32,
}

impl Share {
    /// For a queue of `depth` requests. A batch leaves half of them for the client to fill meanwhile.
    pub fn new(depth: u32) -> Self {
        Self {
            limit: (depth / 2).saturating_sub(1).max(1),
            batch: 0,
            deferred: 0,
            waits: 0,
            posts: 0,
        }
    }

    /// The client has posted. `waits` is any number that changes whenever it waits for a CQ.
    #[inline]
    pub fn note_post(&mut self, waits: u64) {
        if core::mem::replace(&mut self.waits, waits) != waits {
            self.posts = 0;
        }
        self.posts = self.posts.saturating_add(1);
    }
}

impl Batch {
    /// The latest post to `queue` needs a doorbell. `window` names the one that is open, and `late` the
    /// latest that closed on posts for which nobody had rung.
    #[inline]
    pub fn doorbell(
        &mut self,
        queue: &mut Share,
        window: Option<NonZeroU64>,
        late: Option<NonZeroU64>,
    ) -> Doorbell {
        if core::mem::replace(&mut self.waits, queue.waits) != queue.waits {
            self.posts_since_wait = 0;
            self.start_anew();
        }
        if self.window != window {
            self.follow_window(window, late);
        }
        if core::mem::replace(&mut queue.batch, self.number) != self.number {
            queue.deferred = 0;
        }
        let posts = core::mem::take(&mut queue.posts);
        self.posts_since_wait = self.posts_since_wait.saturating_add(posts);
        self.posts_in_window = self.posts_in_window.saturating_add(posts);
        self.unbatched = self.unbatched.saturating_sub(posts);
        let is_streaming = self.posts_since_wait >= BATCH_FROM && self.unbatched == 0;
        if is_streaming
            && window.is_some()
            && self.deferred < MAX_BATCH
            && queue.deferred < queue.limit
        {
            self.deferred = self.deferred.saturating_add(1);
            queue.deferred = queue.deferred.saturating_add(1);
            return Doorbell::Defer;
        }
        self.start_anew();
        match is_streaming {
            true => Doorbell::RingForWindow,
            false => Doorbell::Ring,
        }
    }

    /// A stream's own doorbell can take up most of one window, but not of two in a row.
    fn follow_window(&mut self, window: Option<NonZeroU64>, late: Option<NonZeroU64>) {
        let had_many = core::mem::take(&mut self.posts_in_window) > FEW_POSTS;
        if let Some(closed) = core::mem::replace(&mut self.window, window) {
            let is_stream = core::mem::replace(&mut self.had_many, had_many) || had_many;
            if !is_stream && late == Some(closed) {
                self.unbatched = UNBATCHED_POSTS;
            }
        }
        self.start_anew();
    }

    #[inline]
    fn start_anew(&mut self) {
        (self.number, self.deferred) = (self.number.wrapping_add(1), 0);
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
