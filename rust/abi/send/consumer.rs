// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The engine's end of a send ring.

use super::{Attention, Slot};
use crate::queue::Worker;
use crate::ring::Header;
use crate::word::{split, split_bytes, Word};
use crate::{
    Completion, Corrupt, CqProducer, Destination, Geometry, Memory, Opcode, Operation, Overrun,
    Payload, QpState, Ring, SendFlags, SendRequest, Sge,
};

/// Reads send requests, in any order and as often as retries need, and
/// retires them oldest first.
pub struct SendConsumer<M> {
    queue: Worker<M>,
}

impl<M: Memory> SendConsumer<M> {
    /// The engine's end of a new ring.
    pub fn new(ring: Ring<M>) -> Self {
        Self {
            queue: Worker::new(ring),
        }
    }

    /// Publishes the QP's state. Reset also empties the ring, and makes it idle.
    pub fn set_state(&mut self, state: QpState) {
        self.queue.set_state(state);
    }

    /// Looks for new requests, and returns the new [`posted`](Self::posted).
    #[inline]
    pub fn refresh(&mut self) -> Result<u64, Corrupt> {
        self.queue.refresh()
    }

    /// The position after the newest request seen.
    #[inline]
    pub fn posted(&self) -> u64 {
        self.queue.posted
    }

    /// The position of the oldest request not yet retired.
    #[inline]
    pub fn retired(&self) -> u64 {
        self.queue.retired
    }

    /// The request at `position`, if it has been seen and not retired.
    #[inline]
    pub fn entry(&self, position: u64) -> Option<SendEntry<'_>> {
        if position.wrapping_sub(self.queue.retired) >= self.queue.pending() {
            return None;
        }
        let slot = Slot::new(self.queue.ring.slot(position))?;
        Some(SendEntry {
            slot,
            geometry: &self.queue.ring.geometry,
        })
    }

    /// Retires the oldest request with no completion.
    #[inline]
    pub fn retire(&mut self) {
        self.queue.retire();
    }

    /// Retires the oldest request, and [pushes](CqProducer::push) its completion.
    #[inline]
    pub fn complete<C: Memory>(
        &mut self,
        cq: &mut CqProducer<C>,
        completion: &Completion,
    ) -> Result<bool, Overrun> {
        self.queue.complete(cq, completion)
    }

    /// Tells the producer when the engine will look again.
    ///
    /// A request posted under the old promise rang no doorbell, so after
    /// `Idle` the engine must [`refresh`](Self::refresh) once more.
    #[inline]
    pub fn set_attention(&mut self, attention: Attention) {
        match attention {
            Attention::Busy => self.queue.ring.store(Header::Attention, attention as u64),
            Attention::Idle => self.queue.announce(Header::Attention, attention as u64),
        }
    }
}

/// A view of one send request. Each method reads the shared words anew.
#[derive(Clone, Copy)]
pub struct SendEntry<'a> {
    slot: Slot<'a>,
    geometry: &'a Geometry,
}

impl SendEntry<'_> {
    /// The client's name for the request.
    #[inline]
    pub fn wr_id(&self) -> u64 {
        self.slot.wr_id.read()
    }

    /// The request. Whether the QP may do it is for the caller to check.
    #[inline(always)]
    pub fn request(&self) -> Result<SendRequest, Corrupt> {
        let ([opcode, flags, ..], key) = split_bytes(self.slot.control.read());
        let opcode = Opcode::from_raw(opcode.into()).ok_or(Corrupt)?;
        let payload = match split(self.slot.count.read()) {
            (count, 0) if count <= self.geometry.max_sge() => Payload::Sges(count),
            (length, 1) if length <= self.geometry.max_inline() && opcode.sends_payload() => {
                Payload::Inline(length)
            }
            _ => return Err(Corrupt),
        };
        let operation = Operation::read(opcode, key, self.slot.operands).ok_or(Corrupt)?;
        Ok(SendRequest {
            flags: SendFlags(flags),
            operation,
            payload,
        })
    }

    /// The SRQ number of an XRC request.
    #[inline]
    pub fn remote_srq(&self) -> u32 {
        self.slot.remote_srq().read() as u32
    }

    /// The destination of a datagram.
    #[inline]
    pub fn destination(&self) -> Destination {
        Destination::read(self.slot.operands)
    }

    /// One SGE, or `None` past the end of the slot.
    #[inline]
    pub fn sge(&self, index: u32) -> Option<Sge> {
        Sge::read(self.slot.payload, index)
    }

    /// Fills `out` with inline bytes from `offset`, a multiple of 8 as every MTU is.
    #[inline]
    pub fn read_inline(&self, offset: usize, out: &mut [u8]) -> Result<(), Corrupt> {
        let words = self.slot.payload.get(offset / 8..).ok_or(Corrupt)?;
        if offset % 8 != 0 || words.len() < out.len().div_ceil(8) {
            return Err(Corrupt);
        }
        let last = words.get(out.len() / 8);
        let mut chunks = out.chunks_exact_mut(8);
        for (chunk, word) in chunks.by_ref().zip(words) {
            chunk.copy_from_slice(&word.read().to_le_bytes());
        }
        let mut last = last.map_or(0, Word::read);
        for byte in chunks.into_remainder() {
            *byte = last as u8;
            last >>= 8;
        }
        Ok(())
    }
}
