// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The routing headers and the base transport header.

use crate::{Gid, Lid, Opcode, Pkey, Psn, Qpn, Sl, Vl, ICRC_BYTES};

/// What follows the LRH.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum NextHeader {
    /// The BTH.
    Bth = 2,
    /// The GRH, then the BTH.
    Grh = 3,
}

/// The local route header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lrh {
    /// The lane on the current link.
    pub vl: Vl,
    /// The service level, from which each hop chooses the lane.
    pub sl: Sl,
    /// What follows.
    pub next: NextHeader,
    /// The destination.
    pub dlid: Lid,
    /// The length from the LRH through the ICRC, in 4-byte words. It has 11 bits.
    pub words: u16,
    /// The source.
    pub slid: Lid,
}

impl Lrh {
    /// The size on the wire.
    pub const BYTES: usize = 8;

    /// Changes the VL of the header at the start of `packet`.
    #[inline]
    pub fn set_vl(packet: &mut [u8], vl: Vl) {
        if let Some(first) = packet.first_mut() {
            *first = (*first & 0xf) | (vl.get() << 4);
        }
    }

    /// Reads the header at the start of `packet`, unless it is short, raw or of another version.
    #[inline]
    pub fn parse(packet: &[u8]) -> Option<Self> {
        let bits = u64::from_be_bytes(*packet.first_chunk()?);
        let next = match (bits >> 48) & 0x0f03 {
            2 => NextHeader::Bth,
            3 => NextHeader::Grh,
            _ => return None,
        };
        Some(Self {
            vl: Vl::new((bits >> 60) as u8),
            sl: Sl::new((bits >> 52) as u8),
            next,
            dlid: Lid((bits >> 32) as u16),
            words: (bits >> 16) as u16 & 0x7ff,
            slid: Lid(bits as u16),
        })
    }

    /// The header as it is sent.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        ((u64::from(self.vl.get()) << 60)
            | (u64::from(self.sl.get()) << 52)
            | ((self.next as u64) << 48)
            | (u64::from(self.dlid.0) << 32)
            | (u64::from(self.words & 0x7ff) << 16)
            | u64::from(self.slid.0))
        .to_be_bytes()
    }

    /// The length that the header claims, from the LRH through the pad.
    #[inline]
    pub fn packet_bytes(self) -> usize {
        (usize::from(self.words) << 2).saturating_sub(ICRC_BYTES)
    }
}

/// The global route header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grh {
    /// The traffic class.
    pub traffic_class: u8,
    /// The flow label, of 20 bits.
    pub flow_label: u32,
    /// The bytes after this header, through the ICRC.
    pub payload_length: u16,
    /// How many routers the packet may cross.
    pub hop_limit: u8,
    /// The source.
    pub sgid: Gid,
    /// The destination.
    pub dgid: Gid,
}

impl Grh {
    /// The size on the wire.
    pub const BYTES: usize = 40;
    /// The largest flow label.
    pub const MAX_FLOW_LABEL: u32 = 0xf_ffff;

    /// IP version 6, and a BTH as the next header.
    const FIXED: u64 = (6 << 60) | (0x1b << 8);
    const FIXED_MASK: u64 = (0xf << 60) | (0xff << 8);

    /// Reads the header at the start of `bytes`, unless it is short or announces no BTH.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (bits, gids) = bytes.split_first_chunk()?;
        let (sgid, rest) = gids.split_first_chunk()?;
        let bits = u64::from_be_bytes(*bits);
        (bits & Self::FIXED_MASK == Self::FIXED).then_some(Self {
            traffic_class: (bits >> 52) as u8,
            flow_label: (bits >> 32) as u32 & Self::MAX_FLOW_LABEL,
            payload_length: (bits >> 16) as u16,
            hop_limit: bits as u8,
            sgid: Gid(*sgid),
            dgid: Gid(*rest.first_chunk()?),
        })
    }

    /// The header as it is sent.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let bits = Self::FIXED
            | (u64::from(self.traffic_class) << 52)
            | (u64::from(self.flow_label & Self::MAX_FLOW_LABEL) << 32)
            | (u64::from(self.payload_length) << 16)
            | u64::from(self.hop_limit);
        let mut bytes = [0; Self::BYTES];
        bytes[..8].copy_from_slice(&bits.to_be_bytes());
        bytes[8..24].copy_from_slice(&self.sgid.0);
        bytes[24..].copy_from_slice(&self.dgid.0);
        bytes
    }
}

/// The base transport header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bth {
    /// The transport, the operation and the headers that follow.
    pub opcode: Opcode,
    /// Asks for a completion event at the receiver.
    pub solicited: bool,
    /// MigReq: the sender is in the Migrated state.
    pub migrated: bool,
    /// The bytes that follow the payload, 0 to 3. [`crate::PacketWriter`] works this out itself.
    pub pad: u8,
    /// The sender's partition key.
    pub pkey: Pkey,
    /// The destination QP.
    pub dest_qp: Qpn,
    /// Asks for an acknowledgement.
    pub ack_request: bool,
    /// The sequence number.
    pub psn: Psn,
}

impl Bth {
    /// The size on the wire.
    pub const BYTES: usize = 12;

    /// Reads the header at the start of `bytes`, unless it is short or of another version.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (head, tail) = bytes.split_first_chunk()?;
        let head = u64::from_be_bytes(*head);
        let tail = u32::from_be_bytes(*tail.first_chunk()?);
        ((head >> 48) & 0xf == 0).then_some(Self {
            opcode: Opcode((head >> 56) as u8),
            solicited: (head >> 55) & 1 != 0,
            migrated: (head >> 54) & 1 != 0,
            pad: (head >> 52) as u8 & 3,
            pkey: Pkey((head >> 32) as u16),
            dest_qp: Qpn::new(head as u32),
            ack_request: tail >> 31 != 0,
            psn: Psn::new(tail),
        })
    }

    /// The header as it is sent.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let head = (u64::from(self.opcode.0) << 56)
            | (u64::from(self.solicited) << 55)
            | (u64::from(self.migrated) << 54)
            | (u64::from(self.pad & 3) << 52)
            | (u64::from(self.pkey.0) << 32)
            | u64::from(self.dest_qp.get());
        let tail = (u32::from(self.ack_request) << 31) | self.psn.get();
        let mut bytes = [0; Self::BYTES];
        bytes[..8].copy_from_slice(&head.to_be_bytes());
        bytes[8..].copy_from_slice(&tail.to_be_bytes());
        bytes
    }
}
