// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The two adapters at the ends of a row of switches, with other traffic, on a CPU that a seed starves.
//!
//! They are hosts 0 and 2 of the switch's own tests. Hosts 1 and 3 send and take raw packets.

use crate::cable::Cable;
use crate::fabric::{lid, Fabric, Node};
use crate::harness::{self, Owner, Socket};
use crate::manager::*;
use crate::row::*;
use crate::simulation::link::Burst;
use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_sched::{Backlog, Drain, NextPass};
use softib_time::Instant;
use softib_transport::PortNumber;

/// The lifetimes are opensm's: about a second.
pub(crate) const LIFETIME: u64 = 4096 << LIFETIME_CODE;
const LIFETIME_CODE: u64 = 18;
const HOQ_LIFE: Field = data(339, 5);

/// The LID that [`Subnet::close_loop`] sends round and round.
pub(crate) const LOOPED: u16 = 5;

/// The threads, each of which runs one node. The last number is for the one that drains.
const NODES: [Owner; 7] = [
    Owner::Host(0),
    Owner::Host(1),
    Owner::Host(2),
    Owner::Host(3),
    Owner::Switch(0),
    Owner::Switch(1),
    Owner::Switch(2),
];

pub(crate) struct Subnet(pub(crate) harness::Fabric);

impl Subnet {
    pub(crate) fn new() -> Self {
        let mut row = harness::Fabric::active();
        for (switch, ports) in [[1, EAST], [WEST, EAST], [WEST, 1]].into_iter().enumerate() {
            let mut table = row
                .manage(switch, smp(GET, LINEAR_TABLE, 0))
                .with(&[(METHOD, SET), (RETURNING, 0)]);
            for (side, port) in ports.into_iter().enumerate() {
                table[64 + usize::from(lid(side, PortNumber::One).0)] = port;
            }
            table[64 + usize::from(LOOPED)] = EAST;
            row.manage(switch, table);
            row.set_switch(switch, &[(LINEAR_TOP, 63), (LIFE_TIME, LIFETIME_CODE)]);
            for port in [1, 2, EAST, WEST] {
                row.set_port(switch, port, &[(HOQ_LIFE, LIFETIME_CODE)]);
            }
        }
        let hosts = (0..4).map(Socket::Host);
        for socket in hosts.chain([0, 1].map(|at| Socket::Switch(at, EAST))) {
            row.change_cable(socket, "coding=auto");
        }
        Self(row)
    }

    /// Joins the ends of the row, so that packets for [`LOOPED`] fill it and wait for each other.
    pub(crate) fn close_loop(&mut self) {
        self.0.connect(
            Socket::Switch(2, EAST),
            Socket::Switch(0, WEST),
            "coding=auto",
        );
        self.0.run(100 * harness::MILLISECOND);
        // The switches have told the manager of the new link.
        self.0.hosts[0].inbox.clear();
        for state in [3, 4] {
            self.0.set_port(2, EAST, &[(STATE, state)]);
            self.0.set_port(0, WEST, &[(STATE, state)]);
        }
    }

    /// Queues full packets for `dlid` at a raw host, until it has `count` to send.
    pub(crate) fn fill(&mut self, host: usize, dlid: u16, count: usize) {
        let outbox = &mut self.0.hosts[host].outbox;
        while outbox.len() < count {
            outbox.push_back(packet(route(host as u16 + 1, dlid), 0xffff, 0, 4096));
        }
    }

    /// The packets that the switches have thrown away.
    pub(crate) fn discards(&self) -> u64 {
        let ports = (0..3).flat_map(|switch| [1, 2, EAST, WEST].map(|port| (switch, port)));
        ports
            .map(|(switch, port)| self.0.counters(switch, port).xmit_discards)
            .sum()
    }
}

impl Cable for Subnet {
    fn receive(&mut self, now: u64, side: usize, node: &mut Node) -> bool {
        let any = self.0.receive_at(Owner::Host(2 * side));
        for packet in self.0.hosts[2 * side].inbox.drain(..) {
            node.adapter.receive(now, &mut node.ports[0], &packet);
        }
        any
    }

    fn transmit(&mut self, now: u64, side: usize, node: &mut Node) -> bool {
        let mut more = false;
        let sent = self.0.send_burst(2 * side, |_, burst| {
            more = (node.adapter).transmit(now, &mut node.ports[0], &mut Burst(burst));
        });
        sent || more
    }

    fn deadline(&self) -> Option<u64> {
        unreachable!("a machine gives turns without being asked")
    }
}

/// How little of a CPU the threads get.
#[derive(Clone, Copy)]
pub(crate) struct Starvation {
    /// The longest that a turn takes.
    pub(crate) turn: u64,
    /// The longest that a thread then loses its CPU for, once in a thousand turns.
    pub(crate) stall: u64,
}

