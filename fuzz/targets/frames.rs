// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Packets and flow control with good CRCs, and damaged bursts, into an Active link.
//!
//! Only packets whose length is right come out, and the credits recover.

#![no_main]

#[path = "../../rust/link/tests/link/pair.rs"]
#[allow(dead_code)]
mod pair;
#[path = "../../rust/link/tests/link/registers.rs"]
#[allow(dead_code)]
mod registers;

use arbitrary::Arbitrary;
use pair::{packet, Fifo, Pair, MS};
use softib_fuzz::{pick, Edit};
use softib_link::{capture::Tap, FlowControl, BURST_BYTES};
use softib_wire::{Lrh, Vl, MAX_PACKET_BYTES, MIN_PACKET_BYTES};

const CABLES: [&str; 4] = ["coding=off", "", "speed=edr", "speed=sdr width=1"];

#[derive(Arbitrary, Debug)]
enum Step {
    /// Queues a packet of so many words, damaged before its CRCs are computed.
    Packet(u8, u16, Vec<Edit>),
    /// Carries the queued packets in a damaged burst.
    Burst(Vec<Edit>),
    FlowControl {
        init: bool,
        vl: u8,
        totals: [u16; 2],
    },
    Wait(u8),
}

/// The burst of an ideal cable that holds one link packet.
fn ideal_burst(frame: [u8; FlowControl::BYTES]) -> Vec<u8> {
    let len = (frame.len() as u64).to_le_bytes();
    [&b"\0\0ideal1"[..], &len, &frame, &[0; 2]].concat()
}

fn take(pair: &mut Pair, step: Step) {
    match step {
        Step::Packet(vl, words, edits) => {
            let len = (4 * usize::from(words) % MAX_PACKET_BYTES).max(MIN_PACKET_BYTES);
            let mut bytes = packet(vl % 16, 0, len);
            Edit::apply(&edits, &mut bytes, MAX_PACKET_BYTES);
            bytes.resize(bytes.len().max(1), 0);
            pair.a.outbox.push_back(bytes);
        }
        Step::Burst(edits) => {
            let mut burst = pair.a.transmit(pair.now).unwrap_or_default();
            Edit::apply(&edits, &mut burst, BURST_BYTES);
            pair.b.receive(pair.now, &burst);
        }
        Step::FlowControl { init, vl, totals } => {
            let [fctbs, fccl] = totals.map(|total| total & 0xfff);
            let vl = Vl::new(vl);
            let packet = FlowControl {
                init,
                vl,
                fctbs,
                fccl,
            };
            let port = if totals[0] >> 15 == 0 {
                &mut pair.a
            } else {
                &mut pair.b
            };
            port.receive(pair.now, &ideal_burst(packet.to_bytes()));
        }
        Step::Wait(milliseconds) => _ = pair.run_for(u64::from(milliseconds) * MS),
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, bool, Vec<Step>)| {
    let (cable, captured, steps) = input;
    let cable = *pick(&CABLES, cable);
    let mut pair = Pair::active(cable);
    pair.b.capture = captured.then(|| Fifo {
        tap: Tap::Packets,
        capacity: BURST_BYTES,
        bytes: Vec::new(),
    });
    steps.into_iter().for_each(|step| take(&mut pair, step));
    pair.settle();
    assert!(pair.a.outbox.is_empty(), "the credit never came back");
    for bytes in &pair.b.inbox {
        assert_eq!(Lrh::parse(bytes).unwrap().packet_bytes(), bytes.len());
    }
    pair.b.capture.as_mut().map(Fifo::take_records);
});
