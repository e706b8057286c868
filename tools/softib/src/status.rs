// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib status`: the fabric as tables, JSON or a Graphviz graph.

mod graph;

use anyhow::Result;
use comfy_table::{presets, Table};
use serde_json::{json, Map, Value};
use softib_link::Settings;
use softib_phy::Mode;

use crate::fabric::{Fabric, Kind, Port};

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
    crate::print(match args {
        Args { json: true, .. } => format!("{:#}", to_json(&fabric)),
        Args { dot: true, .. } => graph::to_dot(&fabric),
        _ => to_tables(&fabric),
    })
}

pub(crate) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole != 0).then(|| part as f64 / whole as f64)
}

/// The error rates of all that a port has received.
struct Rates {
    bits_before_fec: Option<f64>,
    blocks_after_fec: Option<f64>,
    packets: Option<f64>,
}

impl Rates {
    fn of(fabric: &Fabric, port: &Port) -> Self {
        let ours = &port.status.counters;
        Self {
            bits_before_fec: match fabric.peer(port).map(|peer| &peer.status.counters) {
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

pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

fn to_tables(fabric: &Fabric) -> String {
    let shown = || {
        fabric
            .ports()
            .filter(|port| port.kind == Kind::Hca || port.cable.is_some())
    };
    let states = shown().map(|port| {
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
    let counts = shown().map(|port| {
        let (counters, rates) = (&port.status.counters, Rates::of(fabric, port));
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
    let mut parts = vec![
        table(
            ["PORT", "STATE", "PHYSICAL", "LID", "LINK", "PEER", "CABLE"],
            states,
        ),
        table(
            [
                "PORT",
                "SENT",
                "RECEIVED",
                "ERRORS",
                "CORRECTED",
                "UNCORRECTABLE",
                "PRE-FEC BER",
                "POST-FEC BLER",
            ],
            counts,
        ),
    ];
    if fabric.ports().any(|port| !port.faults.is_empty()) {
        let rules = fabric.ports().flat_map(|port| {
            port.faults
                .iter()
                .map(|rule| [port.name.to_string(), rule.to_string()])
        });
        parts.push(table(["PORT", "FAULT"], rules));
    }
    parts.join("\n\n")
}

fn to_json(fabric: &Fabric) -> Value {
    let nodes = fabric.nodes.iter().map(|node| {
        json!({
            "name": node.name,
            "kind": node.kind.to_string(),
            "guid": node.guids.node.to_string(),
            "system_guid": node.guids.system.to_string(),
            "description": node.description,
        })
    });
    let ports = fabric.ports().map(|port| port_to_json(fabric, port));
    json!({ "nodes": Vec::from_iter(nodes), "ports": Vec::from_iter(ports) })
}

fn port_to_json(fabric: &Fabric, port: &Port) -> Value {
    let (status, rates) = (&port.status, Rates::of(fabric, port));
    let counters = status
        .counters
        .iter()
        .map(|(name, count)| (name.to_owned(), count.into()));
    json!({
        "name": port.name.to_string(),
        "node": port.name.node(),
        "lid": port.lid,
        "guid": format!("{:#018x}", port.guid),
        "state": status.state_name(),
        "physical_state": status.physical.name(),
        "speed": status.mode.map(|it| it.speed().name()),
        "width": status.mode.map(|it| it.width().lanes()),
        "fec": status.mode.map(|it| it.fec().name()),
        "peer": port.cable.map(|it| it.peer.to_string()),
        "cable": port.cable.map(|it| settings_to_json(&it.settings)),
        "faults": Vec::from_iter(port.faults.iter().map(ToString::to_string)),
        "counters": Map::from_iter(counters),
        "pre_fec_bit_error_rate": rates.bits_before_fec,
        "post_fec_block_error_rate": rates.blocks_after_fec,
        "packet_error_rate": rates.packets,
    })
}

fn settings_to_json(settings: &Settings) -> Value {
    let (mode, noise) = (settings.mode(), settings.impairments());
    json!({
        "speed": mode.speed().name(),
        "width": mode.width().lanes(),
        "fec": mode.fec().name(),
        "coding": settings.coding(),
        "plugged": settings.plugged(),
        "ber": ratio(noise.ber.parts(), softib_phy::Ber::SCALE),
        "burst": noise.burst,
        "seed": noise.seed,
        "lane": Vec::from_iter(noise.noisy.iter()),
        "skew": noise.skew,
        "dead": Vec::from_iter(noise.dead.iter()),
    })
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
            "softib2:1 0 99 1 18 1 2.0e-6 2.5e-4",
            "softib2:1 action=drop nth=3",
        ];
        assert_eq!(Vec::from_iter(rows), want);
    }

    #[test]
    fn json_has_numbers_and_nulls() {
        let ports = &to_json(&sample())["ports"];
        assert_eq!(ports[0]["pre_fec_bit_error_rate"], 2e-6);
        assert_eq!(ports[0]["packet_error_rate"], 0.01);
        assert_eq!(ports[0]["counters"]["corrected_blocks"], 18);
        assert_eq!(ports[0]["cable"]["ber"], 2e-6);
        assert_eq!(ports[1]["speed"], Value::Null);
    }
}
