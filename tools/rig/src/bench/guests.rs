// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The cells between two guests: softib on its PCI cable, and its rivals on virtio-net.

use std::slice;

use anyhow::Result;

use super::{group::Group, peer::Peer, report::Report, table};
use crate::cluster::{Cluster, Plan};
use crate::pair::LIMIT_SECONDS;

/// Guest N has this and N + 1 as its Ethernet address.
const NETWORK: &str = "192.0.2.";

pub(super) fn measure(plan: Plan<'_>, group: &Group, report: &Report) -> Result<()> {
    let mut cluster = Cluster::boot(Plan {
        ethernet: true,
        ..plan
    })?;
    cluster.bring_up(None)?;
    for guest in 0..2 {
        cluster.run(guest, &set_up(guest, &group.peers))?;
    }
    let outcome = table::compare(slice::from_ref(group), report, |cell, peer, port| {
        if peer.is_ours() {
            cluster.run(
                0,
                &format!("softib link set softib0:1 {}", peer.cable(cell)),
            )?;
        }
        let (perftest, [options, _]) = (cell.command_line(port), peer.options());
        let command = format!("timeout --verbose {LIMIT_SECONDS} {perftest} {options}");
        let server = format!(". /rig/selftests/lib/guests.sh\nserve {port} {command}");
        cluster.pair((0, &server), (1, &format!("{command} {NETWORK}1")))
    });
    cluster.shut_down().and(outcome)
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
