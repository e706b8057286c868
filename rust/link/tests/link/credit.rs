// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_link::{blocks, Disposition};
use softib_wire::{Vl, MAX_PACKET_BYTES};

use crate::pair::{packet, Pair, MS};

/// A sender, and a receiver that holds packets as a switch does.
fn towards_a_switch(capacity: u16) -> Pair {
    let mut pair = Pair::trained("coding=off", capacity);
    pair.activate();
    pair.b.disposition = Disposition::Held;
    pair
}

fn release(pair: &mut Pair, count: usize) {
    for packet in pair.b.inbox.drain(..count) {
        pair.b.link.release(Vl::new(packet[0] >> 4), packet.len());
    }
}

#[test]
fn a_ping_pong_adds_no_burst_and_needs_no_timer() {
    for len in [20, 1024, MAX_PACKET_BYTES] {
        let mut pair = Pair::active("coding=off");
        let before = pair.a.bursts + pair.b.bursts;
        for number in 0..5000 {
            pair.a.outbox.push_back(packet(0, number, len));
            assert!(pair.run_for(0));
            pair.b.outbox.push_back(packet(0, number, len));
            assert!(pair.run_for(0));
        }
        assert_eq!(pair.a.bursts + pair.b.bursts - before, 10_000);
        assert!(pair.a.link.counters().xmit_flow_packets <= 10 + 20 * u64::from(blocks(len)));
    }
}

#[test]
fn a_one_way_stream_never_waits_for_a_timer() {
    let mut pair = Pair::active("");
    pair.a
        .outbox
        .extend((0..500).map(|number| packet(1, number, 4096)));
    assert!(pair.run_for(0));
    assert_eq!(pair.b.inbox.len(), 500);
}

#[test]
fn a_full_vl_stops_its_sender_and_no_other() {
    let mut pair = towards_a_switch(200);
    pair.a
        .outbox
        .extend((0..5).map(|number| packet(0, number, 4096)));
    assert!(!pair.run_for(10 * MS));
    pair.a.outbox.push_front(packet(1, 10, 4096));
    pair.a.outbox.push_front(packet(15, 15, 284));
    pair.exchange();
    assert_eq!(pair.b.numbers(), [0, 1, 2, 15, 10]);
    release(&mut pair, 5);
    assert!(pair.run_for(0));
    assert_eq!(pair.b.numbers(), [3, 4]);
    assert_eq!(pair.a.link.counters().xmit_wait, 10 * MS / 4);
}

#[test]
fn a_sender_without_credit_overruns_nothing() {
    let mut pair = towards_a_switch(200);
    pair.a.outbox.push_back(packet(0, 0, 4096));
    let burst = pair.a.transmit(0).unwrap();
    (0..5).for_each(|_| pair.b.receive(0, &burst));
    assert_eq!(
        (pair.b.inbox.len(), pair.b.link.counters().buffer_overruns),
        (3, 2)
    );
}

#[test]
fn loss_neither_overruns_nor_wedges_nor_leaks() {
    for seed in 0..100 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let capacity = [66, 130, 512, 2048][seed as usize % 4];
        let mut pair = towards_a_switch(capacity);
        // Noise that never strikes, but for which the link is ready.
        pair.set("coding=on ber=1e-15");
        let (mut coin, loss) = (rng.clone(), rng.random_range(0.0..0.7));
        pair.lose = Box::new(move || coin.random_bool(loss));
        let any = |number| {
            packet(
                rng.random_range(0..2),
                number,
                4 * rng.random_range(5..1040),
            )
        };
        pair.a.outbox.extend((0..400).map(any));
        while !pair.a.outbox.is_empty() {
            assert!(pair.now < 60_000 * MS, "seed {seed} is wedged");
            let count = rng.random_range(0..=pair.b.inbox.len());
            release(&mut pair, count);
            pair.run_for(MS);
        }
        pair.lose = Box::new(|| false);
        let count = pair.b.inbox.len();
        release(&mut pair, count);
        // The whole buffer can be filled again, up to the room that a largest packet needs.
        pair.a
            .outbox
            .extend((0..3000).map(|number| packet(0, number, 20)));
        pair.run_for(10 * MS);
        assert_eq!(
            pair.b.inbox.len(),
            usize::from(capacity - blocks(MAX_PACKET_BYTES) + 1)
        );
        assert_eq!(pair.b.link.counters().buffer_overruns, 0, "seed {seed}");
    }
}
