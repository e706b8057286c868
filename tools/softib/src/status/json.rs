// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The fabric as JSON, with every counter and setting.

use serde_json::{json, Map, Value};
use softib_link::{Coding, Settings};

use super::Rates;
use crate::{
    fabric::{Fabric, Port},
    output::ratio,
};

pub(super) fn to_json(fabric: &Fabric) -> Value {
    let nodes = fabric.nodes.iter().map(|node| {
        json!({
            "name": node.name,
            "device": fabric.device(&node.name),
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
    let status = &port.status;
    let (rates, recent) = (Rates::lifetime(fabric, port), Rates::recent(fabric, port));
    let counters = status
        .counters
        .iter()
        .map(|(name, count)| (name.to_owned(), count.into()));
    json!({
        "name": port.name.to_string(),
        "node": port.name.node(),
        "lid": port.lid,
        "guid": port.guid.to_string(),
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
        "recent": {
            "pre_fec_bit_error_rate": recent.bits_before_fec,
            "post_fec_block_error_rate": recent.blocks_after_fec,
            "packet_error_rate": recent.packets,
        },
    })
}

fn settings_to_json(settings: &Settings) -> Value {
    let (mode, noise) = (settings.mode(), settings.impairments());
    json!({
        "speed": mode.speed().name(),
        "width": mode.width().lanes(),
        "fec": mode.fec().name(),
        "coding": match settings.coding() {
            Coding::On => json!(true),
            Coding::Auto => json!("auto"),
            Coding::Off => json!(false),
        },
        "plugged": settings.plugged(),
        "ber": ratio(noise.ber.parts(), softib_phy::Ber::SCALE),
        "burst": noise.burst,
        "seed": noise.seed,
        "lane": Vec::from_iter(noise.noisy.iter()),
        "skew": noise.skew,
        "dead": Vec::from_iter(noise.dead.iter()),
    })
}

#[test]
fn json_has_numbers_and_nulls() {
    let ports = &to_json(&crate::fabric::tests::sample())["ports"];
    assert_eq!(ports[0]["pre_fec_bit_error_rate"], 2e-6);
    assert_eq!(ports[0]["recent"]["pre_fec_bit_error_rate"], 4e-6);
    assert_eq!(ports[0]["packet_error_rate"], 0.01);
    assert_eq!(ports[0]["counters"]["corrected_blocks"], 18);
    assert_eq!(ports[0]["cable"]["ber"], 2e-6);
    assert_eq!(ports[1]["speed"], Value::Null);
}
