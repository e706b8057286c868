// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What the scheduler promises, on machines of 1 to 64 CPUs.

use crate::fabric::{Burst, Fabric, LONG};
use crate::machine::{Class, Machine, Program};
use rand::{rngs::SmallRng, seq::IndexedRandom, Rng, SeedableRng};
use softib_sched::Traffic;
use softib_time::Duration;

const CPUS: [usize; 6] = [1, 2, 3, 8, 24, 64];
const SECOND: Duration = Duration::from_millis(1000);

fn burst(from: usize, to: usize, traffic: Traffic) -> Burst {
    Burst {
        from,
        to,
        traffic,
        is_ack: false,
    }
}

fn process(burst: Burst, left: u64, depth: u64) -> Program {
    Program::Process {
        burst,
        left,
        posted: 0,
        depth,
        polls: true,
    }
}

fn completions(fabric: &Fabric, node: usize) -> u64 {
    fabric.nodes[node].completions.get()
}

/// Some processes never poll, so only workers and timers can finish what they leave behind.
#[test]
fn no_work_is_lost() {
    for seed in 0..2400 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let (switches, hcas) = (random.random_range(0..4), random.random_range(2..14));
        let (fabric, cpus) = (
            Fabric::new(switches, hcas),
            CPUS[seed as usize % CPUS.len()],
        );
        let mut machine = Machine::new(&fabric, cpus, seed);
        let mut goals = Vec::new();
        for hca in 0..hcas {
            let peer = (hca + random.random_range(1..hcas)) % hcas;
            let traffic = [Traffic::Light, Traffic::Bulk, Traffic::CodedBulk].choose(random);
            let (left, depth) = (
                random.random_range(0..40),
                *[1, 8, 64].choose(random).unwrap(),
            );
            let burst = burst(switches + hca, switches + peer, *traffic.unwrap());
            let program = Program::Process {
                burst,
                left,
                posted: 0,
                depth,
                polls: random.random(),
            };
            machine.spawn(random.random_range(0..cpus), Class::Normal, program);
            goals.push((burst.from, left));
        }
        machine.run_until(SECOND.scaled(20, 1), |_| {
            (goals.iter()).all(|&(node, goal)| completions(&fabric, node) == goal)
        });
    }
}

#[test]
fn a_small_message_crosses_switches_without_a_worker() {
    for cpus in CPUS {
        let fabric = Fabric::new(3, 2);
        let mut machine = Machine::new(&fabric, cpus, 0);
        machine.spawn(
            0,
            Class::Normal,
            process(burst(3, 4, Traffic::Light), 100, 1),
        );
        machine.run_until(SECOND, |_| completions(&fabric, 3) == 100);
        assert_eq!(machine.wakeups, 0);
    }
}

#[test]
fn only_a_coded_stream_takes_a_second_cpu() {
    let time = |cpus, traffic| {
        let fabric = Fabric::new(0, 2);
        let mut machine = Machine::new(&fabric, cpus, 0);
        machine.spawn(0, Class::Normal, process(burst(0, 1, traffic), 1000, 16));
        let time = machine.run_until(SECOND, |_| completions(&fabric, 0) == 1000);
        (time, machine.wakeups)
    };
    let both_ends = LONG.scaled(2000, 1);
    assert!(time(1, Traffic::CodedBulk).0 > both_ends);
    for cpus in &CPUS[1..] {
        assert!(time(*cpus, Traffic::CodedBulk).0 < both_ends.scaled(3, 4));
        let (time, wakeups) = time(*cpus, Traffic::Bulk);
        assert!(time > both_ends && wakeups < 1000 / 20, "{wakeups}");
    }
}

/// Once the hogs come, the stream's process never runs again, wherever it was.
#[test]
fn a_task_that_loses_its_cpu_takes_no_node_with_it() {
    for seed in 0..240 {
        let (switches, cpus) = (seed as usize / 120, CPUS[seed as usize % CPUS.len()]);
        let (fabric, [a, b]) = (Fabric::new(switches, 2), [switches, switches + 1]);
        let mut machine = Machine::new(&fabric, cpus, seed);
        machine.spawn(
            0,
            Class::Idle,
            process(burst(a, b, Traffic::CodedBulk), u64::MAX, 16),
        );
        let hogs_come = Duration::from_micros(500 + seed * 7);
        machine.run_until(SECOND, |machine| {
            machine.now().since(Default::default()) > hogs_come
        });
        (0..cpus).for_each(|cpu| machine.spawn(cpu, Class::Normal, Program::Hog));
        machine.spawn(
            cpus - 1,
            Class::Normal,
            process(burst(b, a, Traffic::Light), 20, 1),
        );
        machine.run_until(SECOND.scaled(1, 10), |_| completions(&fabric, b) == 20);
    }
}

/// With one CPU no worker can run, so the poller must do the timer's work. One that only watches its
/// memory needs a second CPU.
#[test]
fn a_real_time_task_does_not_starve_its_timer() {
    let cases = CPUS.map(|cpus| [(cpus, true), (cpus.max(2), false)]);
    for (cpus, polls) in cases.into_iter().flatten() {
        let (fabric, retry) = (Fabric::new(1, 2), burst(1, 2, Traffic::Light));
        let mut machine = Machine::new(&fabric, cpus, 0);
        let due = machine.now().plus(Duration::from_micros(640));
        fabric.nodes[1].delayed.set(Some((due, retry)));
        machine.set_timer(1, due, 0);
        let program = Program::Process {
            burst: retry,
            left: 0,
            posted: 0,
            depth: 1,
            polls,
        };
        machine.spawn(0, Class::RealTime, program);
        machine.run_until(Duration::from_millis(1), |_| completions(&fabric, 1) == 1);
    }
}
