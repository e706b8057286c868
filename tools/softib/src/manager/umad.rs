// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Which ports opensm is able to open, through libibumad.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result};

use crate::{
    devices,
    fabric::{Fabric, Port},
};

/// libibumad looks only at so many devices, in the order of their names, and so many `umad` files.
const MAX_DEVICES: usize = 32;
const MAX_FILES: usize = 64;

/// What libibumad sees.
pub(crate) struct Umad {
    devices: BTreeSet<String>,
    /// The device and port of each `umad` file, by its number.
    files: [Option<(String, u8)>; MAX_FILES],
}

impl Umad {
    pub(crate) fn read() -> Self {
        let file = |number| {
            let read = |name| {
                fs::read_to_string(format!("/sys/class/infiniband_mad/umad{number}/{name}")).ok()
            };
            Some((
                read("ibdev")?.trim().to_owned(),
                read("port")?.trim().parse().ok()?,
            ))
        };
        Self {
            devices: devices::all(),
            files: std::array::from_fn(file),
        }
    }

    /// What it would see with `planned` in the place of `running`. Each new port takes the lowest
    /// free number.
    pub(crate) fn after_replacing(mut self, running: &Fabric, planned: &Fabric) -> Self {
        for device in running
            .nodes
            .iter()
            .filter_map(|it| running.device(&it.name))
        {
            self.devices.remove(device);
        }
        let mut added = (planned.hca_ports()).map(|it| (it.name.node().to_owned(), it.name.port()));
        for file in &mut self.files {
            if !file.as_ref().is_some_and(|it| self.devices.contains(&it.0)) {
                *file = added.next();
            }
        }
        self.devices
            .extend(planned.hca_ports().map(|it| it.name.node().to_owned()));
        self
    }

    /// The first HCA port of `subnet` that opensm is able to open.
    pub(crate) fn place<'a>(&self, fabric: &Fabric, subnet: &[&'a Port]) -> Result<&'a Port> {
        let listed = Vec::from_iter(self.devices.iter().take(MAX_DEVICES));
        let mut in_reach = self
            .files
            .iter()
            .flatten()
            .filter(|it| listed.contains(&&it.0));
        let port = in_reach.find_map(|(device, number)| {
            subnet.iter().find(|port| {
                port.name.port() == *number && fabric.device(port.name.node()) == Some(device)
            })
        });
        port.copied().with_context(|| {
            format!(
                "opensm can open no port in the subnet of {}: it sees this network namespace's \
                 first {MAX_DEVICES} devices by name, and the machine's first {MAX_FILES} ports. \
                 List one of the subnet's HCAs earlier, or pass --no-sm",
                subnet[0].name
            )
        })
    }
}

#[test]
fn foresees_the_subnets_that_opensm_cannot_reach() {
    let pair = |it| format!("Ca 1 \"a{it}\"\nCa 1 \"b{it}\"\n[1] \"a{it}\"\n");
    let unreachable = |pairs| {
        let file = String::from_iter((0..pairs).map(pair));
        let topology = crate::topology::Topology::parse(file.as_bytes()).unwrap();
        let planned = Fabric::planned(&topology).unwrap();
        let nothing = Umad {
            devices: BTreeSet::new(),
            files: [const { None }; MAX_FILES],
        };
        let umad = nothing.after_replacing(&Fabric::default(), &planned);
        let mut subnets = planned.subnets(|_| true);
        subnets.retain(|subnet| umad.place(&planned, subnet).is_err());
        Vec::from_iter(subnets.iter().map(|subnet| subnet[0].name.to_string()))
    };
    assert!(unreachable(16).is_empty());
    // Of 34 names, softib8 and softib9 sort last.
    assert_eq!(unreachable(17), ["softib8:1"]);
}
