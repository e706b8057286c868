// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib link`.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure, Result};
use softib_link::{Coding, PortName, Settings};
use softib_phy::Ber;

use crate::{
    fabric::{Fabric, GivenPort, Port},
    kernel, lock,
    manager::{self, Manager},
    output, process, words,
};

/// How often to remind opensm of a port that waits for it.
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

words::options!(CableOptions {
    /// The best speed: sdr, ddr, qdr, fdr or edr. Without --fec, it brings its default FEC
    speed: "SPEED",
    /// The best width: 1, 4, 8 or 12
    width: "LANES",
    /// The forward error correction: none or, at FDR and EDR, fire, rs528 or rs271
    fec: "FEC",
    /// Line coding: always, only where it can change the outcome, or never, which leaves out noise and CRCs
    coding: "on|auto|off",
    /// The bit-error rate: 0, or 1e-15 to 0.5
    ber: "RATE",
    /// The length of each error: 1 to 64 bits
    burst: "BITS",
    /// The seed of the errors: the same one flips the same bits
    seed: "N",
    /// The lanes that get errors: all, or a list such as 0,2
    lane: "LANES",
    /// Each lane's delay from lane 0 on, 0 to 1023 bits, such as 0,40,7,0
    skew: "BITS",
    /// The lanes that carry nothing: none, or a list
    dead: "LANES",
});

#[derive(clap::Args)]
pub(crate) struct Target {
    /// Either end of the cable, such as softib0:1
    port: GivenPort,
    /// How long to wait for the link
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = process::seconds, allow_hyphen_values = true)]
    timeout: Duration,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Change any of a cable's settings, and wait until the link is back
    ///
    /// Settings that are not given stay. A new speed, width or FEC retrains the link. The command
    /// returns when both ends are Active, or at Init if no subnet manager can reach them.
    /// Noise is held back while the link retrains for a new mode.
    ///
    /// Example: softib link set softib0:1 --speed edr --ber 1e-6
    #[command(verbatim_doc_comment)]
    Set {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        options: Box<CableOptions>,
    },
    /// Pull the cable, which keeps its settings
    Down {
        /// Either end of the cable, such as softib0:1
        port: GivenPort,
    },
    /// Plug the cable in again, enable its ports, and wait until the link is back
    Up(Target),
}

impl Command {
    pub(crate) fn run(&self) -> Result<()> {
        let _lock = lock::take()?;
        process::catch_interrupts()?;
        let fabric = Fabric::read()?;
        match self {
            Self::Set { target, options } => {
                let words = options.words()?;
                ensure!(
                    !words.is_empty(),
                    "nothing to set: see `softib link set --help`"
                );
                let port = fabric.find_port(&target.port)?;
                note_idle_noise(&change(port.name, &words, target.timeout)?);
            }
            Self::Down { port } => {
                change(fabric.find_port(port)?.name, "plugged=off", Duration::ZERO)?;
            }
            Self::Up(target) => {
                let port = fabric.find_port(&target.port)?;
                enable(&fabric, port)?;
                change(port.name, "plugged=on", target.timeout)?;
            }
        }
        Ok(())
    }
}

/// A test that relies on noise would pass without any.
fn note_idle_noise(settings: &Settings) {
    let (noise, lanes) = (settings.impairments(), settings.mode().width().lanes());
    if noise.ber != Ber::ZERO && settings.coding() == Coding::Off {
        output::note("the cable has no noise while its coding is off");
    } else if noise.ber != Ber::ZERO && noise.noisy.iter().all(|lane| lane >= lanes) {
        output::note(format!(
            "the cable has no noise, as --lane names none of its {lanes}"
        ));
    }
}

/// Enables those ends of a port's cable that a management packet has disabled.
fn enable(fabric: &Fabric, port: &Port) -> Result<()> {
    fabric.cable(port.name)?;
    let mut disabled = fabric.ends(port).filter(|end| end.is_disabled());
    disabled.try_for_each(|end| kernel::set("reset", end.name))
}

/// Applies `words` to a port's cable and, if that is plugged in, waits for the link.
pub(crate) fn change(name: PortName, words: &str, limit: Duration) -> Result<Settings> {
    let fabric = Fabric::read()?;
    let (port, old) = (fabric.port(name)?, fabric.cable(name)?.settings);
    let new = old.updated(words)?;
    let set = |words: &str| kernel::set("cable", format!("{name} {words}"));
    if !new.plugged() {
        return set(words).and(Ok(new));
    }
    if let Some(end) = fabric.ends(port).find(|end| end.is_disabled()) {
        bail!("{} is disabled; run `softib link up {name}`", end.name);
    }
    // Nothing else shows that another machine runs a subnet manager.
    let remote_sm = fabric.leaves_machine() && port.lid != 0;
    let ber = new.impairments().ber;
    if new.mode() == old.mode() || ber == Ber::ZERO {
        set(words)?;
        wait(name, remote_sm, limit)?;
    } else {
        // A subnet manager can need many sweeps to configure a port through heavy noise.
        set(&new.updated("ber=0")?.to_string())?;
        let waited = wait(name, remote_sm, limit);
        set(&format!("ber={ber}")).and(waited)?;
    }
    Ok(new)
}

/// Waits until both ends are Active or, with no subnet manager in reach, at Init.
fn wait(name: PortName, remote_sm: bool, limit: Duration) -> Result<()> {
    let mut fabric = Fabric::default();
    let mut swept: Option<Instant> = None;
    let is_back = process::poll(limit, || {
        process::check_interrupt()?;
        fabric = Fabric::read()?;
        let port = fabric.port(name)?;
        if !fabric.ends(port).all(Port::is_trained) {
            return Ok(false);
        }
        let subnets = fabric.subnets(Settings::plugged);
        let subnet = subnets
            .iter()
            .find(|it| it.iter().any(|it| it.name == name));
        let active = fabric.ends(port).all(Port::is_active);
        if active || !(remote_sm || subnet.is_some_and(|it| manager::runs_in(&fabric, it))) {
            return Ok(true);
        }
        if swept.is_none_or(|at| at.elapsed() >= SWEEP_INTERVAL) {
            Manager::all().iter().for_each(Manager::sweep);
            swept = Some(Instant::now());
        }
        Ok(false)
    })?;
    let why = fabric.explain(fabric.port(name)?);
    ensure!(
        is_back,
        "the cable was changed, but its link is not back after {limit:?}. {why}"
    );
    Ok(())
}
