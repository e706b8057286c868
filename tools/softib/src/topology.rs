// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Topology files, as `ibnetdiscover` prints them and ibsim reads them.

mod generate;
mod guids;
mod line;
mod reader;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{ensure, Context, Result};
use softib_link::{PortName, Settings};
use softib_mgmt::Guids;
use softib_wire::Guid;

use crate::{fabric::Node, output};
use reader::Reader;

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
            Self::Generate(shape) => output::line(shape.generate()?.trim_end()),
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
        topology.notes.iter().for_each(output::note);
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
            output::line(format!(
                "node {name} kind={kind} ports={ports} guid={node} system_guid={system} \
                 port_guids={port_guids} description={description}"
            ))?;
        }
        let line = |([a, b], settings): (&[PortName; 2], _)| format!("cable {a} {b} {settings}");
        self.cables.iter().map(line).try_for_each(output::line)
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
