// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Puts a file's lines together as nodes and cables.

use std::{
    collections::{BTreeMap, HashMap},
    mem,
};

use anyhow::{bail, ensure, Context, Result};
use softib_link::{PortName, Settings};
use softib_mgmt::{Guids, Kind, DESCRIPTION_BYTES, MAX_NODES};
use softib_wire::Guid;

use super::{
    guids,
    line::{Header, Line, PortLine, Rates},
    Topology,
};
use crate::fabric::Node;

const SKIPPED_DIAGNOSTIC: &str =
    "skipped a diagnostic of ibnetdiscover, which may have missed part of the fabric";

/// A port line, kept until every node is known.
struct End<'a> {
    number: usize,
    node: usize,
    line: PortLine<'a>,
}

/// What the lines at both ends say about a cable.
#[derive(Default)]
struct Cable<'a> {
    number: usize,
    rates: Rates,
    settings: BTreeMap<&'a str, &'a str>,
}

impl<'a> Cable<'a> {
    fn add(&mut self, end: &End<'a>) -> Result<()> {
        self.rates = self.rates.slower(end.line.rates);
        for &(key, value) in &end.line.settings {
            let earlier = *self.settings.entry(key).or_insert(value);
            ensure!(
                earlier == value,
                "{key}={value} contradicts this cable's {key}={earlier}"
            );
        }
        if self.number == 0 || !end.line.settings.is_empty() {
            self.number = end.number;
        }
        Ok(())
    }

    fn to_settings(&self, usual: Settings) -> Result<Settings> {
        let words = (self.settings.iter()).map(|(key, value)| format!(" {key}={value}"));
        let words = self.rates.words() + &String::from_iter(words);
        usual
            .updated(&words)
            .with_context(|| format!("line {}", self.number))
    }
}

#[derive(Default)]
pub(super) struct Reader<'a> {
    nodes: Vec<Node>,
    /// Each node's index and line, by its name in the file.
    ids: HashMap<&'a str, (usize, usize)>,
    guids: guids::Registry,
    ends: Vec<End<'a>>,
    /// What the lines since the last node say of the next.
    next_guid: Option<(Guid, Option<Guid>)>,
    next_system_guid: Guid,
    default_rates: Rates,
    /// Each note's first line and count.
    notes: BTreeMap<String, (usize, usize)>,
}

impl<'a> Reader<'a> {
    pub(super) fn line(&mut self, number: usize, text: &'a str) -> Result<()> {
        match Line::parse(text)? {
            Line::Ignored => {}
            Line::Diagnostic => self.note(number, SKIPPED_DIAGNOSTIC.to_owned()),
            Line::Guid(node, port) => self.next_guid = Some((node, port)),
            Line::SystemGuid(guid) => self.next_system_guid = guid,
            Line::Defaults(rates) => self.default_rates = rates.or(self.default_rates),
            Line::Header(header) => self.add_node(number, &header)?,
            Line::Port(mut line) => {
                let node = self.nodes.len().checked_sub(1);
                let node = node.context("a port comes before any Switch, Ca or Hca line")?;
                for note in line.notes.drain(..) {
                    self.note(number, note);
                }
                line.rates = line.rates.or(self.default_rates);
                self.ends.push(End { number, node, line });
            }
        }
        Ok(())
    }

    fn note(&mut self, number: usize, note: String) {
        self.notes.entry(note).or_insert((number, 0)).1 += 1;
    }

    fn add_node(&mut self, number: usize, header: &Header<'a>) -> Result<()> {
        let &Header { kind, id, .. } = header;
        let description = header.description.unwrap_or(id).trim();
        ensure!(self.nodes.len() < MAX_NODES, "more than {MAX_NODES} nodes");
        ensure!(
            description.len() <= DESCRIPTION_BYTES && !description.contains(char::is_control),
            "invalid description {description:?}: expected at most 64 bytes of printable text"
        );
        if let Some((_, first)) = self.ids.insert(id, (self.nodes.len(), number)) {
            bail!("node {id:?} was already defined on line {first}");
        }
        let ports = header.ports.min(kind.max_ports());
        if ports < header.ports {
            let wanted = header.ports;
            self.note(number, format!("a {wanted}-port {kind} gets {ports} ports"));
        }
        let index = self.nodes.iter().filter(|it| it.kind == kind).count();
        let name = match kind {
            Kind::Hca => format!("softib{index}"),
            Kind::Switch => format!("switch{index}"),
        };
        // The module would do the same.
        let description = if description.is_empty() {
            &name
        } else {
            description
        };
        let mut node = Node {
            description: description.to_owned(),
            name,
            kind,
            ports,
            guids: Guids {
                system: mem::take(&mut self.next_system_guid),
                ..Guids::default()
            },
        };
        let given = self.next_guid.take();
        if let Some((guid, port_0)) = given.or(header.guid_in_id().map(|it| (it, None))) {
            ensure!(guid != Guid(0), "the GUID of {id:?} is zero");
            self.guids.give_node(number, &mut node, guid)?;
            if let (Kind::Switch, Some(guid)) = (kind, port_0) {
                self.guids.give_port(number, &mut node, 1, guid)?;
            }
        }
        self.nodes.push(node);
        Ok(())
    }

