// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions over `ib_core`, for a software device with the InfiniBand link layer.
//!
//! A driver implements [`device::Operations`] and, for each kind of verbs object, the trait of that
//! object's module. `ib_core` allocates the objects; this crate keeps the driver's value beside each
//! one and drops it when the object is destroyed, so destruction cannot fail. A verb fails with a
//! [`Refusal`], which this crate logs.
//!
//! States, opcodes and access flags are the integers of `include/uapi/rdma/ib_user_verbs.h`.
//!
//! # What a driver cannot do
//!
//! This crate owns every pointer, as an IOMMU would:
//!
//! - Memory is only copied, through a [`memory::Memory`], and only while its owner lends it. No
//!   `Memory` takes an address: a kernel consumer's buffers are reached by their place in the
//!   [`work_queue::WorkQueue`] to which they are posted.
//! - A kernel consumer's `wr_id`, which `ib_core` calls through, never leaves that queue.
//! - An object is reached only through a [handle](event), which its destruction revokes.
//!
//! # Callbacks
//!
//! Every `extern "C"` function here is an entry of `ib_device_ops`, which only `ib_core` may call.
//! It passes objects that it made on a device of the same driver type, at the sizes in that table,
//! and keeps them alive for the call. Other pointers are valid, or null where the header allows it.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

// Kbuild says this on the command line, which rustdoc ignores while it collects examples.
#![cfg_attr(doctest, no_std)]

pub mod ah;
pub mod cq;
pub mod device;
pub mod dm;
pub mod domain;
pub mod event;
pub mod memory;
pub mod mr;
pub mod mw;
mod object;
pub mod port;
pub mod qp;
mod refusal;
pub mod request;
pub mod srq;
pub mod user;
mod verb;
pub mod work_queue;

pub use refusal::{Refusal, Verdict};

use softib_bindings as bindings;

/// In [`device::Operations`], the type of a kind of object that the device does not have.
pub enum Unsupported {}

impl Unsupported {
    const REFUSAL: Refusal = Refusal::unsupported("the device has no such objects");
}
