// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Gives the running fabric a topology's nodes and cables.

use anyhow::{bail, ensure, Result};
use softib_link::PortName;
use softib_wire::Guid;

use crate::{
    devices, down,
    fabric::{Fabric, Node},
    kernel, process,
    topology::Topology,
};

/// Keeps a fabric that has the shape of `wanted`, and replaces any other.
pub(super) fn fabric(wanted: &Topology) -> Result<()> {
    let running = Fabric::read()?;
    if has_shape(&running, wanted) {
        return set_cables(&running, wanted);
    }
    down::remove_fabric()?;
    create(wanted)
}

/// Whether the two differ at most in their cables' settings.
pub(super) fn has_shape(running: &Fabric, wanted: &Topology) -> bool {
    let is_running = |node: &Node| {
        running
            .find_node(&node.name)
            .is_some_and(|it| fits(it, node))
    };
    running.nodes.len() == wanted.nodes.len()
        && wanted.nodes.iter().all(is_running)
        && running.topology().cables.keys().eq(wanted.cables.keys())
}

/// A GUID that `wanted` leaves to the module fits any.
fn fits(running: &Node, wanted: &Node) -> bool {
    let guids =
        |Node { guids, .. }: &Node| [guids.node, guids.system, guids.ports[0], guids.ports[1]];
    let mut pairs = guids(running).into_iter().zip(guids(wanted));
    (&running.name, running.kind, running.ports) == (&wanted.name, wanted.kind, wanted.ports)
        && running.description == wanted.description
        && pairs.all(|(running, wanted)| wanted == running || wanted == Guid(0))
}

/// Gives a fabric that has the shape of `wanted` its cables' settings.
pub(super) fn set_cables(running: &Fabric, wanted: &Topology) -> Result<()> {
    for (port, cable) in running.cables() {
        let settings = wanted.cables[&[port.name.min(cable.peer), port.name.max(cable.peer)]];
        if settings != cable.settings {
            kernel::set("cable", format!("{} {settings}", port.name))?;
        }
    }
    Ok(())
}

/// Adds all of `topology`, or leaves no node.
pub(super) fn create(topology: &Topology) -> Result<()> {
    let add = |node| process::check_interrupt().and_then(|()| kernel::add_node(node));
    let connect =
        |([a, b], settings): (&[_; 2], _)| kernel::set("connect", format!("{a} {b} {settings}"));
    (topology.nodes.iter().try_for_each(add))
        .and_then(|()| topology.cables.iter().try_for_each(connect))
        .or_else(|refusal| kernel::remove_nodes().and(Err(refusal)))
}

/// Finds what the kernel would refuse of `planned`, once `running` has gone.
pub(super) fn check(planned: &Fabric, running: &Fabric) -> Result<()> {
    let mut others = devices::all();
    for device in running
        .nodes
        .iter()
        .filter_map(|it| running.device(&it.name))
    {
        others.remove(device);
    }
    if let Some(name) = others.iter().find(|name| planned.device(name).is_some()) {
        bail!("another driver's device is called {name}: rename it with `rdma dev set`");
    }
    let peers = Vec::from_iter(planned.cables().map(|(_, cable)| cable.peer));
    let nodes = peers.iter().map(PortName::node);
    let named = Vec::from_iter(nodes.filter(|it| PortName::pci_device(it).is_some()));
    let present = kernel::pci_cables()?;
    ensure!(
        named.len() <= present,
        "the file has cables to {}, but this machine has {present} PCI cables",
        named.join(", ")
    );
    Ok(())
}

#[test]
fn settings_and_guids_left_open_do_not_change_the_shape() {
    let parse = |text: &str| Topology::parse(text.as_bytes()).unwrap();
    let running = parse("caguid=0x10\nCa 1 \"a\"\n[1] \"pci0\"");
    let has = |text| has_shape(&Fabric::planned(&running).unwrap(), &parse(text));
    assert!(has("Ca 1 \"a\"\n[1] \"pci0\" ber=1e-9"));
    assert!(!has("caguid=0x20\nCa 1 \"a\"\n[1] \"pci0\""));
    assert!(!has("Ca 1 \"b\"\n[1] \"pci0\""));
    assert!(!has("Ca 1 \"a\"\n[1] \"pci1\""));
}
