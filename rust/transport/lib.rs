// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The engine of one host channel adapter: RC, XRC, UC and UD over its QPs, SRQs, CQs and keys.
//!
//! An [`Adapter`] is a state machine behind `&mut self`. It owns the engine's end of every ring, and
//! touches nothing but what its [`Platform`] gave it and what a call lends it. Only the control
//! path allocates. Only the data path calls observers.
//!
//! After a doorbell, a control call or the arrival of packets, and at the
//! [deadline](Adapter::deadline), its owner runs the engine:
//!
//! 1. [`Adapter::receive`] for each packet that is waiting;
//! 2. [`Adapter::expire`], second so that an acknowledgement that came in time counts;
//! 3. [`Adapter::transmit`] for each port, and again while it has more. Loopback and flushes
//!    happen here too, so a port with no room on its link passes a [`Sink`] that lends nothing.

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

mod adapter;
mod counters;
mod cq;
mod error;
mod failure;
mod keys;
pub mod limits;
mod multicast;
mod outlet;
mod paging;
mod platform;
mod port;
mod qp;
mod requester;
mod responder;
mod schedule;
mod srq;
mod table;

pub use adapter::{Adapter, Config, Pd, Xrcd};
pub use counters::{Counter, Counters};
pub use cq::CqId;
pub use error::Error;
pub use failure::{Failure, Refusal};
pub use keys::{Region, Reregistration};
pub use platform::{
    Atomic, CqObserver, Fault, Memory, Platform, QpEvent, QpObserver, SrqEvent, SrqObserver,
};
pub use port::{Port, PortNumber, Sink};
pub use qp::{Attributes, Migration, Modify, Owner, Path, QpId, QpInit, QpKind, Receives, Sends};
pub use srq::{SrqId, SrqInit};
