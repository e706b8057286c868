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
use softib_mgmt::{Identity, Kind};

/// Stands in for the command's own.
fn print(_line: impl std::fmt::Display) -> anyhow::Result<()> {
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(Topology { nodes, cables, .. }) = Topology::parse(bytes) else {
        return;
    };
    let mut earlier = Vec::new();
    for node in &nodes {
        let kind = match node.kind {
            fabric::Kind::Hca => Kind::Hca,
            fabric::Kind::Switch => Kind::Switch,
        };
        let identity = Identity::new(kind, node.guids, node.ports, node.description.as_bytes());
        let guids = identity.unwrap().guids();
        assert_eq!(earlier.iter().find_map(|other| guids.clash(other)), None);
        earlier.push(guids);
    }
    let mut used = HashSet::new();
    for end in cables.keys().flatten() {
        let node = nodes.iter().find(|node| node.name == end.node()).unwrap();
        assert!((1..=node.ports).contains(&end.port()) && used.insert(end));
    }
});
