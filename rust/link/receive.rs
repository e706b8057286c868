// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! From a burst to checked packets.

use softib_simd::Unit;
use softib_wire::{Lrh, PortState, Vl, MAX_PACKET_BYTES, MIN_PACKET_BYTES};

use crate::{
    capture::{Direction, Recorder},
    counters::add,
    credit::blocks,
    ideal,
    link::Logical,
    Context, FlowControl, Icrc, Link, Trailer, TRAILER_BYTES,
};

/// The length of PortXmitWait's tick.
const TICK_NS: u64 = 4;

/// A packet whose CRCs, length and VL are right.
#[derive(Clone, Copy, Debug)]
pub struct Received<'a> {
    /// The packet from the LRH through the pad.
    pub bytes: &'a [u8],
    /// Its first header.
    pub lrh: Lrh,
    /// The ICRC that it came with. On an ideal cable it may have none.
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
        if let Some(frames) = ideal::frames(burst) {
            for frame in frames {
                receiver.frame(frame, frame.len() % 4 != 0, &mut deliver);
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
            return self.flow_control(frame);
        }
        if self.recorder.is_some() {
            self.record(frame, has_crcs);
        }
        let Some(packet) = self.check(frame, has_crcs).filter(|it| self.admit(it)) else {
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

    /// Accounts for a valid packet, and returns whether the owner gets it.
    #[inline]
    fn admit(&mut self, packet: &Received<'_>) -> bool {
        let Logical {
            state,
            credits,
            counters,
            ..
        } = &mut *self.logical;
        if let Some(credits) = credits.get_mut(packet.lrh.vl) {
            if !credits.admit(blocks(packet.bytes.len())) {
                add(&mut counters.buffer_overruns, 1);
                return false;
            }
            if *state < PortState::Armed {
                return false;
            }
            // Data shows that the peer is Active, and makes an Armed port so too.
            *state = PortState::Active;
        }
        counters.received(packet.lrh.dlid, packet.bytes.len());
        true
    }

    fn flow_control(&mut self, frame: &[u8]) {
        let Logical {
            credits, counters, ..
        } = &mut *self.logical;
        let Some(packet) = FlowControl::parse(frame) else {
            return add(&mut counters.crc_errors, 1);
        };
        let Some(credits) = credits.get_mut(packet.vl) else {
            return add(&mut counters.rcv_errors, 1);
        };
        add(&mut counters.rcv_flow_packets, 1);
        add(
            &mut counters.xmit_wait,
            credits.update(self.now, packet) / TICK_NS,
        );
    }

    #[cold]
    fn record(&mut self, frame: &[u8], has_crcs: bool) {
        // The far end of an ideal cable does not know of this capture.
        let trailer = (!has_crcs).then(|| Trailer::of(self.unit, frame).to_bytes());
        let trailer = trailer.as_ref().map_or(&[][..], |it| it);
        if let Some(recorder) = &mut self.recorder {
            recorder.packet(&mut self.logical.counters.capture_lost, frame, trailer);
        }
    }
}
