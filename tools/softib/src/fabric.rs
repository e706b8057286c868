// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The running fabric, as the module's status file describes it.

mod explain;
mod given;
mod node;
mod planned;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, Context, Result};
use softib_link::{text, PortName, Rule, Settings, Status};
use softib_mgmt::{Guids, Kind};
use softib_phy::PhysicalState;
use softib_wire::{Guid, PortState};

use crate::{devices, kernel};
pub(crate) use given::GivenPort;
pub(crate) use node::Node;

pub(crate) struct Port {
    pub(crate) name: PortName,
    pub(crate) kind: Kind,
    pub(crate) lid: u16,
    pub(crate) guid: Guid,
    pub(crate) status: Status,
    pub(crate) cable: Option<Cable>,
    pub(crate) faults: Vec<Rule>,
}

impl Port {
    pub(crate) fn is_trained(&self) -> bool {
        self.status.physical == PhysicalState::LinkUp
    }

    pub(crate) fn is_disabled(&self) -> bool {
        self.status.physical == PhysicalState::Disabled
    }

    pub(crate) fn is_active(&self) -> bool {
        self.status.state == PortState::Active
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cable {
    /// The far end, which may be in another machine.
    pub(crate) peer: PortName,
    pub(crate) settings: Settings,
}

#[derive(Default)]
pub(crate) struct Fabric {
    /// HCAs first, each kind in the order of its names' numbers.
    pub(crate) nodes: Vec<Node>,
    ports: BTreeMap<PortName, Port>,
    /// The names of the HCAs' RDMA devices, by those of their nodes.
    devices: BTreeMap<String, String>,
}

impl Fabric {
    pub(crate) fn read() -> Result<Self> {
        kernel::attach()?;
        let (mut fabric, mut ours) = (Self::parse(&kernel::status()?)?, devices::ours());
        let named = |node: &Node| Some((node.name.clone(), ours.remove(&node.guids.node)?));
        fabric.devices = fabric.nodes.iter().filter_map(named).collect();
        Ok(fabric)
    }

    fn parse(status: &str) -> Result<Self> {
        let mut fabric = Self::default();
        for line in status.lines() {
            let context = || format!("the module may be of another version: it says {line:?}");
            fabric.add(line).with_context(context)?;
        }
        fabric.sort_nodes();
        Ok(fabric)
    }

    fn sort_nodes(&mut self) {
        (self.nodes).sort_by_cached_key(|it| (it.kind, it.name.len(), it.name.clone()));
    }

    fn add(&mut self, line: &str) -> Result<()> {
        let (record, rest) = line.split_once(' ').context("too short")?;
        if record == "node" {
            self.nodes.push(parse_node(rest)?);
            return Ok(());
        }
        let (name, mut rest) = PortName::split(rest)?;
        match (record, self.ports.get_mut(&name)) {
            ("port", None) => {
                let node = self.nodes.last_mut().context("no node")?;
                let port = Port {
                    name,
                    kind: node.kind,
                    lid: take_number(&mut rest, "lid")?.try_into()?,
                    guid: Guid(take_number(&mut rest, "guid")?),
                    status: rest.parse()?,
                    cable: None,
                    faults: Vec::new(),
                };
                if let Some(guid) = node.port_guids().get_mut(usize::from(name.port() - 1)) {
                    *guid = port.guid;
                }
                self.ports.insert(name, port);
            }
            ("cable", Some(port)) => {
                let (peer, settings) = PortName::split(rest)?;
                let settings = settings.parse()?;
                port.cable = Some(Cable { peer, settings });
            }
            ("fault", Some(port)) => port.faults.push(rest.parse()?),
            _ => bail!("unexpected record"),
        }
        Ok(())
    }

    /// The name of a node's RDMA device, if it has one in this network namespace.
    pub(crate) fn device(&self, node: &str) -> Option<&str> {
        self.devices.get(node).map(String::as_str)
    }

    /// Each HCA whose device has another name, and that name.
    pub(crate) fn renamed(&self) -> impl Iterator<Item = [&str; 2]> {
        let names = self.nodes.iter().map(|node| &*node.name);
        let pairs = names.filter_map(|node| Some([node, self.device(node)?]));
        pairs.filter(|[node, device]| node != device)
    }

    pub(crate) fn port(&self, name: PortName) -> Result<&Port> {
        let port = self.ports.get(&name);
        port.with_context(|| format!("there is no port {name}: `softib status` lists the ports"))
    }

    pub(crate) fn cable(&self, name: PortName) -> Result<Cable> {
        (self.port(name)?.cable).with_context(|| format!("{name} has no cable"))
    }

    /// The port at the far end of `port`'s cable, if that is in this machine.
    pub(crate) fn peer(&self, port: &Port) -> Option<&Port> {
        self.ports.get(&port.cable?.peer)
    }

    /// `port` and, if that is in this machine, its peer.
    pub(crate) fn ends<'a>(&'a self, port: &'a Port) -> impl Iterator<Item = &'a Port> + Clone {
        std::iter::once(port).chain(self.peer(port))
    }

    /// Whether a cable leads to another machine.
    pub(crate) fn leaves_machine(&self) -> bool {
        self.cables().any(|(port, _)| self.peer(port).is_none())
    }

    pub(crate) fn ports_of<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Port> {
        let from = PortName::new(node, 1).into_iter();
        let ports = from.flat_map(|first| self.ports.range(first..).map(|(_, port)| port));
        ports.take_while(move |port| port.name.node() == node)
    }

    /// Every port, in the order of the nodes.
    pub(crate) fn ports(&self) -> impl Iterator<Item = &Port> {
        self.nodes.iter().flat_map(|node| self.ports_of(&node.name))
    }

    pub(crate) fn hca_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports().filter(|port| port.kind == Kind::Hca)
    }

    /// Each cable once, with the port that it starts from.
    pub(crate) fn cables(&self) -> impl Iterator<Item = (&Port, Cable)> {
        let cabled = self.ports().filter_map(|port| Some((port, port.cable?)));
        cabled.filter(|(port, cable)| port.name < cable.peer || self.peer(port).is_none())
    }

    /// The groups of ports that switches and `usable` cables join. One with an HCA port starts
    /// with its first.
    pub(crate) fn subnets(&self, usable: impl Fn(&Settings) -> bool) -> Vec<Vec<&Port>> {
        let mut seen = BTreeSet::new();
        let mut is_new = |port: &&Port| {
            port.cable.is_some_and(|it| usable(&it.settings)) && seen.insert(port.name)
        };
        let mut subnets = Vec::new();
        for first in self.ports() {
            let mut subnet = Vec::from_iter(Some(first).filter(&mut is_new));
            let mut next = 0;
            while let Some(&port) = subnet.get(next) {
                subnet.extend(self.peer(port).filter(&mut is_new));
                if port.kind == Kind::Switch {
                    subnet.extend(self.ports_of(port.name.node()).filter(&mut is_new));
                }
                next += 1;
            }
            subnets.extend(Some(subnet).filter(|it| !it.is_empty()));
        }
        subnets
    }
}

fn parse_node(line: &str) -> Result<Node> {
    let (name, mut rest) = line.split_once(' ').context("too short")?;
    Ok(Node {
        name: name.to_owned(),
        kind: take(&mut rest, "kind")?.parse()?,
        ports: take_number(&mut rest, "ports")?.try_into()?,
        guids: Guids {
            node: Guid(take_number(&mut rest, "guid")?),
            system: Guid(take_number(&mut rest, "system_guid")?),
            ..Guids::default()
        },
        description: rest
            .strip_prefix("description=")
            .context("no description")?
            .to_owned(),
    })
}

/// Takes `key=value` from the start of `words`.
fn take<'a>(words: &mut &'a str, key: &str) -> Result<&'a str> {
    let (word, rest) = words.split_once(' ').unwrap_or((words, ""));
    *words = rest;
    let pair = word.split_once('=').filter(|pair| pair.0 == key);
    Ok(pair.with_context(|| format!("no {key}"))?.1)
}

