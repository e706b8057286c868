// SPDX-License-Identifier: GPL-2.0

//! The nodes of this machine, by name, and the cables between them.

pub(crate) mod loopback;
mod refusal;
mod uplink;
mod vector;
mod wiring;

pub(crate) use refusal::{invalid, refuse, text};
pub(crate) use uplink::UplinkDevice;
pub(crate) use wiring::FarEnd;

use crate::{
    node::{switch, NodeRef, Workers},
    verbs,
};
use kernel::{
    new_mutex,
    prelude::*,
    str::CString,
    sync::{Arc, Mutex, MutexGuard},
};
use softib_link::PortName;
use softib_mgmt::{Guids, Identity, Kind, MAX_NODES};
use softib_simd::Unit;
use softib_wire::Guid;

/// The HCAs that the module starts with.
const PAIR: [&str; 2] = ["softib0", "softib1"];

/// A node to be made.
pub(crate) struct Blueprint<'a> {
    pub(crate) name: &'a str,
    pub(crate) kind: Kind,
    pub(crate) ports: u8,
    /// Without one for the node, the fabric picks a free one.
    pub(crate) guids: Guids,
    pub(crate) description: &'a str,
}

impl<'a> Blueprint<'a> {
    fn plain_hca(name: &'a str) -> Self {
        Self {
            name,
            kind: Kind::Hca,
            ports: 1,
            guids: Guids::default(),
            description: "",
        }
    }
}

pub(crate) struct Member {
    name: CString,
    pub(crate) node: NodeRef,
    guids: Guids,
    /// For each port, where its cable leads.
    far_ends: KVec<Option<FarEnd>>,
    /// Present for an HCA.
    registration: Option<verbs::Registration>,
}

impl Member {
    pub(crate) fn name(&self) -> &str {
        self.name.to_str().unwrap_or_default()
    }

    /// Where the cable of a port leads, if it has one.
    pub(crate) fn far_end(&self, port: u8) -> Option<&FarEnd> {
        self.far_ends
            .get(usize::from(port).checked_sub(1)?)?
            .as_ref()
    }

    fn is_switch(&self) -> bool {
        self.registration.is_none()
    }

    fn ports(&self) -> impl Iterator<Item = u8> {
        1..=self.far_ends.len() as u8
    }
}

/// Every node and cable. Changes are rare, and one lock covers them all.
pub(crate) struct Topology {
    members: KVec<Member>,
    uplinks: KVec<uplink::Uplink>,
    has_pair: bool,
    workers: Arc<Workers>,
    /// The vector instructions for line coding.
    unit: Unit,
}

pub(crate) type Fabric = Mutex<Topology>;

/// The module's hold on the fabric. Dropping it removes every node.
pub(crate) struct Owner(Arc<Fabric>);

impl Owner {
    /// Creates an empty fabric.
    pub(crate) fn new() -> Result<Self> {
        let topology = Topology {
            members: KVec::new(),
            uplinks: KVec::new(),
            has_pair: false,
            workers: Workers::new()?,
            unit: vector::fastest()?,
        };
        Ok(Self(Arc::pin_init(new_mutex!(topology), GFP_KERNEL)?))
    }

    pub(crate) fn share(&self) -> Arc<Fabric> {
        self.0.clone()
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Topology> {
        self.0.lock()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let mut topology = self.lock();
        topology.truncate(0);
    }
}

impl Topology {
    pub(crate) fn members(&self) -> &[Member] {
        &self.members
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.members.iter().position(|member| member.name() == name)
    }

    /// The place of the member that has `port`.
    fn index_of(&self, port: &PortName) -> Result<usize> {
        let index = (self.position(port.node()))
            .ok_or_else(|| refuse(ENODEV, format_args!("{port}: there is no such node")))?;
        let ports = self.members[index].far_ends.len();
        if usize::from(port.port()) > ports {
            return Err(refuse(
                ENODEV,
                format_args!("{port}: the node's ports are 1 to {ports}"),
            ));
        }
        Ok(index)
    }

    /// The member that has `port`.
    pub(crate) fn find(&self, port: &PortName) -> Result<&Member> {
        Ok(&self.members[self.index_of(port)?])
    }

    /// A GUID of softib's own range that is free, as are those that its ports would get.
    fn free_guid(&self) -> Result<Guid> {
        let is_free = |guid: &Guid| {
            let mut taken = self.members.iter().map(|member| member.guids);
            taken.all(|it| it.node != *guid && it.ports.iter().all(|it| it.0 >> 4 != guid.0 >> 4))
        };
        Guids::own_range(self.machine_id())
            .find(is_free)
            .ok_or(ENOSPC)
    }

