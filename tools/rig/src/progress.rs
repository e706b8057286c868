// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Progress on standard error, which leaves standard output to the guest.

use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{ensure, Context, Result};
use xshell::Cmd;

const SILENCE: Duration = Duration::from_secs(4);
const REMINDER: Duration = Duration::from_secs(20);

/// Runs `work`, and says so from time to time if it is slow.
pub(crate) fn during<T>(title: &str, work: impl FnOnce() -> T) -> T {
    let (working, finished) = mpsc::channel::<()>();
    let start = Instant::now();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut wait = SILENCE;
            while finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                eprintln!("{title}: {}s", start.elapsed().as_secs());
                wait = REMINDER;
            }
        });
        let _working = working;
        work()
    })
}

/// Runs a build command, whose messages all go to standard error.
pub(crate) fn run(command: Cmd<'_>) -> Result<()> {
    let mut command = Command::from(command);
    let program = command.get_program().to_string_lossy().into_owned();
    let status = command
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .status()
        .with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} failed");
    Ok(())
}

/// The option that gives make a job for each CPU.
pub(crate) fn jobs() -> String {
    format!(
        "-j{}",
        thread::available_parallelism().map_or(1, usize::from)
    )
}
