// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! An opensm that this process has started, and that outlives it.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    time::SystemTime,
};

use anyhow::{bail, Context, Result};
use softib_link::PortName;

use super::{folder, log, our_arguments, Options, RUN_DIR};
use crate::fabric::Port;

pub(crate) struct Starting {
    pub(crate) port: PortName,
    child: Child,
    output: PathBuf,
    /// Whether its port was Active before, and so cannot show when the subnet is configured.
    takes_over: bool,
    subnet_list: PathBuf,
    /// When an earlier opensm wrote that list.
    listed: Option<SystemTime>,
}

impl Starting {
    pub(crate) fn new(port: &Port, options: &Options) -> Result<Self> {
        let folder = folder(port.name);
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {RUN_DIR}"))?;
        let (output, subnet_list) = (folder.join("opensm.out"), options.subnet_list(&folder));
        let (file, listed) = (File::create(&output)?, modified(&subnet_list));
        // Not `--daemon`, which would hide an early exit and its message.
        let child = (options.command(&our_arguments(port), &folder))
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .process_group(0)
            .spawn()
            .context("cannot run opensm")?;
        fs::write(folder.join("opensm.pid"), format!("{}\n", child.id()))?;
        Ok(Self {
            port: port.name,
            child,
            output,
            takes_over: port.is_active(),
            subnet_list,
            listed,
        })
    }

    /// Whether it has yet to replace an earlier manager's routes, or to yield to another manager.
    pub(crate) fn is_taking_over(&self) -> bool {
        self.takes_over && !self.has_swept() && !text(&self.output).contains("Entering STANDBY")
    }

    fn has_swept(&self) -> bool {
        modified(&self.subnet_list) != self.listed
    }

    /// Fails if it has exited without configuring the subnet, which `--once` does first.
    pub(crate) fn check(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()?.filter(|_| !self.has_swept()) else {
            return Ok(());
        };
        bail!(
            "opensm on {} ended ({status}): {}",
            self.port,
            self.reason()
        )
    }

    /// The error that it printed or else the last that it logged. Stopping it removes both files.
    pub(crate) fn reason(&self) -> String {
        let (printed, logged) = (text(&self.output), text(Path::new(&log(self.port))));
        let error = (printed.lines()).find(|line| line.to_lowercase().contains("error"));
        let error = error.or_else(|| logged.lines().rfind(|line| line.contains(" ERR ")));
        error.unwrap_or("it gave no reason").to_owned()
    }
}

fn text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|it| it.modified()).ok()
}