    /// Makes a node with no cables, and returns its GUID.
    pub(crate) fn add(&mut self, blueprint: &Blueprint<'_>) -> Result<Guid> {
        let Blueprint {
            name,
            kind,
            ports,
            mut guids,
            description,
        } = *blueprint;
        PortName::check_node(name).map_err(invalid)?;
        if PortName::pci_device(name).is_some() {
            return Err(invalid(format_args!(
                "{name}: such names are kept for PCI devices"
            )));
        }
        if self.position(name).is_some() {
            return Err(refuse(
                EEXIST,
                format_args!("there is a node called {name} already"),
            ));
        }
        if self.members.len() == MAX_NODES {
            return Err(refuse(
                ENOSPC,
                format_args!("{name}: a machine has at most {MAX_NODES} nodes"),
            ));
        }
        if guids.node == Guid(0) {
            guids.node = self.free_guid()?;
        }
        let description = if description.is_empty() {
            name
        } else {
            description
        };
        let identity =
            Identity::new(kind, guids, ports, description.as_bytes()).map_err(invalid)?;
        let guids = identity.guids();
        let mut others = self.members.iter();
        if let Some((guid, holder)) =
            others.find_map(|it| Some((guids.clash(&it.guids)?, it.name())))
        {
            return Err(refuse(
                EEXIST,
                format_args!("{name}: GUID {guid} belongs to {holder}"),
            ));
        }

        let name = CString::try_from_fmt(fmt!("{name}"))?;
        self.members.reserve(1, GFP_KERNEL)?;
        let far_ends = KVec::from_elem(None, ports.into(), GFP_KERNEL)?;
        let (node, registration) = match kind {
            Kind::Hca => verbs::register(&self.workers, &name, identity)
                .map(|(node, it)| (node, Some(it)))?,
            Kind::Switch => (switch::new(&self.workers, identity)?, None),
        };
        let member = Member {
            name,
            node,
            guids,
            far_ends,
            registration,
        };
        member.set_unit(self.unit);
        self.workers.drainer.add(&member.node)?;
        self.members.push_within_capacity(member)?;
        Ok(guids.node)
    }

    /// Removes a node and its cables, if it exists.
    pub(crate) fn remove(&mut self, name: &str) {
        self.release_uplinks(|port| port.node() == name);
        if let Some(index) = self.position(name) {
            self.dismantle(index);
        }
    }

    /// Removes all but the first `kept` members, the newest first.
    fn truncate(&mut self, kept: usize) {
        (kept..self.members.len())
            .rev()
            .for_each(|index| self.dismantle(index));
    }

    /// Consumers go first, while the cables can still carry their goodbyes.
    fn dismantle(&mut self, index: usize) {
        self.members[index].registration = None;
        // Every port here exists, so nothing can fail.
        for number in self.members[index].ports() {
            let member = &self.members[index];
            let _ = member
                .node
                .with_port(number, |port| port.transceiver.capture().take());
            if let (Some(_), Ok(name)) =
                (member.far_end(number), PortName::new(member.name(), number))
            {
                let _ = self.pull(&name);
            }
        }
        if let Ok(member) = self.members.remove(index) {
            self.workers.drainer.remove(&member.node);
            member.node.halt();
        }
    }

    pub(crate) fn has_pair(&self) -> bool {
        self.has_pair || self.has_own_hcas()
    }

    /// Adds or removes the built-in pair, or the HCAs of the PCI devices that take its place.
    pub(crate) fn set_pair(&mut self, wanted: bool) -> Result {
        self.set_own_hcas(wanted)?;
        if wanted && self.has_bound_uplinks() {
            return Ok(());
        }
        if wanted && !self.has_pair {
            let others = self.members.len();
            self.add_pair().inspect_err(|_| self.truncate(others))?;
        } else if !wanted && self.has_pair {
            PAIR.into_iter().for_each(|name| self.remove(name));
        }
        self.has_pair = wanted;
        Ok(())
    }

    fn add_pair(&mut self) -> Result {
        for name in PAIR {
            self.add(&Blueprint::plain_hca(name))?;
        }
        let [a, b] = PAIR.map(|name| PortName::new(name, 1).map_err(invalid));
        self.connect(&a?, &b?, "")
    }
}
