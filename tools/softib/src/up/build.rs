// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Replaces the running fabric with a file's, or else leaves it as it was.

use std::{collections::BTreeMap, fs, time::Duration};

use anyhow::{ensure, Context, Result};
use softib_link::PortName;
use softib_mgmt::Kind;
use softib_wire::PortState;

use super::{remove_fabric, stop_managers, wait};
use crate::{
    fabric::{Fabric, Node},
    kernel,
    manager::{Manager, Starting},
    topology::Topology,
};

/// The kernel's memory for each part, rounded up. An HCA's port includes `ib_core`'s MAD buffers.
const HCA_PORT_KIB: usize = 1280;
const SWITCH_PORT_KIB: usize = 420;
const CABLE_KIB: usize = 600;

/// Builds `wanted`. `limit` is for the earlier fabric's ports, should that have to be rebuilt.
pub(super) fn fabric(wanted: &Topology, limit: Duration) -> Result<()> {
    let running = running()?;
    if by_name(&running) == by_name(wanted) && running.cables.keys().eq(wanted.cables.keys()) {
        for (([a, _], wanted), running) in wanted.cables.iter().zip(running.cables.values()) {
            if wanted != running {
                kernel::set("cable", format!("{a} {wanted}"))?;
            }
        }
        return Ok(());
    }
    check_pci_cables(wanted)?;
    check_memory(wanted, &running)?;
    let earlier = Earlier::note(running)?;
    stop_managers()?;
    remove_fabric()?;
    let Err(refusal) = create(wanted) else {
        return Ok(());
    };
    let outcome = match earlier.rebuild(limit) {
        Ok(()) => "the earlier fabric was rebuilt".to_owned(),
        Err(error) => format!("the earlier fabric did not come back either ({error:#})"),
    };
    Err(refusal.context(format!("cannot build the fabric, and {outcome}")))
}

/// This machine's nodes, and their cables.
fn running() -> Result<Topology> {
    let fabric = Fabric::read()?;
    let cables = fabric.cables().map(|(port, cable)| {
        let ends = [port.name.min(cable.peer), port.name.max(cable.peer)];
        (ends, cable.settings)
    });
    Ok(Topology {
        cables: cables.collect(),
        nodes: fabric.nodes,
        notes: Vec::new(),
    })
}

fn by_name(topology: &Topology) -> BTreeMap<&str, &Node> {
    topology.nodes.iter().map(|it| (&*it.name, it)).collect()
}

/// Adds all of `topology`, or leaves no node.
fn create(topology: &Topology) -> Result<()> {
    let connect =
        |([a, b], settings): (&[_; 2], _)| kernel::set("connect", format!("{a} {b} {settings}"));
    (topology.nodes.iter().try_for_each(kernel::add_node))
        .and_then(|()| topology.cables.iter().try_for_each(connect))
        .or_else(|refusal| kernel::remove_nodes().and(Err(refusal)))
}

fn check_pci_cables(wanted: &Topology) -> Result<()> {
    let nodes = wanted.cables.keys().flatten().map(PortName::node);
    let named = Vec::from_iter(nodes.filter(|it| PortName::pci_device(it).is_some()));
    let present = kernel::pci_cables()?;
    ensure!(
        named.len() <= present,
        "the file has cables to {}, but this machine has {present} PCI cables",
        named.join(", ")
    );
    Ok(())
}

fn kibibytes(topology: &Topology) -> usize {
    let ports = topology.nodes.iter().map(|node| match node.kind {
        Kind::Hca => HCA_PORT_KIB * usize::from(node.ports),
        Kind::Switch => SWITCH_PORT_KIB * usize::from(node.ports),
    });
    ports.sum::<usize>() + CABLE_KIB * topology.cables.len()
}

/// The kernel would sooner kill processes than refuse a node for lack of memory.
fn check_memory(wanted: &Topology, running: &Topology) -> Result<()> {
    let memory = fs::read_to_string("/proc/meminfo")?;
    let mut words = memory
        .split_whitespace()
        .skip_while(|&it| it != "MemAvailable:");
    let available: usize = words
        .nth(1)
        .context("/proc/meminfo has no MemAvailable")?
        .parse()?;
    let (needed, available) = (kibibytes(wanted), available + kibibytes(running));
    ensure!(
        needed <= available,
        "the fabric needs about {} MiB of memory, and {} MiB are available",
        needed / 1024,
        available / 1024
    );
    Ok(())
}

/// What it takes to make a fabric again.
struct Earlier {
    pair: bool,
    /// The nodes of configfs, and every cable.
    topology: Topology,
    managers: Vec<(PortName, Vec<String>)>,
}

impl Earlier {
    fn note(mut topology: Topology) -> Result<Self> {
        let configured = kernel::configured_nodes()?;
        topology.nodes.retain(|it| configured.contains(&it.name));
        Ok(Self {
            pair: kernel::has_pair()?,
            topology,
            managers: Manager::all().iter().filter_map(Manager::recipe).collect(),
        })
    }

    fn rebuild(&self, limit: Duration) -> Result<()> {
        if self.pair {
            kernel::set("pair", 1)?;
            for (port, _) in Fabric::read()?.cables() {
                kernel::set("disconnect", port.name)?;
            }
        }
        create(&self.topology)?;
        let fabric = Fabric::read()?;
        let start = |(port, options): &(_, Vec<_>)| Starting::new(fabric.port(*port)?, options);
        let mut starting = self
            .managers
            .iter()
            .map(start)
            .collect::<Result<Vec<_>>>()?;
        wait(limit, PortState::Active, false, &mut starting).map(drop)
    }
}
