// SPDX-License-Identifier: GPL-2.0

//! A cable between two ports of this machine: a queue of slots each way.

use super::{Cable, Received};
use kernel::prelude::*;
use softib_link::{End, Settings, BURST_BYTES};
use softib_os::slots;
use softib_time::Instant;

/// Bursts that one direction holds: more than a full window of credit.
const SLOTS: usize = 8;

pub(crate) struct LocalCable {
    outgoing: slots::Producer<SLOTS, BURST_BYTES>,
    incoming: slots::Consumer<SLOTS, BURST_BYTES>,
    end: End,
    settings: Settings,
}

impl LocalCable {
    /// Makes a cable, and returns its two ends.
    pub(crate) fn ends(settings: &Settings) -> Result<[KBox<dyn Cable>; 2]> {
        let ((from_a, to_b), (from_b, to_a)) = (slots::queue()?, slots::queue()?);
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
        while let Some(goes_on) = self.incoming.consume(&mut *read) {
            received.unblocks |= self.incoming.was_full();
            received.has_more = self.incoming.backlog() > 0;
            if !(goes_on && received.has_more) {
                break;
            }
        }
        received
    }

    fn transmit(&mut self, _: Instant, write: &mut dyn FnMut(&mut [u8]) -> usize) -> usize {
        if self.outgoing.is_full() {
            return write(&mut []);
        }
        self.outgoing.produce(|slot| write(slot))
    }

    fn is_full(&self) -> bool {
        self.outgoing.is_full()
    }
}
