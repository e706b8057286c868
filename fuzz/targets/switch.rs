// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Management and data packets with good CRCs, into a configured switch with four hosts.
//!
//! Once the cables are pulled, the switch has no packet and no timer left.

#![no_main]

#[path = "../../rust/switch/tests/fabric/harness.rs"]
#[allow(dead_code)]
mod harness;
#[path = "../../rust/mgmt/tests/agents/manager.rs"]
#[allow(dead_code)]
mod manager;
#[path = "../support/request.rs"]
mod request;
#[path = "../../rust/switch/tests/fabric/row.rs"]
#[allow(dead_code)]
mod row;

use arbitrary::Arbitrary;
use harness::{Fabric, Socket, MILLISECOND};
use manager::*;
use request::Request;
use row::{directed, gsi, route, LINEAR_TABLE, LINEAR_TOP, PERMISSIVE};
use softib_fuzz::{mend_length, pick, Edit};
use softib_mgmt::{Datagram, Mad};
use softib_wire::{PortState, MAX_PACKET_BYTES};

/// Of the switch, of hosts, of nobody and of a group.
const LIDS: [u16; 6] = [10, 2, 3, 9, 0xc000, PERMISSIVE];
const HOSTS: u8 = 4;

#[derive(Arbitrary, Debug)]
enum Step {
    Send {
        host: u8,
        to: u8,
        hops: Option<u8>,
        request: Request,
        edits: Vec<Edit>,
    },
    /// Stops or starts a host, so that queues fill.
    Toggle(u8),
    Wait(u8),
}

/// The tests' row of switches takes too long to build for each input.
fn star() -> Fabric {
    let mut fabric = Fabric::new(HOSTS.into(), 1, HOSTS);
    for host in 0..HOSTS {
        fabric.connect(
            Socket::Host(host.into()),
            Socket::Switch(0, host + 1),
            "coding=off speed=sdr width=1",
        );
    }
    fabric.run(100 * MILLISECOND);
    fabric.set_port(0, 0, &[(LID, 10), (SM_LID, 1)]);
    let mut table = smp(SET, LINEAR_TABLE, 0);
    table[64..128].fill(0xff);
    table[65..69].copy_from_slice(&[1, 2, 3, 4]);
    table[74] = 0;
    fabric.manage(0, table);
    fabric.set_switch(0, &[(LINEAR_TOP, 10)]);
    for state in [PortState::Armed, PortState::Active] {
        for host in 0..HOSTS {
            fabric.set_port(0, host + 1, &[(STATE, state as u64)]);
            fabric.hosts[usize::from(host)]
                .link
                .set_state(0, state)
                .unwrap();
        }
    }
    fabric
}

fn datagram(dlid: u16, hops: Option<u8>, request: &Request, last_reply: &Mad) -> Datagram {
    let mad = request.valid(last_reply);
    match hops {
        _ if mad.field(CLASS) == 4 => gsi(dlid, request.damage(mad)),
        Some(hops) => {
            let mad = directed(mad, &[1, 2, 1][..=usize::from(hops % 3)]);
            Datagram::smp(route(1, PERMISSIVE), request.damage(mad))
        }
        None => Datagram::smp(route(1, dlid), request.damage(mad)),
    }
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let mut fabric = star();
    let mut reply = smp(GET, PORT_INFO, 0);
    for step in steps {
        match step {
            Step::Send {
                host,
                to,
                hops,
                request,
                edits,
            } => {
                let (host, mut packet) = (usize::from(host % HOSTS), vec![0; MAX_PACKET_BYTES]);
                let len = datagram(*pick(&LIDS, to), hops, &request, &reply).write(&mut packet);
                packet.truncate(len.unwrap());
                Edit::apply(&edits, &mut packet, MAX_PACKET_BYTES);
                mend_length(&mut packet);
                fabric.hosts[host].outbox.push_back(packet);
                fabric.run(0);
                let answer = fabric.hosts[host].inbox.pop();
                reply = answer
                    .and_then(|it| Datagram::parse(&it))
                    .map_or(reply, |it| it.mad);
            }
            Step::Toggle(host) => fabric.hosts[usize::from(host % HOSTS)].stopped ^= true,
            Step::Wait(milliseconds) => fabric.run(u64::from(milliseconds) * MILLISECOND),
        }
    }
    fabric.assert_idle_without_cables();
});
