// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib up` and `softib down`.

mod build;

use std::{fs, io, net::Ipv4Addr, path::PathBuf, time::Duration};

use anyhow::{bail, Result};
use softib_link::Settings;
use softib_mgmt::Kind;
use softib_wire::PortState;

use crate::{
    fabric::{Fabric, Port},
    ipoib, kernel,
    manager::{self, Manager, Starting},
    output, process,
    topology::Topology,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file as ibnetdiscover prints it or ibsim reads it [default: two HCAs, back to back]
    topology: Option<PathBuf>,
    /// Start no subnet manager, and wait only for Init
    #[arg(long, conflicts_with = "opensm")]
    no_sm: bool,
    /// Start no subnet manager, and wait for that of another machine
    #[arg(long, conflicts_with_all = ["opensm", "no_sm"])]
    remote_sm: bool,
    /// Give the ports' IPoIB interfaces consecutive addresses in a /16, from 10.73.0.1 or FIRST
    #[arg(long, value_name = "FIRST", num_args = 0..=1, require_equals = true, default_missing_value = "10.73.0.1")]
    #[arg(value_parser = ipoib::first_address)]
    ipoib: Option<Ipv4Addr>,
    /// How long to wait for the ports
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = process::seconds, allow_hyphen_values = true)]
    timeout: Duration,
    /// Options for opensm, which is restarted if they have changed
    #[arg(last = true, value_name = "OPENSM_OPTION")]
    opensm: Vec<String>,
}

pub(crate) fn up(args: &Args) -> Result<()> {
    let word = args.topology.as_ref().and_then(|it| it.to_str());
    if let Some(address) = word.filter(|it| args.ipoib.is_some() && it.parse::<Ipv4Addr>().is_ok())
    {
        bail!("{address} stands where the topology file does: write --ipoib={address}");
    }
    let topology = args.topology.as_deref().map(Topology::read).transpose()?;
    kernel::require_root()?;
    manager::check_options(&args.opensm)?;
    kernel::load(&kernel::MODULES)?;
    match &topology {
        Some(topology) => build::fabric(topology, args.timeout)?,
        None => build_pair()?,
    }
    // An opensm that finds its port down looks again only at its next sweep.
    if Fabric::read()?.leaves_machine() {
        wait(args.timeout, PortState::Init, false, &mut [])?;
    }
    let mut starting = start_managers(args)?;
    let goal = if args.no_sm {
        PortState::Init
    } else {
        PortState::Active
    };
    let fabric = wait(args.timeout, goal, args.remote_sm, &mut starting)?;
    let hcas = fabric
        .nodes
        .iter()
        .filter(|it| it.kind == Kind::Hca)
        .count();
    let switches = fabric.nodes.len() - hcas;
    let reached = fabric.ports().filter(|it| it.status.state >= goal).count();
    output::line(format!(
        "HCAs: {hcas}, switches: {switches}, ports at {goal:?}: {reached}"
    ))?;
    args.ipoib.map_or(Ok(()), |first| {
        ipoib::configure(&fabric, first, args.timeout)
    })
}

pub(crate) fn down() -> Result<()> {
    kernel::require_root()?;
    stop_managers()?;
    if kernel::is_loaded("softib") {
        remove_fabric()?;
        kernel::unload()?;
    }
    match fs::remove_dir_all(manager::RUN_DIR) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

fn stop_managers() -> Result<()> {
    Manager::all().into_iter().try_for_each(Manager::stop)
}

/// The cables go first: while its link is up, an HCA waits for the manager, which has gone, to
/// let it out of its multicast groups.
fn remove_fabric() -> Result<()> {
    let fabric = Fabric::read()?;
    for (port, _) in fabric.cables() {
        kernel::set("disconnect", port.name)?;
    }
    kernel::remove_nodes()
}

fn build_pair() -> Result<()> {
    kernel::attach()?;
    if !kernel::configured_nodes()?.is_empty() || Fabric::read()?.cables().next().is_none() {
        stop_managers()?;
        remove_fabric()?;
    }
    // Where there are PCI devices, this gives their HCAs instead.
    if Fabric::read()?.nodes.is_empty() {
        kernel::set("pair", 1)?;
    }
    Ok(())
}

/// Leaves each subnet with a manager, and stops those of ours that were started otherwise.
fn start_managers(args: &Args) -> Result<Vec<Starting>> {
    let fabric = Fabric::read()?;
    let mut subnets = fabric.subnets(|_| true);
    subnets.retain(|subnet| subnet[0].kind == Kind::Hca && !args.no_sm && !args.remote_sm);
    for manager in Manager::all() {
        if subnets
            .iter()
            .flatten()
            .any(|port| manager.is(port, &args.opensm))
        {
            manager.sweep();
        } else {
            manager.stop()?;
        }
    }
    subnets.retain(|subnet| !manager::runs_in(subnet));
    let ports = subnets.iter().map(|subnet| manager::place(subnet));
    let start = |port| Starting::new(port, &args.opensm);
    let ports = ports.collect::<Result<Vec<_>>>()?;
    ports.into_iter().map(start).collect()
}

/// Waits until the ports that a manager can reach are at `goal`, and other cabled ones at Init.
fn wait(
    limit: Duration,
    goal: PortState,
    remote_sm: bool,
    starting: &mut [Starting],
) -> Result<Fabric> {
    let (mut fabric, mut late) = (Fabric::default(), Vec::new());
    let all_there = process::poll(limit, || {
        starting.iter_mut().try_for_each(Starting::check)?;
        fabric = Fabric::read()?;
        late.clear();
        for subnet in fabric.subnets(Settings::plugged) {
            // A process that has only just started shows no command line yet.
            let is_starting = |port: &&Port| starting.iter().any(|it| it.port == port.name);
            let goal = if subnet.iter().any(is_starting)
                || manager::runs_in(&subnet)
                || remote_sm && subnet.iter().any(|port| fabric.peer(port).is_none())
            {
                goal
            } else {
                PortState::Init
            };
            late.extend(
                subnet
                    .iter()
                    .filter(|it| it.status.state < goal)
                    .map(|it| it.name),
            );
        }
        Ok(late.is_empty())
    })?;
    if !all_there {
        let why = fabric.explain(fabric.port(late[0])?);
        bail!(
            "after {limit:?}, ports not yet {goal:?}: {}. {why}",
            late.len()
        );
    }
    Ok(fabric)
}
