// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Management and data packets with good CRCs, into a row of three configured switches.
//!
//! Once the cables are pulled, no switch has a packet or a timer left.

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
use harness::{Fabric, MILLISECOND};
use manager::{smp, Fields, CLASS, GET, PORT_INFO};
use request::Request;
use row::{directed, gsi, route, EAST, PERMISSIVE};
use softib_fuzz::{mend_length, pick, Edit};
use softib_mgmt::{Datagram, Mad};
use softib_wire::MAX_PACKET_BYTES;

/// Of each switch, of hosts near and far, and of a group.
const LIDS: [u16; 7] = [10, 11, 12, 2, 3, 0xc000, PERMISSIVE];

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

fn datagram(dlid: u16, hops: Option<u8>, request: &Request, last_reply: &Mad) -> Datagram {
    let mad = request.valid(last_reply);
    match hops {
        _ if mad.field(CLASS) == 4 => gsi(dlid, request.damage(mad)),
        Some(hops) => {
            let mad = directed(mad, &[1, EAST, EAST, 1][..=usize::from(hops % 4)]);
            Datagram::smp(route(1, PERMISSIVE), request.damage(mad))
        }
        None => Datagram::smp(route(1, dlid), request.damage(mad)),
    }
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let mut fabric = Fabric::active();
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
                let (host, mut packet) = (usize::from(host % 4), vec![0; MAX_PACKET_BYTES]);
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
            Step::Toggle(host) => fabric.hosts[usize::from(host % 4)].stopped ^= true,
            Step::Wait(milliseconds) => fabric.run(u64::from(milliseconds) * MILLISECOND),
        }
    }
    fabric.assert_idle_without_cables();
});
