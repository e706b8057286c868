// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Runs a server and its client, in a guest.

use std::fs;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use anyhow::{ensure, Result};
use rustix::process::{kill_process, Pid, Signal};

use crate::process::wait_until;

pub(crate) const LIMIT_SECONDS: u64 = 60;

/// Starts `client` once `server` listens on TCP `port`, and returns what the client printed.
pub(crate) fn run(port: u16, server: &[&str], client: &[&str]) -> Result<String> {
    let mut running = limited(server, LIMIT_SECONDS).spawn()?;
    wait_until(Duration::from_secs(LIMIT_SECONDS), || {
        is_listening(port) || !matches!(running.try_wait(), Ok(None))
    });
    let client_output = limited(client, LIMIT_SECONDS).output()?;
    if !client_output.status.success() && running.try_wait()?.is_none() {
        kill_process(Pid::from_child(&running), Signal::TERM)?;
    }
    let server_output = running.wait_with_output()?;
    ensure!(
        server_output.status.success() && client_output.status.success(),
        "{}\n{}",
        describe(server, &server_output),
        describe(client, &client_output)
    );
    Ok(String::from_utf8_lossy(&client_output.stdout).into_owned())
}

/// Runs a program that holds both ends, and returns what it printed.
/// It gets longer, because it may have much to set up.
pub(crate) fn run_alone(words: &[&str]) -> Result<String> {
    let output = limited(words, 3 * LIMIT_SECONDS).output()?;
    ensure!(output.status.success(), "{}", describe(words, &output));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn limited(words: &[&str], seconds: u64) -> Command {
    let mut command = Command::new("timeout");
    command
        .args(["--verbose", "--kill-after=5", &seconds.to_string()])
        .args(words)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn describe(words: &[&str], output: &Output) -> String {
    let errors = String::from_utf8_lossy(&output.stderr);
    format!(
        "`{}`: {}\n{}",
        words.join(" "),
        output.status,
        errors.trim()
    )
}

fn is_listening(port: u16) -> bool {
    const LISTEN: &str = "0A";
    let port = format!(":{port:04X}");
    ["/proc/net/tcp", "/proc/net/tcp6"].iter().any(|table| {
        let sockets = fs::read_to_string(table).unwrap_or_default();
        sockets.lines().any(|socket| {
            let fields: Vec<_> = socket.split_whitespace().collect();
            matches!(fields[..], [_, local, _, LISTEN, ..] if local.ends_with(&port))
        })
    })
}