fn take_number(words: &mut &str, key: &'static str) -> Result<u64> {
    Ok(text::wide(key, take(words, key)?)?)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn sample() -> Fabric {
        Fabric::parse(include_str!("../samples/status")).unwrap()
    }

    fn subnets(usable: impl Fn(&Settings) -> bool) -> Vec<String> {
        let names = |it: &Vec<&Port>| Vec::from_iter(it.iter().map(|it| it.name.to_string()));
        sample()
            .subnets(usable)
            .iter()
            .map(|it| names(it).join(" "))
            .collect()
    }

    #[test]
    fn reads_the_status_file() {
        let fabric = sample();
        let names: Vec<_> = fabric.nodes.iter().map(|it| &it.name).collect();
        assert_eq!(names, ["softib2", "softib10", "switch0"]);
        assert_eq!(fabric.nodes[2].description, r#"a "b" \N kind=c"#);
        assert_eq!(fabric.nodes[0].guids.ports, [Guid(0x21), Guid(0x22)]);
        let port = fabric.port("softib2:1".parse().unwrap()).unwrap();
        assert_eq!((port.lid, port.guid, port.faults.len()), (1, Guid(0x21), 1));
        assert_eq!(fabric.peer(port).unwrap().status.counters.flipped_bits, 20);
        assert_eq!(fabric.cables().count(), 3);
    }

    #[test]
    fn only_switches_join_cables_into_a_subnet() {
        let remote = "softib2:2";
        assert_eq!(
            subnets(|_| true),
            ["softib2:1 switch0:1 switch0:2 softib10:1", remote]
        );
        assert_eq!(subnets(Settings::plugged), ["softib2:1 switch0:1", remote]);
    }
}
