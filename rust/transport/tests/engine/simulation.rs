// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Seeded schedules of traffic and trouble, checked against a model.
//!
//! `SOFTIB_SCHEDULES` is how many to run, and `SOFTIB_SEED` the seed of the first. Each later
//! schedule has the next seed.

mod flow;
pub(crate) mod link;

use crate::cable::{Cable, Fate};
use crate::client::*;
use crate::fabric::Fabric;
use flow::{Flow, Promise};
use link::LinkEnd;
use rand::{rngs::SmallRng, seq::IndexedRandom, Rng, SeedableRng};
use softib_abi::QpState;
use softib_transport::{Counter, Fault, Modify};
use softib_wire::{Mtu, PortState, Psn};
use std::panic::catch_unwind;

/// How much goes wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Weather {
    /// Nothing, so all arrives and nothing is repeated.
    Calm,
    /// Less than the retries make up for.
    Rough,
    /// Enough that connections may break.
    Stormy,
}

struct Connection {
    qps: [Qp; 2],
    /// From the first QP to the second, and perhaps back.
    flows: Vec<Flow>,
}

struct Schedule<C> {
    rng: SmallRng,
    weather: Weather,
    fabric: Fabric<C>,
    connections: Vec<Connection>,
    /// How many more outages the retries can be relied on to bridge.
    outages: u32,
}

pub(crate) fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| {
        text.trim()
            .parse()
            .unwrap_or_else(|_| panic!("{name} is {text:?}, but must be a whole number"))
    })
}

#[test]
fn schedules_match_the_model() {
    let (first, count) = (
        setting("SOFTIB_SEED", 0),
        setting("SOFTIB_SCHEDULES", 10_000),
    );
    let (mut broken, mut repeated) = (0, 0);
    for seed in (0..count).map(|index| first.wrapping_add(index)) {
        let outcome = catch_unwind(|| run(seed))
            .unwrap_or_else(|_| panic!("to replay: SOFTIB_SEED={seed} SOFTIB_SCHEDULES=1"));
        broken += u64::from(outcome.broken);
        repeated += u64::from(outcome.repeated);
    }
    println!("{count} schedules: {repeated} had retransmissions, {broken} broke a connection");
    if count >= 1000 {
        assert!(repeated > count / 4 && (count / 100..count / 4).contains(&broken));
    }
}

struct Outcome {
    broken: bool,
    repeated: bool,
}

fn run(seed: u64) -> Outcome {
    let mut rng = SmallRng::seed_from_u64(seed);
    match rng.random_ratio(1, 10) {
        true => over_link(rng),
        false => over_packets(rng),
    }
}

fn over_link(mut rng: SmallRng) -> Outcome {
    let mode = [
        "speed=fdr fec=fire",
        "speed=fdr fec=none",
        "speed=edr",
        "speed=qdr",
        "coding=auto",
        "coding=off",
    ]
    .choose(&mut rng)
    .unwrap();
    let mut fabric = Fabric::with(LinkEnd::cable(mode.parse().unwrap()));
    fabric.run();
    let weather = *[Weather::Calm, Weather::Stormy, Weather::Stormy]
        .choose(&mut rng)
        .unwrap();
    if weather == Weather::Stormy && *mode != "coding=off" {
        let (exponent, seed) = (rng.random_range(4..=6), rng.random::<u32>());
        for end in &mut fabric.cable {
            end.set(fabric.now, &format!("ber=1e-{exponent} seed={seed}"));
        }
    }
    Schedule::new(rng, weather, fabric).run()
}

fn over_packets(mut rng: SmallRng) -> Outcome {
    let weather = *[
        Weather::Calm,
        Weather::Rough,
        Weather::Rough,
        Weather::Stormy,
        Weather::Stormy,
    ]
    .choose(&mut rng)
    .unwrap();
    let mut fabric = Fabric::new();
    fabric.cable.room = rng.random_range(1..20);
    let mut dice = SmallRng::from_rng(&mut rng);
    let (mut faults, odds) = match weather {
        Weather::Calm => (0, 1),
        Weather::Rough => (3, 10),
        Weather::Stormy => (u32::MAX, rng.random_range(2..20)),
    };
    fabric.cable.fate = Box::new(move |_| {
        if faults == 0 || !dice.random_ratio(1, odds) {
            return Fate::Pass;
        }
        faults -= 1;
        // To the transport, a corrupt packet is one that the link has dropped.
        let delay = duration(&mut dice);
        *[
            Fate::Drop,
            Fate::Drop,
            Fate::Duplicate(delay),
            Fate::Delay(delay),
        ]
        .choose(&mut dice)
        .unwrap()
    });
    Schedule::new(rng, weather, fabric).run()
}

/// From a microsecond to twice the ACK timeout.
fn duration(rng: &mut SmallRng) -> u64 {
    1 << rng.random_range(10..=27)
}

impl<C: Cable> Schedule<C> {
    fn new(rng: SmallRng, weather: Weather, fabric: Fabric<C>) -> Self {
        let mut schedule = Self {
            rng,
            weather,
            fabric,
            connections: Vec::new(),
            outages: 1,
        };
        for _ in 0..schedule.rng.random_range(1..=3) {
            schedule.connect();
        }
        schedule
    }

