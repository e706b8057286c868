// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Switches and one-port hosts, joined by cables, on a virtual clock.

use std::{
    collections::{HashMap, VecDeque},
    convert::Infallible,
};

use softib_link::{
    Buffers, Disposition, End, Link, Settings, Transmitter, BURST_BYTES, MAX_BLOCKS,
};
use softib_mgmt::{Identity, Kind};
use softib_switch::{Allocator, Cut, Switch};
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

/// Whose socket it is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    Host(usize),
    Switch(usize),
}

impl Socket {
    fn owner(self) -> Owner {
        match self {
            Self::Host(host) => Owner::Host(host),
            Self::Switch(at, _) => Owner::Switch(at),
        }
    }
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
    /// Each with the time when it was sent.
    bursts: VecDeque<(u64, Vec<u8>)>,
}

pub(crate) struct Fabric {
    pub(crate) now: u64,
    pub(crate) hosts: Vec<Host>,
    pub(crate) switches: Vec<Switch<Heap>>,
    /// Whether bursts are offered to [`Switch::cut_through`], and how many it has forwarded.
    pub(crate) cuts_through: bool,
    pub(crate) cuts: usize,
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
            cuts_through: true,
            cuts: 0,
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
        self.plug(a, settings.parse().unwrap());
    }

    /// Changes some settings of a cable, and keeps the others.
    pub(crate) fn change_cable(&mut self, a: Socket, words: &str) {
        self.plug(a, self.link(a).cable().unwrap().updated(words).unwrap());
    }

    fn link(&self, socket: Socket) -> &Link {
        match socket {
            Socket::Host(host) => &self.hosts[host].link,
            Socket::Switch(at, port) => self.switches[at].link(port).unwrap(),
        }
    }

    fn wire_from(&self, socket: Socket) -> Option<usize> {
        self.wires.iter().position(|it| it.0 == socket)
    }

    fn plug(&mut self, a: Socket, settings: Settings) {
        let (now, b) = (self.now, self.wires[self.wire_from(a).unwrap()].1.to);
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
            self.switches
                .iter_mut()
                .for_each(|it| _ = it.expire(self.now, self.now));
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

    /// Lets each port of one node receive a burst. Returns whether any did.
    pub(crate) fn receive_at(&mut self, node: Owner) -> bool {
        (0..self.wires.len())
            .filter(|&it| self.wires[it].1.to.owner() == node && self.receive(it))
            .count()
            != 0
    }

    /// The same, and then lets each send one.
    pub(crate) fn turn(&mut self, node: Owner) -> bool {
        self.receive_at(node)
            | ((0..self.wires.len())
                .filter(|&it| self.wires[it].0.owner() == node && self.transmit(it))
                .count()
                != 0)
    }

    /// When a node sent its oldest burst that is unread, and how many packets it has ever sent.
    pub(crate) fn outgoing(&self, node: Owner) -> (Option<u64>, u64) {
        let wires = self.wires.iter().filter(|it| it.0.owner() == node);
        let unread = wires.clone().filter_map(|it| Some(it.1.bursts.front()?.0));
        (
            unread.min(),
            wires.map(|it| self.link(it.0).packets_sent()).sum(),
        )
    }

    /// Lets `fill` add to a host's next burst, from its outbox or not. Returns whether one was sent.
    pub(crate) fn send_burst(
        &mut self,
        host: usize,
        fill: impl FnOnce(&mut VecDeque<Vec<u8>>, &mut Transmitter<'_>),
    ) -> bool {
        let wire = self.wire_from(Socket::Host(host)).unwrap();
        let context = context(self.now, self.buffers.get_mut(&Socket::Host(host)).unwrap());
        let Host { link, outbox, .. } = &mut self.hosts[host];
        self.wires[wire].1.bursts.len() < SLOTS && {
            let len = link.transmit(context, &mut self.slot, |burst| fill(outbox, burst));
            self.send_slot(wire, len)
        }
    }

    fn send_slot(&mut self, wire: usize, len: usize) -> bool {
        let burst = (len != 0).then(|| (self.now, self.slot[..len].to_vec()));
        self.wires[wire].1.bursts.extend(burst);
        len != 0
    }

    fn transmit(&mut self, wire: usize) -> bool {
        match self.wires[wire].0 {
            from @ Socket::Switch(at, port) => {
                self.switches[at].ready().contains(port)
                    && self.wires[wire].1.bursts.len() < SLOTS
                    && {
                        let context = context(self.now, self.buffers.get_mut(&from).unwrap());
                        let len = self.switches[at].transmit(context, port, &mut self.slot);
                        self.send_slot(wire, len)
                    }
            }
            Socket::Host(host) => self.send_burst(host, |outbox, burst| {
                while let Some(packet) = outbox.front() {
                    let vl = Vl::new(packet[0] >> 4);
                    let Some(buffer) = burst.buffer_for(vl, packet.len()) else {
                        break;
                    };
                    buffer.copy_from_slice(packet);
                    burst.commit(packet.len());
                    outbox.pop_front();
                }
            }),
        }
    }

    fn receive(&mut self, wire: usize) -> bool {
        let to = self.wires[wire].1.to;
        if matches!(to, Socket::Host(host) if self.hosts[host].stopped) {
            return false;
        }
        let Some((_, burst)) = self.wires[wire].1.bursts.pop_front() else {
            return false;
        };
        if matches!(to, Socket::Switch(at, port) if self.cuts_through && self.cut_through(at, port, &burst))
        {
            return true;
        }
        let context = context(self.now, self.buffers.get_mut(&to).unwrap());
        match to {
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

    fn cut_through(&mut self, at: usize, port: u8, burst: &[u8]) -> bool {
        self.slot[..burst.len()].copy_from_slice(burst);
        let context = context(
            self.now,
            self.buffers.get_mut(&Socket::Switch(at, port)).unwrap(),
        );
        let is_free = |port| {
            (self.wires.iter())
                .any(|it| it.0 == Socket::Switch(at, port) && it.1.bursts.len() < SLOTS)
        };
        let cut =
            self.switches[at].cut_through(context, port, (&mut self.slot, burst.len()), is_free);
        if let Cut::Forward { port, len } = cut {
            self.cuts += 1;
            self.send_slot(self.wire_from(Socket::Switch(at, port)).unwrap(), len);
        }
        cut != Cut::Declined
    }
}
