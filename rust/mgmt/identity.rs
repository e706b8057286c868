// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Who a node is.

use core::fmt;

use softib_wire::Guid;

use crate::MAX_SWITCH_PORTS;

/// The vendor's OUI. It is locally administered, so that no tool applies a real vendor's quirks.
pub const VENDOR_ID: u32 = 0x02_5349;
/// The revision of both kinds of node.
pub const REVISION: u32 = 1;
/// The size of NodeDescription.
pub const DESCRIPTION_BYTES: usize = 64;

/// A kind of node. The discriminants are NodeInfo's NodeType.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A host channel adapter.
    Hca = 1,
    /// A switch.
    Switch = 2,
}

impl Kind {
    /// The most physical ports that such a node has.
    pub const fn max_ports(self) -> u8 {
        match self {
            Self::Hca => 2,
            Self::Switch => MAX_SWITCH_PORTS,
        }
    }

    /// The part number.
    pub const fn device_id(self) -> u16 {
        match self {
            Self::Hca => 0x51b0,
            Self::Switch => 0x51b1,
        }
    }
}

/// Why a node cannot exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidIdentity {
    /// This GUID, or one that a port would get from it, is zero.
    Guid(Guid),
    /// This kind of node cannot have this many ports.
    Ports(Kind, u8),
    /// The description has this many bytes, which is too many.
    Description(usize),
}

impl fmt::Display for InvalidIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Guid(guid) => write!(
                f,
                "GUID {guid}: it must not be 0, and an HCA's ports take the GUIDs that follow it"
            ),
            Self::Ports(kind, ports) => {
                let most = kind.max_ports();
                write!(f, "{ports} ports: this kind of node has 1 to {most}")
            }
            Self::Description(bytes) => write!(
                f,
                "a description of {bytes} bytes: the most is {DESCRIPTION_BYTES}"
            ),
        }
    }
}

impl core::error::Error for InvalidIdentity {}

/// What NodeInfo and NodeDescription say of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    kind: Kind,
    guid: Guid,
    ports: u8,
    /// NodeDescription, padded with zeros. After changing it, call
    /// [`ManagedPort::announce_description`](crate::ManagedPort::announce_description).
    pub description: [u8; DESCRIPTION_BYTES],
}

impl Identity {
    /// A node with `ports` physical ports.
    pub fn new(kind: Kind, guid: Guid, ports: u8, text: &[u8]) -> Result<Self, InvalidIdentity> {
        if !(1..=kind.max_ports()).contains(&ports) {
            return Err(InvalidIdentity::Ports(kind, ports));
        }
        let mut description = [0; DESCRIPTION_BYTES];
        description
            .get_mut(..text.len())
            .ok_or(InvalidIdentity::Description(text.len()))?
            .copy_from_slice(text);
        let identity = Self {
            kind,
            guid,
            ports,
            description,
        };
        if (0..=ports).any(|port| identity.port_guid(port) == Guid(0)) {
            return Err(InvalidIdentity::Guid(guid));
        }
        Ok(identity)
    }

    /// HCA or switch.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The node's GUID, which is also that of its system image.
    pub fn guid(&self) -> Guid {
        self.guid
    }

    /// How many physical ports the node has. They are numbered from 1.
    #[inline]
    pub fn ports(&self) -> u8 {
        self.ports
    }

    /// A port's GUID. Those of an HCA follow the node's, and a switch has only the one.
    pub fn port_guid(&self, port: u8) -> Guid {
        match self.kind {
            Kind::Hca => Guid(self.guid.0.wrapping_add(port.into())),
            Kind::Switch => self.guid,
        }
    }
}
