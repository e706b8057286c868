// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Lets one command at a time change the fabric.

use std::{fs::File, os::unix::fs::OpenOptionsExt};

use anyhow::{Context, Result};
use nix::fcntl::{Flock, FlockArg};

use crate::{kernel, output};

/// Outside `/run/softib`, which `softib down` removes while other commands may be waiting.
const PATH: &str = "/run/softib.lock";

/// Waits for any other command that is changing the fabric. Dropping the result lets the next in.
pub(crate) fn take() -> Result<Flock<File>> {
    kernel::require_root()?;
    // Whoever can open the file can hold the lock.
    let file = File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(PATH);
    let file = file.with_context(|| format!("cannot open {PATH}"))?;
    let lock = Flock::lock(file, FlockArg::LockExclusiveNonblock).or_else(|(file, _)| {
        output::note("waiting for another softib command to finish");
        Flock::lock(file, FlockArg::LockExclusive)
    });
    (lock.map_err(|(_, errno)| errno)).with_context(|| format!("cannot lock {PATH}"))
}
