// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! From a burst to checked packets.

use softib_simd::Unit;
use softib_wire::{Lrh, PortState, Vl, MAX_PACKET_BYTES, MIN_PACKET_BYTES};

use crate::{
    capture::{Direction, Recorder},
    counters::add,
    credit::blocks,
    logical::Logical,
    uncoded, Context, FlowControl, Icrc, Link, Trailer, TRAILER_BYTES,
};

/// A packet whose CRCs, length and VL are right.
#[derive(Clone, Copy, Debug)]
pub struct Received<'a> {
    /// The packet from the LRH through the pad.
    pub bytes: &'a [u8],
    /// Its first header.
    pub lrh: Lrh,
    /// The ICRC that it came with. In an uncoded burst it may have none.
    pub icrc: Option<Icrc>,
}

/// What the port's owner did with a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// It is done with it, so the peer may send more.
    Consumed,
    /// It keeps a copy, which takes credit until [`Link::release`].
    Held,
}

impl Link {
    /// Takes in a `burst`, which may be anything, and gives each valid packet to `deliver`.
    #[inline]
    pub fn receive(
        &mut self,
        mut context: Context<'_>,
        burst: &[u8],
        mut deliver: impl FnMut(Received<'_>) -> Disposition,
    ) {
        let (now, unit) = (context.now, context.unit);
        let mut receiver = Receiver {
            now,
            unit,
            logical: &mut self.logical,
            recorder: Recorder::for_packets(&mut context.sink, now, Direction::Received),
        };
        if let Some((groups, frames)) = uncoded::read(burst) {
            if groups != 0 && !self.phy.receive_intact(groups) {
                return;
            }
            for frame in frames {
                receiver.frame(frame, uncoded::has_crcs(frame.len()), &mut deliver);
            }
        } else {
            let each = |frame: &[u8]| receiver.frame(frame, true, &mut deliver);
            (self.phy).receive(now, unit, &mut context.buffers.phy, burst, each);
            self.follow_phy();
        }
    }
}

struct Receiver<'a> {
    now: u64,
    unit: Unit,
    logical: &'a mut Logical,
    recorder: Option<Recorder<'a>>,
}

impl Receiver<'_> {
    #[inline(always)]
    fn frame(
        &mut self,
        frame: &[u8],
        has_crcs: bool,
        deliver: &mut impl FnMut(Received<'_>) -> Disposition,
    ) {
        if self.logical.state == PortState::Down {
            return;
        }
        if frame.len() == FlowControl::BYTES {
            return self.logical.receive_flow_control(self.now, frame);
        }
        if self.recorder.is_some() {
            self.record(frame, has_crcs);
        }
        let Some(packet) = self
            .check(frame, has_crcs)
            .filter(|it| self.logical.admit(it.lrh, it.bytes.len()))
        else {
            return;
        };
        if deliver(packet) == Disposition::Held {
            if let Some(credits) = self.logical.credits.get_mut(packet.lrh.vl) {
                credits.hold(blocks(packet.bytes.len()));
            }
        }
    }

    #[inline(always)]
    fn check<'f>(&mut self, frame: &'f [u8], has_crcs: bool) -> Option<Received<'f>> {
        let counters = &mut self.logical.counters;
        let (bytes, icrc) = match frame.split_last_chunk::<TRAILER_BYTES>() {
            Some((bytes, sent)) if has_crcs => {
                let trailer = Trailer::of(self.unit, bytes);
                if trailer.to_bytes() != *sent {
                    add(&mut counters.crc_errors, 1);
                    return None;
                }
                (bytes, Some(trailer.icrc()))
            }
            _ => (frame, None),
        };
        let lrh = Lrh::parse(bytes).filter(|lrh| {
            (MIN_PACKET_BYTES..=MAX_PACKET_BYTES).contains(&bytes.len())
                && lrh.packet_bytes() == bytes.len()
                && (lrh.vl == Vl::MANAGEMENT || lrh.vl.get() < self.logical.operational_vls)
        });
        add(&mut counters.rcv_errors, lrh.is_none().into());
        lrh.map(|lrh| Received { bytes, lrh, icrc })
    }

    #[cold]
    fn record(&mut self, frame: &[u8], has_crcs: bool) {
        // The far end does not know of this capture.
        let trailer = (!has_crcs).then(|| Trailer::of(self.unit, frame).to_bytes());
        let trailer = trailer.as_ref().map_or(&[][..], |it| it);
        if let Some(recorder) = &mut self.recorder {
            recorder.packet(&mut self.logical.counters.capture_lost, frame, trailer);
        }
    }
}
