// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Rings and packets that no correct client or peer makes reach no memory that they have no key to.

use crate::client::*;
use crate::fabric::{Fabric, MILLISECOND};
use crate::host::Event;
use crate::victim::Victim;
use rand::{rngs::SmallRng, seq::IndexedRandom, Rng, SeedableRng};
use softib_abi::{GlobalRoute, Operation::*, QpState, WcStatus};
use softib_transport::{Failure, Fault, QpEvent, SrqEvent};
use std::sync::atomic::Ordering::Relaxed;

/// A value close to `old`, or at an edge, or anything.
fn mutate(rng: &mut SmallRng, old: u64) -> u64 {
    match rng.random_range(0..5) {
        0 => rng.random(),
        1 => u64::MAX << rng.random_range(0..64),
        2 => old ^ (1 << rng.random_range(0..64)),
        _ => old.wrapping_add(rng.random_range(1..4) << (8 * rng.random_range(0..8))),
    }
}

#[test]
fn rubbish_in_rings() {
    for seed in 0..1500 {
        let (mut rng, mut victim) = (SmallRng::seed_from_u64(seed), Victim::new());
        for _ in 0..12 {
            for _ in 0..8 {
                let qp = victim.qps.choose(&mut rng).unwrap();
                let rings = [
                    &qp.words[0],
                    &qp.words[0],
                    &qp.words[1],
                    &qp.sent.words,
                    &victim.srq.words,
                ];
                // The header and the first few entries are the words in use.
                let word = rings.choose(&mut rng).unwrap()[..200]
                    .choose(&mut rng)
                    .unwrap();
                word.store(mutate(&mut rng, word.load(Relaxed)), Relaxed);
                victim.fabric.adapter(qp.side).doorbell(qp.id);
            }
            victim.fabric.turn(rng.random_range(0..2));
        }
        victim.check();
    }
}

#[test]
fn rubbish_in_packets() {
    let mut sample = Victim::new();
    sample.fabric.run();
    for seed in 0..1500 {
        let (mut rng, mut victim) = (SmallRng::seed_from_u64(seed), Victim::new());
        for original in &sample.fabric.cable.trace {
            let mut packet = original.clone();
            if rng.random_ratio(1, 4) {
                let at = rng.random_range(0..packet.len().min(56));
                packet[at] = mutate(&mut rng, packet[at].into()) as u8;
            }
            if rng.random_ratio(1, 50) {
                packet.truncate(rng.random_range(0..packet.len()));
            }
            for node in &mut victim.fabric.nodes {
                node.adapter
                    .receive(victim.fabric.now, &mut node.ports[0], &packet);
            }
            // The requests go out, so that responses have something to answer.
            victim.fabric.turn(0);
        }
        victim.check();
    }
}

#[test]
fn a_wild_position_is_fatal() {
    let Victim {
        mut fabric,
        qps,
        srq,
        ..
    } = Victim::new();
    qps[0].words[0][0].store(1000, Relaxed);
    srq.words[0].store(1000, Relaxed);
    fabric.run_for(MILLISECOND);
    assert_eq!(
        qps[0].log.take(),
        [
            Event::Failed(Failure::CorruptRing),
            Event::Qp(QpEvent::Fatal)
        ]
    );
    assert_eq!(srq.log.take(), [Event::Srq(SrqEvent::Error)]);
    assert_eq!(
        [&qps[0], &qps[3]].map(|qp| fabric.state(qp)),
        [QpState::Error; 2]
    );
}

#[test]
fn memory_that_fails_is_an_error_and_sends_nothing() {
    let mut fabric = Fabric::new();
    let ((mut a, _b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(8));
    source.buffer.fault.set(Some(Fault::Failed));
    assert_eq!(
        fabric.perform(&mut a, Write(target.at(0)), &[source.sge(0, 8)]),
        WcStatus::LocalProtection
    );
    assert!(fabric.cable.trace.is_empty());
}

#[test]
fn no_byte_of_a_packet_is_left_over_from_its_buffer() {
    let [zeros, ones] = [0, 0xff].map(|stale| {
        let mut victim = Victim::new();
        victim.fabric.cable.stale = stale;
        let [local, remote] = &victim.regions;
        let (reader, read) = (&mut victim.qps[0], Read(remote.at(0)));
        victim.fabric.post(reader, read, &[local.sge(0, 5)]);
        // Each amount of pad, on each transport, and with a GRH.
        for (length, qp) in (0..).zip(victim.qps.iter_mut().step_by(2)) {
            if let Some(destination) = &mut qp.destination {
                destination.address.grh = Some(GlobalRoute::default());
            }
            victim.fabric.post(qp, Send, &[local.sge(0, length)]);
        }
        victim.fabric.run();
        victim.fabric.cable.trace
    });
    assert!(zeros.len() > 20 && zeros == ones);
}
