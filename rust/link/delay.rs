// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Where frames wait when a fault delays or duplicates them.

use zerocopy_derive::FromZeros;

use crate::MAX_FRAME_BYTES;

const SLOTS: usize = u16::BITS as usize;

#[derive(FromZeros)]
struct Held {
    due: u64,
    /// Keeps frames that are due together in their order.
    number: u64,
    len: usize,
    frame: [u8; MAX_FRAME_BYTES],
}

/// The frames' memory.
#[derive(FromZeros)]
pub(crate) struct Storage([Held; SLOTS]);

/// Which of a [`Storage`]'s slots are in use.
#[derive(Debug, Default)]
pub(crate) struct DelayLine {
    used: u16,
    count: u64,
    deadline: Option<u64>,
}

impl DelayLine {
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.used == u16::MAX
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<u64> {
        self.deadline
    }

    #[inline]
    pub(crate) fn is_due(&self, now: u64) -> bool {
        self.deadline.is_some_and(|at| at <= now)
    }

    /// Keeps `frame` until `due`, and returns whether there was room.
    pub(crate) fn hold(&mut self, storage: &mut Storage, due: u64, frame: &[u8]) -> bool {
        let slot = self.used.trailing_ones();
        let Some(held) = storage.0.get_mut(slot as usize) else {
            return false;
        };
        softib_simd::copy(&mut held.frame, frame);
        (held.due, held.number, held.len) = (due, self.count, frame.len());
        self.count = self.count.wrapping_add(1);
        self.used |= 1 << slot;
        self.deadline = Some(self.deadline.map_or(due, |at| at.min(due)));
        true
    }

    /// Offers the frames that are due to `send`, in order. One that it refuses waits for `retry`.
    pub(crate) fn release(
        &mut self,
        storage: &Storage,
        now: u64,
        retry: u64,
        mut send: impl FnMut(&[u8]) -> bool,
    ) {
        self.deadline = loop {
            let in_use = (0u32..)
                .zip(&storage.0)
                .filter(|(slot, _)| (self.used >> slot) & 1 == 1);
            match in_use.min_by_key(|(_, held)| (held.due, held.number)) {
                None => break None,
                Some((_, held)) if held.due > now => break Some(held.due),
                Some((_, held)) if !send(held.frame.get(..held.len).unwrap_or_default()) => {
                    break Some(retry)
                }
                Some((slot, _)) => self.used &= !(1 << slot),
            }
        };
    }
}
