// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Timeouts in a subnet that is congested, and short of CPU.

use crate::client::*;
use crate::fabric::{MILLISECOND, SECOND};
use crate::simulation::setting;
use crate::subnet::*;
use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_abi::{Operation::*, QpState, WcStatus::*};
use softib_transport::Counter;

const AMPLE: Starvation = Starvation {
    turn: 20_000,
    stall: 0,
};
/// From host 1 to host 3, across the whole row, or to host 0 on its own switch.
const CROSS_TRAFFIC: Option<(usize, u16)> = Some((1, 4));
const LOCAL_TRAFFIC: Option<(usize, u16)> = Some((1, 1));

/// Many QPs read and write at once, both ways. Returns how many packets were resent or discarded.
fn crowd(seed: u64, drains: bool) -> u64 {
    let mut rng = SmallRng::seed_from_u64(seed);
    let starvation = Starvation {
        turn: 1 << rng.random_range(14..24),
        stall: rng.random_range(0..4) * SECOND / 2,
    };
    let mut machine = Machine::new(Subnet::new(), starvation, seed);
    (machine.drains, machine.flood) = (drains, CROSS_TRAFFIC.filter(|_| rng.random()));
    let fabric = &mut machine.fabric;
    let mut flows = Vec::from_iter((0..rng.random_range(1..200)).map(|_| {
        let (side, len) = (rng.random_range(0..2), 1 << rng.random_range(0..17));
        let (mut qp, _) = fabric.pair_on([side, 1 - side], Kind::Rc, usual());
        let (source, target) = fabric.regions(len);
        match side {
            0 => fabric.post(&mut qp, Write(target.at(0)), &[source.sge(0, len)]),
            _ => fabric.post(&mut qp, Read(source.at(0)), &[target.sge(0, len)]),
        }
        (qp, source, target)
    }));
    machine.run(|_| {
        flows.retain_mut(|(qp, source, target)| {
            let Some(status) = qp.sent.statuses().pop() else {
                return true;
            };
            assert!(
                !drains || (status == Success && source.buffer.all() == target.buffer.all()),
                "seed {seed}"
            );
            false
        });
        flows.is_empty()
    });
    let resent = [0, 1].map(|side| machine.fabric.count(side, Counter::Retransmissions));
    resent.into_iter().sum::<u64>() + machine.fabric.cable.discards()
}

#[test]
fn crowded_schedules_lose_and_repeat_nothing() {
    let (first, count) = (
        setting("SOFTIB_SEED", 0),
        setting("SOFTIB_SCHEDULES", 10_000).div_ceil(250),
    );
    for seed in first..first + count {
        assert_eq!(
            crowd(seed, true),
            0,
            "to replay: SOFTIB_SEED={seed} SOFTIB_SCHEDULES=1"
        );
    }
}

#[test]
fn the_same_crowds_time_out_by_the_wall_clock() {
    assert!((0..10).any(|seed| crowd(seed, false) != 0));
}

#[test]
fn a_dead_peer_is_reported_on_time_whatever_else_flows() {
    const NOMINAL: u64 = 8 * (4096 << 14);
    for (flood, limit) in [(None, NOMINAL * 11 / 10), (CROSS_TRAFFIC, NOMINAL * 2)] {
        let mut machine = Machine::new(Subnet::new(), AMPLE, 1);
        machine.flood = flood;
        let (mut a, b) = machine.fabric.pair(Kind::Rc);
        machine.fabric.modify(&b, to(QpState::Error));
        machine.fabric.post(&mut a, Send, &[]);
        let time = machine.run(|_| a.sent.statuses() == [RetryExceeded]);
        assert!(
            (NOMINAL..limit).contains(&time),
            "{} ms",
            time / MILLISECOND
        );
    }
}

#[test]
fn a_credit_loop_trips_the_lifetimes_whatever_else_flows() {
    for (flood, limit) in [(None, LIFETIME * 11 / 10), (LOCAL_TRAFFIC, 30 * LIFETIME)] {
        let mut subnet = Subnet::new();
        subnet.close_loop();
        subnet.fill(3, LOOPED, 100);
        let mut machine = Machine::new(
            subnet,
            Starvation {
                turn: 50_000,
                ..AMPLE
            },
            1,
        );
        machine.flood = flood;
        let time = machine.run(|fabric| fabric.cable.discards() != 0);
        assert!(
            (LIFETIME..limit).contains(&time),
            "{} ms",
            time / MILLISECOND
        );
    }
}
