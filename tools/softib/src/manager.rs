// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The opensm processes that `softib up` starts: one for each subnet.
//!
//! Each has a folder, named after its port, for its pid file, log and cache.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{bail, ensure, Context, Result};
use nix::{
    sys::signal::{kill, Signal},
    unistd::Pid,
};
use softib_link::PortName;
use softib_mgmt::Kind;

use crate::{fabric::Port, process};

pub(crate) const RUN_DIR: &str = "/run/softib";
const NO_OPENSM: &str = "cannot run opensm: install it, or pass --no-sm";
const STOP_LIMIT: Duration = Duration::from_secs(10);
/// The bit of PortInfo's capability mask that a subnet manager sets on its port.
const IS_SM: u64 = 1 << 1;
/// How many of opensm's arguments come before the user's.
const OUR_ARGUMENTS: usize = 4;
/// libibumad looks only at so many devices, in the order of their names, and so many `umad` files.
const UMAD_DEVICES: usize = 32;
const UMAD_FILES: usize = 64;

fn folder(port: &Port) -> PathBuf {
    Path::new(RUN_DIR).join(port.name.to_string())
}

fn log(folder: &Path) -> String {
    folder.join("opensm.log").display().to_string()
}

fn arguments(port: &Port, options: &[String]) -> Vec<String> {
    let (guid, log) = (port.guid.to_string(), log(&folder(port)));
    let ours: [_; OUR_ARGUMENTS] = ["--guid".to_owned(), guid, "--log_file".to_owned(), log];
    [&ours[..], options].concat()
}

/// One of ours that is running.
pub(crate) struct Manager {
    folder: PathBuf,
    pid: Pid,
    arguments: Vec<String>,
}

impl Manager {
    pub(crate) fn all() -> Vec<Self> {
        let entries = fs::read_dir(RUN_DIR).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Self::find(entry.path()))
            .collect()
    }

    fn find(folder: PathBuf) -> Option<Self> {
        let pid = fs::read_to_string(folder.join("opensm.pid")).ok()?;
        let pid = Pid::from_raw(pid.trim().parse().ok()?);
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let arguments: Vec<_> = line
            .split_terminator('\0')
            .skip(1)
            .map(String::from)
            .collect();
        // Another process may have been given the number since.
        arguments.contains(&log(&folder)).then_some(Self {
            folder,
            pid,
            arguments,
        })
    }

    /// Whether [`Starting::new`] would start the same again.
    pub(crate) fn is(&self, port: &Port, options: &[String]) -> bool {
        self.arguments == arguments(port, options)
    }

    /// Its port, and the options with which [`Starting::new`] would start it again.
    pub(crate) fn recipe(&self) -> Option<(PortName, Vec<String>)> {
        let port = self.folder.file_name()?.to_str()?.parse().ok()?;
        Some((port, self.arguments.get(OUR_ARGUMENTS..)?.to_vec()))
    }

    /// Asks for a sweep now. opensm gets no trap when its own port comes back.
    pub(crate) fn sweep(&self) {
        // One that has just exited has nothing to sweep.
        let _ = kill(self.pid, Signal::SIGHUP);
    }

    pub(crate) fn stop(self) -> Result<()> {
        let exited = || Ok(Self::find(self.folder.clone()).is_none());
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            if kill(self.pid, signal).is_err() || process::poll(STOP_LIMIT, exited)? {
                return Ok(fs::remove_dir_all(&self.folder)?);
            }
        }
        bail!("opensm (process {}) does not exit", self.pid)
    }
}

/// The first HCA port of `subnet` that opensm is able to open.
pub(crate) fn place<'a>(subnet: &[&'a Port]) -> Result<&'a Port> {
    let entries = fs::read_dir("/sys/class/infiniband")?.flatten();
    let devices = BTreeSet::from_iter(entries.map(|it| it.file_name()));
    let read =
        |number, file| fs::read_to_string(format!("/sys/class/infiniband_mad/umad{number}/{file}"));
    let in_reach = (0..UMAD_FILES).filter_map(|number| {
        let (device, port) = (read(number, "ibdev").ok()?, read(number, "port").ok()?);
        let mut listed = devices.iter().take(UMAD_DEVICES);
        let name = PortName::new(device.trim(), port.trim().parse().ok()?).ok();
        name.filter(|name| listed.any(|it| it == name.node()))
    });
    let mut ports = in_reach.filter_map(|name| subnet.iter().find(|it| it.name == name));
    ports.next().copied().with_context(|| {
        format!(
            "opensm can open no port in the subnet of {}: it sees this network namespace's first \
             {UMAD_DEVICES} devices by name, and the machine's first {UMAD_FILES} ports. List one \
             of the subnet's HCAs earlier, or pass --no-sm",
            subnet[0].name
        )
    })
}

/// Has opensm read `options` and exit, so that a bad one stops no running manager.
pub(crate) fn check_options(options: &[String]) -> Result<()> {
    if options.is_empty() {
        return Ok(());
    }
    let mut opensm = Command::new("opensm");
    let output = opensm
        .args(options)
        .args(["--create-config", "/dev/null"])
        .output();
    let output = output.context(NO_OPENSM)?;
    ensure!(
        output.status.success(),
        "opensm refuses {:?}: `opensm --help` lists its options\n{}",
        options.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

/// Whether a subnet manager, ours or another, runs on one of this machine's ports of `subnet`.
pub(crate) fn runs_in(subnet: &[&Port]) -> bool {
    let mut hca_ports = subnet.iter().filter(|port| port.kind == Kind::Hca);
    hca_ports.any(|port| runs_on(port))
}

fn runs_on(port: &Port) -> bool {
    let (node, number) = (port.name.node(), port.name.port());
    let mask = fs::read_to_string(format!(
        "/sys/class/infiniband/{node}/ports/{number}/cap_mask"
    ));
    let mask = mask
        .ok()
        .and_then(|it| softib_link::text::wide("mask", it.trim()).ok());
    mask.is_some_and(|mask| mask & IS_SM != 0) || Manager::find(folder(port)).is_some()
}

/// An opensm that this process has started, and that outlives it.
pub(crate) struct Starting {
    pub(crate) port: PortName,
    child: Child,
    output: PathBuf,
}

impl Starting {
    pub(crate) fn new(port: &Port, options: &[String]) -> Result<Self> {
        let folder = folder(port);
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {RUN_DIR}"))?;
        let output = folder.join("opensm.out");
        let file = File::create(&output)?;
        // Not `--daemon`, which would hide an early exit and its message.
        let child = Command::new("opensm")
            .args(arguments(port, options))
            .envs([("OSM_CACHE_DIR", &folder), ("OSM_TMP_DIR", &folder)])
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .process_group(0)
            .spawn()
            .context(NO_OPENSM)?;
        fs::write(folder.join("opensm.pid"), format!("{}\n", child.id()))?;
        Ok(Self {
            port: port.name,
            child,
            output,
        })
    }

    /// Fails if it has exited.
    pub(crate) fn check(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else {
            return Ok(());
        };
        let output = fs::read_to_string(&self.output)?;
        let error = output
            .lines()
            .find(|line| line.to_lowercase().contains("error"));
        bail!(
            "opensm ended ({status}): {}\nsee {}",
            error.unwrap_or("it gave no reason"),
            self.output.display()
        )
    }
}
