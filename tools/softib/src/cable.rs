// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib link` and `softib fault`.
//!
//! Values are checked by the code that the module uses, before anything is written.

use std::time::{Duration, Instant};

use anyhow::{ensure, Result};
use softib_link::{fault, PortName, Rule, Settings};
use softib_phy::Ber;
use softib_wire::PortState;

use crate::{doctor, fabric::Fabric, kernel, manager::Manager, process, up};

/// How often to remind opensm of a port that waits for it.
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

/// Defines options that each become one `key=value` word.
macro_rules! words {
    ($name:ident { $($(#[$doc:meta])* $key:ident: $value:literal,)* }) => {
        #[derive(clap::Args)]
        pub(crate) struct $name {
            $($(#[$doc])* #[arg(long, value_name = $value, allow_negative_numbers = true)] $key: Option<String>,)*
        }

        impl $name {
            fn words(&self) -> Result<String> {
                words(&[$((stringify!($key), &self.$key)),*])
            }
        }
    };
}

fn words(options: &[(&str, &Option<String>)]) -> Result<String> {
    let mut words = Vec::new();
    for (key, value) in options {
        let Some(value) = value else { continue };
        let list: Vec<_> = value.split(',').map(str::trim).collect();
        let word = format!("{key}={}", list.join(","));
        ensure!(
            !word.contains(char::is_whitespace),
            "invalid {key} {value:?}: expected one word"
        );
        words.push(word);
    }
    Ok(words.join(" "))
}

words!(CableOptions {
    /// sdr, ddr, qdr, fdr or edr. Without --fec, it brings its default FEC
    speed: "SPEED",
    /// 1, 4, 8 or 12
    width: "LANES",
    /// none, fire, rs528 or rs271
    fec: "FEC",
    /// on, or off for an ideal cable
    coding: "on|off",
    /// The bit-error rate: 0, or 1e-15 to 0.5
    ber: "RATE",
    /// The length of each error, 1 to 64
    burst: "BITS",
    /// Chooses the errors
    seed: "N",
    /// The lanes that get errors: all, or a list such as 0,2
    lane: "LANES",
    /// Each lane's delay from lane 0 on, 0 to 1023 bits, such as 0,40,7,0
    skew: "BITS",
    /// The lanes that carry nothing: none, or a list
    dead: "LANES",
});

words!(RuleOptions {
    /// Choose only the Nth packet that matches
    nth: "N",
    /// Choose every Nth [default: every one]
    every: "N",
    /// Choose each with this probability, up to 0.5
    share: "RATE",
    /// The seed of --share [default: 1]
    seed: "N",
    /// How long to delay, such as 500us or 2s [default: 10ms]
    delay: "TIME",
    /// Match only this BTH opcode, such as 0x11 for an RC acknowledgement
    opcode: "OPCODE",
    /// Match only this destination QP [default: any but QP0]
    qp: "QPN",
});

#[derive(clap::Args)]
pub(crate) struct Target {
    /// Either end of the cable, such as softib0:1
    port: PortName,
    /// How long to wait for the link
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = process::seconds)]
    timeout: Duration,
}

#[derive(clap::Subcommand)]
pub(crate) enum Link {
    /// Change any of a cable's settings, and wait until the link is back
    Set {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        options: Box<CableOptions>,
    },
    /// Pull the cable
    Down {
        /// Either end of the cable, such as softib0:1
        port: PortName,
    },
    /// Plug the cable in again, enable its ports, and wait until the link is back
    Up(Target),
}

impl Link {
    pub(crate) fn run(&self) -> Result<()> {
        match self {
            Self::Set { target, options } => {
                let words = options.words()?;
                ensure!(
                    !words.is_empty(),
                    "nothing to set: see `softib link set --help`"
                );
                let settings = change(target.port, &words, target.timeout)?;
                if !settings.coding() && settings.impairments().ber != Ber::ZERO {
                    eprintln!("softib: note: the cable has no noise while its coding is off");
                }
            }
            Self::Down { port } => _ = change(*port, "plugged=off", Duration::ZERO)?,
            Self::Up(target) => {
                enable(target.port)?;
                change(target.port, "plugged=on", target.timeout)?;
            }
        }
        Ok(())
    }
}

/// Enables those ends of a port's cable that a management packet has disabled.
fn enable(name: PortName) -> Result<()> {
    let fabric = Fabric::read()?;
    let ends = [name, fabric.cable(name)?.peer];
    let local = ends.into_iter().filter_map(|end| fabric.port(end).ok());
    let mut disabled = local.filter(|end| doctor::is_disabled(end));
    disabled.try_for_each(|end| kernel::set("reset", end.name))
}

/// Applies `words` to a port's cable and, if that is plugged in, waits for the link.
pub(crate) fn change(port: PortName, words: &str, limit: Duration) -> Result<Settings> {
    let fabric = Fabric::read()?;
    let settings = fabric.cable(port)?.settings.updated(words)?;
    // Nothing else shows that another machine runs a subnet manager.
    let remote_sm = fabric.leaves_machine() && fabric.port(port)?.lid != 0;
    kernel::set("cable", format!("{port} {words}"))?;
    if settings.plugged() {
        wait(port, remote_sm, limit)?;
    }
    Ok(settings)
}

/// Waits until both ends are Active or, with no subnet manager in reach, at Init.
fn wait(name: PortName, remote_sm: bool, limit: Duration) -> Result<()> {
    let mut fabric = Fabric::default();
    let mut swept: Option<Instant> = None;
    let is_back = process::poll(limit, || {
        fabric = Fabric::read()?;
        let port = fabric.port(name)?;
        let ends = [port, fabric.peer(port).unwrap_or(port)];
        ensure!(
            !ends.iter().any(|end| doctor::is_disabled(end)),
            "the cable was changed, but {}",
            doctor::explain(&fabric, port)
        );
        if ends.iter().any(|end| !doctor::is_trained(end)) {
            return Ok(false);
        }
        let subnets = fabric.subnets(Settings::plugged);
        let subnet = subnets
            .iter()
            .find(|it| it.iter().any(|it| it.name == name));
        let active = ends.iter().all(|end| end.status.state == PortState::Active);
        if active || !(remote_sm || subnet.is_some_and(|it| up::is_managed(it))) {
            return Ok(true);
        }
        if swept.is_none_or(|at| at.elapsed() >= SWEEP_INTERVAL) {
            Manager::all().iter().for_each(Manager::sweep);
            swept = Some(Instant::now());
        }
        Ok(false)
    })?;
    let why = doctor::explain(&fabric, fabric.port(name)?);
    ensure!(
        is_back,
        "the cable was changed, but its link is not back after {limit:?}. {why}"
    );
    Ok(())
}

#[derive(clap::Subcommand)]
pub(crate) enum Fault {
    /// Add a rule for the packets that a port sends
    Add {
        /// The sending port, such as softib0:1
        port: PortName,
        /// drop, corrupt, duplicate or delay
        action: String,
        #[command(flatten)]
        options: Box<RuleOptions>,
    },
    /// Remove a port's rules
    Clear {
        /// The port [default: every port]
        port: Option<PortName>,
    },
}

impl Fault {
    pub(crate) fn run(&self) -> Result<()> {
        match self {
            Self::Add {
                port,
                action,
                options,
            } => {
                let action = words(&[("action", &Some(action.clone()))])?;
                let rule: Rule = format!("{action} {}", options.words()?).parse()?;
                let rules = Fabric::read()?.port(*port)?.faults.len();
                ensure!(rules < fault::MAX_RULES, fault::TooManyRules);
                kernel::set("fault", format!("{port} {rule}"))
            }
            Self::Clear { port } => {
                let fabric = Fabric::read()?;
                let ports = match port {
                    Some(port) => vec![fabric.port(*port)?],
                    None => fabric.ports().filter(|it| !it.faults.is_empty()).collect(),
                };
                ports
                    .iter()
                    .try_for_each(|it| kernel::set("fault", format!("{} clear", it.name)))
            }
        }
    }
}

#[test]
fn an_option_is_one_word() {
    let value = |text: &str| Some(text.to_owned());
    let given = [
        ("ber", &value("1e-6")),
        ("fec", &None),
        ("lane", &value("0, 2")),
    ];
    assert_eq!(words(&given).unwrap(), "ber=1e-6 lane=0,2");
    assert!(words(&[("ber", &value("0 plugged=off"))]).is_err());
}
