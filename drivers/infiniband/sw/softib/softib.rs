// SPDX-License-Identifier: GPL-2.0

//! softib: InfiniBand adapters, switches and cables made of software.
//!
//! The protocols live in pure crates. This crate gives them memory, time and threads, in layers of
//! which each uses only those below it:
//!
//! | Layer | Is |
//! |---|---|
//! | [`interface`] | configfs, the status file, the capture device and the PCI driver |
//! | [`fabric`] | nodes by name, and the cables between them |
//! | [`verbs`] | an HCA as `ib_core` sees it |
//! | [`node`] | an HCA or a switch behind its lock, run as [`softib_sched`] decides |
//! | [`cable`] | how bursts travel |
//!
//! `docs/architecture.md` names every lock, in the order in which they nest.

#![forbid(unsafe_code)]

mod cable;
mod fabric;
mod interface;
mod node;
mod verbs;

#[cfg(CONFIG_RDMA_SOFTIB_KUNIT_TEST)]
mod tests;

use interface::{capture, configfs, pci, status};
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
    _pci: pci::Registration,
    fabric: fabric::Owner,
}

impl kernel::InPlaceModule for Softib {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            fabric: fabric::Owner::new()?,
            _pci <- pci::register(module, fabric.share()),
            _: {
                fabric.lock().set_pair(true)?;
            },
            _status: status::register(fabric.share())?,
            _capture <- stream::Registration::new(c"softib-capture", fabric.share()),
            _configfs <- configfs::register(fabric.share()),
        })
    }
}
