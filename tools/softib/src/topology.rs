// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Topology files, as `ibnetdiscover` prints them and ibsim reads them.

mod generate;
mod guids;
mod line;
#[cfg(test)]
mod tests;

use std::{
    collections::{btree_map::Entry, BTreeMap, HashMap},
    fs::File,
    io::Read,
    mem,
    path::{Path, PathBuf},
};

use anyhow::{bail, ensure, Context, Result};
use softib_link::{PortName, Settings};
use softib_mgmt::{Guids, DESCRIPTION_BYTES, MAX_NODES};
use softib_wire::Guid;

use crate::fabric::{Kind, Node};
use line::{Header, Line, PortLine, Rates};

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Generate(generate::Shape),
    /// Read a file and list the nodes and cables that `softib up` would build from it
    Check {
        /// The topology file
        file: PathBuf,
    },
}

impl Command {
    pub(crate) fn run(&self) -> Result<()> {
        match self {
            Self::Generate(shape) => crate::print(shape.generate()?.trim_end()),
            Self::Check { file } => Topology::read(file)?.list(),
        }
    }
}

/// A fabric to build.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Topology {
    pub(crate) nodes: Vec<Node>,
    /// Each cable once, by its ends in ascending order.
    pub(crate) cables: BTreeMap<[PortName; 2], Settings>,
    /// Where the fabric differs from the file.
    pub(crate) notes: Vec<String>,
}

impl Topology {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            let mut file = File::open(path)?.take(MAX_FILE_BYTES + 1);
            let size = file.read_to_end(&mut bytes)? as u64;
            ensure!(size <= MAX_FILE_BYTES, "the file is over 16 MiB");
            Self::parse(&bytes)
        };
        let topology = read().with_context(|| path.display().to_string())?;
        for note in &topology.notes {
            eprintln!("softib: note: {note}");
        }
        Ok(topology)
    }

    fn list(&self) -> Result<()> {
        for node in &self.nodes {
            let Node {
                name,
                kind,
                ports,
                guids,
                description,
            } = node;
            let Guids { node, system, .. } = guids;
            let known = guids.ports.iter().filter(|&&it| it != Guid(0));
            let port_guids = Vec::from_iter(known.map(Guid::to_string)).join(",");
            crate::print(format!(
                "node {name} kind={kind} ports={ports} guid={node} system_guid={system} \
                 port_guids={port_guids} description={description}"
            ))?;
        }
        let line = |([a, b], settings): (&[PortName; 2], _)| format!("cable {a} {b} {settings}");
        self.cables.iter().map(line).try_for_each(crate::print)
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let text = text.replace("\r\n", "\n");
        let mut reader = Reader::default();
        for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
            (reader.line(number, line)).with_context(|| format!("line {number}"))?;
        }
        reader.finish()
    }
}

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

#[derive(Default)]
struct Reader<'a> {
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
    fn line(&mut self, number: usize, text: &'a str) -> Result<()> {
        match Line::parse(text)? {
            Line::Ignored => {}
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
                    "{port} already has another cable, on line {first}"
                );
            }
            let cable = cables.entry(ends).or_default();
            cable.rates = cable.rates.slower(end.line.rates);
            for &(key, value) in &end.line.settings {
                match cable.settings.entry(key) {
                    Entry::Vacant(entry) => drop(entry.insert(value)),
                    Entry::Occupied(entry) if *entry.get() == value => {}
                    Entry::Occupied(entry) => {
                        bail!(
                            "{key}={value} contradicts this cable's {key}={}",
                            entry.get()
                        )
                    }
                }
            }
            if cable.number == 0 || !end.line.settings.is_empty() {
                cable.number = end.number;
            }
            Ok(())
        };
        for end in &self.ends {
            add(end).with_context(|| format!("line {}", end.number))?;
        }
        Ok(cables)
    }

    fn finish(mut self) -> Result<Topology> {
        let has_hca = self.nodes.iter().any(|node| node.kind == Kind::Hca);
        let mut peers = self.ends.iter().filter_map(|end| end.line.peer);
        let leaves_machine = peers.any(|(id, _)| !self.ids.contains_key(id));
        ensure!(
            has_hca,
            "no Ca or Hca line: a fabric needs at least one HCA"
        );
        let mut cables = BTreeMap::new();
        for (ends, cable) in self.cables()? {
            let words = cable
                .settings
                .iter()
                .map(|(key, value)| format!(" {key}={value}"));
            let words = cable.rates.words() + &words.collect::<String>();
            let settings = words.parse::<Settings>();
            let settings = settings.with_context(|| format!("line {}", cable.number))?;
            cables.insert(ends, settings);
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
