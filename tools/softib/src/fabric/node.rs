// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A node, whether it is running or only planned.

use std::fmt;

use softib_mgmt::Guids;
use softib_wire::Guid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Hca,
    Switch,
}

impl Kind {
    pub(crate) fn max_ports(self) -> u8 {
        match self {
            Self::Hca => softib_mgmt::Kind::Hca.max_ports(),
            Self::Switch => softib_mgmt::Kind::Switch.max_ports(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hca => "hca",
            Self::Switch => "switch",
        })
    }
}

#[derive(Debug, PartialEq)]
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
