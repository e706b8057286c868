// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The InfiniBand packet format: identifiers, headers and opcodes.
//!
//! A packet here runs from the LRH through the pad. Its length fields count the ICRC, but the link
//! layer appends, checks and strips both CRCs. The crate has no state and touches only the slices
//! that it is given.

// Kbuild passes `no_std` itself.
#![cfg_attr(not(any(test, kernel)), no_std)]
#![forbid(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(
        clippy::arithmetic_side_effects,
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

mod extension;
mod header;
mod id;
mod opcode;
mod packet;
mod psn;

pub use extension::{
    Aeth, AtomicAckEth, AtomicEth, Deth, Extension, Feth, Ieth, ImmDt, Nak, Reth, RnrTimer,
    Syndrome, Xrceth,
};
pub use header::{Bth, Grh, Lrh, NextHeader};
pub use id::{Gid, Guid, Key, Lid, Mtu, Pkey, PortState, Qkey, Qpn, Sl, Srqn, Vl};
pub use opcode::{ExtensionKind, Layout, Opcode, Operation, Position, Trailer, Transport};
pub use packet::{GlobalRoute, Malformed, Packet, PacketWriter, Route};
pub use psn::Psn;

/// The size of the invariant CRC.
pub const ICRC_BYTES: usize = 4;
/// The size of the variant CRC.
pub const VCRC_BYTES: usize = 2;
/// The most payload in a packet.
pub const MAX_PAYLOAD_BYTES: usize = 4096;
/// The most header bytes before a payload: those of a global XRC write with immediate data.
pub const MAX_HEADER_BYTES: usize = Lrh::BYTES + Grh::BYTES + Bth::BYTES + 24;
/// The longest packet, from the LRH through the pad.
pub const MAX_PACKET_BYTES: usize = MAX_HEADER_BYTES + MAX_PAYLOAD_BYTES;
/// The shortest packet, from the LRH through the pad.
pub const MIN_PACKET_BYTES: usize = Lrh::BYTES + Bth::BYTES;
