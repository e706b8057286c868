// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Waiting for other processes, and ending them.

use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

pub(crate) const POLL: Duration = Duration::from_millis(20);

pub(crate) fn end(child: &mut Child) {
    // Either fails only if the process has already gone.
    let _ = child.kill();
    let _ = child.wait();
}

/// Whether `condition` came true within `limit`.
pub(crate) fn wait_until(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < limit {
        if condition() {
            return true;
        }
        sleep(POLL);
    }
    false
}
