// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Writes the topology files of common shapes.

use anyhow::{ensure, Result};
use clap::{value_parser, Subcommand};
use softib_mgmt::Kind;

#[derive(Subcommand)]
pub(crate) enum Shape {
    /// Print the file for HCAs around one switch
    Star {
        /// How many HCAs: 1 to 36
        #[arg(allow_negative_numbers = true, value_parser = value_parser!(u8).range(1..=36))]
        hcas: u8,
    },
    /// Print the file for a two-level fat tree, in which every leaf switch has a cable to every spine switch
    FatTree {
        /// How many HCAs: 2 to 1260
        #[arg(allow_negative_numbers = true, value_parser = value_parser!(u16).range(2..=1260))]
        hcas: u16,
        /// How many leaf switches [default: the square root of HCAS, rounded up]
        #[arg(long, allow_negative_numbers = true, value_parser = value_parser!(u8).range(2..=36))]
        leaves: Option<u8>,
        /// How many spine switches [default: as many as a leaf has HCAs, or has room for]
        #[arg(long, allow_negative_numbers = true, value_parser = value_parser!(u8).range(1..=35))]
        spines: Option<u8>,
    },
}

impl Shape {
    /// The text of the file.
    pub(crate) fn generate(&self) -> Result<String> {
        match *self {
            Self::Star { hcas } => Ok(tree(hcas.into(), 1, 0)),
            Self::FatTree {
                hcas,
                leaves,
                spines,
            } => {
                let (hcas, most) = (usize::from(hcas), usize::from(Kind::Switch.max_ports()));
                let leaves = leaves.map_or((hcas - 1).isqrt() + 1, usize::from);
                let down = hcas.div_ceil(leaves);
                let room = most.saturating_sub(down).max(1);
                let spines = spines.map_or(down.min(room), usize::from);
                ensure!(
                    leaves <= hcas,
                    "{leaves} leaves need at least {leaves} HCAs"
                );
                ensure!(
                    down + spines <= most,
                    "a leaf needs {down} ports for HCAs and {spines} for spines, but has at most {most}: \
                     use more leaves, or fewer spines"
                );
                Ok(tree(hcas, leaves, spines))
            }
        }
    }
}

fn tree(hcas: usize, leaves: usize, spines: usize) -> String {
    let down = hcas.div_ceil(leaves);
    let hosts = |leaf: usize| leaf * hcas / leaves..(leaf + 1) * hcas / leaves;
    let mut lines = Vec::new();
    for leaf in 0..leaves {
        lines.push(format!("\nSwitch\t{} \"leaf{leaf}\"", down + spines));
        let below = (1..).zip(hosts(leaf));
        lines.extend(below.map(|(port, host)| format!("[{port}]\t\"host{host}\"[1]")));
        let above = (down + 1..).zip(0..spines);
        let far = leaf + 1;
        lines.extend(above.map(|(port, spine)| format!("[{port}]\t\"spine{spine}\"[{far}]")));
    }
    for spine in 0..spines {
        lines.push(format!("\nSwitch\t{leaves} \"spine{spine}\""));
        let far = down + 1 + spine;
        lines.extend((0..leaves).map(|leaf| format!("[{}]\t\"leaf{leaf}\"[{far}]", leaf + 1)));
    }
    for leaf in 0..leaves {
        for (port, host) in (1..).zip(hosts(leaf)) {
            lines.push(format!(
                "\nHca\t1 \"host{host}\"\n[1]\t\"leaf{leaf}\"[{port}]"
            ));
        }
    }
    let switches = leaves + spines;
    format!(
        "# HCAs: {hcas}, switches: {switches}\n{}\n",
        lines.join("\n")
    )
}
