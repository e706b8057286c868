// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Two whole adapters and their coded cable, from send ring to completion, on a thread each.

#[allow(dead_code)]
#[path = "../tests/engine"]
mod engine {
    pub(crate) mod cable;
    pub(crate) mod client;
    pub(crate) mod fabric;
    pub(crate) mod host;
    #[path = "simulation/link.rs"]
    pub(crate) mod link;
}

use criterion::{Criterion, Throughput};
use engine::client::{pattern, usual, Kind, Mr, Qp};
use engine::{cable, fabric, fabric::Fabric, host, link::LinkEnd};
use softib_abi::{Operation, WcStatus};
use softib_simd::{Level, Vector};
use softib_transport::Modify;
use softib_wire::{Mtu, PortState};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{thread, time::Duration};

const MESSAGE_BYTES: usize = 64 << 10;
const IN_FLIGHT: usize = 32;

/// An adapter cannot change threads. So each thread makes the same pair, and runs one side of it.
fn pair(cable: LinkEnd) -> (Fabric<LinkEnd>, Qp, (Mr, Mr)) {
    let mut fabric = Fabric::with(cable);
    let attributes = Modify {
        mtu: Some(Mtu::Bytes4096),
        ..usual()
    };
    let (requester, _) = fabric.pair_on([0, 1], Kind::Rc, attributes);
    let regions = fabric.regions(MESSAGE_BYTES);
    (fabric, requester, regions)
}

fn writes(criterion: &mut Criterion, name: &str, settings: &str, vector: Vector<'static>) {
    let [mut near, mut far] = LinkEnd::cable(settings.parse().unwrap());
    (near.unit, far.unit) = (vector.into(), vector.into());
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let (mut fabric, _, (_, target)) = pair(far);
            while !is_over.load(Relaxed) {
                fabric.turn(1);
            }
            assert!(target.buffer.all() == pattern(MESSAGE_BYTES));
        });
        let (mut fabric, mut qp, (source, target)) = pair(near);
        while fabric.cable.link.state() != PortState::Active {
            fabric.turn(0);
        }
        let mut under_way = 0;
        let mut complete_one = || loop {
            for _ in std::mem::replace(&mut under_way, IN_FLIGHT)..IN_FLIGHT {
                fabric.post(
                    &mut qp,
                    Operation::Write(target.at(0)),
                    &[source.sge(0, MESSAGE_BYTES)],
                );
            }
            if let Some(completion) = qp.sent.ring.poll() {
                under_way -= 1;
                return assert_eq!(completion.status, WcStatus::Success);
            }
            fabric.turn(0);
        };
        complete_one();
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(8 * MESSAGE_BYTES as u64));
        group.bench_function(vector.level().name(), |it| it.iter(&mut complete_one));
        is_over.store(true, Relaxed);
    });
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .nresamples(2000)
        .configure_from_args();
    for (name, settings) in [
        ("adapters-fdr-fire", "speed=fdr"),
        ("adapters-edr-rs528", "speed=edr"),
    ] {
        for vector in Vector::available().filter(|it| it.level() != Level::Pclmul) {
            writes(&mut criterion, name, settings, vector);
        }
    }
    criterion.final_summary();
}
