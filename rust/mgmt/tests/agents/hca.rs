// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The HCA whose agents are tested. The fuzz targets use it too.

use softib_link::{
    Buffers, Disposition, End, Link, Settings, Transmitter, BURST_BYTES, MAX_BLOCKS,
};
use softib_mgmt::{process, Change, Identity, Kind, Mad, ManagedPort, Node, Verdict};
use softib_wire::Guid;
use zerocopy::FromZeros;

use crate::manager::{context, port_info_set, smp, Field, Fields, GET, METHOD, PORT_INFO};

pub(crate) const GUID: u64 = 0x0253_4900_0000_0100;

/// An HCA whose two ports are cabled to each other.
pub(crate) struct Hca {
    pub(crate) now: u64,
    pub(crate) identity: Identity,
    pub(crate) ports: [(ManagedPort, Link); 2],
    buffers: [Box<Buffers>; 2],
    /// What the last request changed, and on which port.
    pub(crate) changes: (u8, Vec<Change>),
}

impl Node for Hca {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn port(&mut self, number: u8) -> Option<(&mut ManagedPort, &mut Link)> {
        let (port, link) = self.ports.get_mut(usize::from(number).checked_sub(1)?)?;
        Some((port, link))
    }
}

impl Hca {
    pub(crate) fn new(cable: &str) -> Self {
        let identity = Identity::new(Kind::Hca, Guid(GUID), 2, b"left rack").unwrap();
        let mut hca = Self {
            now: 0,
            ports: [1, 2].map(|it| (ManagedPort::new(&identity, it), Link::new(MAX_BLOCKS))),
            buffers: [(); 2].map(|()| Box::new(Buffers::new_zeroed())),
            identity,
            changes: (0, Vec::new()),
        };
        hca.plug(cable);
        hca
    }

    pub(crate) fn plug(&mut self, cable: &str) {
        let settings = Settings::default().updated(cable).unwrap();
        for ((_, link), end) in self.ports.iter_mut().zip([End::A, End::B]) {
            link.plug(self.now, &settings, end);
        }
        self.run();
    }

    /// Carries one burst from the port at index `from`, and returns whether there was one.
    pub(crate) fn carry(&mut self, from: usize, fill: impl FnOnce(&mut Transmitter<'_>)) -> bool {
        let mut slot = vec![0; BURST_BYTES];
        let sender = context(self.now, &mut self.buffers[from]);
        let len = self.ports[from].1.transmit(sender, &mut slot, fill);
        if len != 0 {
            let receiver = context(self.now, &mut self.buffers[1 - from]);
            (self.ports[1 - from].1).receive(receiver, &slot[..len], |_| Disposition::Consumed);
        }
        len != 0
    }

    /// Runs the links for 50 ms.
    pub(crate) fn run(&mut self) {
        for _ in 0..50 {
            while self.carry(0, |_| {}) | self.carry(1, |_| {}) {}
            self.now += 1_000_000;
            for (port, link) in &mut self.ports {
                port.expire(self.now, link);
                link.expire(self.now);
            }
        }
    }

    pub(crate) fn verdict(&mut self, mut mad: Mad) -> Verdict {
        process(self.now, self, 1, &mut mad)
    }

    #[track_caller]
    pub(crate) fn ask_through(&mut self, port: u8, mut mad: Mad) -> Mad {
        let Verdict::Reply(changes) = process(self.now, self, port, &mut mad) else {
            panic!("no reply");
        };
        self.changes = (changes.port, changes.iter().collect());
        mad.expect(&[(METHOD, 0x81)]);
        mad
    }

    #[track_caller]
    pub(crate) fn ask(&mut self, mad: Mad) -> Mad {
        self.ask_through(1, mad)
    }

    pub(crate) fn port_info(&mut self) -> Mad {
        self.ask(smp(GET, PORT_INFO, 1))
    }

    pub(crate) fn set_port(&mut self, changes: &[(Field, u64)]) -> Mad {
        let set = port_info_set(&self.port_info(), changes);
        self.ask(set)
    }

    pub(crate) fn managed(&mut self) -> &mut ManagedPort {
        &mut self.ports[0].0
    }
}
