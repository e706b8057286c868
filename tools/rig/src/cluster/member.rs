// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A guest whose job is `guest/agent`, which runs the scripts that it is given.

use std::io::Write;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{ensure, Context, Result};
use tempfile::TempDir;

use super::Plan;
use crate::guest::{Boot, Guest, Job};
use crate::process::wait_until;

pub(super) struct Member {
    pub(super) boot: Boot,
    pub(super) guest: Guest,
    index: usize,
    tasks: u32,
    listener: UnixListener,
    /// Takes the number of each task, on a line.
    agent: Option<UnixStream>,
    _socket: TempDir,
}

impl Member {
    pub(super) fn boot(mut guest: Guest, index: usize, plan: &Plan<'_>) -> Result<Self> {
        let socket = TempDir::new()?;
        let path = socket.path().join("agent");
        let listener = UnixListener::bind(&path)?;
        let port = "virtserialport,bus=agents.0,nr=1,chardev=agent";
        let chardev = format!("socket,id=agent,path={}", path.display());
        let devices = ["-chardev", &chardev, "-device", "virtio-serial,id=agents"];
        let devices = devices.into_iter().chain(["-device", port]);
        guest.devices.extend(devices.map(String::from));
        // A reset boots the guest again.
        (guest.devices).extend(["-action", "reboot=reset"].map(String::from));
        let job = Job {
            script: &format!("SOFTIB_GUEST={index} /rig/guest/agent"),
            share: plan.share,
            terminal: plan.terminal && index == 0,
            ..Job::default()
        };
        Ok(Self {
            boot: guest.start(plan.machine, &job)?,
            guest,
            index,
            tasks: 0,
            listener,
            agent: None,
            _socket: socket,
        })
    }

    /// The file that exists once the agent listens.
    pub(super) fn ready_flag(&self) -> PathBuf {
        self.guest.result_path("ready")
    }

    pub(super) fn start(&mut self, script: &str, aloud: bool) -> Result<Task> {
        self.tasks += 1;
        let task = Task {
            guest: self.index,
            number: self.tasks,
            script: self.guest.result_path(&format!("{}.sh", self.tasks)),
        };
        fs::write(&task.script, script)?;
        if !aloud {
            fs::write(task.file("output"), "")?;
        }
        writeln!(self.agent()?, "{}", task.number)?;
        Ok(task)
    }

    /// Whether `task` is of this QEMU, and not of one that it replaced.
    pub(super) fn was_given(&self, task: &Task) -> bool {
        task.script.starts_with(self.guest.result_path(""))
    }

    fn agent(&mut self) -> Result<&UnixStream> {
        let agent = match self.agent.take() {
            Some(agent) => agent,
            None => {
                // Each QEMU that aborted has left its connection behind.
                for _ in 0..self.boot.qemu.restarts() {
                    self.listener.accept()?;
                }
                self.listener.accept()?.0
            }
        };
        Ok(self.agent.insert(agent))
    }

    /// Passes on the guest's output. Fails if it has stopped, or its kernel has warned.
    pub(super) fn tend(&mut self) -> Result<()> {
        let outcome = self.boot.tend().and_then(|is_running| {
            self.guest.check_log()?;
            ensure!(is_running, "it stopped");
            Ok(())
        });
        self.explain(outcome)
    }

    pub(super) fn reset(&mut self) -> Result<()> {
        fs::remove_file(self.ready_flag())?;
        self.boot.qemu.monitor("system_reset")
    }

    pub(super) fn kill(self) -> Result<()> {
        self.explain(self.guest.check_log())
    }

    /// Ends the job, after which the guest powers off.
    pub(super) fn dismiss(&mut self) {
        // A guest that cannot be told has stopped, which `finish` reports.
        let _ = self.agent().map(|mut agent| writeln!(agent, "end"));
    }

    pub(super) fn finish(&mut self, limit: Duration) -> Result<()> {
        if !wait_until(limit, || !matches!(self.boot.tend(), Ok(true))) {
            self.boot.qemu.crash()?;
        }
        self.explain(self.guest.verdict().map(drop))
    }

    fn explain(&self, outcome: Result<()>) -> Result<()> {
        outcome.with_context(|| format!("guest {} ({})", self.index, self.guest.where_logs_are()))
    }
}

/// A script that a guest was given.
pub(crate) struct Task {
    pub(super) guest: usize,
    number: u32,
    script: PathBuf,
}

impl Task {
    fn file(&self, kind: &str) -> PathBuf {
        self.script.with_extension(kind)
    }

    /// Its exit status, once it has ended.
    pub(crate) fn status(&self) -> Option<u8> {
        let status = fs::read_to_string(self.file("status")).ok()?;
        status.strip_suffix('\n')?.parse().ok()
    }

    /// Whether it has said that its server listens.
    pub(super) fn is_ready(&self) -> bool {
        self.file("ready").exists()
    }

    pub(crate) fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.file("output")).unwrap_or_default()).into_owned()
    }

    /// A script that ends it.
    pub(super) fn killer(&self) -> String {
        format!("kill -KILL -- -$(</run/task{}.pid) || true", self.number)
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let script = fs::read_to_string(&self.script).unwrap_or_default();
        let (command, output) = (script.lines().last().unwrap_or_default(), self.output());
        write!(f, "`{command}` on guest {}:\n{output}", self.guest)
    }
}
