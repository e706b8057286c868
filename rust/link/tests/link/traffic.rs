// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_link::{Icrc, Trailer};
use softib_phy::{
    rs::{Code, Codeword, CORRECTABLE},
    Fec, Mode,
};
use softib_simd::{Unit, Vector};
use softib_wire::{PortState, MAX_PACKET_BYTES, MIN_PACKET_BYTES};

use crate::pair::{number, packet, Pair, Port, MS};

fn mixed_packets(count: u32) -> Vec<Vec<u8>> {
    let mut rng = SmallRng::seed_from_u64(count.into());
    let each = |number: u32| {
        let len = match number % 4 {
            0 => MAX_PACKET_BYTES,
            1 => MIN_PACKET_BYTES,
            _ => rng.random_range(MIN_PACKET_BYTES..MAX_PACKET_BYTES) & !3,
        };
        packet([0, 1, 2, 3, 15][number as usize % 5], number, len)
    };
    (0..count).map(each).collect()
}

fn assert_intact_and_in_order(port: &Port, sent: &[Vec<u8>], cable: &str) {
    assert!(port.numbers().is_sorted_by(|a, b| a < b), "{cable}");
    assert!(
        port.inbox
            .iter()
            .all(|it| sent.get(number(it) as usize) == Some(it)),
        "{cable}"
    );
}

#[test]
fn every_mode_carries_everything_on_a_clean_cable() {
    let packets = mixed_packets(40);
    for cable in Mode::all().flat_map(|mode| ["on", "off"].map(|it| format!("{mode} coding={it}")))
    {
        let mut pair = Pair::active(&cable);
        pair.a.outbox.extend(packets.clone());
        pair.b.outbox.extend(packets.clone());
        assert!(pair.run_for(0), "{cable}");
        for port in [&pair.a, &pair.b] {
            assert!(cable.starts_with(&port.link.mode().unwrap().to_string()));
            assert!(port.inbox == packets, "{cable}");
            let counters = port.link.counters();
            assert_eq!(
                (counters.rcv_errors, counters.symbol_errors),
                (0, 0),
                "{cable}"
            );
            assert_eq!(
                (counters.rcv_packets, counters.rcv_data),
                (40, counters.xmit_data)
            );
        }
    }
}

#[test]
fn every_mode_delivers_only_intact_packets_on_a_noisy_cable() {
    let packets = mixed_packets(100);
    for mode in Mode::all() {
        let cable = format!("{mode} ber=1e-5 seed=3 skew=5,0,300,64");
        let mut pair = Pair::active(&cable);
        pair.a.outbox.extend(packets.clone());
        pair.b.outbox.extend(packets.clone());
        pair.settle();
        for port in [&pair.a, &pair.b] {
            assert_intact_and_in_order(port, &packets, &cable);
            let (arrived, counters) = (port.inbox.len(), port.link.counters());
            if mode.fec() == Fec::None {
                assert!(
                    (60..100).contains(&arrived) && counters.rcv_errors > 0,
                    "{cable}"
                );
            } else {
                assert!(arrived >= 97 && counters.corrected_blocks > 0, "{cable}");
            }
        }
    }
}

#[test]
fn each_direction_has_its_own_errors_and_a_seed_repeats_them() {
    let arrivals = |seed| {
        let mut pair = Pair::active(&format!("fec=none ber=1e-5 seed={seed}"));
        pair.a.outbox.extend(mixed_packets(100));
        pair.b.outbox.extend(mixed_packets(100));
        pair.settle();
        [pair.a.numbers(), pair.b.numbers()]
    };
    let first = arrivals(1);
    assert_ne!(first[0], first[1]);
    assert_eq!(first, arrivals(1));
    assert_ne!(first, arrivals(2));
}

