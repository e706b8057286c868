// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! From packets to a burst.

use softib_phy::Extent;
use softib_simd::Unit;
use softib_wire::{Lrh, Vl, MAX_PACKET_BYTES, MIN_PACKET_BYTES};

use crate::{
    capture::{Direction, Recorder, Tap},
    counters::add,
    credit::blocks,
    delay,
    fault::{mix, Action},
    logical::Logical,
    uncoded, Buffers, Coding, Context, Discard, FlowControl, Icrc, Link, Trailer, MAX_FRAME_BYTES,
    TRAILER_BYTES,
};

/// How soon a delayed packet that found no credit or room is tried again.
const RETRY_NS: u64 = 1_000_000;

impl Link {
    /// Writes a burst into `slot`, and returns its length: 0 if there is nothing to send.
    ///
    /// `fill` adds the owner's packets, and the link adds its own. `slot` has
    /// [`BURST_BYTES`](crate::BURST_BYTES), or may be empty if the port has no cable. `fill` can
    /// be refused while the link trains, so call again until this gives 0.
    #[inline]
    pub fn transmit(
        &mut self,
        context: Context<'_>,
        slot: &mut [u8],
        fill: impl FnOnce(&mut Transmitter<'_>),
    ) -> usize {
        let Context {
            now,
            unit,
            buffers,
            mut sink,
        } = context;
        let Buffers {
            phy: scratch,
            frame,
            delayed,
        } = buffers;
        let training = self.phy.owes_training();
        let taps_lane = sink.as_ref().is_some_and(|it| it.tap() != Tap::Packets);
        let line = match self.departure(slot) {
            Departure::Closed => Line::Closed,
            Departure::Uncoded(extent) if extent.is_none() || !taps_lane => {
                uncoded::Writer::new(slot, extent).map_or(Line::Closed, Line::Uncoded)
            }
            _ => self
                .phy
                .transmit(unit, scratch, slot)
                .map_or(Line::Closed, Line::Coded),
        };
        let recorder = Recorder::for_packets(&mut sink, now, Direction::Sent);
        let mut transmitter = Transmitter {
            plain: recorder.is_none() && self.logical.faults.is_empty(),
            out: Output {
                now,
                logical: &mut self.logical,
                line,
                recorder,
            },
            unit,
            frame,
            delayed,
            open: None,
        };
        transmitter.begin();
        fill(&mut transmitter);
        transmitter.out.send_flow_control();
        let mut len = match transmitter.out.line {
            Line::Closed => 0,
            Line::Uncoded(writer) => return writer.finish(&mut self.channel),
            Line::Coded(encoder) => encoder.finish(),
        };
        if training && !slot.is_empty() {
            len = self.phy.train(unit, scratch, slot);
            self.follow_phy();
        }
        if len == 0 {
            return 0;
        }
        if let Some(sink) = sink {
            Recorder::lane(sink, now, &mut self.logical.counters.capture_lost, slot);
        }
        self.channel.apply(slot)
    }

    /// How a burst in `slot` would leave, unless a lane is captured.
    #[inline(always)]
    pub(crate) fn departure(&self, slot: &mut [u8]) -> Departure {
        if !self.phy.is_ready() {
            return Departure::Closed;
        }
        match self.cable.as_ref().map_or(Coding::On, |it| it.coding()) {
            Coding::On => Departure::Coded,
            Coding::Auto => match self.phy.extent(slot) {
                Some(extent) if self.channel.spares(&extent) => Departure::Uncoded(Some(extent)),
                _ => Departure::Coded,
            },
            Coding::Off => Departure::Uncoded(None),
        }
    }
}

/// How a burst leaves.
pub(crate) enum Departure {
    /// Not until the link has trained.
    Closed,
    Coded,
    /// With the extent of the coded burst that it stands for, unless the cable is ideal.
    Uncoded(Option<Extent>),
}

/// Where frames go.
enum Line<'a> {
    /// Nowhere, until the link has trained.
    Closed,
    Uncoded(uncoded::Writer<'a>),
    Coded(softib_phy::Transmitter<'a>),
}

impl Line<'_> {
    #[inline]
    fn fits(&self, len: usize) -> bool {
        match self {
            Self::Closed => false,
            Self::Uncoded(writer) => writer.fits(len),
            Self::Coded(encoder) => encoder.fits(len),
        }
    }

    #[inline]
    fn is_empty(&self) -> bool {
        match self {
            Self::Closed => true,
            Self::Uncoded(writer) => writer.is_empty(),
            Self::Coded(encoder) => encoder.is_empty(),
        }
    }

    /// Adds a frame that fits.
    #[inline]
    fn push(&mut self, frame: &[u8]) {
        match self {
            Self::Closed => {}
            Self::Uncoded(writer) => writer.push(frame),
            Self::Coded(encoder) => _ = encoder.push(frame),
        }
    }
}

/// Sends frames and accounts for them.
struct Output<'a> {
    now: u64,
    logical: &'a mut Logical,
    line: Line<'a>,
    recorder: Option<Recorder<'a>>,
}

