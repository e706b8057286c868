// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Whether a fabric fits in memory, with what the kernel's RDMA clients allocate for its HCAs.
//!
//! The kernel would sooner kill processes than refuse a node or a client for lack of memory. The
//! sizes here are measured, and rounded up.

use std::fs;

use anyhow::{bail, Context, Result};
use softib_mgmt::Kind;

use crate::{fabric::Fabric, ipoib, kernel};

/// This includes `ib_core`'s MAD buffers, and the little that any client but IPoIB takes while idle.
const HCA_PORT_KIB: usize = 1280;
const SWITCH_PORT_KIB: usize = 420;
const CABLE_KIB: usize = 600;
const IPOIB_PORT_KIB: usize = 256;
/// For each entry of IPoIB's receive queue. Most of it is a 64 KiB buffer for connected mode, which
/// is allocated in either mode, and even while the interface is down.
const IPOIB_RECEIVE_KIB: usize = 80;
const IPOIB_DEFAULT_RECEIVES: usize = 256;
const IPOIB_MAX_RECEIVES: usize = 8192;

/// Fails unless `wanted` fits in what is free and what `running` holds. With `loads_ipoib`, it also
/// fails if that module is not installed.
pub(super) fn check(wanted: &Fabric, running: &Fabric, loads_ipoib: bool) -> Result<()> {
    let has_ipoib = kernel::is_loaded(ipoib::MODULE);
    let for_wanted = ipoib_kib(wanted, has_ipoib || loads_ipoib)?;
    let needed = fabric_kib(wanted) + for_wanted;
    let available = available_kib()? + fabric_kib(running) + ipoib_kib(running, has_ipoib)?;
    if needed <= available {
        return Ok(());
    }
    let advice = match for_wanted / 1024 {
        0 => String::new(),
        mib => format!(
            ". IPoIB takes {mib} MiB of that, as ib_ipoib attaches to every port: do without it, \
             or load it with short queues, by `modprobe -r ib_ipoib; modprobe ib_ipoib \
             recv_queue_size=16`"
        ),
    };
    bail!(
        "the fabric needs about {} MiB of memory, and {} MiB are available{advice}",
        needed / 1024,
        available / 1024
    )
}

fn fabric_kib(fabric: &Fabric) -> usize {
    let ports = fabric.ports().map(|port| match port.kind {
        Kind::Hca => HCA_PORT_KIB,
        Kind::Switch => SWITCH_PORT_KIB,
    });
    ports.sum::<usize>() + CABLE_KIB * fabric.cables().count()
}

fn ipoib_kib(fabric: &Fabric, is_attached: bool) -> Result<usize> {
    if !is_attached {
        return Ok(0);
    }
    let receives = kernel::parameter(ipoib::MODULE, "recv_queue_size")?;
    let receives = receives
        .unwrap_or(IPOIB_DEFAULT_RECEIVES)
        .min(IPOIB_MAX_RECEIVES);
    let each = IPOIB_PORT_KIB + IPOIB_RECEIVE_KIB * receives.next_power_of_two();
    Ok(each * fabric.hca_ports().count())
}

fn available_kib() -> Result<usize> {
    let memory = fs::read_to_string("/proc/meminfo")?;
    let mut words = memory
        .split_whitespace()
        .skip_while(|&it| it != "MemAvailable:");
    Ok(words
        .nth(1)
        .context("/proc/meminfo has no MemAvailable")?
        .parse()?)
}
