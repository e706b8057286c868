// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

use softib_link::fault::MAX_RULES;

use crate::pair::{packet, Pair, MS, QP};

fn with_rule(cable: &str, rule: &str, packets: u32) -> Pair {
    let mut pair = Pair::active(cable);
    pair.a.link.faults_mut().add(rule.parse().unwrap()).unwrap();
    pair.a
        .outbox
        .extend((1..=packets).map(|number| packet(0, number, 2048)));
    pair
}

#[test]
fn each_rule_does_what_it_says() {
    let ours = format!("action=drop nth=1 opcode=4 qp={QP}");
    let cases: [(&str, &[u32], u64); 8] = [
        ("action=drop nth=2", &[1, 3, 4, 5], 0),
        ("action=drop every=2", &[1, 3, 5], 0),
        ("action=corrupt every=2", &[1, 3, 5], 2),
        ("action=duplicate nth=3", &[1, 2, 3, 3, 4, 5], 0),
        ("action=delay every=2", &[1, 3, 5, 2, 4], 0),
        ("action=drop opcode=0x11", &[1, 2, 3, 4, 5], 0),
        ("action=drop qp=5", &[1, 2, 3, 4, 5], 0),
        (&ours, &[2, 3, 4, 5], 0),
    ];
    for cable in ["coding=on", "coding=off"] {
        for (rule, arrivals, errors) in cases {
            let mut pair = with_rule(cable, rule, 5);
            pair.settle();
            assert_eq!(pair.b.numbers(), arrivals, "{cable} {rule}");
            assert_eq!(pair.b.link.counters().crc_errors, errors, "{cable} {rule}");
        }
    }
}

#[test]
fn delayed_and_duplicated_packets_all_arrive_with_credit() {
    let mut pair = with_rule("", "action=delay delay=5ms", 100);
    pair.run_for(5 * MS - 1);
    assert!(pair.b.inbox.is_empty());
    pair.settle();
    assert_eq!(pair.b.numbers(), Vec::from_iter(1..=100));

    let mut pair = with_rule("", "action=duplicate", 300);
    pair.settle();
    assert_eq!(
        (pair.b.inbox.len(), pair.b.link.counters().buffer_overruns),
        (600, 0)
    );
}

#[test]
fn a_share_follows_its_seed() {
    let arrivals = |seed| {
        let mut pair = with_rule(
            "coding=off",
            &format!("action=drop share=0.25 seed={seed}"),
            2000,
        );
        pair.settle();
        pair.b.numbers()
    };
    assert!((1420..1580).contains(&arrivals(1).len()));
    assert_eq!(arrivals(1), arrivals(1));
    assert_ne!(arrivals(1), arrivals(2));
}

#[test]
fn rules_spare_qp0_are_limited_and_can_be_cleared() {
    let mut pair = with_rule("", "action=drop", 1);
    pair.a.outbox.push_back(packet(15, 15, 284));
    pair.settle();
    let faults = pair.a.link.faults_mut();
    while faults.add("action=drop".parse().unwrap()).is_ok() {}
    assert_eq!(faults.rules().count(), MAX_RULES);
    faults.clear();
    pair.a.outbox.push_back(packet(0, 2, 64));
    pair.settle();
    assert_eq!(pair.b.numbers(), [15, 2]);
}
