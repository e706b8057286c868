// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! From a burst to the queues of the outputs.

use softib_link::{Context, Discard, Disposition, DATA_VLS};
use softib_mgmt::PortSet;
use softib_wire::{Bth, Grh, Lid, Lrh, NextHeader, Pkey, Vl};

use crate::{queue::Source, ring::Stored, switch::Port, Allocator, Switch};

/// What decides where a data packet goes.
pub(crate) struct Envelope {
    pub(crate) lrh: Lrh,
    pub(crate) pkey: Pkey,
}

impl Envelope {
    #[inline]
    pub(crate) fn read(packet: &[u8]) -> Option<Self> {
        let lrh = Lrh::parse(packet)?;
        let pkey = Self::pkey(lrh, packet)?;
        Some(Self { lrh, pkey })
    }

    #[inline]
    pub(crate) fn pkey(lrh: Lrh, packet: &[u8]) -> Option<Pkey> {
        let transport = match lrh.next {
            NextHeader::Bth => packet.get(Lrh::BYTES..),
            NextHeader::Grh => packet.get(Lrh::BYTES + Grh::BYTES..),
        };
        Some(Bth::parse(transport?)?.pkey)
    }
}

impl<A: Allocator> Switch<A> {
    /// Takes in a `burst`, which may be anything, from the cable of `port`.
    pub fn receive(&mut self, context: Context<'_>, port: u8, burst: &[u8]) {
        let now = context.now;
        let Some(Port {
            link: Some(link),
            queues,
            ..
        }) = self.ports.get_mut(port)
        else {
            return;
        };
        let (mut filled_vls, mut lost_smps) = (0u16, 0u32);
        link.receive(context, burst, |packet| {
            let vl = packet.lrh.vl;
            let packet = Stored {
                bytes: packet.bytes,
                icrc: packet.icrc,
                arrival: now,
            };
            let Some(input) = queues.inputs.get_mut(vl.index()) else {
                let lost = self.own.arrivals.push(packet).is_none();
                lost_smps = lost_smps.saturating_add(lost.into());
                return Disposition::Consumed;
            };
            filled_vls |= 1 << vl.get();
            // The link admits only what it gave credit for, and that always fits.
            (input.ring.push(packet)).map_or(Disposition::Consumed, |()| Disposition::Held)
        });
        (0..lost_smps).for_each(|_| link.count(Discard::Vl15));

        for vl in (0..DATA_VLS as u8).filter(|vl| (filled_vls >> vl) & 1 != 0) {
            self.advance(now, Source { port, vl });
        }
        while !self.own.arrivals.is_empty() {
            self.relay_smp(now, port);
            self.own.arrivals.pop();
        }
        self.follow_link(now, port);
        self.settle(now);
    }

    /// The ports to which a packet for `dlid` goes from `input`. Port 0 takes only its own LIDs.
    #[inline]
    pub(crate) fn outputs(&self, input: u8, dlid: Lid) -> PortSet {
        if self.state.port.answers_to(dlid) {
            return PortSet::only(0);
        }
        let mut outputs = self.forwarding.outputs(input, dlid);
        outputs.set(0, false);
        outputs
    }

    /// Routes the packets of `source` until one has an output to wait for.
    pub(crate) fn advance(&mut self, now: u64, source: Source) -> Option<()> {
        while self.input(source)?.claims == 0 {
            let envelope = Envelope::read(self.input(source)?.ring.front()?.bytes);
            let claims = envelope.map_or(Err(Discard::Relay), |it| self.route(now, source, &it));
            match claims {
                Ok(0) => self.retire(source)?,
                Ok(claims) => self.input_mut(source)?.claims = claims,
                Err(reason) => {
                    self.count(source.port, reason);
                    self.retire(source)?;
                }
            }
        }
        Some(())
    }

    /// Ends one output's claim on the first packet of `source`.
    #[inline]
    pub(crate) fn release(&mut self, now: u64, source: Source) -> Option<()> {
        let input = self.input_mut(source)?;
        input.claims = input.claims.checked_sub(1)?;
        if input.claims == 0 {
            self.retire(source);
            self.advance(now, source);
        }
        Some(())
    }

    /// Removes the first packet of `source`, and gives its credit back.
    #[inline]
    fn retire(&mut self, source: Source) -> Option<()> {
        let len = self.input_mut(source)?.ring.pop()?;
        if let Some(link) = self.ports.link_mut(source.port) {
            link.release(Vl::new(source.vl), len);
            self.freed.set(source.port, true);
        }
        Some(())
    }

    /// Offers a packet to its outputs. Returns how many took it, or the fault to count at its input.
    #[inline]
    fn route(&mut self, now: u64, source: Source, packet: &Envelope) -> Result<u8, Discard> {
        let input = self.ports.get(source.port);
        if input.is_some_and(|port| !port.managed.lets_in(packet.pkey)) {
            return Err(Discard::ReceiveConstraint);
        }
        let outputs = self.outputs(source.port, packet.lrh.dlid);
        if outputs.contains(0) {
            self.own.requests.push(source);
            return Ok(1);
        }
        // A group may well have no other member here.
        if outputs.is_empty() && !packet.lrh.dlid.is_multicast() {
            return Err(Discard::Relay);
        }
        let mut claims = 0u8;
        for output in outputs.iter() {
            match self.offer(now, source, output, packet) {
                Ok(()) => claims = claims.saturating_add(1),
                Err(Discard::Relay) => self.count(source.port, Discard::Relay),
                Err(reason) => self.count(output, reason),
            }
        }
        Ok(claims)
    }

    #[inline]
    fn offer(
        &mut self,
        now: u64,
        source: Source,
        output: u8,
        packet: &Envelope,
    ) -> Result<(), Discard> {
        let vl = self.lane(now, source, output, packet)?;
        let port = self.ports.get_mut(output).ok_or(Discard::Relay)?;
        port.queues.enqueue(now, vl, source);
        self.ready.set(output, true);
        self.timed.set(output, true);
        Ok(())
    }

    /// The VL on which `output` takes a packet.
    #[inline]
    pub(crate) fn lane(
        &self,
        now: u64,
        source: Source,
        output: u8,
        packet: &Envelope,
    ) -> Result<Vl, Discard> {
        let vl = self.forwarding.vl(source.port, output, packet.lrh.sl);
        let port = self.ports.get(output).ok_or(Discard::Relay)?;
        let lane = port.queues.outputs.get(vl.index()).ok_or(Discard::Relay)?;
        // A link that is filling a burst discards for itself what it cannot send.
        let closed = port.link.as_deref().is_some_and(|link| !link.can_send(vl));
        if closed || now < lane.stalled_until || packet.lrh.packet_bytes() > port.longest_packet() {
            return Err(Discard::Transmit);
        }
        if !port.managed.lets_out(packet.pkey) {
            return Err(Discard::TransmitConstraint);
        }
        Ok(vl)
    }
}
