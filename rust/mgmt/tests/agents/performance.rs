// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The performance management agent.

use softib_link::Discard;
use softib_mgmt::Datagram;
use softib_wire::{Lid, Route};

use crate::{manager::*, Hca};

const EXTENDED: u64 = 0x1d;
const SPEEDS: u64 = 0x1f;

/// Sends `bursts` of ten SMPs from port 1 to port 2.
fn send(hca: &mut Hca, bursts: usize) {
    let route = Route {
        dlid: Lid(2),
        ..Route::default()
    };
    let datagram = Datagram::smp(route, smp(GET, NODE_INFO, 0));
    for _ in 0..bursts {
        hca.carry(0, |burst| (0..10).for_each(|_| datagram.send(burst)));
    }
}

#[test]
fn the_class_announces_what_it_has() {
    let reply = Hca::new("").ask(pma(GET, 1, 0));
    reply.expect(&[(data(0, 32), 0x0101_5200), (data(32, 27), 2)]);
}

#[test]
fn traffic_shows_in_both_widths_until_it_is_cleared() {
    let mut hca = Hca::new("");
    send(&mut hca, 3);
    let words = 30 * 72;
    let sent = [
        (data(192, 32), words),
        (XMIT_PACKETS, 30),
        (data(288, 32), 0),
    ];
    hca.ask(pma(GET, PORT_COUNTERS, 1)).expect(&sent);
    hca.ask(pma(GET, PORT_COUNTERS, 0)).expect(&sent);
    hca.ask(pma(GET, EXTENDED, 2)).expect(&[
        (data(8, 8), 2),
        (data(64, 64), 0),
        (data(128, 64), words),
        (data(256, 64), 30),
        (data(384, 64), 30),
        (data(512, 64), 0),
    ]);

    let clear = [(COUNTER_SELECT, 1 << 14)];
    hca.ask(pma(GET, PORT_COUNTERS, 1).with(&clear))
        .expect(&sent);
    let cleared = hca.ask(pma(SET, PORT_COUNTERS, 1).with(&clear));
    cleared.expect(&[(data(192, 32), words), (XMIT_PACKETS, 0)]);
    send(&mut hca, 1);
    hca.ask(pma(GET, EXTENDED, 1))
        .expect(&[(data(192, 64), 10)]);
    assert_eq!(hca.ports[0].1.counters().xmit_packets, 40);
}

#[test]
fn each_error_has_its_field_and_saturates_there() {
    for (reason, bit, narrow, wide) in [
        (Discard::Relay, 5, data(96, 16), data(896, 64)),
        (Discard::Transmit, 6, data(112, 16), data(960, 64)),
        (Discard::TransmitConstraint, 7, data(128, 8), data(1024, 64)),
        (Discard::ReceiveConstraint, 8, data(136, 8), data(1088, 64)),
        (Discard::Vl15, 11, data(176, 16), data(1280, 64)),
    ] {
        let mut hca = Hca::new("");
        let clean = hca.ask(pma(GET, PORT_COUNTERS, 1));
        (0..70_000).for_each(|_| hca.ports[0].1.count(reason));
        let full = clean.with(&[(narrow, u64::MAX)]);
        assert_eq!(hca.ask(pma(GET, PORT_COUNTERS, 1)), full);
        let clear = |select| pma(SET, EXTENDED, 1).with(&[(data(32, 32), select)]);
        hca.ask(clear(!(1 << bit))).expect(&[(wide, 70_000)]);
        hca.ask(clear(1 << bit)).expect(&[(wide, 0)]);
        hca.ports[0].1.count(reason);
        let clear = pma(SET, PORT_COUNTERS, 1).with(&[(COUNTER_SELECT, 1 << bit)]);
        hca.ask(clear).expect(&[(narrow, 0)]);
    }
}

#[test]
fn fec_counts_are_in_the_layout_that_perfquery_expects() {
    for fec in ["fire", "rs528", "rs271"] {
        let mut hca = Hca::new(&format!("fec={fec}"));
        hca.plug(&format!("fec={fec} ber=1e-4"));
        send(&mut hca, 50);
        let phy = *hca.ports[1].1.phy_counters();
        let total = phy.total();
        assert!(total.corrected_blocks > 10);

        let reply = hca.ask(pma(GET, SPEEDS, 2));
        for (lane, counts) in phy.lanes.iter().enumerate() {
            let (first, second) = match fec {
                "rs528" => (counts.corrected_symbols, 0),
                _ => (counts.corrected_blocks, counts.uncorrectable_blocks),
            };
            let place = |offset| data(offset + 32 * lane, 32);
            reply.expect(&[(place(352), first), (place(736), second)]);
        }
        if fec == "rs528" {
            reply.expect(&[
                (data(1120, 32), total.corrected_blocks),
                (data(1152, 32), total.uncorrectable_blocks),
                (data(1184, 32), total.corrected_symbols),
            ]);
        }
        let cleared = hca.ask(pma(SET, SPEEDS, 2).with(&[(data(64, 64), u64::MAX)]));
        assert_eq!(cleared[80..], [0; 176]);
    }
}
