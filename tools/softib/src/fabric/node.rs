// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A node, whether it is running or only planned.

use softib_mgmt::{Guids, Kind};
use softib_wire::Guid;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) ports: u8,
    pub(crate) guids: Guids,
    pub(crate) description: String,
}

impl Node {
    /// The GUIDs of its end ports: each of an HCA's, or a switch's port 0.
    pub(crate) fn port_guids(&mut self) -> &mut [Guid] {
        let count = if self.kind == Kind::Hca {
            self.ports
        } else {
            1
        };
        &mut self.guids.ports[..count.into()]
    }
}
