// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Passing an uncoded burst from one link to another where it lies.

use softib_phy::Extent;
use softib_wire::{Lrh, PortState, Vl, MIN_PACKET_BYTES};

use crate::{
    credit::blocks,
    transmit::Departure,
    uncoded::{self, Writer},
    FlowControl, Link, TRAILER_BYTES,
};

/// How a switch would forward a burst's packets.
pub struct Relay<F> {
    /// Nanoseconds on the monotonic clock.
    pub now: u64,
    /// The first packet's LRH. The others must have its VL, SL, kind and destination.
    pub lrh: Lrh,
    /// The VL on which they leave.
    pub vl: Vl,
    /// Whether a packet with such an LRH may go the same way.
    pub follows: F,
}

impl Link {
    /// Receives the burst in the first `len` bytes of `slot`, and turns it into one of `output` with
    /// the same packets. Returns its new length. Both links count as if the packets had been copied.
    ///
    /// It does nothing unless both would take every packet at once, with no need of coding or CRCs.
    /// Neither port may be captured.
    #[inline]
    pub fn relay(
        &mut self,
        output: &mut Self,
        relay: &Relay<impl Fn(&[u8]) -> bool>,
        slot: &mut [u8],
        len: usize,
    ) -> Option<usize> {
        let (now, vl) = (relay.now, relay.vl);
        let Departure::Uncoded(mut extent) = output.departure(slot) else {
            return None;
        };
        let (groups, frames) = uncoded::read(slot.get(..len)?)?;
        let credit = measure(frames, relay, &mut extent)?;
        let (from, to) = (&mut self.logical, &mut output.logical);
        let is_open = from.state == PortState::Active
            && relay.lrh.vl.get() < from.operational_vls
            && from.credits.get_mut(relay.lrh.vl)?.has_room(credit)
            && to.can_send(vl)
            && to.faults.is_empty()
            && to.delayed.deadline().is_none()
            && to.credits.get_mut(vl)?.covers(credit);
        if !is_open || (groups != 0 && !self.phy.receive_intact(groups)) {
            return None;
        }

        let mut writer = Writer::reopen(slot, len, extent, |frame| {
            if frame.len() == FlowControl::BYTES {
                from.receive_flow_control(now, frame);
                return false;
            }
            from.admit(relay.lrh, frame.len());
            to.account(vl, relay.lrh.dlid, frame.len());
            Lrh::set_vl(frame, vl);
            true
        })?;
        while let Some(packet) = (writer.fits(FlowControl::BYTES))
            .then(|| to.next_flow_control(now, true))
            .flatten()
        {
            writer.push(&packet.to_bytes());
        }
        Some(writer.finish(&mut output.channel))
    }
}

/// Adds the packets among `frames` to `extent`, and returns their credit, if all can be relayed.
#[inline(always)]
fn measure<'a>(
    frames: impl Iterator<Item = &'a [u8]>,
    relay: &Relay<impl Fn(&[u8]) -> bool>,
    extent: &mut Option<Extent>,
) -> Option<u16> {
    let mut credit = 0u16;
    for packet in frames.filter(|it| it.len() != FlowControl::BYTES) {
        let (lrh, first) = (Lrh::parse(packet)?, relay.lrh);
        let is_alike =
            (lrh.vl, lrh.sl, lrh.next, lrh.dlid) == (first.vl, first.sl, first.next, first.dlid);
        // A packet with its CRCs is longer than its LRH says.
        let is_whole = packet.len() >= MIN_PACKET_BYTES && lrh.packet_bytes() == packet.len();
        if !(is_alike && is_whole && (relay.follows)(packet)) {
            return None;
        }
        if let Some(extent) = extent {
            extent.add(packet.len().wrapping_add(TRAILER_BYTES))?;
        }
        credit = credit.saturating_add(blocks(packet.len()));
    }
    Some(credit)
}
