// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Subnet managers that the user started. softib works beside them, and never signals them.

use std::{fs, path::Path, time::Duration};

use anyhow::Result;

use super::{is_sm, Manager};
use crate::{
    fabric::{Fabric, Port},
    process,
};

/// How long to wait for an opensm that may never claim a port, such as a simulator's.
const CLAIM_LIMIT: Duration = Duration::from_secs(10);

/// The ports on which they run.
pub(crate) fn ports(fabric: &Fabric) -> impl Iterator<Item = &Port> {
    let ports = fabric.hca_ports();
    ports.filter(|port| is_sm(fabric, port) && Manager::find(port.name).is_none())
}

/// Waits until each opensm has claimed its port. `opensm -B` returns before it has, and a second
/// one that was started meanwhile would compete for the port.
pub(crate) fn wait_for_claims() -> Result<()> {
    let all_claimed = || {
        let mut processes = fs::read_dir("/proc")?.flatten().map(|it| it.path());
        Ok(!processes.any(|it| is_starting_opensm(&it)))
    };
    process::poll(CLAIM_LIMIT, all_claimed).map(drop)
}

/// A manager claims its port by holding the port's `issm` device open.
fn is_starting_opensm(process: &Path) -> bool {
    if !fs::read(process.join("comm")).is_ok_and(|name| name == b"opensm\n") {
        return false;
    }
    let entries = fs::read_dir(process.join("fd")).into_iter().flatten();
    let files = Vec::from_iter(entries.flatten().flat_map(|it| fs::read_link(it.path())));
    // One with no open file has exited.
    !files.is_empty()
        && !files
            .iter()
            .any(|it| it.to_string_lossy().contains("/issm"))
}