    /// Gives the HCAs their ports' GUIDs, once every port line is known to name real ports.
    fn take_port_guids(&mut self) -> Result<()> {
        for End { number, node, line } in &self.ends {
            let peer = line
                .peer
                .and_then(|(id, port)| Some((self.ids.get(id)?.0, port)));
            for (end, guid) in [Some((*node, line.port)), peer].into_iter().zip(line.guids) {
                let Some(((node, port), guid)) = end.zip(guid) else {
                    continue;
                };
                let node = &mut self.nodes[node];
                if node.kind == Kind::Hca {
                    (self.guids.give_port(*number, node, port, guid))
                        .with_context(|| format!("line {number}"))?;
                }
            }
        }
        Ok(())
    }

    fn port_name(&self, node: usize, port: u8) -> Result<PortName> {
        let node = &self.nodes[node];
        let (kind, most) = (node.kind, node.kind.max_ports());
        ensure!(
            port <= most,
            "port {port}: a softib {kind} has at most {most} ports"
        );
        ensure!(
            (1..=node.ports).contains(&port),
            "{:?} has no port {port}: expected 1 to {}",
            node.description,
            node.ports
        );
        Ok(PortName::new(&node.name, port)?)
    }

    /// A port as the file knows it.
    fn describe(&self, port: PortName) -> String {
        let node = self.nodes.iter().find(|node| node.name == port.node());
        let name = node.map_or(port.node(), |node| &node.description);
        format!("{name:?}[{}]", port.port())
    }

    /// The two ends of the cable on a port line, in ascending order.
    fn resolve(&self, end: &End<'_>) -> Result<Option<[PortName; 2]>> {
        let near = self.port_name(end.node, end.line.port)?;
        let Some((id, port)) = end.line.peer else {
            return Ok(None);
        };
        let far = match self.ids.get(id) {
            Some(&(peer, _)) => self.port_name(peer, port)?,
            None if PortName::pci_device(id).is_some() => {
                ensure!(port == 1, "{id} has no port {port}: expected 1");
                PortName::new(id, port)?
            }
            None => bail!("no node is named {id:?}"),
        };
        ensure!(near != far, "port {port} is cabled to itself");
        Ok(Some([near.min(far), near.max(far)]))
    }

    fn cables(&self) -> Result<BTreeMap<[PortName; 2], Cable<'a>>> {
        let mut cables: BTreeMap<_, Cable<'a>> = BTreeMap::new();
        let mut used = HashMap::new();
        let mut add = |end: &End<'a>| {
            let Some(ends) = self.resolve(end)? else {
                return Ok(());
            };
            for port in ends {
                let (other, first) = *used.entry(port).or_insert((ends, end.number));
                ensure!(
                    other == ends,
                    "{} already has another cable, on line {first}",
                    self.describe(port)
                );
            }
            cables.entry(ends).or_default().add(end)
        };
        for end in &self.ends {
            add(end).with_context(|| format!("line {}", end.number))?;
        }
        Ok(cables)
    }

    pub(super) fn finish(mut self) -> Result<Topology> {
        let has_hca = self.nodes.iter().any(|node| node.kind == Kind::Hca);
        let mut peers = self.ends.iter().filter_map(|end| end.line.peer);
        let leaves_machine = peers.any(|(id, _)| !self.ids.contains_key(id));
        ensure!(
            has_hca,
            "no Ca or Hca line: a fabric needs at least one HCA"
        );
        let mut cables = BTreeMap::new();
        let kinds: HashMap<_, _> = self.nodes.iter().map(|it| (&*it.name, it.kind)).collect();
        for (ends, cable) in self.cables()? {
            // An end that is no node is in another machine.
            let kinds = ends.map(|end| kinds.get(end.node()).copied());
            let usual =
                Settings::usual(!kinds.contains(&None) && kinds.contains(&Some(Kind::Switch)));
            cables.insert(ends, cable.to_settings(usual)?);
        }
        self.take_port_guids()?;
        // Only the module knows which GUIDs the other machines will leave to this one.
        if !leaves_machine {
            self.guids.complete(&mut self.nodes);
        }
        let notes = self.notes.iter().map(|(note, (first, count))| match count {
            1 => format!("line {first}: {note}"),
            _ => format!("line {first} and {} more: {note}", count - 1),
        });
        Ok(Topology {
            notes: notes.collect(),
            nodes: self.nodes,
            cables,
        })
    }
}
