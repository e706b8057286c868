// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Subnet managers, and among them the opensm processes that `softib up` has started.
//!
//! Each of ours has a folder, named after its port, for its pid file, log and cache.

pub(crate) mod foreign;
mod options;
mod starting;
mod umad;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{bail, Result};
use nix::{
    sys::signal::{kill, Signal},
    unistd::Pid,
};
use softib_link::{text, PortName};
use softib_mgmt::Kind;

use crate::{
    devices,
    fabric::{Fabric, Port},
    process,
};
pub(crate) use options::Options;
pub(crate) use starting::Starting;
pub(crate) use umad::Umad;

pub(crate) const RUN_DIR: &str = "/run/softib";
const STOP_LIMIT: Duration = Duration::from_secs(10);
/// The bit of PortInfo's capability mask that a subnet manager sets on its port.
const IS_SM: u64 = 1 << 1;

fn folder(port: PortName) -> PathBuf {
    Path::new(RUN_DIR).join(port.to_string())
}

fn log(port: PortName) -> String {
    folder(port).join("opensm.log").display().to_string()
}

/// The arguments that come before the user's.
fn our_arguments(port: &Port) -> [String; 4] {
    let (guid, log) = (port.guid.to_string(), log(port.name));
    ["--guid".to_owned(), guid, "--log_file".to_owned(), log]
}

/// One of ours that is running.
#[derive(PartialEq)]
pub(crate) struct Manager {
    pub(crate) port: PortName,
    pid: Pid,
    arguments: Vec<String>,
    /// Where the relative paths among its arguments start.
    pub(crate) directory: PathBuf,
}

impl Manager {
    pub(crate) fn all() -> Vec<Self> {
        let entries = fs::read_dir(RUN_DIR).into_iter().flatten().flatten();
        let ports = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        ports.filter_map(Self::find).collect()
    }

    fn find(port: PortName) -> Option<Self> {
        let pid = fs::read_to_string(folder(port).join("opensm.pid")).ok()?;
        let pid = Pid::from_raw(pid.trim().parse().ok()?);
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let arguments = Vec::from_iter(line.split_terminator('\0').skip(1).map(String::from));
        let directory = fs::read_link(format!("/proc/{pid}/cwd")).ok();
        // Another process may have been given the number since.
        arguments.contains(&log(port)).then(|| Self {
            port,
            pid,
            arguments,
            directory: directory.filter(|it| it.is_dir()).unwrap_or("/".into()),
        })
    }

    /// The user's options, if it was started on `port` and not on an earlier port of that name.
    pub(crate) fn options_on(&self, port: &Port) -> Option<&[String]> {
        self.arguments.strip_prefix(&our_arguments(port))
    }

    /// Asks for a sweep now, as a trap can be lost and periodic sweeps may be turned off.
    pub(crate) fn sweep(&self) {
        // One that has just exited has nothing to sweep.
        let _ = kill(self.pid, Signal::SIGHUP);
    }

    pub(crate) fn stop(&self) -> Result<()> {
        let exited = || Ok(Self::find(self.port).is_none());
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            if kill(self.pid, signal).is_err() || process::poll(STOP_LIMIT, exited)? {
                return Ok(fs::remove_dir_all(folder(self.port))?);
            }
        }
        bail!("opensm (process {}) does not exit", self.pid)
    }
}

/// Whether a subnet manager, ours or another, runs on one of this machine's ports of `subnet`.
pub(crate) fn runs_in(fabric: &Fabric, subnet: &[&Port]) -> bool {
    let mut ports = subnet.iter().filter(|port| port.kind == Kind::Hca);
    ports.any(|port| is_sm(fabric, port) || Manager::find(port.name).is_some())
}

fn is_sm(fabric: &Fabric, port: &Port) -> bool {
    let attribute = format!("ports/{}/cap_mask", port.name.port());
    let mask = (fabric.device(port.name.node())).and_then(|it| devices::read(it, &attribute));
    mask.is_some_and(|mask| text::wide("mask", &mask).is_ok_and(|it| it & IS_SM != 0))
}
