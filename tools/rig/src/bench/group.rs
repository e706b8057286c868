// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The list of cells, in groups that share a table.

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
        Group::new("core", "RC against the better of rxe and siw.", core),
        Group::new("shapes", "Other uses of one cable, against the better of rxe and siw.", shapes()),
        Group {
            peers: vec![Softib, Uncoded],
            against_plain: true,
            ..Group::new("xrc", "XRC against plain RC.", writes("XRC", &USUAL))
        },
        Group {
            peers: vec![Softib],
            against_plain: true,
            ..Group::new("ber", "A bit-error rate of 1e-6 against none.", noisy)
        },
        Group {
            peers: vec![Softib, Rxe, Siw],
            ..Group::new("edr", "4X EDR with RS(528,514) against the better of rxe and siw.", edr)
        },
        Group::new(
            "wide",
            "Other transports and clients, against the better of those that can do the job. \
             IPoIB has no rival: rxe and siw run over IP, and do not carry it.",
            [wide_perftest(), wide_clients()].concat(),
        ),
        Group {
            peers: vec![Softib, Rxe, Siw],
            ..Group::new("switches", "RC through switches, with coding=auto unless the name has `coded`, against the better of rxe and siw with none.", switches())
        },
        Group {
            peers: vec![Softib],
            against_plain: true,
            ..Group::new("crowds", "20,000 QPs against 1,000, on a coded cable. 63 senders to one HCA against one, in a fat tree with coding=auto.", crowds())
        },
    ]
}

fn shapes() -> Vec<Cell> {
    let write = |prefix, options| {
        Cell::perftest("RC", "write", (Bandwidth, 98304))
            .called(prefix)
            .with(options)
    };
    let cell = Cell::command;
    vec![
        write("duplex", "--duration=1 --bidirectional"),
        write("serial", "--duration=1 --tx-depth=1"),
        Cell::perftest("RC", "send", (Latency, 24576)).with("--iters=500"),
        cell("qps48-write-rate-64", "measure spread", Rate, 48),
        cell("qps700-write-rate-64", "measure spread", Rate, 700),
        cell("qp-create-rate", "measure create", Rate, 1000).without(&[Uncoded]),
        cell("qp-connect-rate", "measure connect", Rate, 100),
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
    ]
}

fn switches() -> Vec<Cell> {
    let long = (Bandwidth, 196608);
    let jobs = [("write", long), ("read", long), ("write", (Latency, 32))];
    let through = |prefix, fabric, jobs: &[_]| {
        let cells = jobs
            .iter()
            .map(|&(operation, shape)| Cell::perftest("RC", operation, shape));
        Vec::from_iter(cells.map(|cell| Cell { fabric, ..cell }.called(prefix)))
    };
    [
        through("switch1", Fabric::Row(1, "auto"), &jobs),
        through("switch3", Fabric::Row(3, "auto"), &jobs),
        through("switch3_coded", Fabric::Row(3, "on"), &jobs[..1]),
    ]
    .concat()
}

fn crowds() -> Vec<Cell> {
    let crowd = |name, command, fabric, [amount, plain_amount]: [u32; 2]| Cell {
        plain_amount,
        fabric,
        ..Cell::command(name, command, Bandwidth, amount)
    };
    vec![
        crowd(
            "qps20000-write-bw-96",
            "/rig/guest/bench spread",
            Fabric::Pair,
            [20000, 1000],
        ),
        crowd(
            "incast63-write-bw-786432",
            "/rig/guest/bench incast",
            Fabric::Tree,
            [63, 1],
        ),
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
        cell("sges6-write-bw-3072", "measure gather", Bandwidth, 6),
        cell("sges32-write-bw-16384", "measure gather", Bandwidth, 32).without(&[Siw]),
        local("register-4096", "measure register", Latency, 4096),
        local("register-1073741824", "measure register", Latency, 1 << 30),
        local("qp-memory", "measure memory", Memory, 400),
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
    Group::new("pci", note, cells.collect())
}
