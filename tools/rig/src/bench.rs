// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `make bench`: stock perftest on softib and its rivals, in turns, and then the cost of
//! large fabrics, in one boot. Then perftest between two guests.

mod cell;
mod guests;
mod peer;
mod scale;
mod table;

use std::time::Duration;

use anyhow::{ensure, Result};
use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args};
use xshell::{cmd, Shell};

use crate::cluster::Plan;
use crate::guest::{Guest, Job};
use crate::kernel::Flavour;
use crate::products::{self, Variant};
use crate::{pair, Common};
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
    fn rounds(&self) -> usize {
        if self.quick {
            1
        } else {
            ROUNDS
        }
    }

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
    let (mut between, sizes) = options.cells()?;
    let in_one_guest = !sizes.is_empty() || between.iter().any(|cell| !cell.between_guests);
    between.retain(|cell| cell.between_guests);
    let products = products::build(Variant::Plain(Flavour::Stock), &common.build)?;
    let plan = Plan {
        more_modules: &[&products.kernel.siw()?],
        ..Plan::new(&products, common.machine, 2)
    };
    let status = if in_one_guest {
        run_alone(&plan, options)?
    } else {
        0
    };
    if !between.is_empty() {
        guests::measure(plan, &between, &options.peers, options.rounds())?;
    }
    Ok(status)
}

fn run_alone(plan: &Plan<'_>, options: &Options) -> Result<u8> {
    let guest = Guest::new(plan.products, plan.more_modules)?;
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
    guest.run(plan.machine, &job)
}

/// The guest's half.
pub(crate) fn measure(options: &Options) -> Result<()> {
    let sh = Shell::new()?;
    let rounds = options.rounds();
    println!(
        "Linux {}, {} CPUs: {}\nMedians of {rounds}, ± half their range.",
        cmd!(sh, "uname -r").read()?,
        cmd!(sh, "nproc").read()?,
        cmd!(sh, "sed -n 's/^model name.*: //p;T;q' /proc/cpuinfo").read()?,
    );
    let (mut cells, sizes) = options.cells()?;
    cells.retain(|cell| !cell.between_guests);
    if !cells.is_empty() {
        Peer::create(&sh, &options.peers)?;
        compare(
            &cells,
            &options.peers,
            rounds,
            |cell, peer, transport, port| {
                peer.select(&sh)?;
                let words = cell.command(transport, port);
                let words = Vec::from_iter(words.iter().map(String::as_str));
                let [server, client] = peer.options();
                let server = [&words, server].concat();
                let client = [&words, client, &[peer.address()]].concat();
                cell.read(&pair::run(port, &server, &client)?)
            },
        )?;
    }
    if !sizes.is_empty() {
        scale::measure(&sh, &sizes, rounds)?;
    }
    Ok(())
}

/// Prints a table. `sample` runs perftest once, with a transport and a TCP port.
fn compare(
    cells: &[Cell],
    peers: &[Peer],
    rounds: usize,
    mut sample: impl FnMut(&Cell, Peer, &str, u16) -> Result<f64>,
) -> Result<()> {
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
                take_sample(cell, *peer, samples, |transport| {
                    sample(cell, *peer, transport, port)
                });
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

fn take_sample(
    cell: &Cell,
    peer: Peer,
    samples: &mut Samples,
    sample: impl FnOnce(&str) -> Result<f64>,
) {
    let Samples::Taken(values) = samples else {
        return;
    };
    let Some(transport) = cell.transport(peer) else {
        *samples = Samples::Unsupported;
        return;
    };
    match sample(transport) {
        Ok(value) => values.push(value),
        Err(error) => {
            eprintln!("{} on {}: {error:#}", cell.name(), peer.name());
            *samples = Samples::Failed;
        }
    }
}
