// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The cells within one guest.

use anyhow::Result;
use xshell::{cmd, Shell};

use super::cell::{Cell, Fabric, Program};
use super::{group::Group, peer::Peer, report::Report, table};
use crate::pair;

const TOPOLOGY: &str = "/run/topology";

/// softib's fabric, which changes only when a sample needs another.
struct Stage<'a> {
    sh: &'a Shell,
    fabric: Option<Fabric>,
    cable: String,
}

pub(super) fn measure(sh: &Shell, groups: &[Group], report: &Report) -> Result<()> {
    for rival in [Peer::Rxe, Peer::Siw] {
        if groups.iter().any(|group| group.peers.contains(&rival)) {
            rival.create(sh)?;
        }
    }
    let mut stage = Stage {
        sh,
        fabric: None,
        cable: String::new(),
    };
    let outcome = table::compare(groups, report, |cell, peer, port| {
        if peer.is_ours() {
            stage.prepare(cell, peer)?;
        }
        let (command, [server, client]) = (cell.command_line(port), peer.addresses());
        if let Program::Command(_) = cell.program {
            return pair::run_alone(&words(&[&command, server, client]));
        }
        let [server, client] = peer.options();
        let client = words(&[&command, client, peer.host()]);
        pair::run(port, &words(&[&command, server]), &client)
    });
    // It would add to the cost of every HCA that comes later.
    cmd!(sh, "modprobe --remove ib_ipoib").read()?;
    outcome
}

fn words<'a>(parts: &[&'a str]) -> Vec<&'a str> {
    parts.iter().flat_map(|it| it.split_whitespace()).collect()
}

/// A topology file with two HCAs, and `switches` of the greatest size between them.
fn row(switches: u8, coding: &str) -> String {
    let switch = |number| format!("[1] \"{number}\"[2] coding={coding}\nSwitch 36 \"{number}\"\n");
    let switches = String::from_iter((0..switches).map(switch));
    format!("Hca 1 \"server\"\n{switches}[1] \"client\"[1] coding={coding}\nHca 1 \"client\"\n")
}

impl Stage<'_> {
    fn prepare(&mut self, cell: &Cell, peer: Peer) -> Result<()> {
        let sh = self.sh;
        if self.fabric != Some(cell.fabric) {
            let option = match cell.fabric {
                Fabric::Pair => None,
                Fabric::Ipoib => Some("--ipoib"),
                Fabric::Row(switches, coding) => {
                    sh.write_file(TOPOLOGY, row(switches, coding))?;
                    Some(TOPOLOGY)
                }
                Fabric::Tree => {
                    let tree = cmd!(sh, "softib topology fat-tree 64 --leaves 8 --spines 4");
                    sh.write_file(TOPOLOGY, tree.read()?)?;
                    Some(TOPOLOGY)
                }
            };
            self.cable.clear();
            cmd!(sh, "softib down").read()?;
            // It would add to the cost of every HCA.
            cmd!(sh, "modprobe --remove ib_ipoib").read()?;
            cmd!(sh, "softib up {option...}").read()?;
            self.fabric = Some(cell.fabric);
        }
        let cable = peer.cable(cell);
        if self.cable != cable && matches!(cell.fabric, Fabric::Pair | Fabric::Ipoib) {
            self.cable.clear();
            let options = cable.split(' ');
            cmd!(sh, "softib link set softib0:1 {options...}").read()?;
            self.cable = cable;
        }
        Ok(())
    }
}
