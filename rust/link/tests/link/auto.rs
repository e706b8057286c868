// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `coding=auto` against `coding=on`.

use rand::{rngs::SmallRng, seq::IndexedRandom, Rng, SeedableRng};
use softib_link::capture::Tap;

use crate::pair::*;

const MODES: [&str; 5] = [
    "speed=qdr",
    "speed=fdr fec=none",
    "speed=fdr fec=fire",
    "speed=edr fec=rs528",
    "speed=edr fec=rs271",
];

/// A change to a running cable.
fn impairment(rng: &mut SmallRng) -> String {
    match rng.random_range(0..12) {
        0 => format!("skew=0,{}", rng.random_range(0..200)),
        1 => "dead=3".into(),
        2..5 => "skew=0 dead=none".into(),
        _ => format!(
            "ber={} burst={} lane={} seed={}",
            ["0", "1e-7", "1e-6", "4e-6", "2e-5", "1e-3"]
                .choose(rng)
                .unwrap(),
            [1, 1, 11, 64].choose(rng).unwrap(),
            ["all", "all", "0", "1,5"].choose(rng).unwrap(),
            rng.random::<u32>(),
        ),
    }
}

/// The pair after the traffic and trouble that `seed` chooses.
fn run(seed: u64, coding: &str) -> Pair {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let (mode, width) = (
        MODES.choose(rng).unwrap(),
        [1, 4, 8, 12].choose(rng).unwrap(),
    );
    let mut pair = Pair::active(&format!("{mode} width={width} coding={coding}"));
    if rng.random_ratio(1, 8) {
        pair.a
            .link
            .faults_mut()
            .add("action=corrupt every=7".parse().unwrap())
            .unwrap();
    }
    for round in 0..40 {
        if round % 8 == 0 {
            pair.set(&impairment(rng));
        }
        for port in [&mut pair.a, &mut pair.b] {
            let longest = *[6, 40, 1030].choose(rng).unwrap();
            for number in 0..rng.random_range(0..12) {
                let (vl, words) = (
                    *[0, 0, 1, 15].choose(rng).unwrap(),
                    rng.random_range(5..=longest),
                );
                port.outbox
                    .push_back(packet(vl, round * 100 + number, 4 * words));
            }
        }
        pair.run_for(20 * MS);
        if pair.states() == [softib_wire::PortState::Init; 2] {
            pair.activate();
        }
    }
    pair
}

#[test]
fn auto_delivers_and_counts_as_on_does() {
    let (mut spared, mut damaged_too) = (0, 0);
    for seed in 0..1000 {
        let [on, auto] = ["on", "auto"].map(|coding| run(seed, coding));
        for (on, auto) in [(&on.a, &auto.a), (&on.b, &auto.b)] {
            assert!(on.inbox == auto.inbox, "seed {seed}");
            assert_eq!(on.link.counters(), auto.link.counters(), "seed {seed}");
            assert_eq!(
                on.link.phy_counters(),
                auto.link.phy_counters(),
                "seed {seed}"
            );
            assert_eq!((on.bursts, on.uncoded_bursts), (auto.bursts, 0));
        }
        let is_spared = auto.a.uncoded_bursts != 0;
        spared += u32::from(is_spared);
        damaged_too += u32::from(is_spared && auto.b.link.counters().rcv_errors != 0);
    }
    assert!(spared > 750 && damaged_too > 250, "{spared}, {damaged_too}");
}

#[test]
fn auto_codes_only_what_is_watched_or_impaired() {
    let lane = || {
        Some(Fifo {
            tap: Tap::Lane(0),
            capacity: 1 << 20,
            bytes: Vec::new(),
        })
    };
    for (words, capture, is_coded) in [
        ("", None, false),
        ("ber=1e-12", None, false),
        ("ber=1e-4", None, true),
        ("skew=0,9", None, true),
        ("dead=3", None, true),
        ("", lane(), true),
    ] {
        let mut pair = Pair::active(&format!("coding=auto {words}"));
        (pair.a.capture, pair.a.uncoded_bursts) = (capture, 0);
        pair.a.outbox.push_back(packet(0, 1, 64));
        pair.settle();
        assert_eq!(
            (pair.b.numbers(), pair.a.uncoded_bursts == 0),
            (vec![1], is_coded),
            "{words}"
        );
    }
}
