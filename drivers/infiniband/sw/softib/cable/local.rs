// SPDX-License-Identifier: GPL-2.0

//! A cable between two ports of this machine: a queue of slots each way.

use super::{Cable, Received, Slot, SLOTS};
use kernel::prelude::*;
use softib_link::{End, Settings};
use softib_os::{heap, slots};
use softib_time::Instant;

pub(crate) struct LocalCable {
    outgoing: slots::Producer<Slot, SLOTS>,
    incoming: slots::Consumer<Slot, SLOTS>,
    end: End,
    settings: Settings,
}

impl LocalCable {
    /// Makes a cable, and returns its two ends.
    pub(crate) fn ends(settings: &Settings) -> Result<[KBox<dyn Cable>; 2]> {
        let slot = || {
            Ok(Slot {
                bytes: heap::zeroed()?,
                len: 0,
            })
        };
        let ((from_a, to_b), (from_b, to_a)) = (slots::queue(slot)?, slots::queue(slot)?);
        let end = |outgoing, incoming, end| -> Result<KBox<dyn Cable>> {
            let cable = Self {
                outgoing,
                incoming,
                end,
                settings: *settings,
            };
            Ok(KBox::new(cable, GFP_KERNEL)?)
        };
        Ok([end(from_a, to_a, End::A)?, end(from_b, to_b, End::B)?])
    }

    /// Frees the slot of the burst that has just been read.
    #[inline]
    fn pop(&mut self, received: &mut Received) {
        self.incoming.pop();
        received.unblocks |= self.incoming.was_full();
        received.has_more = self.incoming.backlog() > 0;
    }
}

impl Cable for LocalCable {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn set_settings(&mut self, settings: &Settings) {
        self.settings = *settings;
    }

    fn end(&self) -> Option<End> {
        Some(self.end)
    }

    fn receive(&mut self, read: &mut dyn FnMut(&[u8]) -> bool) -> Received {
        let mut received = Received::default();
        while let Some(slot) = self.incoming.front() {
            let goes_on = read(slot.bytes.get(..slot.len).unwrap_or_default());
            self.pop(&mut received);
            if !(goes_on && received.has_more) {
                break;
            }
        }
        received
    }

    fn hand_over(&mut self, take: &mut dyn FnMut(&mut Slot) -> bool) -> Received {
        let mut received = Received::default();
        for _ in 0..SLOTS {
            match self.incoming.front().map(&mut *take) {
                Some(true) => self.pop(&mut received),
                left => {
                    return Received {
                        has_more: left.is_some(),
                        ..received
                    }
                }
            }
            if !received.has_more {
                break;
            }
        }
        received
    }

    fn can_adopt(&self) -> bool {
        !self.outgoing.is_full()
    }

    fn adopt(&mut self, slot: &mut Slot) {
        if let Some(free) = self.outgoing.free_slot() {
            core::mem::swap(free, slot);
            self.outgoing.push();
        }
    }

    fn transmit(&mut self, _: Instant, write: &mut dyn FnMut(&mut [u8]) -> usize) -> usize {
        let Some(slot) = self.outgoing.free_slot() else {
            return write(&mut []);
        };
        let len = write(&mut *slot.bytes);
        if len > 0 {
            slot.len = len;
            self.outgoing.push();
        }
        len
    }

    fn is_full(&self) -> bool {
        self.outgoing.is_full()
    }

    fn unread(&self) -> usize {
        self.outgoing.backlog()
    }
}