    fn connect(&mut self) {
        let rng = &mut self.rng;
        let kind = *[
            Kind::Rc,
            Kind::Rc,
            Kind::XrcInitiator,
            Kind::XrcInitiator,
            Kind::Uc,
            Kind::Ud,
        ]
        .choose(rng)
        .unwrap();
        let sides = *[[0, 1], [0, 1], [1, 0], [1, 0], [0, 0]]
            .choose(rng)
            .unwrap();
        let psn = Some(Psn::new(
            [rng.random(), rng.random_range(0xff_ffe0..=0xff_ffff)][rng.random_range(0..2)],
        ));
        let depth = Some(*[1, 2, 16].choose(rng).unwrap());
        let attributes = Modify {
            mtu: Mtu::from_code(rng.random_range(1..=3)),
            rq_psn: psn,
            sq_psn: psn,
            max_rd_atomic: depth,
            max_dest_rd_atomic: depth,
            min_rnr_timer: Some(rng.random_range(1..24)),
            ..usual()
        };
        let (mut a, mut b) = self.fabric.pair_on(sides, kind, attributes);
        let mut flows = vec![Flow::new(&mut self.fabric, rng, kind, [&mut a, &mut b])];
        if kind != Kind::XrcInitiator && rng.random() {
            flows.push(Flow::new(&mut self.fabric, rng, kind, [&mut b, &mut a]));
        }
        self.connections.push(Connection { qps: [a, b], flows });
    }

    fn run(mut self) -> Outcome {
        for _ in 0..self.rng.random_range(4..40) {
            match self.rng.random_range(0..16) {
                0..9 => self.post(),
                9..11 => drop(self.fabric.turn(self.rng.random_range(0..2))),
                11..14 => self.pass_time(),
                _ if self.weather != Weather::Calm => self.disturb(),
                _ => {}
            }
        }
        for index in 0..self.connections.len() {
            self.each_flow(index, |flow, fabric, _, [_, to]| {
                flow.post_receives(fabric, to)
            });
        }
        self.fabric.run();

        let promise = match self.weather {
            Weather::Calm => Promise::All,
            Weather::Rough => Promise::Reliable,
            Weather::Stormy => Promise::Integrity,
        };
        let mut broken = false;
        for index in 0..self.connections.len() {
            self.each_flow(index, |flow, fabric, _, qps| {
                broken |= !flow.check(fabric, qps, promise)
            });
        }
        let repeated = (0..2).any(|side| self.fabric.count(side, Counter::Retransmissions) != 0);
        assert!(!repeated || self.weather != Weather::Calm);
        Outcome { broken, repeated }
    }

    fn each_flow(
        &mut self,
        index: usize,
        mut act: impl FnMut(&mut Flow, &mut Fabric<C>, &mut SmallRng, [&mut Qp; 2]),
    ) {
        let Connection { qps, flows } = &mut self.connections[index];
        for (direction, flow) in flows.iter_mut().enumerate() {
            let mut ends = qps.each_mut();
            ends.rotate_left(direction);
            act(flow, &mut self.fabric, &mut self.rng, ends);
        }
    }

    fn post(&mut self) {
        let (index, calm) = (
            self.rng.random_range(0..self.connections.len()),
            self.weather == Weather::Calm,
        );
        self.each_flow(index, |flow, fabric, rng, [from, to]| {
            flow.post(fabric, rng, from);
            if calm || rng.random() {
                flow.post_receives(fabric, to);
            }
        });
    }

    fn pass_time(&mut self) {
        self.fabric.run_for(duration(&mut self.rng));
    }

    fn disturb(&mut self) {
        let stormy = self.weather == Weather::Stormy;
        let index = self.rng.random_range(0..self.connections.len());
        let end = self.rng.random_range(0..2);
        let (side, id) = (
            self.connections[index].qps[end].side,
            self.connections[index].qps[end].id,
        );
        let change =
            |fabric: &mut Fabric<C>, state| fabric.adapter(side).modify_qp(id, &to(state)).is_ok();
        match self.rng.random_range(0..8) {
            0..2 => {
                change(&mut self.fabric, QpState::Sqd);
                self.post();
                self.pass_time();
                change(&mut self.fabric, QpState::Rts);
            }
            2 if stormy => drop(change(&mut self.fabric, QpState::Error)),
            _ if !stormy && self.outages == 0 => {}
            3..6 => self.page_out(index, end),
            _ => {
                self.outages = 0;
                self.fabric.nodes[side].ports[0].state = PortState::Down;
                self.post();
                self.fabric
                    .run_for(duration(&mut self.rng) * if stormy { 30 } else { 1 });
                self.fabric.nodes[side].ports[0].state = PortState::Active;
            }
        }
    }

    /// Pages out one end's memory for a while.
    fn page_out(&mut self, index: usize, end: usize) {
        self.outages = 0;
        let faults = self.connections[index].flows[0]
            .memory(end)
            .map(|buffer| buffer.fault.clone());
        faults
            .iter()
            .for_each(|fault| fault.set(Some(Fault::Absent { failed: false })));
        self.post();
        self.pass_time();
        faults.iter().for_each(|fault| fault.set(None));
        (0..2).for_each(|side| self.fabric.adapter(side).resume());
    }
}
