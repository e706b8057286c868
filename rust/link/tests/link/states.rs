// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

use softib_link::{Link, MAX_BLOCKS};
use softib_phy::{Enabled, PhysicalState, Set, Speed, Width};
use softib_wire::PortState::{self, Active, Armed, Down, Init};

use crate::pair::{packet, Pair, MS};

const CABLES: [&str; 2] = ["coding=on", "coding=off"];

fn changes(link: &mut Link) -> Vec<PortState> {
    std::iter::from_fn(|| link.take_state_change()).collect()
}

#[test]
fn data_passes_only_from_active_to_armed_or_active() {
    for cable in CABLES {
        let mut pair = Pair::trained(cable, MAX_BLOCKS);
        let send = |pair: &mut Pair, number| {
            pair.a
                .outbox
                .extend([packet(0, number, 64), packet(15, 100 + number, 284)]);
            pair.settle();
        };
        send(&mut pair, 0);
        assert!(pair.a.link.set_state(0, Active).is_err());
        pair.a.link.set_state(0, Armed).unwrap();
        send(&mut pair, 1);
        pair.a.link.set_state(0, Active).unwrap();
        send(&mut pair, 2);
        pair.b.link.set_state(0, Armed).unwrap();
        send(&mut pair, 3);
        assert_eq!(pair.b.numbers(), [100, 101, 102, 3, 103]);
        assert_eq!(pair.a.link.counters().xmit_discards, 2);
        assert_eq!(pair.states(), [Active; 2]);
    }
}

#[test]
fn a_reset_takes_both_ends_through_down_to_the_enabled_mode() {
    for cable in CABLES {
        let mut pair = Pair::active(cable);
        assert_eq!(changes(&mut pair.b.link), [Active]);
        let (speeds, widths) = (Set::up_to(Speed::Qdr), Set::only(Width::X1));
        pair.a.link.set_enabled(Enabled {
            speeds,
            widths,
            ..Enabled::all()
        });
        pair.a.link.reset(pair.now);
        pair.settle();
        assert_eq!(changes(&mut pair.b.link), [Down, Init]);
        assert_eq!(
            pair.b.link.mode().unwrap().to_string(),
            "speed=qdr width=1 fec=none"
        );
        assert_eq!(
            (
                pair.b.link.counters().link_downs,
                pair.b.link.ups_and_downs()
            ),
            (1, 3)
        );
    }
}

#[test]
fn a_disabled_port_stays_down_until_it_is_reset() {
    for cable in CABLES {
        let mut pair = Pair::active(cable);
        pair.a.link.disable();
        pair.exchange();
        assert_eq!(pair.states(), [Down; 2]);
        pair.set("speed=edr");
        pair.run_for(1000 * MS);
        assert_eq!(pair.a.link.physical_state(), PhysicalState::Disabled);
        pair.a.link.reset(pair.now);
        pair.settle();
        assert_eq!(pair.states(), [Init; 2]);
        assert_eq!(pair.a.link.mode().unwrap().speed(), Speed::Edr);
    }
}

#[test]
fn a_pulled_cable_discards_and_has_no_timer() {
    let mut pair = Pair::active("");
    pair.set("plugged=off");
    pair.a.outbox.extend([packet(0, 0, 64), packet(15, 1, 284)]);
    assert!(pair.run_for(0));
    assert_eq!(
        (pair.states(), pair.a.link.counters().xmit_discards),
        ([Down; 2], 2)
    );
    pair.set("plugged=on");
    pair.settle();
    assert_eq!(pair.states(), [Init; 2]);
}

#[test]
fn only_a_new_mode_takes_the_port_from_active() {
    let mut pair = Pair::active("");
    let changes = [
        "ber=1e-7 burst=3 seed=4 lane=1",
        "coding=off",
        "coding=on",
        "skew=0,77,900",
    ];
    for (number, words) in (0..).zip(changes) {
        pair.set(words);
        pair.a.outbox.push_back(packet(0, number, 1000));
        pair.settle();
        assert_eq!(pair.states(), [Active; 2], "{words}");
    }
    assert_eq!(pair.b.numbers(), [0, 1, 2, 3]);
    assert_eq!(pair.b.link.counters().link_recoveries, 1);
    for (words, width) in [
        ("dead=2", Width::X1),
        ("dead=none", Width::X4),
        ("width=12", Width::X12),
    ] {
        pair.set(words);
        pair.settle();
        assert_eq!(pair.b.link.mode().unwrap().width(), width);
        pair.activate();
    }
}

#[test]
fn a_vl_that_is_not_operational_carries_nothing() {
    let mut pair = Pair::active("");
    pair.a.link.set_operational_vls(2);
    pair.b.link.set_operational_vls(1);
    pair.a
        .outbox
        .extend([0, 1, 2, 7].map(|vl| packet(vl, vl.into(), 64)));
    pair.settle();
    assert_eq!(pair.b.numbers(), [0]);
    assert_eq!(pair.a.link.counters().xmit_discards, 2);
    assert_eq!(pair.b.link.counters().rcv_errors, 1);
}

#[test]
fn recent_counts_start_again_when_the_cable_changes() {
    let mut pair = Pair::active("");
    let mut received_after = |words| {
        pair.set(words);
        pair.a.outbox.push_back(packet(0, 0, 100));
        pair.settle();
        let status = pair.b.link.status();
        (status.counters.rcv_packets, status.recent.rcv_packets)
    };
    assert_eq!(received_after("ber=0"), (1, 1));
    assert_eq!(received_after("ber=0"), (2, 2));
    assert_eq!(received_after("ber=1e-12"), (3, 1));
}
