// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Other programs, signals and waiting.

use std::{
    env,
    ffi::c_int,
    process::Command,
    sync::{
        atomic::{AtomicBool, Ordering},
        Arc, LazyLock,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{ensure, Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};

/// The signals that ask a long command to finish early.
pub(crate) const INTERRUPTS: [c_int; 2] = [SIGINT, SIGTERM];

const POLL_INTERVAL: Duration = Duration::from_millis(20);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Fails unless a program that will be needed later is on the `PATH`.
pub(crate) fn require(program: &str, package: &str) -> Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    ensure!(
        env::split_paths(&path).any(|folder| folder.join(program).is_file()),
        "cannot find {program}: install {package}"
    );
    Ok(())
}

/// Runs a program to its end, and returns what it printed. A failure carries its message.
pub(crate) fn run(program: &str, args: &[&str]) -> Result<String> {
    let output = Command::new(program).args(args).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(
        output.status.success(),
        "{program} {}: {}",
        args.join(" "),
        printed.trim()
    );
    Ok(printed)
}

/// Repeats `is_done` until it says so, and returns whether it did within `limit`.
pub(crate) fn poll(limit: Duration, mut is_done: impl FnMut() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if is_done()? {
            return Ok(true);
        }
        if asked - start >= limit {
            return Ok(false);
        }
        // Reading a large fabric's status must leave the CPU to opensm.
        thread::sleep(POLL_INTERVAL.max(3 * asked.elapsed()));
    }
}

/// From now on, SIGINT and SIGTERM fail [`check_interrupt`] instead of ending the process.
pub(crate) fn catch_interrupts() -> Result<()> {
    for signal in INTERRUPTS {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

/// Fails once for an interrupt, so that the clean-up can run until there is another.
pub(crate) fn check_interrupt() -> Result<()> {
    ensure!(!INTERRUPTED.swap(false, Ordering::Relaxed), "interrupted");
    Ok(())
}

/// Reads a positive number of seconds from the command line.
pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .filter(|it| (0.001..=86400.0).contains(it));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected 0.001 to 86400 seconds")
}
