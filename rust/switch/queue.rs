// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Where packets wait: in the queues of their input, and by reference in those of their outputs.

use softib_link::DATA_VLS;
use softib_mgmt::{ManagedPort, MAX_SWITCH_PORTS};
use softib_wire::Vl;
use zerocopy_derive::FromZeros;

use crate::ring::{ring_bytes, Ring};

/// The credit of each data VL of each port: ten of the longest packets, which is more than a burst.
pub(crate) const CREDIT_BLOCKS: u16 = 704;

/// Room for 56 subnet management packets. opensm has 4 under way at a time.
pub(crate) type SmpRing = Ring<{ ring_bytes(240) }>;

/// One data VL of one input port. Port 0 is the source of the switch's own packets.
#[derive(Clone, Copy, FromZeros)]
pub(crate) struct Source {
    pub(crate) port: u8,
    pub(crate) vl: u8,
}

impl Source {
    pub(crate) const OWN: Self = Self { port: 0, vl: 0 };
}

/// The packets that have come from one [`Source`].
#[derive(FromZeros)]
pub(crate) struct Input {
    /// How many outputs have yet to take or discard the first packet. With 0, it is not routed.
    pub(crate) claims: u8,
    pub(crate) ring: Ring<{ ring_bytes(CREDIT_BLOCKS) }>,
}

/// The sources whose first packet waits for one output, in the order in which they came.
#[derive(FromZeros)]
pub(crate) struct Line {
    head: u8,
    tail: u8,
    sources: [Source; 1 << u8::BITS],
}

// A source has one first packet, so it is in a line at most once and no line fills.
const _: () = assert!((MAX_SWITCH_PORTS as usize + 1) * DATA_VLS < u8::MAX as usize);

impl Line {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.head == self.tail
    }

    #[inline]
    pub(crate) fn push(&mut self, source: Source) {
        if let Some(place) = self.sources.get_mut(usize::from(self.tail)) {
            *place = source;
        }
        self.tail = self.tail.wrapping_add(1);
    }

    #[inline]
    pub(crate) fn front(&self) -> Option<Source> {
        let source = self.sources.get(usize::from(self.head));
        source.copied().filter(|_| !self.is_empty())
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<Source> {
        let source = self.front()?;
        self.head = self.head.wrapping_add(1);
        Some(source)
    }
}

/// One data VL of one output port.
#[derive(FromZeros)]
pub(crate) struct Output {
    pub(crate) line: Line,
    /// When the first packet of the line became the first.
    pub(crate) since: u64,
    /// How many packets in a row have waited too long.
    pub(crate) timeouts: u8,
    /// Until when the lane discards all that is routed to it.
    pub(crate) stalled_until: u64,
}

/// One physical port's queues.
#[derive(FromZeros)]
pub(crate) struct Queues {
    /// A bit for each of the `outputs` whose line is not empty.
    pub(crate) busy_vls: u16,
    /// The link's count of ups and downs, as last reported to the subnet manager.
    pub(crate) ups_and_downs: u64,
    pub(crate) outputs: [Output; DATA_VLS],
    pub(crate) smps: SmpRing,
    pub(crate) inputs: [Input; DATA_VLS],
}

const _: () = assert!(size_of::<Queues>() + size_of::<ManagedPort>() < 256 << 10);

impl Queues {
    /// Whether anything waits to leave by the port.
    #[inline]
    pub(crate) fn has_output(&self) -> bool {
        self.busy_vls != 0 || !self.smps.is_empty()
    }

    /// The data VLs on which something does.
    #[inline]
    pub(crate) fn busy(&self) -> impl Iterator<Item = Vl> {
        let busy = self.busy_vls;
        let vls = (0..DATA_VLS as u8).filter(move |vl| (busy >> vl) & 1 != 0);
        vls.map(Vl::new)
    }

    #[inline]
    pub(crate) fn enqueue(&mut self, now: u64, vl: Vl, source: Source) {
        if let Some(output) = self.outputs.get_mut(vl.index()) {
            if output.line.is_empty() {
                output.since = now;
            }
            output.line.push(source);
            self.busy_vls |= 1 << vl.get();
        }
    }

    #[inline]
    pub(crate) fn dequeue(&mut self, now: u64, vl: Vl) -> Option<Source> {
        let output = self.outputs.get_mut(vl.index())?;
        let source = output.line.pop()?;
        output.since = now;
        if output.line.is_empty() {
            self.busy_vls &= !(1 << vl.get());
        }
        Some(source)
    }
}
