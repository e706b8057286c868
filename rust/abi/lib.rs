// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What the kernel and the provider share: rings, command layouts and limits.
//!
//! A ring is an array of words that starts out zeroed. This crate holds both
//! ends of each, so kernel clients post and poll with the provider's code:
//!
//! | Ring       | Client's end   | Engine's end   |
//! |------------|----------------|----------------|
//! | send       | [`SendProducer`] | [`SendConsumer`] |
//! | receive    | [`RecvProducer`] | [`RecvConsumer`] |
//! | completion | [`CqConsumer`]   | [`CqProducer`]   |
//!
//! An end touches nothing but the [`Memory`] it was given, and trusts no word
//! in it: positions are private, and the other end's are checked before use.
//! Two reads of one entry may differ, so callers validate what they read.
//! A *position* counts entries since the ring was made or reset.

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

pub mod command;
mod completion;
mod doorbell;
pub mod limits;
mod queue;
mod recv;
mod request;
mod ring;
mod send;
mod values;
mod word;

pub use completion::{Arm, Completion, CqConsumer, CqProducer, Overrun};
pub use doorbell::{DeferredDoorbells, PollHint, DOORBELL_PAGE_BYTES};
pub use queue::{Corrupt, PostError};
pub use recv::{RecvConsumer, RecvEntry, RecvProducer};
pub use request::{
    AddressVector, Bind, Destination, FastRegister, GlobalRoute, Operation, Payload, Remote,
    SendRequest, Sge,
};
pub use ring::{Geometry, Memory, Ring, TooSmall};
pub use send::{Attention, SendConsumer, SendEntry, SendProducer};
pub use values::{
    Access, Opcode, Placement, QpState, SendFlags, Transport, WcFlags, WcOpcode, WcStatus,
    WindowType,
};
