// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The client's end of a send ring.

use super::{Attention, Slot};
use crate::queue::Poster;
use crate::ring::Header;
use crate::word::{join, join_bytes, Word};
use crate::{Destination, Memory, Operation, PostError, QpState, Ring, SendFlags, Sge, Transport};

/// Posts send requests.
///
/// [`begin`](Self::begin) stages a request with no payload, and the `set_`
/// methods fill in the one staged last. The engine sees none before a commit.
pub struct SendProducer<M> {
    queue: Poster<M>,
    transport: Transport,
    /// Whether the request staged last may be inline.
    sends_payload: bool,
    committed: u64,
}

impl<M: Memory> SendProducer<M> {
    /// The client's end of a new ring.
    pub fn new(ring: Ring<M>, transport: Transport) -> Self {
        Self {
            queue: Poster::new(ring),
            transport,
            sends_payload: false,
            committed: 0,
        }
    }

    /// Forgets every request, after the engine has moved the QP to Reset.
    pub fn reset(&mut self) {
        self.queue.reset();
        self.committed = 0;
    }

    /// Stages a request. `polled` gives the send CQ's
    /// [position](crate::CqConsumer::position), and is called only if the ring looks full.
    #[inline(always)]
    pub fn begin(
        &mut self,
        wr_id: u64,
        flags: SendFlags,
        operation: &Operation,
        polled: impl FnOnce() -> u64,
    ) -> Result<(), PostError> {
        let opcode = operation.opcode();
        if matches!(
            self.queue.state(),
            QpState::Reset | QpState::Init | QpState::Rtr
        ) {
            return Err(PostError::State);
        }
        if !opcode.allowed_on(self.transport) {
            return Err(PostError::Operation);
        }
        if self.queue.is_full() {
            self.queue.reclaim(polled());
            if self.queue.is_full() {
                return Err(PostError::Full);
            }
        }
        let slot = Slot::new(self.queue.ring.slot(self.queue.next)).ok_or(PostError::Full)?;
        slot.stamp.write(0);
        slot.wr_id.write(wr_id);
        slot.count.write(0);
        let key = operation.write(slot.operands);
        slot.control
            .write(join_bytes([opcode as u8, flags.0, 0, 0], key));
        self.sends_payload = opcode.sends_payload();
        self.queue.next = self.queue.next.wrapping_add(1);
        Ok(())
    }

    #[inline]
    fn staged(&self) -> Result<Slot<'_>, PostError> {
        Slot::new(self.queue.ring.slot(self.queue.next.wrapping_sub(1)))
            .filter(|_| self.queue.next != self.committed)
            .ok_or(PostError::Operation)
    }

    /// Names the SRQ that an XRC request goes to.
    #[inline]
    pub fn set_remote_srq(&mut self, number: u32) -> Result<(), PostError> {
        if self.transport != Transport::Xrc {
            return Err(PostError::Operation);
        }
        self.staged()?.remote_srq().write(number.into());
        Ok(())
    }

    /// Addresses a datagram.
    #[inline]
    pub fn set_destination(&mut self, destination: &Destination) -> Result<(), PostError> {
        if self.transport != Transport::Ud {
            return Err(PostError::Operation);
        }
        destination.write(self.staged()?.operands);
        Ok(())
    }

    /// Gives the request its buffers.
    #[inline]
    pub fn set_sges(&mut self, sges: impl ExactSizeIterator<Item = Sge>) -> Result<(), PostError> {
        let slot = self.staged()?;
        let count = Sge::write_list(slot.payload, sges, self.queue.ring.geometry.max_sge())?;
        slot.count.write(count.into());
        Ok(())
    }

    /// Copies the request's bytes, the concatenation of `pieces`, into the ring.
    #[inline]
    pub fn set_inline<'a>(
        &mut self,
        pieces: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), PostError> {
        if !self.sends_payload {
            return Err(PostError::Operation);
        }
        let slot = self.staged()?;
        let mut words = slot.payload.iter();
        let mut put = |value| words.next().map(|word| word.write(value));
        let mut length = 0usize;
        // Bytes that do not yet fill a word, and how many bits they are.
        let (mut partial, mut bits) = (0u64, 0u32);
        for mut piece in pieces {
            length = length.saturating_add(piece.len());
            if length > self.queue.ring.geometry.max_inline() as usize {
                return Err(PostError::TooLarge);
            }
            while let (0, Some((word, rest))) = (bits, piece.split_first_chunk()) {
                put(u64::from_le_bytes(*word));
                piece = rest;
            }
            for &byte in piece {
                partial |= u64::from(byte).wrapping_shl(bits);
                bits = bits.wrapping_add(8) % 64;
                if bits == 0 {
                    put(core::mem::take(&mut partial));
                }
            }
        }
        if bits != 0 {
            put(partial);
        }
        slot.count.write(join(length as u32, 1));
        Ok(())
    }

    /// Drops the request staged last, after a `set_` method refused it.
    pub fn cancel(&mut self) {
        self.queue.next = self.queue.next.saturating_sub(1).max(self.committed);
    }

    /// Drops every staged request.
    pub fn abort(&mut self) {
        self.queue.next = self.committed;
    }

    /// Posts the staged requests, and returns whether to ring the doorbell.
    #[inline]
    #[must_use]
    pub fn commit(&mut self) -> bool {
        let Poster { ring, next, .. } = &self.queue;
        if core::mem::replace(&mut self.committed, *next) == *next {
            return false;
        }
        self.queue.publish();
        ring.load(Header::Attention) != Attention::Busy as u64
    }
}
