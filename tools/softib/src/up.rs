// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib up`: checks all that it can, then changes the fabric, and undoes that if it fails.

mod build;
mod earlier;
mod managers;
mod memory;
mod wait;

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{bail, Result};
use softib_mgmt::Kind;
use softib_wire::PortState;

use crate::{
    fabric::Fabric,
    ipoib, kernel, lock,
    manager::{foreign, Options},
    output, process,
    topology::Topology,
};
use earlier::Earlier;
use managers::Request;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file as ibnetdiscover prints it or ibsim reads it [default: the running fabric, or else
    /// two HCAs back to back]
    topology: Option<PathBuf>,
    /// Start no subnet manager, and wait only for Init
    #[arg(long, conflicts_with = "opensm")]
    no_sm: bool,
    /// Start no subnet manager, and wait for that of another machine
    #[arg(long, conflicts_with_all = ["opensm", "no_sm"])]
    remote_sm: bool,
    #[command(flatten)]
    ipoib: ipoib::Args,
    /// How long to wait for the ports
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = process::seconds, allow_hyphen_values = true)]
    timeout: Duration,
    /// Options for opensm, which is restarted if they have changed
    #[arg(last = true, value_name = "OPENSM_OPTION")]
    opensm: Vec<String>,
}

impl Args {
    fn read_topology(&self) -> Result<Option<Topology>> {
        let word = self.topology.as_ref().and_then(|it| it.to_str());
        let address = word.filter(|it| self.ipoib.is_wanted() && it.parse::<Ipv4Addr>().is_ok());
        if let Some(address) = address {
            bail!("{address} stands where the topology file does: write --ipoib={address}");
        }
        self.topology.as_deref().map(Topology::read).transpose()
    }

    fn managers(&self) -> Result<Request> {
        if self.no_sm || self.remote_sm {
            return Ok(Request::None);
        }
        let options = Options::check(&self.opensm, Path::new("."))?;
        Ok(if self.topology.is_none() && self.opensm.is_empty() {
            Request::Any(options)
        } else {
            Request::With(options)
        })
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let topology = args.read_topology()?;
    let _lock = lock::take()?;
    let managers = args.managers()?;
    let was_loaded = kernel::is_loaded("softib");
    let was_running = was_loaded && !Fabric::read()?.nodes.is_empty();
    let running = match load_and_check(args, topology.as_ref(), &managers) {
        Err(refusal) if !was_loaded => return kernel::unload("softib").and(Err(refusal)),
        checked => checked?,
    };

    let earlier = Earlier::note(running)?;
    process::catch_interrupts()?;
    let outcome = bring_up(args, topology.as_ref(), &managers);
    // Ctrl-C also ends the programs that this runs, whose failure would hide the cause.
    match outcome.map_err(|error| process::check_interrupt().err().unwrap_or(error)) {
        Err(error) if was_running => Err(earlier.restore_after(error)),
        // With nothing to go back to, what was built stays for `softib doctor` to explain.
        outcome => outcome,
    }
}

/// Returns the running fabric, unless it finds something that would make [`bring_up`] fail.
fn load_and_check(args: &Args, topology: Option<&Topology>, managers: &Request) -> Result<Fabric> {
    kernel::load(&kernel::MODULES)?;
    if topology.is_none() && Fabric::read()?.nodes.is_empty() {
        // Where there are PCI devices, this gives their HCAs instead.
        kernel::set("pair", 1)?;
    }
    foreign::wait_for_claims()?;
    let running = Fabric::read()?;
    let replacement = topology.filter(|wanted| !build::has_shape(&running, wanted));
    let planned = replacement.map(Fabric::planned).transpose()?;
    let wanted = planned.as_ref().unwrap_or(&running);
    memory::check(wanted, &running, args.ipoib.is_wanted())?;
    if let Some(planned) = &planned {
        build::check(planned, &running)?;
        managers.check_replacement(planned, &running)?;
    } else {
        managers.changes(&running)?;
    }
    if args.ipoib.is_wanted() {
        process::require("ip", "iproute2")?;
        args.ipoib.addresses(wanted)?;
    }
    Ok(running)
}

fn bring_up(args: &Args, topology: Option<&Topology>, managers: &Request) -> Result<()> {
    topology.map_or(Ok(()), build::fabric)?;
    // An opensm that finds its port down looks again only at its next sweep.
    if Fabric::read()?.leaves_machine() {
        wait::until(PortState::Init, false, &mut [], args.timeout)?;
    }
    let mut starting = managers.changes(&Fabric::read()?)?.apply()?;
    let goal = if args.no_sm {
        PortState::Init
    } else {
        PortState::Active
    };
    let fabric = wait::until(goal, args.remote_sm, &mut starting, args.timeout)?;
    summarize(&fabric, goal)?;
    if args.ipoib.is_wanted() {
        ipoib::configure(&fabric, &args.ipoib.addresses(&fabric)?, args.timeout)?;
    }
    Ok(())
}

fn summarize(fabric: &Fabric, goal: PortState) -> Result<()> {
    let count = |kind| fabric.nodes.iter().filter(|it| it.kind == kind).count();
    let (hcas, switches) = (count(Kind::Hca), count(Kind::Switch));
    let reached = fabric.ports().filter(|it| it.status.state >= goal).count();
    output::line(format!(
        "HCAs: {hcas}, switches: {switches}, ports at {goal:?}: {reached}"
    ))
}
