// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Nodes and ports as the user names them: an HCA goes by its node's name or its RDMA device's.

use std::{num::NonZeroU8, str::FromStr};

use anyhow::{Context, Result};

use super::{Fabric, Node, Port};

/// A port on the command line. A device's name may hold characters that a node's cannot.
#[derive(Clone)]
pub(crate) struct GivenPort {
    name: String,
    number: NonZeroU8,
}

impl FromStr for GivenPort {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.rsplit_once(':').and_then(|(name, number)| {
            let (name, number) = (name.to_owned(), number.parse().ok()?);
            Some(Self { name, number })
        });
        parts.ok_or("expected NODE:NUMBER, such as softib0:1, with a number from 1 to 255")
    }
}

impl Fabric {
    /// The node of that name or, if there is none, the HCA whose device has it.
    pub(crate) fn find_node(&self, name: &str) -> Option<&Node> {
        let by_device = |node: &&Node| self.device(&node.name) == Some(name);
        let by_name = self.nodes.iter().find(|node| node.name == name);
        by_name.or_else(|| self.nodes.iter().find(by_device))
    }

    pub(crate) fn find_port(&self, GivenPort { name, number }: &GivenPort) -> Result<&Port> {
        let node = self.find_node(name);
        let mut ports = node.into_iter().flat_map(|it| self.ports_of(&it.name));
        (ports.find(|port| port.name.port() == number.get())).with_context(|| {
            format!("there is no port {name}:{number}: `softib status` lists the ports")
        })
    }
}

#[test]
fn a_port_goes_by_either_name_and_a_node_comes_first() {
    let mut fabric = super::tests::sample();
    let devices = [("softib2", "ib.p1"), ("softib10", "softib2")];
    fabric.devices = devices.map(|(a, b)| (a.to_owned(), b.to_owned())).into();
    let find = |text: &str| Some(fabric.find_port(&text.parse().ok()?).ok()?.name.to_string());
    assert_eq!(find("ib.p1:2").unwrap(), "softib2:2");
    assert_eq!(find("softib2:1").unwrap(), "softib2:1");
    assert_eq!(
        [find("ib.p1:3"), find("ib.p1:0"), find("ib.p1")],
        [None, None, None]
    );
}