/// The decoder drops the frames of blocks that it knows to be bad, so with FEC a CRC error is a
/// miscorrection.
#[test]
fn the_crcs_catch_what_fec_miscorrects() {
    let cable = "width=1 fec=fire";
    let mut pair = Pair::active(cable);
    pair.set("ber=3e-4");
    let packets: Vec<_> = (0..200_000).map(|number| packet(15, number, 236)).collect();
    pair.b.outbox.extend(packets.clone());
    pair.settle();
    assert_intact_and_in_order(&pair.a, &packets, cable);
    let counters = pair.a.link.counters();
    // The Fire code miscorrects about one in 20 of the blocks that have two separate errors.
    let plausible = 500..counters.uncorrectable_blocks / 20;
    assert!(
        plausible.contains(&counters.crc_errors) && counters.rcv_packets > 100_000,
        "{counters:?}"
    );
}

/// Noise would take 500,000 failed codewords to cause one of these, so the errors are chosen: 8 of
/// the 15 symbols of a lightest codeword, to which the decoder adds the other 7.
#[test]
fn the_crcs_catch_what_reed_solomon_miscorrects() {
    const BURST_HEADER_BYTES: usize = 8;
    for (fec, code) in [("rs528", Code::Rs528), ("rs271", Code::Rs271)] {
        let mut pair = Pair::active(&format!("width=1 fec={fec}"));
        for value in 1..1024 {
            let mut errors = Codeword::default();
            errors.set_symbol(100 + usize::from(value) % 100, value);
            code.encode(Vector::SCALAR, &mut errors);
            pair.a.outbox.push_back(packet(15, 0, 280));
            let mut burst = pair.a.transmit(pair.now).unwrap();
            for bit in 0..10 * (code.symbols() - CORRECTABLE) {
                let flip = u8::from((errors.symbol(bit / 10) >> (bit % 10)) & 1 == 1);
                burst[BURST_HEADER_BYTES + bit / 8] ^= flip << (bit % 8);
            }
            pair.b.receive(pair.now, &burst);
        }
        let counters = pair.b.link.counters();
        assert_eq!((counters.corrected_blocks, pair.b.inbox.len()), (1023, 0));
        // The decoder itself notices those that spoil the first bit of a 257-bit block.
        assert!(counters.crc_errors > 900, "{fec}: {counters:?}");
    }
}

#[test]
fn a_forwarded_icrc_is_sent_untouched() {
    let mut pair = Pair::active("");
    let on_another_vl = Trailer::of(Unit::SCALAR, &packet(3, 0, 64)).icrc();
    for icrc in [on_another_vl, Icrc(on_another_vl.0 ^ 1)] {
        pair.a.icrc = Some(icrc);
        pair.a.outbox.push_back(packet(0, 0, 64));
        pair.settle();
    }
    assert_eq!(
        (pair.b.inbox.len(), pair.b.link.counters().crc_errors),
        (1, 1)
    );
}

#[test]
fn rubbish_never_panics_and_the_link_comes_back() {
    let mut rng = SmallRng::seed_from_u64(5);
    let packets = mixed_packets(4);
    for cable in [
        "coding=off",
        "fec=fire",
        "fec=none",
        "speed=edr",
        "speed=sdr width=12",
    ] {
        let mut pair = Pair::active(cable);
        for _ in 0..300 {
            pair.a.outbox.extend(packets.clone());
            let mut burst = pair.a.transmit(pair.now).unwrap_or(vec![0; 64]);
            let start = rng.random_range(0..burst.len()) >> rng.random_range(0..14);
            let end = burst.len().min(start + (1 << rng.random_range(0..14)));
            rng.fill(&mut burst[start..end]);
            burst.truncate(rng.random_range(0..4 * burst.len()));
            pair.b.receive(pair.now, &burst);
            pair.run_for(50 * MS);
        }
        pair.settle();
        assert!(
            pair.states().iter().all(|&state| state != PortState::Down),
            "{cable}"
        );
        assert!(pair.b.link.counters().rcv_errors > 0, "{cable}");
        pair.b.inbox.clear();
        pair.a.outbox.push_back(packet(15, 7, 284));
        pair.settle();
        assert_eq!(pair.b.numbers(), [7], "{cable}");
    }
}
