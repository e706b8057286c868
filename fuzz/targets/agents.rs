// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Management packets, into an HCA's agents, with its links running.
//!
//! A reply keeps its request's header, and what is not answered is not changed.

#![no_main]

#[path = "../../rust/mgmt/tests/agents/hca.rs"]
#[allow(dead_code)]
mod hca;
#[path = "../../rust/mgmt/tests/agents/manager.rs"]
#[allow(dead_code)]
mod manager;
#[path = "../support/request.rs"]
mod request;

use arbitrary::Arbitrary;
use hca::Hca;
use request::Request;
use softib_mgmt::{process, Verdict};

#[derive(Arbitrary, Debug)]
enum Step {
    Ask { port: u8, request: Request },
    Wait(u8),
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let mut hca = Hca::new("coding=off");
    let mut reply = hca.port_info();
    for step in steps {
        match step {
            Step::Ask { port, request } => {
                let sent = request.damage(request.valid(&reply));
                let mut mad = sent;
                if let Verdict::Reply(_) = process(hca.now, &mut hca, port % 4, &mut mad) {
                    assert_eq!(mad[8..64], sent[8..64]);
                    reply = mad;
                } else {
                    assert_eq!(mad, sent);
                }
            }
            Step::Wait(exponent) => {
                hca.now += 1 << (exponent % 48);
                hca.run();
                let now = hca.now;
                hca.managed().take_trap(now);
            }
        }
    }
});
