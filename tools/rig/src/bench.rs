// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `make bench`: softib and its rivals in turns, and then the cost of large fabrics, in one boot.
//! Then perftest between two guests, and the codecs and adapters natively.

mod cell;
mod group;
mod guests;
mod local;
mod native;
mod peer;
mod plot;
mod report;
mod scale;
mod table;

use std::path::Path;
use std::time::Duration;

use anyhow::{ensure, Result};
use clap::builder::BoolishValueParser;
use clap::{value_parser, ArgAction, Args};
use xshell::{cmd, Shell};

use crate::cache::{on_host, OUT};
use crate::cluster::Plan;
use crate::guest::{Guest, Job};
use crate::kernel::Flavour;
use crate::products::{self, Variant};
use crate::Common;
use group::Group;
use peer::Peer;
use report::Report;

const SILENCE_LIMIT: Duration = Duration::from_secs(1200);

#[derive(Args)]
pub(crate) struct Options {
    /// Only the cells whose `GROUP/NAME` contains one of these.
    #[arg(long, env = "RIG_CELL", value_delimiter = ',', default_value = "")]
    cell: Vec<String>,
    #[arg(long, env = "RIG_PEERS", value_delimiter = ',')]
    #[arg(default_value = "softib,uncoded,rxe,siw")]
    peers: Vec<Peer>,
    /// Samples of each peer in each cell [default: 3, or 1 for the large fabrics]
    #[arg(long, env = "RIG_ROUNDS", value_parser = value_parser!(u8).range(1..))]
    rounds: Option<u8>,
    /// One round, so no spread.
    #[arg(long, env = "RIG_QUICK", default_value = "no")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    quick: bool,
}

/// What is to be measured.
struct Chosen {
    local: Vec<Group>,
    fabrics: Vec<u32>,
    between_guests: Group,
    codecs: bool,
    adapters: bool,
}

impl Options {
    fn rounds(&self) -> Option<u8> {
        self.quick.then_some(1).or(self.rounds)
    }

    fn choose(&self) -> Result<Chosen> {
        let mut names = Vec::new();
        let mut is_chosen = |name: String| {
            let is_chosen = self.cell.iter().any(|text| name.contains(text));
            names.push(name);
            is_chosen
        };
        let (mut local, mut between_guests) = (group::local(), group::between_guests());
        for group in local.iter_mut().chain([&mut between_guests]) {
            (group.cells).retain(|cell| is_chosen(format!("{}/{}", group.name, cell.name)));
            group.peers.retain(|peer| self.peers.contains(peer));
            group.rounds = self.rounds().unwrap_or(group.rounds);
        }
        local.retain(Group::has_work);
        let mut fabrics = scale::SIZES.to_vec();
        fabrics.retain(|&hcas| is_chosen(scale::name(hcas)));
        let [codecs, adapters] = ["codecs", "adapters"].map(|name| is_chosen(name.into()));
        for text in &self.cell {
            ensure!(
                names.iter().any(|name| name.contains(text)),
                "CELL={text} is part of none of {}",
                names.join(", ")
            );
        }
        let chosen = Chosen {
            local,
            fabrics,
            between_guests,
            codecs,
            adapters,
        };
        ensure!(
            chosen.needs_guests() || codecs || adapters,
            "none of PEERS takes part in these cells"
        );
        Ok(chosen)
    }
}

impl Chosen {
    fn needs_one_guest(&self) -> bool {
        !self.local.is_empty() || !self.fabrics.is_empty()
    }

    fn needs_guests(&self) -> bool {
        self.needs_one_guest() || self.between_guests.has_work()
    }
}

/// The host's half.
pub(crate) fn run(common: &Common, options: &Options) -> Result<u8> {
    let (sh, chosen) = (Shell::new()?, options.choose()?);
    let start = cmd!(sh, "date +%F-%H%M%S").read()?;
    let dir = sh.create_dir(Path::new(OUT).join("bench").join(start))?;
    let place = on_host(&dir);
    let announce = || eprintln!("\ntables.md and ratios.svg are in {}", place.display());
    announce();
    let report = Report::new(&dir);
    report.say(&format!("Host: {}", processors(&sh)?))?;

    // One part's failure does not keep the next from running.
    let mut outcomes = Vec::new();
    if chosen.needs_guests() {
        let products = products::build(Variant::Plain(Flavour::Stock), &common.build)?;
        let plan = Plan {
            more_modules: &[&products.kernel.siw()?],
            ..Plan::new(&products, common.machine, 2)
        };
        if chosen.needs_one_guest() {
            outcomes.push(run_alone(&plan, options, &dir));
        }
        if chosen.between_guests.has_work() {
            outcomes.push(guests::measure(plan, &chosen.between_guests, &report));
        }
    }
    if chosen.codecs {
        outcomes.push(native::codecs(&sh, &report));
    }
    if chosen.adapters {
        outcomes.push(native::adapters(&sh, &report));
    }
    announce();
    let errors = outcomes.into_iter().filter_map(Result::err);
    let errors = Vec::from_iter(errors.map(|error| format!("{error:#}")));
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    Ok(0)
}

fn run_alone(plan: &Plan<'_>, options: &Options, report: &Path) -> Result<()> {
    let guest = Guest::new(plan.products, plan.more_modules)?;
    let peers: Vec<_> = options.peers.iter().map(|peer| peer.name()).collect();
    let rounds = options.rounds().map(|count| format!("--rounds={count}"));
    let script = format!(
        "rig guest-bench --cell={} --peers={} {}",
        options.cell.join(","),
        peers.join(","),
        rounds.unwrap_or_default()
    );
    let job = Job {
        script: &script,
        silence_limit: Some(SILENCE_LIMIT),
        share: Some(report),
        ..Job::default()
    };
    let status = guest.run(plan.machine, &job)?;
    ensure!(status == 0, "the benchmarks in one guest failed");
    Ok(())
}

/// The guest's half.
pub(crate) fn measure(options: &Options) -> Result<()> {
    let (sh, chosen) = (Shell::new()?, options.choose()?);
    let report = Report::new(Path::new("/share"));
    let release = cmd!(sh, "uname -r").read()?;
    report.say(&format!("\nGuest: Linux {release}, {}", processors(&sh)?))?;
    let outcome = local::measure(&sh, &chosen.local, &report);
    if !chosen.fabrics.is_empty() {
        scale::measure(&sh, &chosen.fabrics, options.rounds().unwrap_or(1), &report)?;
    }
    outcome
}

fn processors(sh: &Shell) -> Result<String> {
    let model = cmd!(sh, "sed -n 's/^model name.*: //p;T;q' /proc/cpuinfo").read()?;
    Ok(format!("{} × {model}", cmd!(sh, "nproc").read()?))
}