impl Output<'_> {
    /// Whether there is room and credit for a packet.
    #[inline(always)]
    fn accepts(&mut self, vl: Vl, packet_bytes: usize) -> bool {
        let credits = self.logical.credits.get_mut(vl);
        self.line.fits(packet_bytes.wrapping_add(TRAILER_BYTES))
            && credits.is_none_or(|it| it.request(self.now, blocks(packet_bytes)))
    }

    #[inline(always)]
    fn send(&mut self, lrh: Lrh, frame: &[u8]) {
        self.logical
            .account(lrh.vl, lrh.dlid, frame.len().saturating_sub(TRAILER_BYTES));
        self.line.push(frame);
        if let Some(recorder) = &mut self.recorder {
            recorder.packet(&mut self.logical.counters.capture_lost, frame, &[]);
        }
    }

    #[inline(always)]
    fn send_flow_control(&mut self) {
        let leaving = !self.line.is_empty();
        while self.logical.credits.with_news(self.now, leaving).is_some()
            && self.tell(leaving).is_some()
        {}
    }

    #[inline(never)]
    fn tell(&mut self, leaving: bool) -> Option<()> {
        self.line.fits(FlowControl::BYTES).then_some(())?;
        self.line.push(
            &self
                .logical
                .next_flow_control(self.now, leaving)?
                .to_bytes(),
        );
        Some(())
    }

    #[cold]
    fn send_delayed(&mut self, storage: &delay::Storage) {
        let mut delayed = core::mem::take(&mut self.logical.delayed);
        let (now, retry) = (self.now, self.now.saturating_add(RETRY_NS));
        delayed.release(storage, now, retry, |frame| {
            let len = frame.len().saturating_sub(TRAILER_BYTES);
            let lrh = Lrh::parse(frame).filter(|lrh| self.accepts(lrh.vl, len));
            lrh.map(|lrh| self.send(lrh, frame)).is_some()
        });
        self.logical.delayed = delayed;
    }

    /// Sends `frame` as a fault rule says.
    #[cold]
    fn inject(&mut self, action: Action, lrh: Lrh, frame: &mut [u8], storage: &mut delay::Storage) {
        add(&mut self.logical.counters.faults, 1);
        let delay = match action {
            Action::Drop => return,
            Action::Corrupt => {
                let draw = mix(0, self.logical.counters.faults);
                let at = ((draw >> 3) as usize).checked_rem(frame.len());
                if let Some(byte) = at.and_then(|at| frame.get_mut(at)) {
                    *byte ^= 1 << (draw & 7);
                }
                return self.send(lrh, frame);
            }
            Action::Duplicate => {
                self.send(lrh, frame);
                0
            }
            Action::Delay(delay) => delay,
        };
        if !self
            .logical
            .delayed
            .hold(storage, self.now.saturating_add(delay), frame)
        {
            self.logical.counters.discarded(Discard::Transmit);
        }
        self.send_delayed(storage);
    }
}

