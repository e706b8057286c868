// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Keeps a file's GUIDs apart, and picks those that it leaves out.

use std::collections::{HashMap, HashSet};

use anyhow::{bail, ensure, Result};
use softib_mgmt::{Guids, Kind};
use softib_wire::Guid;

use crate::fabric::Node;

const MISSING: Guid = Guid(0);

/// The line that first gave each GUID.
#[derive(Default)]
pub(super) struct Registry {
    nodes: HashMap<Guid, usize>,
    ports: HashMap<Guid, usize>,
}

impl Registry {
    pub(super) fn give_node(&mut self, line: usize, node: &mut Node, guid: Guid) -> Result<()> {
        if let Some(first) = self.nodes.insert(guid, line) {
            bail!("GUID {guid} already belongs to the node on line {first}");
        }
        node.guids.node = guid;
        Ok(())
    }

    /// The lines at both ends of a cable may give the same port its GUID.
    pub(super) fn give_port(
        &mut self,
        line: usize,
        node: &mut Node,
        port: u8,
        guid: Guid,
    ) -> Result<()> {
        let known = &mut node.port_guids()[usize::from(port - 1)];
        if let Some(first) = self.ports.get(known) {
            ensure!(
                *known == guid,
                "the port's GUID is {known} on line {first}, and {guid} here"
            );
        } else if let Some(first) = self.ports.insert(guid, line) {
            bail!("port GUID {guid} already belongs to another port, on line {first}");
        }
        *known = guid;
        Ok(())
    }

    /// Gives each missing GUID the module's default or, if that is taken, one of softib's own.
    pub(super) fn complete(&self, nodes: &mut [Node]) {
        let mut spare = Guids::own_range(0)
            .filter(|it| !self.nodes.contains_key(it) && !self.ports.contains_key(it));
        let mut spare = || spare.next().expect("the range is larger than any file");
        let mut taken: HashSet<_> = self.ports.keys().copied().chain([MISSING]).collect();
        for node in nodes {
            if node.guids.node == MISSING {
                node.guids.node = spare();
            }
            if node.guids.system == MISSING {
                node.guids.system = node.guids.node;
            }
            let (base, first) = (node.guids.node.0, u64::from(node.kind == Kind::Hca));
            let ports = (first..).zip(node.port_guids());
            for (number, guid) in ports.filter(|(_, guid)| **guid == MISSING) {
                *guid = Guid(base.wrapping_add(number));
                while !taken.insert(*guid) {
                    *guid = spare();
                }
            }
        }
    }
}
