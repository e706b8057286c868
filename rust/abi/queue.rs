// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What send and receive rings have in common: positions, depth and state.
//!
//! As on hardware, a slot of a QP is free only once a completion for it, or
//! for a later request, has been polled. The first word of an entry is its
//! *stamp*: zero when posted, and when the engine completes it, the position
//! that the CQ's consumer will have after polling that completion. So polling
//! needs to know nothing of QPs; a poster that finds its ring full reads stamps.

use crate::ring::Header;
use crate::word::Word;
use crate::{Completion, CqProducer, Memory, Overrun, QpState, Ring};
use core::sync::atomic::{fence, Ordering::SeqCst};

/// Why a request was not posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostError {
    /// The queue is full: `ENOMEM`.
    Full,
    /// The QP's state allows no such request: `EINVAL`.
    State,
    /// There are too many SGEs or inline bytes: `EINVAL`.
    TooLarge,
    /// The transport lacks the operation, or it cannot be inline: `EINVAL`.
    Operation,
}

/// A position or an entry that no correct producer writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corrupt;

/// The client's end. `freed <= scanned <= next`.
pub(crate) struct Poster<M> {
    pub(crate) ring: Ring<M>,
    /// The position of the next entry to write.
    pub(crate) next: u64,
    /// Slots before this may be written again.
    freed: u64,
    /// Entries from `freed` up to this are retired and have no stamp.
    scanned: u64,
}

impl<M: Memory> Poster<M> {
    pub(crate) fn new(ring: Ring<M>) -> Self {
        Self {
            ring,
            next: 0,
            freed: 0,
            scanned: 0,
        }
    }

    pub(crate) fn reset(&mut self) {
        (self.next, self.freed, self.scanned) = (0, 0, 0);
    }

    #[inline]
    pub(crate) fn state(&self) -> QpState {
        QpState::from_raw(self.ring.load(Header::State) as u32).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.next.wrapping_sub(self.freed) >= self.ring.depth()
    }

    fn retired(&self) -> u64 {
        let span = self.next.wrapping_sub(self.scanned);
        self.ring
            .position(Header::Consumer, self.scanned, span)
            .unwrap_or(self.scanned)
    }

    /// Frees the slots that completions before CQ position `polled` cover.
    pub(crate) fn reclaim(&mut self, polled: u64) {
        for position in self.scanned..self.retired() {
            let stamp = self.ring.slot(position).first().map_or(0, Word::read);
            if stamp > polled {
                break;
            }
            self.scanned = position.wrapping_add(1);
            if stamp != 0 {
                self.freed = self.scanned;
            }
        }
    }

    /// Frees every slot that the engine has taken, as an SRQ does.
    pub(crate) fn reclaim_consumed(&mut self) {
        self.scanned = self.retired();
        self.freed = self.scanned;
    }

    /// Shows the engine the new entries. The fence pairs with [`Worker::announce`]:
    /// either the engine sees them, or the caller next sees what it announced.
    #[inline]
    pub(crate) fn publish(&self) {
        self.ring.store(Header::Producer, self.next);
        fence(SeqCst);
    }
}

/// The engine's end. `posted - retired` is at most the depth.
pub(crate) struct Worker<M> {
    pub(crate) ring: Ring<M>,
    pub(crate) posted: u64,
    pub(crate) retired: u64,
}

impl<M: Memory> Worker<M> {
    pub(crate) fn new(ring: Ring<M>) -> Self {
        Self {
            ring,
            posted: 0,
            retired: 0,
        }
    }

    #[inline]
    pub(crate) fn pending(&self) -> u64 {
        self.posted.wrapping_sub(self.retired)
    }

    #[inline]
    pub(crate) fn refresh(&mut self) -> Result<u64, Corrupt> {
        let room = self.ring.depth().saturating_sub(self.pending());
        self.posted = self
            .ring
            .position(Header::Producer, self.posted, room)
            .ok_or(Corrupt)?;
        Ok(self.posted)
    }

    #[inline]
    pub(crate) fn announce(&self, word: Header, value: u64) {
        self.ring.store(word, value);
        fence(SeqCst);
    }

    pub(crate) fn set_state(&mut self, state: QpState) {
        if state == QpState::Reset {
            (self.posted, self.retired) = (0, 0);
            for word in [Header::Producer, Header::Consumer, Header::Attention] {
                self.ring.store(word, 0);
            }
        }
        self.announce(Header::State, state as u64);
    }

    /// Retires the oldest entry, if there is one, without telling the poster.
    #[inline]
    pub(crate) fn retire(&mut self) {
        self.retired = self.retired.wrapping_add((self.pending() != 0).into());
    }

    #[inline]
    pub(crate) fn release(&mut self) {
        self.retire();
        self.ring.store(Header::Consumer, self.retired);
    }

    /// The stamp goes first, so that whoever polls the completion finds the slot free.
    #[inline]
    pub(crate) fn complete<C: Memory>(
        &mut self,
        cq: &mut CqProducer<C>,
        completion: &Completion,
    ) -> Result<bool, Overrun> {
        if let Some(stamp) = self.ring.slot(self.retired).first() {
            stamp.write(cq.position().wrapping_add(1));
        }
        self.release();
        cq.push(completion)
    }
}
