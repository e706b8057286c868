// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The cells between two guests: softib on its PCI cable, and its rivals on virtio-net.

use anyhow::Result;

use super::{cell::Cell, compare, peer::Peer};
use crate::cluster::{Cluster, Plan};
use crate::pair::LIMIT_SECONDS;

/// Guest N has this and N + 1 as its Ethernet address.
const NETWORK: &str = "192.0.2.";

pub(super) fn measure(plan: Plan<'_>, cells: &[Cell], peers: &[Peer], rounds: usize) -> Result<()> {
    let mut cluster = Cluster::boot(Plan {
        ethernet: true,
        ..plan
    })?;
    cluster.bring_up(None, "")?;
    for guest in 0..2 {
        cluster.run(guest, &set_up(guest, peers))?;
    }
    println!("\nBetween two guests, with rxe and siw on virtio-net.");
    compare(cells, peers, rounds, |cell, peer, transport, port| {
        if let Some(coding) = peer.coding() {
            cluster.run(0, &format!("softib link set softib0:1 --coding {coding}"))?;
        }
        let perftest = cell.command(transport, port).join(" ");
        let [options, _] = peer.options().map(|words| words.join(" "));
        let command = format!("timeout --verbose {LIMIT_SECONDS} {perftest} {options}");
        let server = format!(". /rig/selftests/lib/guests.sh\nserve {port} {command}");
        cell.read(&cluster.pair((0, &server), (1, &format!("{command} {NETWORK}1")))?)
    })?;
    cluster.shut_down()
}

fn set_up(guest: usize, peers: &[Peer]) -> String {
    let rivals = peers.iter().filter(|peer| !peer.is_ours());
    let devices =
        rivals.map(|peer| format!("rdma link add {0}0 type {0} netdev eth0", peer.name()));
    format!(
        "set -e
        modprobe virtio_net
        ip address add {NETWORK}{}/24 dev eth0
        ip link set eth0 up mtu 65520
        {}",
        guest + 1,
        Vec::from_iter(devices).join("\n")
    )
}
