// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! An InfiniBand switch, as a state machine.
//!
//! A [`Switch`] owns its ports' links and queues, in memory from the caller's [`Allocator`]. It
//! touches only that and the bursts, slots and link buffers that each call is given.
//!
//! A data packet is copied into a queue for its input port and VL, where it holds the sender's
//! credit. At the head of that queue it is routed, and waits its turn at each of its outputs, which
//! copy it from where it lies. Subnet management packets take no credit, so they queue at their
//! output and are dropped if there is no room. A burst that need not wait can instead
//! [cut through](Switch::cut_through), with no copy.
//!
//! The owner calls [`Switch::receive`] for each burst that arrives, [`Switch::transmit`] while a
//! [ready](Switch::ready) port has a free slot, and then [`Switch::expire`] if the
//! [deadline](Switch::deadline) has come or the fabric has drained.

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

mod agent;
mod cut_through;
mod egress;
mod ingress;
mod queue;
mod ring;
mod switch;
mod timeout;

pub use cut_through::Cut;
pub use switch::{Allocator, Switch};
