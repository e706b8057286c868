// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `make bench`: stock perftest on softib and its rivals, in turns, and then the cost of
//! large fabrics, in one boot.

mod cell;
mod peer;
mod scale;
mod table;

use std::time::Duration;

use anyhow::{ensure, Result};
use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args};
use xshell::{cmd, Shell};

use crate::guest::{Guest, Job};
use crate::kernel::Flavour;
use crate::products::{self, Variant};
use crate::Common;
use cell::Cell;
use peer::Peer;
use table::Samples;

const ROUNDS: usize = 5;
const SILENCE_LIMIT: Duration = Duration::from_secs(600);

#[derive(Args)]
pub(crate) struct Options {
    /// Only the cells whose names contain one of these.
    #[arg(long, env = "RIG_CELL", value_delimiter = ',', default_value = "")]
    cell: Vec<String>,
    #[arg(long, env = "RIG_PEERS", value_delimiter = ',')]
    #[arg(default_value = "softib,uncoded,rxe,siw")]
    peers: Vec<Peer>,
    /// One round, so no spread.
    #[arg(long, env = "RIG_QUICK", default_value = "no")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    quick: bool,
}

impl Options {
    /// The chosen cells of perftest, and sizes of fabric.
    fn cells(&self) -> Result<(Vec<Cell>, Vec<u32>)> {
        let (mut cells, mut sizes) = (cell::all(), scale::SIZES.to_vec());
        let names = cells.iter().map(Cell::name);
        let names: Vec<_> = names.chain(scale::SIZES.map(scale::name)).collect();
        for text in &self.cell {
            ensure!(
                names.iter().any(|name| name.contains(text)),
                "CELL={text} is part of none of {}",
                names.join(", ")
            );
        }
        let is_chosen = |name: String| self.cell.iter().any(|text| name.contains(text));
        cells.retain(|cell| is_chosen(cell.name()));
        sizes.retain(|&hcas| is_chosen(scale::name(hcas)));
        Ok((cells, sizes))
    }
}

/// The host's half.
pub(crate) fn run(common: &Common, options: &Options) -> Result<u8> {
    options.cells()?;
    let products = products::build(Variant::Plain(Flavour::Stock), &common.build)?;
    let guest = Guest::new(&products, &[&products.kernel.siw()?])?;
    let peers: Vec<_> = options.peers.iter().map(|peer| peer.name()).collect();
    let script = format!(
        "rig guest-bench --cell={} --peers={} --quick={}",
        options.cell.join(","),
        peers.join(","),
        options.quick
    );
    let job = Job {
        script: &script,
        silence_limit: Some(SILENCE_LIMIT),
        ..Job::default()
    };
    guest.run(common.machine, &job)
}

/// The guest's half.
pub(crate) fn measure(options: &Options) -> Result<()> {
    let sh = Shell::new()?;
    let rounds = if options.quick { 1 } else { ROUNDS };
    println!(
        "Linux {}, {} CPUs: {}\nMedians of {rounds}, ± half their range.",
        cmd!(sh, "uname -r").read()?,
        cmd!(sh, "nproc").read()?,
        cmd!(sh, "sed -n 's/^model name.*: //p;T;q' /proc/cpuinfo").read()?,
    );
    let (cells, sizes) = options.cells()?;
    if !cells.is_empty() {
        compare(&sh, &cells, &options.peers, rounds)?;
    }
    if !sizes.is_empty() {
        scale::measure(&sh, &sizes, rounds)?;
    }
    Ok(())
}

fn compare(sh: &Shell, cells: &[Cell], peers: &[Peer], rounds: usize) -> Result<()> {
    Peer::create(sh, peers)?;
    println!(
        "A ratio above 1 beats the better of rxe and siw, which run RC in the XRC cells.\n\n{}",
        table::header(peers)
    );

    // A port that was just used may still be bound.
    let mut port = 20000;
    let mut failures = 0;
    for cell in cells {
        let fresh = |&peer| (peer, Samples::Taken(Vec::new()));
        let mut results: Vec<_> = peers.iter().map(fresh).collect();
        for _ in 0..rounds {
            for (peer, samples) in &mut results {
                port += 1;
                take_sample(sh, cell, *peer, port, samples);
            }
        }
        failures += results
            .iter()
            .filter(|(_, s)| matches!(s, Samples::Failed))
            .count();
        println!("{}", table::row(cell, &results));
    }
    ensure!(failures == 0, "{failures} measurements failed");
    Ok(())
}

fn take_sample(sh: &Shell, cell: &Cell, peer: Peer, port: u16, samples: &mut Samples) {
    let Samples::Taken(values) = samples else {
        return;
    };
    let Some(transport) = cell.transport(peer) else {
        *samples = Samples::Unsupported;
        return;
    };
    match peer
        .select(sh)
        .and_then(|()| cell.measure(peer, transport, port))
    {
        Ok(value) => values.push(value),
        Err(error) => {
            eprintln!("{} on {}: {error:#}", cell.name(), peer.name());
            *samples = Samples::Failed;
        }
    }
}
