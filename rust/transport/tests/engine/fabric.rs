// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Two adapters, a cable and a clock, run as the driver runs them.

use crate::cable::{Cable, PacketCable};
use crate::host::{Host, HostPort, ALLOCATIONS};
use softib_transport::{Adapter, Config, Counter, Pd, PortNumber, Xrcd};
use softib_wire::{Lid, Pkey, PortState};

pub(crate) const MILLISECOND: u64 = 1_000_000;
pub(crate) const SECOND: u64 = 1_000 * MILLISECOND;
pub(crate) const CONFIG: Config = Config {
    ports: 2,
    pkeys: 2,
    gids: 2,
};

pub(crate) fn lid(side: usize, port: PortNumber) -> Lid {
    Lid(0x10 * (side as u16 + 1) + 2 * u16::from(port.get()))
}

pub(crate) struct Node {
    pub(crate) adapter: Adapter<Host>,
    pub(crate) ports: [HostPort; 2],
    pub(crate) pd: Pd,
    pub(crate) xrcd: Xrcd,
}

impl Node {
    fn new(side: usize) -> Self {
        let mut adapter = Adapter::new(CONFIG).unwrap();
        let ports = [PortNumber::One, PortNumber::Two].map(|number| HostPort {
            number,
            state: PortState::Active,
            lid: lid(side, number),
            pkeys: [Pkey::DEFAULT, Pkey(0x8001)],
            violations: (0, 0),
        });
        let (pd, xrcd) = (
            adapter.allocate_pd().unwrap(),
            adapter.allocate_xrcd().unwrap(),
        );
        Self {
            adapter,
            ports,
            pd,
            xrcd,
        }
    }
}

pub(crate) struct Fabric<C = PacketCable> {
    pub(crate) now: u64,
    pub(crate) nodes: [Node; 2],
    pub(crate) cable: C,
    pub(crate) drained: u64,
    pub(crate) awaits_drain: [bool; 2],
}

impl Fabric {
    pub(crate) fn new() -> Self {
        Self::with(PacketCable::default())
    }
}

impl<C: Cable> Fabric<C> {
    pub(crate) fn with(cable: C) -> Self {
        Self {
            now: SECOND,
            nodes: [Node::new(0), Node::new(1)],
            cable,
            drained: 0,
            awaits_drain: [false; 2],
        }
    }

    pub(crate) fn adapter(&mut self, side: usize) -> &mut Adapter<Host> {
        &mut self.nodes[side].adapter
    }

    /// A count of one side's first port.
    pub(crate) fn count(&self, side: usize, counter: Counter) -> u64 {
        self.nodes[side]
            .adapter
            .counters(PortNumber::One)
            .get(counter)
    }

    /// Runs one side's engine once, and returns whether it has more to do.
    pub(crate) fn turn(&mut self, side: usize) -> bool {
        self.now += 1_000;
        let allocations = ALLOCATIONS.get();
        let node = &mut self.nodes[side];
        let received = self.cable.receive(self.now, side, node);
        self.awaits_drain[side] = node.adapter.expire(self.now, self.drained);
        let sent = self.cable.transmit(self.now, side, node);
        assert_eq!(ALLOCATIONS.get(), allocations, "the data path allocated");
        received || sent
    }

    /// Runs until the time `end`, or until all is idle. Returns whether all is idle.
    fn run_until(&mut self, end: u64) -> bool {
        while self.now < end {
            if self.turn(0) | self.turn(1) {
                continue;
            }
            // What is still in the cable has been delayed on purpose.
            self.drained = self.now + 1;
            if self.awaits_drain.contains(&true) {
                continue;
            }
            let deadlines = self.nodes.iter().filter_map(|node| node.adapter.deadline());
            match deadlines.chain(self.cable.deadline()).min() {
                Some(next) => self.now = self.now.max(next.min(end)),
                None => return true,
            }
        }
        false
    }

    pub(crate) fn run_for(&mut self, time: u64) {
        let end = self.now + time;
        self.run_until(end);
        self.now = self.now.max(end);
    }

    /// Runs until nothing is left to do and no timer is set, and returns how long that took.
    pub(crate) fn run(&mut self) -> u64 {
        let start = self.now;
        assert!(self.run_until(start + 600 * SECOND), "never became idle");
        self.now - start
    }
}
