// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib fault`.

use anyhow::{ensure, Result};
use softib_link::{fault, Rule};

use crate::{
    fabric::{Fabric, GivenPort},
    kernel, lock, words,
};

words::options!(RuleOptions {
    /// Choose only the Nth packet that matches
    nth: "N",
    /// Choose every Nth [default: every one]
    every: "N",
    /// Choose each with this probability, up to 0.5
    share: "RATE",
    /// The seed of --share [default: 1]
    seed: "N",
    /// How long to delay, such as 500us or 2s, up to 60s [default: 10ms]
    delay: "TIME",
    /// Match only this BTH opcode, such as 0x11 for an RC acknowledgement
    opcode: "OPCODE",
    /// Match only this destination QP [default: any but QP0]
    qp: "QPN",
});

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Add a rule for the packets that a port sends
    ///
    /// A port has up to 4 rules. Each counts the packets that match it from when it was added, and
    /// the oldest that chooses a packet decides.
    ///
    /// Example: softib fault add softib0:1 drop --every 100
    #[command(verbatim_doc_comment)]
    Add {
        /// The sending port, such as softib0:1
        port: GivenPort,
        /// What to do: drop, corrupt (flip one bit), duplicate or delay
        action: String,
        #[command(flatten)]
        options: Box<RuleOptions>,
    },
    /// Remove a port's rules
    Clear {
        /// The port [default: every port]
        port: Option<GivenPort>,
    },
}

impl Command {
    pub(crate) fn run(&self) -> Result<()> {
        let _lock = lock::take()?;
        let fabric = Fabric::read()?;
        match self {
            Self::Add {
                port,
                action,
                options,
            } => {
                let action = words::join(&[("action", &Some(action.clone()))])?;
                let rule: Rule = format!("{action} {}", options.words()?).parse()?;
                let port = fabric.find_port(port)?;
                ensure!(port.faults.len() < fault::MAX_RULES, fault::TooManyRules);
                kernel::set("fault", format!("{} {rule}", port.name))
            }
            Self::Clear { port } => {
                let ports = match port {
                    Some(port) => vec![fabric.find_port(port)?],
                    None => fabric.ports().filter(|it| !it.faults.is_empty()).collect(),
                };
                ports
                    .iter()
                    .try_for_each(|it| kernel::set("fault", format!("{} clear", it.name)))
            }
        }
    }
}
