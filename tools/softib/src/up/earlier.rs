// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What ran before `softib up`, to put back if it fails in spite of its checks.

use std::{path::Path, time::Duration};

use anyhow::{anyhow, Error, Result};
use softib_link::PortName;
use softib_wire::PortState;

use super::{build, wait};
use crate::{
    down,
    fabric::{Fabric, Port},
    ipoib, kernel,
    manager::{self, foreign, Manager, Options, Starting},
    process,
};

/// Not the user's `--timeout`, which may be why the command failed.
const RESTORE_LIMIT: Duration = Duration::from_secs(120);

pub(super) struct Earlier {
    fabric: Fabric,
    had_pair: bool,
    /// The nodes that were made in configfs.
    configured: Vec<String>,
    had_ipoib: bool,
    managers: Vec<Manager>,
    /// The ports of the user's own managers.
    foreign: Vec<PortName>,
}

impl Earlier {
    pub(super) fn note(fabric: Fabric) -> Result<Self> {
        let foreign = foreign::ports(&fabric).map(|port| port.name).collect();
        Ok(Self {
            fabric,
            had_pair: kernel::has_pair()?,
            configured: kernel::configured_nodes()?,
            had_ipoib: kernel::is_loaded(ipoib::MODULE),
            managers: Manager::all(),
            foreign,
        })
    }

    /// Returns `failure`, with what became of the earlier fabric.
    pub(super) fn restore_after(&self, failure: Error) -> Error {
        match self.restore() {
            Ok(()) => anyhow!("{failure:#}\nThe earlier fabric is running again."),
            Err(error) => anyhow!("{failure:#}\nThe earlier fabric did not come back: {error:#}"),
        }
    }

    fn restore(&self) -> Result<()> {
        // The earlier fabric may not fit in memory with it.
        if !self.had_ipoib {
            kernel::unload(ipoib::MODULE)?;
        }
        let (running, topology) = (Fabric::read()?, self.fabric.topology());
        if build::has_shape(&running, &topology) {
            build::set_cables(&running, &topology)?;
        } else {
            self.rebuild()?;
        }
        let mut starting = self.restart_managers()?;
        let was_active = |port: &Port| self.fabric.port(port.name).is_ok_and(Port::is_active);
        wait::for_ports(
            was_active,
            PortState::Active,
            false,
            &mut starting,
            RESTORE_LIMIT,
        )?;
        Ok(())
    }

    fn rebuild(&self) -> Result<()> {
        down::remove_fabric()?;
        if self.had_pair {
            kernel::set("pair", 1)?;
            for (port, _) in Fabric::read()?.cables() {
                kernel::set("disconnect", port.name)?;
            }
        }
        let mut topology = self.fabric.topology();
        topology
            .nodes
            .retain(|it| self.configured.contains(&it.name));
        build::create(&topology)?;
        for port in self.fabric.ports() {
            for rule in &port.faults {
                kernel::set("fault", format!("{} {rule}", port.name))?;
            }
        }
        let rebuilt = Fabric::read()?;
        for [node, name] in self.fabric.renamed() {
            if let Some(device) = rebuilt.device(node).filter(|&device| device != name) {
                process::run("rdma", &["dev", "set", device, "name", name])?;
            }
        }
        Ok(())
    }

    /// One of ours stands in for a manager of the user's that has lost its port.
    fn restart_managers(&self) -> Result<Vec<Starting>> {
        for manager in Manager::all() {
            if self.managers.contains(&manager) {
                manager.sweep();
            } else {
                manager.stop()?;
            }
        }
        let ours = self.managers.iter().filter_map(|manager| {
            let words = manager.options_on(self.fabric.port(manager.port).ok()?)?;
            Some((manager.port, words, &*manager.directory))
        });
        let theirs = (self.foreign.iter()).map(|&port| (port, &[][..], Path::new("/")));
        let (fabric, mut starting) = (Fabric::read()?, Vec::new());
        for (port, words, directory) in ours.chain(theirs) {
            let port = fabric.port(port)?;
            if !manager::runs_in(&fabric, &[port]) {
                starting.push(Starting::new(port, &Options::check(words, directory)?)?);
            }
        }
        Ok(starting)
    }
}
