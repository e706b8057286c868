// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! One port's link layer, for HCAs and switches alike.
//!
//! A [`Link`] owns the port's physical layer, its logical state, credits and counters, and the
//! outgoing half of its cable. It appends, checks and strips the CRCs, so its callers see packets
//! from the LRH through the pad. It touches only the slots, [`Buffers`] and capture sink that each
//! call is given, and time is an argument.
//!
//! The owner calls [`Link::receive`] for each burst that arrives, [`Link::expire`] at
//! [`Link::deadline`], and [`Link::transmit`] when it has packets or [`Link::wants_to_transmit`].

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

pub mod capture;
mod counters;
mod crc;
mod credit;
mod delay;
pub mod fault;
mod link;
mod logical;
mod receive;
mod recent;
mod relay;
mod settings;
mod status;
pub mod text;
mod transmit;
mod uncoded;

pub use counters::{Counters, Discard};
pub use crc::{Icrc, Trailer, TRAILER_BYTES};
pub use credit::{blocks, FlowControl, BLOCK_BYTES, MAX_BLOCKS};
pub use fault::Rule;
pub use link::{Buffers, Context, End, InvalidTransition, Link};
pub use receive::{Disposition, Received};
pub use recent::Recent;
pub use relay::Relay;
pub use settings::{Coding, Settings};
pub use softib_phy as phy;
pub use status::Status;
pub use text::{PortName, TextError};
pub use transmit::Transmitter;
pub use uncoded::{first_packet, is_coded};

/// The size of a cable's slot: eight full packets in 64b/66b, and the room that skew needs.
pub const BURST_BYTES: usize = 36 * 1024;

/// How many data VLs a port has, besides VL15.
pub const DATA_VLS: usize = 4;

/// The longest packet with its CRCs.
const MAX_FRAME_BYTES: usize = softib_wire::MAX_PACKET_BYTES + TRAILER_BYTES;

const _: () =
    assert!(BURST_BYTES >= phy::MIN_SLOT_BYTES && MAX_FRAME_BYTES <= phy::MAX_FRAME_BYTES);
