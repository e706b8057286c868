// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Who a node is.

use core::{fmt, str::FromStr};

use softib_link::TextError;
use softib_wire::Guid;

use crate::MAX_SWITCH_PORTS;

/// The vendor's OUI. It is locally administered, so that no tool applies a real vendor's quirks.
pub const VENDOR_ID: u32 = 0x02_5349;
/// How softib's own GUIDs begin: locally administered too, but never with 0x02. The SRP target
/// listens on its node's GUID, and the connection manager keeps such service IDs for itself.
const GUID_PREFIX: u64 = 0x06_5349;
/// The revision of both kinds of node.
pub const REVISION: u32 = 1;
/// The size of NodeDescription.
pub const DESCRIPTION_BYTES: usize = 64;
/// The most nodes in one machine: `ib_core` has device numbers for 8192 ports.
pub const MAX_NODES: usize = 4096;

const MAX_HCA_PORTS: u8 = 2;

/// A kind of node. The discriminants are NodeInfo's NodeType.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
            Self::Hca => MAX_HCA_PORTS,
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

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hca => "hca",
            Self::Switch => "switch",
        })
    }
}

impl FromStr for Kind {
    type Err = TextError;

    fn from_str(text: &str) -> Result<Self, TextError> {
        match text {
            "hca" => Ok(Self::Hca),
            "switch" => Ok(Self::Switch),
            _ => Err(TextError::new("kind", text, "hca or switch")),
        }
    }
}

/// A node's GUIDs. Zero stands for one that is not given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Guids {
    /// The node's own.
    pub node: Guid,
    /// That of its system image. By default the node's.
    pub system: Guid,
    /// Those of an HCA's ports, which by default follow the node's, or that of a switch's port 0,
    /// which by default is the node's.
    pub ports: [Guid; MAX_HCA_PORTS as usize],
}

impl From<Guid> for Guids {
    fn from(node: Guid) -> Self {
        Self {
            node,
            ..Self::default()
        }
    }
}

impl Guids {
    /// softib's own node GUIDs, each with room after it for those of its ports. Machines that share
    /// a fabric start at different places, by the low 23 bits of `machine`.
    pub fn own_range(machine: u64) -> impl Iterator<Item = Guid> {
        let first = (GUID_PREFIX << 40) | ((machine & 0x7f_ffff) << 17);
        (1..1 << 32).map(move |index: u64| Guid(first.wrapping_add(index << 4)))
    }

    /// A GUID that two nodes would both have, or two of their ports. Real ports often have the GUID
    /// of a node, and nodes share system images.
    pub fn clash(&self, other: &Self) -> Option<Guid> {
        let mut ports = self.ports.into_iter().filter(|&it| it != Guid(0));
        let node = (self.node == other.node).then_some(self.node);
        node.or_else(|| ports.find(|it| other.ports.contains(it)))
    }

    /// Gives each GUID that is missing its default.
    fn completed(mut self, kind: Kind, ports: u8) -> Result<Self, InvalidIdentity> {
        let or = |given, default| if given == Guid(0) { default } else { given };
        self.system = or(self.system, self.node);
        for (number, guid) in (1..=MAX_HCA_PORTS).zip(&mut self.ports) {
            let default = match kind {
                Kind::Hca if number <= ports => Guid(self.node.0.wrapping_add(number.into())),
                Kind::Switch if number == 1 => self.node,
                _ if *guid == Guid(0) => continue,
                _ => return Err(InvalidIdentity::PortGuid(*guid)),
            };
            *guid = or(*guid, default);
            if [self.node, *guid].contains(&Guid(0)) {
                return Err(InvalidIdentity::Guid(self.node));
            }
        }
        match self.ports {
            [first, second] if first == second => Err(InvalidIdentity::PortGuid(second)),
            _ => Ok(self),
        }
    }
}

/// Why a node cannot exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidIdentity {
    /// This GUID, or one that a port would get from it, is zero.
    Guid(Guid),
    /// This port GUID has no port, or two.
    PortGuid(Guid),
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
            Self::PortGuid(guid) => write!(
                f,
                "port GUID {guid}: each port of an HCA has one of its own, and a switch just one"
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
    guids: Guids,
    ports: u8,
    /// NodeDescription, padded with zeros. After changing it, call
    /// [`ManagedPort::announce_description`](crate::ManagedPort::announce_description).
    pub description: [u8; DESCRIPTION_BYTES],
}

impl Identity {
    /// A node with `ports` physical ports.
    pub fn new(
        kind: Kind,
        guids: impl Into<Guids>,
        ports: u8,
        text: &[u8],
    ) -> Result<Self, InvalidIdentity> {
        if !(1..=kind.max_ports()).contains(&ports) {
            return Err(InvalidIdentity::Ports(kind, ports));
        }
        let mut description = [0; DESCRIPTION_BYTES];
        description
            .get_mut(..text.len())
            .ok_or(InvalidIdentity::Description(text.len()))?
            .copy_from_slice(text);
        Ok(Self {
            kind,
            guids: guids.into().completed(kind, ports)?,
            ports,
            description,
        })
    }

    /// HCA or switch.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The node's GUID.
    pub fn guid(&self) -> Guid {
        self.guids.node
    }

    /// All its GUIDs, with the defaults filled in.
    pub fn guids(&self) -> Guids {
        self.guids
    }

    /// How many physical ports the node has. They are numbered from 1.
    #[inline]
    pub fn ports(&self) -> u8 {
        self.ports
    }

    /// A port's GUID. A switch has only the one.
    pub fn port_guid(&self, port: u8) -> Guid {
        let [first, second] = self.guids.ports;
        match (self.kind, port) {
            (Kind::Hca, 2) => second,
            _ => first,
        }
    }
}
