// SPDX-License-Identifier: GPL-2.0

//! softib: InfiniBand adapters, switches and cables made of software.
//!
//! The protocols live in pure crates. This crate gives them memory, time and a thread ([`node`]),
//! joins them with cables ([`fabric`]) that can leave the machine ([`ivshmem`]), and shows them to
//! `ib_core` ([`verbs`]) and to the administrator ([`configfs`], [`status`], [`capture`]).
//!
//! # Lock order
//!
//! 1. The settings of a node in configfs, a capture's port, a PCI device, or a queue being resized.
//! 2. The fabric.
//! 3. One node. No thread ever holds two.
//! 4. The handle of a verbs object, while its consumer's handler runs.
//! 5. A kernel consumer's send or receive queue.
//! 6. Its completion queue, or the list of doorbells.

#![forbid(unsafe_code)]

mod capture;
mod configfs;
mod fabric;
mod ivshmem;
mod loopback;
mod node;
mod refusal;
mod socket;
mod status;
mod vector;
mod verbs;

#[cfg(CONFIG_RDMA_SOFTIB_KUNIT_TEST)]
mod tests;

use kernel::prelude::*;
use softib_os::{report, stream};

module! {
    type: Softib,
    name: "softib",
    authors: ["The softib developers"],
    description: "Software InfiniBand adapter",
    license: "GPL",
}

/// Fields drop in this order, so the interfaces are gone before the fabric is taken down.
#[pin_data]
struct Softib {
    #[pin]
    _configfs: kernel::configfs::Subsystem<configfs::Root>,
    #[pin]
    _capture: stream::Registration<capture::Session>,
    _status: report::File<status::Status>,
    #[pin]
    _ivshmem: ivshmem::Registration,
    fabric: fabric::Owner,
}

impl kernel::InPlaceModule for Softib {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            fabric: fabric::Owner::new(module)?,
            _ivshmem <- ivshmem::register(module, fabric.share()),
            _: {
                fabric.lock().set_pair(true)?;
            },
            _status: status::register(fabric.share())?,
            _capture <- stream::Registration::new(c"softib-capture", fabric.share()),
            _configfs <- configfs::register(fabric.share()),
        })
    }
}
