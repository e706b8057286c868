// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The list of cells, in groups that share a table and a target.

use super::cell::Metric::{Bandwidth, Latency, Memory, Rate};
use super::cell::{Cell, Fabric, Metric};
use super::peer::Peer::{self, Rxe, Siw, Softib, Uncoded};

const BANDWIDTH: (Metric, u32) = (Bandwidth, 65536);
const RATE: (Metric, u32) = (Rate, 64);
const LATENCY: (Metric, u32) = (Latency, 64);
const USUAL: [(Metric, u32); 3] = [BANDWIDTH, RATE, LATENCY];

pub(super) struct Group {
    pub(super) name: &'static str,
    pub(super) note: &'static str,
    pub(super) cells: Vec<Cell>,
    pub(super) peers: Vec<Peer>,
    /// Whether each peer is compared with itself in the plain cell, and not with the rivals.
    pub(super) against_plain: bool,
    pub(super) rounds: u8,
    /// The ratio that one of our peers should reach.
    pub(super) target: fn(Metric, Peer) -> Option<f64>,
}

impl Group {
    fn new(name: &'static str, note: &'static str, cells: Vec<Cell>) -> Self {
        Self {
            name,
            note,
            cells,
            peers: vec![Softib, Uncoded, Rxe, Siw],
            against_plain: false,
            rounds: 3,
            target: |_, _| Some(1.0),
        }
    }

    pub(super) fn has_work(&self) -> bool {
        !self.cells.is_empty() && !self.peers.is_empty()
    }
}

fn rc(shapes: &[(Metric, u32)]) -> Vec<Cell> {
    let each = |&shape| ["send", "write", "read"].map(|it| Cell::perftest("RC", it, shape));
    shapes.iter().flat_map(each).collect()
}

fn writes(transport: &'static str, shapes: &[(Metric, u32)]) -> Vec<Cell> {
    let write = |&shape| Cell::perftest(transport, "write", shape);
    shapes.iter().map(write).collect()
}

fn on_cable(prefix: &str, cable: &'static str) -> Vec<Cell> {
    let cells = writes("RC", &USUAL).into_iter();
    Vec::from_iter(cells.map(|cell| Cell { cable, ..cell }.called(prefix)))
}

/// The groups that run in one guest.
pub(super) fn local() -> Vec<Group> {
    let sizes = [
        (Bandwidth, 32768),
        (Bandwidth, 1 << 20),
        (Rate, 256),
        (Latency, 256),
    ];
    let core = [rc(&USUAL), writes("RC", &sizes)].concat();
    let noisy = on_cable("ber", "--speed fdr --fec fire --ber 1e-6");
    let edr = on_cable("edr", "--speed edr --fec rs528 --ber 0");
    vec![
        Group {
            target: |metric, peer| match (metric, peer) {
                (Latency, Uncoded) => Some(3.0),
                (Latency, _) => Some(1.5),
                (_, Uncoded) => Some(8.0),
                _ => Some(2.0),
            },
            ..Group::new("core", "RC against the better of rxe and siw.", core)
        },
        Group {
            peers: vec![Softib, Uncoded],
            against_plain: true,
            target: |_, _| Some(0.9),
            ..Group::new("xrc", "XRC against plain RC.", writes("XRC", &USUAL))
        },
        Group {
            peers: vec![Softib],
            against_plain: true,
            target: |_, _| Some(0.9),
            ..Group::new("ber", "A bit-error rate of 1e-6 against none.", noisy)
        },
        Group {
            peers: vec![Softib, Rxe],
            ..Group::new("edr", "4X EDR with RS(528,514) against rxe.", edr)
        },
        Group {
            rounds: 1,
            ..Group::new(
                "wide",
                "Other shapes and clients, against the better of those that can do the job. \
                 IPoIB has no rival: rxe and siw run over IP, and do not carry it.",
                [wide_perftest(), wide_clients()].concat(),
            )
        },
    ]
}

fn wide_perftest() -> Vec<Cell> {
    let mut cells = writes("UC", &USUAL);
    cells.extend([(Bandwidth, 4096), RATE, LATENCY].map(|it| Cell::perftest("UD", "send", it)));
    cells.extend([(Rate, 8), (Latency, 8)].map(|it| Cell::perftest("RC", "atomic", it)));
    let events = |shape, options| {
        Cell::perftest("RC", "send", shape)
            .called("events")
            .with(options)
    };
    cells.extend([
        // perftest takes no duration with events.
        events(RATE, "--events --iters=20000 --noPeak"),
        events(LATENCY, "--events --iters=2000"),
    ]);
    cells.extend(writes("RC", &USUAL).into_iter().map(|cell| Cell {
        fabric: Fabric::Switch,
        ..cell.called("switch")
    }));
    cells
}

fn wide_clients() -> Vec<Cell> {
    let cell = Cell::command;
    let local = |name, command, metric, amount| {
        Cell::command(name, command, metric, amount).without(&[Uncoded])
    };
    let ipoib = |name, command, mtu| cell(name, command, Bandwidth, mtu).without(&[Rxe, Siw]);
    let pause =
        |name, command, amount| cell(name, command, Latency, amount).without(&[Uncoded, Rxe, Siw]);
    vec![
        cell("qps1-write-rate-64", "measure spread", Rate, 1),
        cell("qps100-write-rate-64", "measure spread", Rate, 100),
        cell("qps1000-write-rate-64", "measure spread", Rate, 1000),
        cell("sges6-write-bw-3072", "measure gather", Bandwidth, 6),
        cell("sges32-write-bw-16384", "measure gather", Bandwidth, 32).without(&[Siw]),
        local("register-4096", "measure register", Latency, 4096),
        local("register-1073741824", "measure register", Latency, 1 << 30),
        local("qp-create-rate", "measure create", Rate, 1000),
        cell("qp-connect-rate", "measure connect", Rate, 100),
        local("qp-memory", "measure memory", Memory, 400),
        cell(
            "nvme-read-rate-4096",
            "/rig/guest/bench randread",
            Rate,
            4096,
        ),
        cell(
            "nvme-write-bw-131072",
            "/rig/guest/bench write",
            Bandwidth,
            131072,
        ),
        cell("mpi-lat-64", "/rig/guest/bench mpi", Latency, 64),
        pause("pause-beside-nice0", "/rig/guest/bench beside", 0),
        pause("pause-beside-nice19", "/rig/guest/bench beside", 19),
        pause("pause-real-time-rnr", "/rig/guest/bench rnr", 200),
        ipoib("ipoib-datagram-bw", "/rig/guest/bench datagram", 2044),
        ipoib("ipoib-connected-bw", "/rig/guest/bench connected", 65520),
    ]
}

pub(super) fn between_guests() -> Group {
    // The rivals take milliseconds for a round trip.
    let cells = rc(&USUAL).into_iter().map(|cell| match cell.metric {
        Latency => cell.called("pci").with("--iters=200"),
        _ => cell.called("pci"),
    });
    let note = "RC between two guests, against the better of rxe and siw on virtio-net.";
    Group {
        rounds: 1,
        target: |_, _| None,
        ..Group::new("pci", note, cells.collect())
    }
}