/// Runs the nodes as the driver does, and the drains between their turns.
pub(crate) struct Machine {
    pub(crate) fabric: Fabric<Subnet>,
    /// Whether timers wait for drains, as they do in the driver.
    pub(crate) drains: bool,
    /// A raw host and a LID, to which it sends for ever.
    pub(crate) flood: Option<(usize, u16)>,
    rng: SmallRng,
    starvation: Starvation,
    stalled_until: [u64; NODES.len() + 1],
    drain: Drain,
    /// The node that the drain visits next, and when.
    next_visit: Option<(usize, u64)>,
}

impl Machine {
    pub(crate) fn new(subnet: Subnet, starvation: Starvation, seed: u64) -> Self {
        Self {
            fabric: Fabric::with(subnet),
            drains: true,
            flood: None,
            rng: SmallRng::seed_from_u64(seed),
            starvation,
            stalled_until: [0; NODES.len() + 1],
            drain: Drain::default(),
            next_visit: None,
        }
    }

    /// Gives random threads turns until `is_done`, and returns how long that took.
    pub(crate) fn run(&mut self, mut is_done: impl FnMut(&mut Fabric<Subnet>) -> bool) -> u64 {
        let start = self.fabric.now;
        for turn in 0..20_000_000 {
            if turn % 64 == 0 && is_done(&mut self.fabric) {
                return self.fabric.now - start;
            }
            let thread = self.rng.random_range(0..=NODES.len());
            self.fabric.now += self.rng.random_range(1..=self.starvation.turn);
            if self.fabric.now < self.stalled_until[thread] {
                continue;
            }
            match NODES.get(thread) {
                Some(&node) => drop(self.turn(node)),
                None => self.visit(),
            }
            if self.rng.random_ratio(1, 1000) {
                self.stalled_until[thread] =
                    self.fabric.now + self.rng.random_range(0..=self.starvation.stall);
            }
        }
        panic!("it never ends");
    }

    /// The next step of a pass, which waits for a node whose thread has stalled while holding it.
    fn visit(&mut self) {
        let now = self.fabric.now;
        let is_due = |&(node, at): &(usize, u64)| at.max(self.stalled_until[node]) <= now;
        let Some((node, _)) = self.next_visit.filter(is_due) else {
            return;
        };
        if node == 0 {
            self.drain.begin_pass(Instant::from_nanos(now));
        }
        let backlog = self.turn(NODES[node]);
        self.drain.note(&backlog);
        self.next_visit = match node + 1 {
            next if next < NODES.len() => Some((next, now)),
            _ => match self.drain.end_pass(Instant::from_nanos(self.fabric.now)) {
                NextPass::Now => Some((0, now)),
                NextPass::At(time) => Some((0, time.as_nanos())),
                NextPass::OnDemand => None,
            },
        };
    }

    fn turn(&mut self, node: Owner) -> Backlog {
        let fabric = &mut self.fabric;
        let now = fabric.now;
        fabric.cable.0.now = now;
        fabric.drained = if self.drains {
            self.drain.drained().as_nanos()
        } else {
            now
        };
        let (is_busy, awaits_drain, queued, blocked) = match node {
            Owner::Host(host @ (0 | 2)) => {
                let is_busy = fabric.turn(host / 2);
                let queued = fabric.adapter(host / 2).queued_since(PortNumber::One);
                (
                    is_busy,
                    fabric.awaits_drain[host / 2],
                    queued,
                    fabric.cable.0.hosts[host].link.blocked_since(),
                )
            }
            Owner::Host(host) => {
                if let Some((_, dlid)) = self.flood.filter(|&(sender, _)| sender == host) {
                    fabric.cable.fill(host, dlid, 8);
                }
                fabric.cable.0.hosts[host].inbox.clear();
                (fabric.cable.0.turn(node), false, None, None)
            }
            Owner::Switch(at) => {
                let is_busy = fabric.cable.0.turn(node);
                let switch = &mut fabric.cable.0.switches[at];
                (
                    is_busy,
                    switch.expire(now, fabric.drained),
                    switch.queued_since(),
                    switch.blocked_since(),
                )
            }
        };
        if awaits_drain {
            self.next_visit.get_or_insert((0, now));
        }
        let (unread, sent) = fabric.cable.0.outgoing(node);
        Backlog {
            unread: unread.map(Instant::from_nanos),
            queued: queued.map(Instant::from_nanos),
            blocked: blocked.map(Instant::from_nanos),
            sent,
            is_busy,
            is_switch: matches!(node, Owner::Switch(_)),
            awaits_drain,
            remote: None,
        }
    }
}
