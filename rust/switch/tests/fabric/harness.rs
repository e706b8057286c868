// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Switches and one-port hosts, joined by cables, on a virtual clock.

use std::{
    collections::{HashMap, VecDeque},
    convert::Infallible,
};

use softib_link::{Buffers, Disposition, End, Link, Settings, BURST_BYTES, MAX_BLOCKS};
use softib_mgmt::{Identity, Kind};
use softib_switch::{Allocator, Switch};
use softib_wire::{Guid, Vl};
use zerocopy::FromZeros;

use crate::manager::context;

pub(crate) const MILLISECOND: u64 = 1_000_000;
pub(crate) const SECOND: u64 = 1000 * MILLISECOND;

/// How many bursts a cable holds in each direction.
const SLOTS: usize = 8;

pub(crate) struct Heap;

impl Allocator for Heap {
    type Box<T> = Box<T>;
    type Error = Infallible;

    fn boxed<T>(value: T) -> Result<Box<T>, Infallible> {
        Ok(Box::new(value))
    }

    fn zeroed<T: FromZeros>() -> Result<Box<T>, Infallible> {
        Ok(Box::new(T::new_zeroed()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Socket {
    Host(usize),
    Switch(usize, u8),
}

pub(crate) struct Host {
    pub(crate) link: Link,
    pub(crate) outbox: VecDeque<Vec<u8>>,
    pub(crate) inbox: Vec<Vec<u8>>,
    /// While this is set, the host takes nothing off its cable.
    pub(crate) stopped: bool,
}

/// One direction of a cable.
struct Wire {
    to: Socket,
    bursts: VecDeque<Vec<u8>>,
}

pub(crate) struct Fabric {
    pub(crate) now: u64,
    pub(crate) hosts: Vec<Host>,
    pub(crate) switches: Vec<Switch<Heap>>,
    wires: Vec<(Socket, Wire)>,
    buffers: HashMap<Socket, Box<Buffers>>,
    slot: Vec<u8>,
}

impl Fabric {
    pub(crate) fn new(hosts: usize, switches: u64, ports: u8) -> Self {
        let host = |_| Host {
            link: Link::new(MAX_BLOCKS),
            outbox: VecDeque::new(),
            inbox: Vec::new(),
            stopped: false,
        };
        let switch = |index| {
            let identity = Identity::new(Kind::Switch, Guid(0x100 + index), ports, b"");
            Switch::new(identity.unwrap()).unwrap()
        };
        Self {
            now: 0,
            hosts: (0..hosts).map(host).collect(),
            switches: (0..switches).map(switch).collect(),
            wires: Vec::new(),
            buffers: HashMap::new(),
            slot: vec![0; BURST_BYTES],
        }
    }

    pub(crate) fn connect(&mut self, a: Socket, b: Socket, settings: &str) {
        for (from, to) in [(a, b), (b, a)] {
            let bursts = VecDeque::new();
            self.wires.push((from, Wire { to, bursts }));
            self.buffers.insert(from, Box::new(Buffers::new_zeroed()));
        }
        self.set_cable(a, settings);
    }

    pub(crate) fn set_cable(&mut self, a: Socket, settings: &str) {
        let (now, settings) = (self.now, Settings::default().updated(settings).unwrap());
        let b = self.wires.iter().find(|it| it.0 == a).unwrap().1.to;
        for (socket, end) in [(a, End::A), (b, End::B)] {
            let plug = |link: &mut Link| link.plug(now, &settings, end);
            match socket {
                Socket::Host(host) => plug(&mut self.hosts[host].link),
                Socket::Switch(at, port) => self.switches[at].change_link(now, port, plug).unwrap(),
            }
        }
    }

    /// Runs for `duration`, going from one deadline to the next.
    pub(crate) fn run(&mut self, duration: u64) {
        let end = self.now + duration;
        loop {
            while self.step() {}
            let hosts = self.hosts.iter().filter_map(|it| it.link.deadline());
            let deadline = (hosts.filter(|&at| at > self.now))
                .chain(self.switches.iter().filter_map(Switch::deadline))
                .min();
            self.now = deadline.map_or(end, |at| at.clamp(self.now, end));
            if deadline.is_none_or(|at| at > end) {
                return;
            }
            self.hosts
                .iter_mut()
                .for_each(|it| it.link.expire(self.now));
            self.switches.iter_mut().for_each(|it| it.expire(self.now));
        }
    }

    #[track_caller]
    pub(crate) fn assert_idle(&self) {
        for switch in &self.switches {
            assert_eq!((switch.deadline(), switch.ready().is_empty()), (None, true));
        }
    }

    /// Lets each port send a burst, then each receive one. Returns whether any did.
    fn step(&mut self) -> bool {
        let wires = 0..self.wires.len();
        let sent = wires.clone().filter(|&wire| self.transmit(wire)).count();
        sent + wires.filter(|&wire| self.receive(wire)).count() != 0
    }

    fn transmit(&mut self, wire: usize) -> bool {
        let (from, wire) = &mut self.wires[wire];
        let ready = match *from {
            Socket::Switch(at, port) => self.switches[at].ready().contains(port),
            Socket::Host(host) => {
                let Host { link, outbox, .. } = &self.hosts[host];
                !outbox.is_empty() || link.wants_to_transmit(self.now)
            }
        };
        if !ready || wire.bursts.len() == SLOTS {
            return false;
        }
        let context = context(self.now, self.buffers.get_mut(from).unwrap());
        let len = match *from {
            Socket::Switch(at, port) => self.switches[at].transmit(context, port, &mut self.slot),
            Socket::Host(host) => {
                let Host { link, outbox, .. } = &mut self.hosts[host];
                link.transmit(context, &mut self.slot, |burst| {
                    while let Some(packet) = outbox.front() {
                        let vl = Vl::new(packet[0] >> 4);
                        let Some(buffer) = burst.buffer_for(vl, packet.len()) else {
                            break;
                        };
                        buffer.copy_from_slice(packet);
                        burst.commit(packet.len());
                        outbox.pop_front();
                    }
                })
            }
        };
        wire.bursts
            .extend((len != 0).then(|| self.slot[..len].to_vec()));
        len != 0
    }

    fn receive(&mut self, wire: usize) -> bool {
        let Wire { to, bursts } = &mut self.wires[wire].1;
        if matches!(*to, Socket::Host(host) if self.hosts[host].stopped) {
            return false;
        }
        let Some(burst) = bursts.pop_front() else {
            return false;
        };
        let context = context(self.now, self.buffers.get_mut(to).unwrap());
        match *to {
            Socket::Switch(at, port) => self.switches[at].receive(context, port, &burst),
            Socket::Host(host) => {
                let Host { link, inbox, .. } = &mut self.hosts[host];
                link.receive(context, &burst, |packet| {
                    inbox.push(packet.bytes.to_vec());
                    Disposition::Consumed
                });
            }
        }
        true
    }
}
