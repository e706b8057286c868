// SPDX-License-Identifier: GPL-2.0

//! How bursts travel between two ports. A cable knows nothing of nodes, or of what its bursts mean.

mod local;
mod shared;

pub(crate) use local::LocalCable;
pub(crate) use shared::{SharedCable, SharedMemory};

use kernel::prelude::*;
use softib_link::{End, Settings, BURST_BYTES};
use softib_sched::{Notice, Remote};
use softib_time::Instant;

/// The bursts that one direction of a cable holds: more than a full window of credit.
pub(crate) const SLOTS: usize = 8;

/// Room for a burst, which can change places with other such room.
pub(crate) struct Slot {
    pub(crate) bytes: VBox<[u8; BURST_BYTES]>,
    /// The length of the burst in it.
    pub(crate) len: usize,
}

/// What has happened at a cable's far end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    /// It has come, gone or changed the settings.
    Changed,
    /// It has done something impossible, and counts as gone.
    Failed,
}

/// What is left after [`Cable::receive`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Received {
    /// Whether more bursts are waiting.
    pub(crate) has_more: bool,
    /// Whether the far end may be waiting for the room that has been freed.
    pub(crate) unblocks: bool,
}

/// One end of a cable.
///
/// A turn of its port is any number of [`Self::receive`] and [`Self::transmit`]. If the far end is a
/// node of this machine, the port gives it its turns. Any other is for the cable to watch and wake, so
/// then the turn starts with [`Self::poll`], and ends with [`Self::sleep`] unless another follows. None
/// of those may block.
pub(crate) trait Cable: Send {
    fn settings(&self) -> &Settings;

    /// Changes them at this end, and at a far end in another machine.
    fn set_settings(&mut self, settings: &Settings);

    /// Which end this is, while the far end is there.
    fn end(&self) -> Option<End>;

    /// Starts a turn.
    fn poll(&mut self, _now: Instant) -> Option<Event> {
        None
    }

    /// Lends `read` each burst that has arrived, for as long as it returns true.
    fn receive(&mut self, read: &mut dyn FnMut(&[u8]) -> bool) -> Received;

    /// Lends `take` the slot of each burst that has arrived, which it may change or exchange. The
    /// burst for which it returns false stays, and so do all on a cable that cannot lend its slots.
    fn hand_over(&mut self, _take: &mut dyn FnMut(&mut Slot) -> bool) -> Received {
        Received {
            has_more: true,
            unblocks: false,
        }
    }

    /// Whether [`Self::adopt`] would send a burst.
    fn can_adopt(&self) -> bool {
        false
    }

    /// Sends the burst in `slot`, and leaves a free slot in its place.
    fn adopt(&mut self, _slot: &mut Slot) {}

    /// Lets `write` fill a slot, sends as many bytes as it says, and returns that number. If nothing
    /// can be sent, the slot is empty.
    fn transmit(&mut self, now: Instant, write: &mut dyn FnMut(&mut [u8]) -> usize) -> usize;

    /// Whether nothing can be sent until the far end has read something.
    fn is_full(&self) -> bool;

    /// How many bursts the far end has yet to read: at most [`SLOTS`].
    fn unread(&self) -> usize;

    /// Whether another machine waits for this one to drain.
    fn is_asked_to_drain(&self) -> bool {
        false
    }

    /// Tells another machine, if one is there, how this one's drains stand.
    fn exchange(&mut self, _notice: &Notice) -> Option<Remote> {
        None
    }

    /// Asks to be woken for work, and returns when the port needs a turn in any case: `now` if there
    /// is work already.
    fn sleep(&mut self, _now: Instant) -> Option<Instant> {
        None
    }
}