/// A burst that is being filled: ask for a buffer, write a packet into it, commit it, and repeat.
///
/// A port that [cannot send](Link::can_send) on a VL takes its packets and discards them, so that
/// nothing waits for a dead link.
pub struct Transmitter<'a> {
    out: Output<'a>,
    unit: Unit,
    frame: &'a mut [u8; MAX_FRAME_BYTES],
    delayed: &'a mut delay::Storage,
    /// Whether nothing captures or injects faults, so that an uncoded burst needs no CRC.
    plain: bool,
    /// The VL and size of the buffer that was last given out.
    open: Option<(Vl, usize)>,
}

impl Transmitter<'_> {
    /// A buffer of [`MAX_PACKET_BYTES`], if there is room and credit for that much on `vl`.
    ///
    /// When credit is short the link asks for more until it has it, and so has a deadline.
    #[inline(always)]
    pub fn buffer(&mut self, vl: Vl) -> Option<&mut [u8]> {
        self.buffer_for(vl, MAX_PACKET_BYTES)
    }

    /// The same for a packet whose length is known.
    #[inline(always)]
    pub fn buffer_for(&mut self, vl: Vl, len: usize) -> Option<&mut [u8]> {
        self.open = None;
        let sendable = self.out.logical.can_send(vl);
        let stalled = self.out.logical.delayed.is_full() && vl != Vl::MANAGEMENT;
        if len > MAX_PACKET_BYTES || (sendable && (stalled || !self.out.accepts(vl, len))) {
            return None;
        }
        self.open = Some((vl, len));
        match &mut self.out.line {
            Line::Uncoded(writer) if self.plain && sendable => writer.next_frame().get_mut(..len),
            _ => self.frame.get_mut(..len),
        }
    }

    /// Sends the first `len` bytes of the last buffer: a packet from the LRH through the pad. The
    /// LRH gets the buffer's VL.
    #[inline(always)]
    pub fn commit(&mut self, len: usize) {
        self.commit_forwarded(len, None);
    }

    /// The same for a packet that a switch [received](crate::Received::icrc) with `icrc`.
    #[inline(always)]
    pub fn commit_forwarded(&mut self, len: usize, icrc: Option<Icrc>) {
        let open = self.open.take().filter(|&(vl, size)| {
            (MIN_PACKET_BYTES..=size).contains(&len) && self.out.logical.can_send(vl)
        });
        let sent = match (open, &mut self.out.line) {
            (None, _) => None,
            (Some((vl, _)), Line::Uncoded(writer)) if self.plain => {
                let lrh = set_vl(writer.next_frame(), vl, len);
                if let Some(lrh) = lrh {
                    writer.advance(len);
                    self.out.logical.account(vl, lrh.dlid, len);
                }
                lrh.map(drop)
            }
            (Some((vl, _)), _) => self.send_with_crcs(vl, len, icrc),
        };
        if sent.is_none() {
            self.out.logical.counters.discarded(Discard::Transmit);
        }
    }

    fn send_with_crcs(&mut self, vl: Vl, len: usize, icrc: Option<Icrc>) -> Option<()> {
        let frame = self.frame.get_mut(..len.checked_add(TRAILER_BYTES)?)?;
        let (packet, crcs) = frame.split_last_chunk_mut()?;
        let lrh = set_vl(packet, vl, len)?;
        let trailer = Trailer::of(self.unit, packet);
        *crcs = icrc.map_or(trailer, |it| trailer.carrying(it)).to_bytes();
        let faults = &mut self.out.logical.faults;
        match (!faults.is_empty()).then(|| faults.judge(packet)).flatten() {
            None => self.out.send(lrh, frame),
            Some(action) => self.out.inject(action, lrh, frame, self.delayed),
        }
        Some(())
    }

    /// Sends first what must not be crowded out by the owner's packets.
    #[inline(always)]
    fn begin(&mut self) {
        self.out.send_flow_control();
        if self.out.logical.delayed.is_due(self.out.now) {
            self.out.send_delayed(self.delayed);
        }
    }
}

/// Puts `vl` in the LRH, and returns the LRH if it is that of a packet of `len` bytes.
#[inline(always)]
fn set_vl(packet: &mut [u8], vl: Vl, len: usize) -> Option<Lrh> {
    Lrh::set_vl(packet, vl);
    Lrh::parse(packet).filter(|lrh| lrh.packet_bytes() == len)
}
