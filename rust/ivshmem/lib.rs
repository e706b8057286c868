// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A cable between two machines, in the shared memory of an ivshmem device.
//!
//! An [`Endpoint`] is one machine's end. It touches only the [`Memory`] that each call is given,
//! and writes only its own half. Anything there can change at any time, so it keeps its state to
//! itself, and copies what it reads once before checking it.
//!
//! The owner works in turns: [`Endpoint::poll`], any number of [`Endpoint::receive`] and
//! [`Endpoint::send`], and [`Endpoint::sleep`]. It takes a turn at each interrupt and at
//! [`Endpoint::deadline`], and interrupts the peer whenever [`Endpoint::take_doorbell`] says so.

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

mod drain;
mod endpoint;
mod layout;
mod settings;

pub use endpoint::{Buffer, Endpoint, Event, PATIENCE_NS};
pub use layout::{Header, HeaderError, Memory, Side, MEMORY_BYTES, SLOTS, VERSION};
