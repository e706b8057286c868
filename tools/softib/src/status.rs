// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib status`: the fabric as tables, JSON or a Graphviz graph.

mod graph;
mod json;

use anyhow::Result;
use softib_link::{Recent, Settings, Status};
use softib_mgmt::Kind;
use softib_phy::Mode;

use crate::{
    fabric::{Fabric, Port},
    output::{self, ratio, table},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print everything, with every counter, as JSON
    #[arg(long, conflicts_with = "dot")]
    json: bool,
    /// Draw the fabric and its error counts, for Graphviz
    #[arg(long)]
    dot: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let fabric = Fabric::read()?;
    output::line(match args {
        Args { json: true, .. } => format!("{:#}", json::to_json(&fabric)),
        Args { dot: true, .. } => graph::to_dot(&fabric),
        _ => to_tables(&fabric),
    })
}

/// The error rates of what a port has received.
struct Rates {
    bits_before_fec: Option<f64>,
    blocks_after_fec: Option<f64>,
    packets: Option<f64>,
}

impl Rates {
    /// Since the cable's settings last changed.
    fn recent(fabric: &Fabric, port: &Port) -> Self {
        Self::over(fabric, port, |status| status.recent)
    }

    /// Since the node was made.
    fn lifetime(fabric: &Fabric, port: &Port) -> Self {
        Self::over(fabric, port, |status| {
            Recent::since(&Recent::default(), &status.counters)
        })
    }

    fn over(fabric: &Fabric, port: &Port, counts: fn(&Status) -> Recent) -> Self {
        let ours = counts(&port.status);
        Self {
            bits_before_fec: match fabric.peer(port).map(|peer| counts(&peer.status)) {
                Some(theirs) => ratio(theirs.flipped_bits, theirs.xmit_bits),
                None => ratio(ours.corrected_bits, ours.rcv_bits).filter(|_| ours.fec_blocks > 0),
            },
            blocks_after_fec: ratio(ours.uncorrectable_blocks, ours.fec_blocks),
            packets: ratio(ours.rcv_errors, ours.rcv_errors + ours.rcv_packets),
        }
    }
}

fn mode_label(mode: Option<Mode>) -> String {
    mode.map_or("-".to_owned(), |mode| {
        format!(
            "{}X {} {}",
            mode.width(),
            mode.speed().name().to_uppercase(),
            mode.fec()
        )
    })
}

fn rate_label(rate: Option<f64>) -> String {
    match rate {
        None => "-".to_owned(),
        Some(0.0) => "0".to_owned(),
        Some(rate) => format!("{rate:.1e}"),
    }
}

/// The words in which a cable differs from the default one.
fn unusual(settings: &Settings) -> String {
    let (words, usual) = (settings.to_string(), Settings::default().to_string());
    let differing = words
        .split(' ')
        .zip(usual.split(' '))
        .filter(|(word, usual)| word != usual);
    Vec::from_iter(differing.map(|(word, _)| word)).join(" ")
}

fn to_tables(fabric: &Fabric) -> String {
    let is_shown = |port: &&Port| port.kind == Kind::Hca || port.cable.is_some();
    let shown = Vec::from_iter(fabric.ports().filter(is_shown));
    let tables = [states(&shown), counts(fabric, &shown)];
    let optional = [renamed(fabric), faults(fabric)].into_iter().flatten();
    Vec::from_iter(tables.into_iter().chain(optional)).join("\n\n")
}

fn states(ports: &[&Port]) -> String {
    let header = ["PORT", "STATE", "PHYSICAL", "LID", "LINK", "PEER", "CABLE"];
    let rows = ports.iter().map(|port| {
        [
            port.name.to_string(),
            port.status.state_name().to_owned(),
            port.status.physical.to_string(),
            port.lid.to_string(),
            mode_label(port.status.mode),
            port.cable.map_or("-".to_owned(), |it| it.peer.to_string()),
            port.cable.map_or(String::new(), |it| unusual(&it.settings)),
        ]
    });
    table(header, rows)
}

fn counts(fabric: &Fabric, ports: &[&Port]) -> String {
    let header = [
        "PORT",
        "SENT",
        "RECEIVED",
        "ERRORS",
        "CORRECTED",
        "UNCORRECTABLE",
        "PRE-FEC BER",
        "POST-FEC BLER",
    ];
    let rows = ports.iter().map(|port| {
        let (counters, rates) = (&port.status.counters, Rates::recent(fabric, port));
        [
            port.name.to_string(),
            counters.xmit_packets.to_string(),
            counters.rcv_packets.to_string(),
            counters.rcv_errors.to_string(),
            counters.corrected_blocks.to_string(),
            counters.uncorrectable_blocks.to_string(),
            rate_label(rates.bits_before_fec),
            rate_label(rates.blocks_after_fec),
        ]
    });
    table(header, rows)
}

fn renamed(fabric: &Fabric) -> Option<String> {
    let rows = fabric.renamed().map(|it| it.map(str::to_owned));
    let mut rows = rows.peekable();
    rows.peek()?;
    Some(table(["NODE", "DEVICE"], rows))
}

fn faults(fabric: &Fabric) -> Option<String> {
    let rows = fabric.ports().flat_map(|port| {
        let rules = port.faults.iter();
        rules.map(|rule| [port.name.to_string(), rule.to_string()])
    });
    let mut rows = rows.peekable();
    rows.peek()?;
    Some(table(["PORT", "FAULT"], rows))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::tests::sample;

    #[test]
    fn tables_show_states_rates_and_faults() {
        let text = to_tables(&sample());
        let rows = text.lines().filter(|line| line.starts_with("softib2:1"));
        let rows = rows.map(|row| Vec::from_iter(row.split_whitespace()).join(" "));
        let want = [
            "softib2:1 Active LinkUp 1 4X FDR fire switch0:1 ber=2e-6",
            "softib2:1 0 99 1 18 1 4.0e-6 5.0e-4",
            "softib2:1 action=drop nth=3",
        ];
        assert_eq!(Vec::from_iter(rows), want);
    }
}
