// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Whole packets: a checked view for reading, and a writer that works out lengths and padding.

use crate::{
    Bth, Extension, Gid, Grh, Layout, Lid, Lrh, NextHeader, Sl, Vl, ICRC_BYTES, MAX_PAYLOAD_BYTES,
};

/// Why bytes are not a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// A header is cut short, or has an unknown version or successor.
    Header,
    /// A length field or the pad count disagrees with the packet's size or its opcode.
    Length,
    /// The opcode is reserved.
    Opcode,
}

/// A packet whose headers and lengths agree.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// The local route header.
    pub lrh: Lrh,
    /// The global route header as it arrived, which [`Grh::parse`] accepts.
    pub grh: Option<&'a [u8; Grh::BYTES]>,
    /// The base transport header.
    pub bth: Bth,
    /// What the opcode means.
    pub layout: &'static Layout,
    /// The payload, without the pad.
    pub payload: &'a [u8],
    extensions: &'a [u8],
}

impl<'a> Packet<'a> {
    /// Checks `bytes`, which run from the LRH through the pad.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let lrh = Lrh::parse(bytes).ok_or(Malformed::Header)?;
        if lrh.packet_bytes() != bytes.len() {
            return Err(Malformed::Length);
        }
        let rest = bytes.get(Lrh::BYTES..).ok_or(Malformed::Header)?;
        let (grh, rest) = match lrh.next {
            NextHeader::Bth => (None, rest),
            NextHeader::Grh => {
                let (grh, rest) = rest.split_first_chunk().ok_or(Malformed::Header)?;
                let claimed = Grh::parse(grh).ok_or(Malformed::Header)?.payload_length;
                if usize::from(claimed) != rest.len().wrapping_add(ICRC_BYTES) {
                    return Err(Malformed::Length);
                }
                (Some(grh), rest)
            }
        };
        let (bth, rest) = rest.split_at_checked(Bth::BYTES).ok_or(Malformed::Header)?;
        let bth = Bth::parse(bth).ok_or(Malformed::Header)?;
        let layout = bth.opcode.layout().ok_or(Malformed::Opcode)?;
        let (extensions, padded) = rest
            .split_at_checked(layout.extension_bytes.into())
            .ok_or(Malformed::Header)?;
        let most = if layout.has_payload {
            MAX_PAYLOAD_BYTES
        } else {
            0
        };
        let payload = padded
            .get(..padded.len().wrapping_sub(bth.pad.into()))
            .filter(|_| padded.len() <= most)
            .ok_or(Malformed::Length)?;
        Ok(Self {
            lrh,
            grh,
            bth,
            layout,
            payload,
            extensions,
        })
    }

    /// The extension header `E`, if the opcode brings one.
    #[inline(always)]
    pub fn get<E: Extension>(&self) -> Option<E> {
        E::read(self.extensions.get(self.layout.offset(E::KIND)?..)?)
    }
}

/// What a sender chooses of the GRH.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GlobalRoute {
    /// The traffic class.
    pub traffic_class: u8,
    /// The flow label, of 20 bits.
    pub flow_label: u32,
    /// How many routers the packet may cross.
    pub hop_limit: u8,
    /// The source.
    pub sgid: Gid,
    /// The destination.
    pub dgid: Gid,
}

/// What a sender chooses of the routing headers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// The lane on the first link.
    pub vl: Vl,
    /// The service level.
    pub sl: Sl,
    /// The destination.
    pub dlid: Lid,
    /// The source.
    pub slid: Lid,
    /// The GRH, if there is to be one.
    pub global: Option<GlobalRoute>,
}

/// A packet under construction. The caller sets each extension header and fills the payload.
#[derive(Debug)]
pub struct PacketWriter<'a> {
    layout: &'static Layout,
    extensions: &'a mut [u8],
    payload: &'a mut [u8],
    bytes: usize,
}

impl<'a> PacketWriter<'a> {
    /// Writes the routing headers, the BTH and the pad of a packet with `payload_bytes` of payload.
    ///
    /// Fails if the opcode is reserved, or the payload is too long for a packet or for `buffer`.
    #[inline]
    pub fn new(
        buffer: &'a mut [u8],
        route: &Route,
        bth: Bth,
        payload_bytes: usize,
    ) -> Option<Self> {
        let layout = bth
            .opcode
            .layout()
            .filter(|_| payload_bytes <= MAX_PAYLOAD_BYTES)?;
        // The payload is bounded, so no sum below wraps.
        let pad = payload_bytes.wrapping_neg() & 3;
        let transport_bytes = Bth::BYTES
            .wrapping_add(layout.extension_bytes.into())
            .wrapping_add(payload_bytes)
            .wrapping_add(pad);
        let (next, routing_bytes) = match route.global {
            None => (NextHeader::Bth, Lrh::BYTES),
            Some(_) => (NextHeader::Grh, const { Lrh::BYTES + Grh::BYTES }),
        };
        let bytes = routing_bytes.wrapping_add(transport_bytes);
        let packet = buffer.get_mut(..bytes)?;
        // The pad lies in the last word, and the rest of that word is written later.
        *packet.last_chunk_mut()? = [0; 4];

        let Route {
            vl, sl, dlid, slid, ..
        } = *route;
        let words = (bytes.wrapping_add(ICRC_BYTES) >> 2) as u16;
        let mut rest = put(
            packet,
            Lrh {
                vl,
                sl,
                next,
                dlid,
                words,
                slid,
            }
            .to_bytes(),
        )?;
        if let Some(GlobalRoute {
            traffic_class,
            flow_label,
            hop_limit,
            sgid,
            dgid,
        }) = route.global
        {
            let payload_length = transport_bytes.wrapping_add(ICRC_BYTES) as u16;
            let grh = Grh {
                traffic_class,
                flow_label,
                payload_length,
                hop_limit,
                sgid,
                dgid,
            };
            rest = put(rest, grh.to_bytes())?;
        }
        let rest = put(
            rest,
            Bth {
                pad: pad as u8,
                ..bth
            }
            .to_bytes(),
        )?;
        let (extensions, padded) = rest.split_at_mut_checked(layout.extension_bytes.into())?;
        Some(Self {
            layout,
            extensions,
            payload: padded.get_mut(..payload_bytes)?,
            bytes,
        })
    }

    /// Writes `header` in its place. Does nothing if the opcode does not bring one.
    #[inline(always)]
    pub fn set<E: Extension>(&mut self, header: E) {
        let offset = self.layout.offset(E::KIND);
        if let Some(place) = offset.and_then(|offset| self.extensions.get_mut(offset..)) {
            header.write(place);
        }
    }

    /// Where the payload goes.
    #[inline]
    pub fn payload(&mut self) -> &mut [u8] {
        self.payload
    }

    /// The packet's length, from the LRH through the pad.
    #[inline]
    pub fn finish(self) -> usize {
        self.bytes
    }
}

/// Writes `header` at the start of `buffer`, and returns what follows it.
#[inline]
fn put<const N: usize>(buffer: &mut [u8], header: [u8; N]) -> Option<&mut [u8]> {
    let (place, rest) = buffer.split_first_chunk_mut()?;
    *place = header;
    Some(rest)
}
