// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Between a fabric and the topology that describes it.

use std::collections::BTreeMap;

use anyhow::Result;
use softib_link::{PortName, Status};
use softib_mgmt::Kind;
use softib_phy::PhysicalState;
use softib_wire::{Guid, PortState};

use super::{Cable, Fabric, Port};
use crate::topology::Topology;

impl Fabric {
    /// What the module would report just after building `topology`, so that it can be checked
    /// before anything is built.
    pub(crate) fn planned(topology: &Topology) -> Result<Self> {
        let mut cables = BTreeMap::new();
        for (&[a, b], &settings) in &topology.cables {
            cables.extend([(a, b), (b, a)].map(|(end, peer)| (end, Cable { peer, settings })));
        }
        let mut fabric = Self::default();
        for node in &topology.nodes {
            for number in 1..=node.ports {
                let name = PortName::new(&node.name, number)?;
                let port = untrained(name, node.kind, cables.get(&name).copied());
                fabric.ports.insert(name, port);
            }
            if node.kind == Kind::Hca {
                fabric.devices.insert(node.name.clone(), node.name.clone());
            }
            fabric.nodes.push(node.clone());
        }
        fabric.sort_nodes();
        Ok(fabric)
    }

    /// This machine's nodes, and their cables.
    pub(crate) fn topology(&self) -> Topology {
        let cables = self.cables().map(|(port, cable)| {
            let ends = [port.name.min(cable.peer), port.name.max(cable.peer)];
            (ends, cable.settings)
        });
        Topology {
            nodes: self.nodes.clone(),
            cables: cables.collect(),
            notes: Vec::new(),
        }
    }
}

fn untrained(name: PortName, kind: Kind, cable: Option<Cable>) -> Port {
    Port {
        name,
        kind,
        lid: 0,
        guid: Guid(0),
        status: Status {
            state: PortState::Down,
            physical: PhysicalState::Polling,
            mode: None,
            counters: Default::default(),
            recent: Default::default(),
        },
        cable,
        faults: Vec::new(),
    }
}

#[test]
fn a_plan_has_the_topology_that_it_was_made_from() {
    let topology = super::tests::sample().topology();
    assert_eq!(topology.cables.len(), 3);
    assert_eq!(Fabric::planned(&topology).unwrap().topology(), topology);
}
