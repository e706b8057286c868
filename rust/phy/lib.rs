// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The physical layer: frames in, lane bits out, and back.
//!
//! A [`Phy`] is one port. It trains with its peer, encodes frames into *bursts* of lane bits, and
//! decodes the peer's bursts, knowing nothing but their bits. A [`Channel`] is one direction of the
//! cable between them. The crate touches only the buffers it is given, and time is an argument.
//!
//! The owner of a port calls [`Phy::train`] whenever [`Phy::owes_training`], [`Phy::expire`] at
//! [`Phy::deadline`], [`Phy::receive`] for each burst, and [`Phy::transmit`] when it has frames.
//!
//! A burst that the channel [spares](Channel::spares) would decode to what was sent. The owner may
//! pass such frames on as they are, and account for their [`Extent`] at both ends.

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

mod ber;
mod bits;
mod block;
mod burst;
mod channel;
pub mod code8b10b;
mod coding;
mod counters;
mod extent;
pub mod fire;
mod lock;
mod mode;
mod port;
mod receive;
pub mod rs;
mod scrambler;
mod stripe;
mod training;
pub mod transcode;
mod transmit;

pub use ber::Ber;
pub use burst::{Burst, Lanes, MAX_SKEW};
pub use channel::{Channel, Impairments, MAX_ERROR_BURST};
pub use coding::Scratch;
pub use counters::{Counters, LaneCounters};
pub use extent::Extent;
pub use lock::MAX_OFFSET;
pub use mode::{Choice, Enabled, Error, Fec, Mode, Set, Speed, Width, MAX_LANES};
pub use port::{Phy, PhysicalState};
pub use scrambler::Scrambler;
pub use transmit::Transmitter;

/// The longest frame, in bytes.
pub const MAX_FRAME_BYTES: usize = 4416;

/// A frame of exactly this length is a link packet, which has a framing of its own.
pub const LINK_PACKET_BYTES: usize = 6;

/// The smallest slot that holds a training burst, or the longest frame, in every mode.
pub const MIN_SLOT_BYTES: usize = 32 * 1024;
