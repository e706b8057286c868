// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Topology files. What is accepted is a fabric that the module would accept too.

#![no_main]

#[path = "../../tools/softib/src"]
#[allow(dead_code)]
mod command {
    #[path = "fabric/node.rs"]
    pub(crate) mod fabric;
    pub(crate) mod topology;
}

use std::collections::HashSet;

use command::{fabric, topology::Topology};
use softib_link::PortName;
use softib_mgmt::Identity;

/// Stands in for the command's own.
mod output {
    pub(crate) fn line(_: impl std::fmt::Display) -> anyhow::Result<()> {
        Ok(())
    }

    pub(crate) fn note(_: impl std::fmt::Display) {}
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(Topology { nodes, cables, .. }) = Topology::parse(bytes) else {
        return;
    };
    let mut earlier = Vec::new();
    let is_remote = |end: &PortName| PortName::pci_device(end.node()).is_some();
    // With a cable to another machine, the missing GUIDs are left to the module.
    let is_complete = !cables.keys().flatten().any(is_remote);
    for node in nodes.iter().filter(|_| is_complete) {
        let identity = Identity::new(
            node.kind,
            node.guids,
            node.ports,
            node.description.as_bytes(),
        );
        let guids = identity.unwrap().guids();
        assert_eq!(earlier.iter().find_map(|other| guids.clash(other)), None);
        earlier.push(guids);
    }
    let mut used = HashSet::new();
    for end in cables.keys().flatten() {
        let node = nodes.iter().find(|node| node.name == end.node());
        let ports = if is_remote(end) {
            1
        } else {
            node.unwrap().ports
        };
        assert!((1..=ports).contains(&end.port()) && used.insert(end));
    }
});
