// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The receive ring of a QP or an SRQ.

use crate::queue::{Poster, Worker};
use crate::word::Word;
use crate::{
    Completion, Corrupt, CqProducer, Geometry, Memory, Overrun, PostError, QpState, Ring, Sge,
    TooSmall,
};
use core::sync::atomic::AtomicU64;

/// The words of an entry before its SGEs: the stamp, the id and the count.
pub(crate) const FIXED_WORDS: usize = 3;

/// Posts receive requests. The engine sees none before [`commit`](Self::commit).
pub struct RecvProducer<M> {
    queue: Poster<M>,
}

impl<M: Memory> RecvProducer<M> {
    /// The client's end of a new ring.
    pub fn new(ring: Ring<M>) -> Self {
        Self {
            queue: Poster::new(ring),
        }
    }

    /// Forgets every request, after the engine has moved the QP to Reset.
    pub fn reset(&mut self) {
        self.queue.reset();
    }

    /// Follows the engine's [`resize`](RecvConsumer::resize), since which nothing
    /// may have been posted. Returns the old ring.
    pub fn remap(&mut self, ring: Ring<M>) -> Ring<M> {
        core::mem::replace(&mut self.queue.ring, ring)
    }

    /// Stages a request on a QP. `polled` gives the receive CQ's
    /// [position](crate::CqConsumer::position), and is called only if the ring looks full.
    #[inline]
    pub fn push(
        &mut self,
        wr_id: u64,
        sges: impl ExactSizeIterator<Item = Sge>,
        polled: impl FnOnce() -> u64,
    ) -> Result<(), PostError> {
        if self.queue.state() == QpState::Reset {
            return Err(PostError::State);
        }
        if self.queue.is_full() {
            self.queue.reclaim(polled());
        }
        self.write(wr_id, sges)
    }

    /// Stages a request on an SRQ, which has no state and frees a slot as soon
    /// as a message takes it.
    #[inline]
    pub fn push_shared(
        &mut self,
        wr_id: u64,
        sges: impl ExactSizeIterator<Item = Sge>,
    ) -> Result<(), PostError> {
        if self.queue.is_full() {
            self.queue.reclaim_consumed();
        }
        self.write(wr_id, sges)
    }

    #[inline]
    fn write(
        &mut self,
        wr_id: u64,
        sges: impl ExactSizeIterator<Item = Sge>,
    ) -> Result<(), PostError> {
        let Poster { ring, next, .. } = &self.queue;
        let (false, [stamp, id, count, words @ ..]) = (self.queue.is_full(), ring.slot(*next))
        else {
            return Err(PostError::Full);
        };
        count.write(Sge::write_list(words, sges, ring.geometry.max_sge())?.into());
        stamp.write(0);
        id.write(wr_id);
        self.queue.next = next.wrapping_add(1);
        Ok(())
    }

    /// Posts the staged requests. Returns whether the QP is in Error, where it
    /// takes a doorbell to flush them; never so for an SRQ.
    #[inline]
    pub fn commit(&mut self) -> bool {
        self.queue.publish();
        self.queue.state() == QpState::Error
    }
}

/// Takes receive requests, oldest first.
pub struct RecvConsumer<M> {
    queue: Worker<M>,
}

impl<M: Memory> RecvConsumer<M> {
    /// The engine's end of a new ring.
    pub fn new(ring: Ring<M>) -> Self {
        Self {
            queue: Worker::new(ring),
        }
    }

    /// The ring's shape.
    #[inline]
    pub fn geometry(&self) -> Geometry {
        self.queue.ring.geometry
    }

    /// Publishes the QP's state. Reset also empties the ring. Publish Error
    /// before flushing: then every request is either seen or rings the doorbell.
    pub fn set_state(&mut self, state: QpState) {
        self.queue.set_state(state);
    }

    /// How many requests are waiting.
    #[inline]
    pub fn pending(&mut self) -> Result<u32, Corrupt> {
        self.queue.refresh()?;
        Ok(self.queue.pending() as u32)
    }

    /// The oldest request, which stays in the ring.
    #[inline]
    pub fn front(&mut self) -> Result<Option<RecvEntry<'_>>, Corrupt> {
        if self.queue.pending() == 0 && self.pending()? == 0 {
            return Ok(None);
        }
        let [_, wr_id, count, words @ ..] = self.queue.ring.slot(self.queue.retired) else {
            return Err(Corrupt);
        };
        let count = u32::try_from(count.read()).ok();
        let sge_count = count
            .filter(|&count| count <= self.geometry().max_sge())
            .ok_or(Corrupt);
        Ok(Some(RecvEntry {
            wr_id: wr_id.read(),
            sge_count,
            words,
        }))
    }

    /// Takes the oldest request of an SRQ. Its slot is free at once, so copy it first.
    #[inline]
    pub fn release(&mut self) {
        self.queue.release();
    }

    /// Retires the oldest request of a QP, and [pushes](CqProducer::push) its completion.
    #[inline]
    pub fn complete<C: Memory>(
        &mut self,
        cq: &mut CqProducer<C>,
        completion: &Completion,
    ) -> Result<bool, Overrun> {
        self.queue.complete(cq, completion)
    }

    /// Moves an SRQ's requests to `ring`, and returns the old ring.
    pub fn resize(&mut self, ring: Ring<M>) -> Result<Ring<M>, TooSmall> {
        let posted = self.queue.refresh().unwrap_or(self.queue.posted);
        self.queue.ring.migrate(ring, self.queue.retired, posted)
    }
}

/// A view of one receive request.
#[derive(Clone, Copy)]
pub struct RecvEntry<'a> {
    /// The client's name for the request.
    pub wr_id: u64,
    /// How many SGEs it has, within the ring's geometry.
    pub sge_count: Result<u32, Corrupt>,
    words: &'a [AtomicU64],
}

impl RecvEntry<'_> {
    /// One SGE, read anew, or `None` past the end of the slot.
    #[inline]
    pub fn sge(&self, index: u32) -> Option<Sge> {
        Sge::read(self.words, index)
    }
}
