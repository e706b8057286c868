// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions over `ib_core`, for a software device with the InfiniBand link layer.
//!
//! A driver implements [`device::Operations`] and, for each kind of verbs object, the trait of that
//! object's module. `ib_core` allocates the objects; this crate keeps the driver's value beside each
//! one and drops it when the object is destroyed, so destruction cannot fail.
//!
//! Enumerations and flags are passed as the integers of `include/uapi/rdma/ib_user_verbs.h`.
//!
//! # Memory
//!
//! This crate owns every pointer into registered memory, and lets the driver only copy, within the
//! region. The exception is the kernel's own memory, which consumers name by address as they would
//! for DMA: see [`mr::Operations`].
//!
//! # Callback contract
//!
//! Every `extern "C"` function here is an entry of `ib_device_ops`, and its safety contract is that
//! of `ib_core`: the device was registered by [`device::Registration`] for the same driver type,
//! each object was created on that device and stays alive for the call, and all other pointers are
//! valid, or null where `include/rdma/ib_verbs.h` allows it.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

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
pub mod request;
pub mod srq;
pub mod user;

use softib_bindings as bindings;

const __LOG_PREFIX: &[u8] = b"softib\0";
