// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! An HCA's agents, as opensm and the stock tools use them.

mod manager;
mod performance;
mod subnet;

use manager::{context, port_info_set, smp, Field, Fields, GET, METHOD, PORT_INFO};
use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_link::{
    Buffers, Disposition, End, Link, Settings, Transmitter, BURST_BYTES, MAX_BLOCKS,
};
use softib_mgmt::{process, Change, Guids, Identity, Kind, Mad, ManagedPort, Node, Verdict};
use softib_wire::Guid;
use zerocopy::FromZeros;

const GUID: u64 = 0x0253_4900_0000_0100;

/// An HCA whose two ports are cabled to each other.
struct Hca {
    now: u64,
    identity: Identity,
    ports: [(ManagedPort, Link); 2],
    buffers: [Box<Buffers>; 2],
    /// What the last request changed, and on which port.
    changes: (u8, Vec<Change>),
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
    fn new(cable: &str) -> Self {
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

    fn plug(&mut self, cable: &str) {
        let settings = Settings::default().updated(cable).unwrap();
        for ((_, link), end) in self.ports.iter_mut().zip([End::A, End::B]) {
            link.plug(self.now, &settings, end);
        }
        self.run();
    }

    /// Carries one burst from the port at index `from`, and returns whether there was one.
    fn carry(&mut self, from: usize, fill: impl FnOnce(&mut Transmitter<'_>)) -> bool {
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
    fn run(&mut self) {
        for _ in 0..50 {
            while self.carry(0, |_| {}) | self.carry(1, |_| {}) {}
            self.now += 1_000_000;
            for (port, link) in &mut self.ports {
                port.expire(self.now, link);
                link.expire(self.now);
            }
        }
    }

    fn verdict(&mut self, mut mad: Mad) -> Verdict {
        process(self.now, self, 1, &mut mad)
    }

    #[track_caller]
    fn ask_through(&mut self, port: u8, mut mad: Mad) -> Mad {
        let Verdict::Reply(changes) = process(self.now, self, port, &mut mad) else {
            panic!("no reply");
        };
        self.changes = (changes.port, changes.iter().collect());
        mad.expect(&[(METHOD, 0x81)]);
        mad
    }

    #[track_caller]
    fn ask(&mut self, mad: Mad) -> Mad {
        self.ask_through(1, mad)
    }

    fn port_info(&mut self) -> Mad {
        self.ask(smp(GET, PORT_INFO, 1))
    }

    fn set_port(&mut self, changes: &[(Field, u64)]) -> Mad {
        let set = port_info_set(&self.port_info(), changes);
        self.ask(set)
    }

    fn managed(&mut self) -> &mut ManagedPort {
        &mut self.ports[0].0
    }
}

#[test]
fn rubbish_is_answered_in_kind_or_left_alone() {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut hca = Hca::new("");
    let mut accepted = 0;
    for _ in 0..50_000 {
        let sent = manager::rubbish(&mut rng);
        let mut mad = sent;
        hca.now += 1000;
        match process(hca.now, &mut hca, rng.random_range(0..4), &mut mad) {
            Verdict::Reply(_) => {
                assert_eq!(mad[8..64], sent[8..64]);
                accepted += u32::from(mad.field(manager::STATUS) == 0);
            }
            Verdict::PassOn | Verdict::Drop => assert_eq!(mad, sent),
        }
    }
    assert!(accepted > 2000, "only {accepted} reached an attribute");
}

#[test]
fn guids_are_given_or_follow_the_node() {
    let guids = |node, system, ports: [u64; 2]| Guids {
        node: Guid(node),
        system: Guid(system),
        ports: ports.map(Guid),
    };
    let complete = |kind, ports, given| Identity::new(kind, given, ports, b"").map(|it| it.guids());
    for (kind, ports, given, want) in [
        (Kind::Hca, 2, guids(8, 0, [0, 0]), guids(8, 8, [9, 10])),
        (Kind::Hca, 2, guids(8, 3, [8, 0]), guids(8, 3, [8, 10])),
        (Kind::Hca, 1, guids(8, 0, [0, 0]), guids(8, 8, [9, 0])),
        (Kind::Switch, 8, guids(8, 0, [0, 0]), guids(8, 8, [8, 0])),
    ] {
        assert_eq!(complete(kind, ports, given), Ok(want));
    }
    assert!(complete(Kind::Hca, 2, guids(8, 0, [10, 0])).is_err());
    assert!(complete(Kind::Hca, 1, guids(8, 0, [0, 10])).is_err());
    assert!(complete(Kind::Switch, 8, guids(8, 0, [8, 9])).is_err());

    let clash = |other| guids(8, 8, [9, 0]).clash(&other);
    assert_eq!(clash(guids(9, 8, [8, 0])), None);
    assert_eq!(clash(guids(8, 1, [2, 0])), Some(Guid(8)));
    assert_eq!(clash(guids(7, 7, [8, 9])), Some(Guid(9)));
}

#[test]
fn impossible_nodes_are_refused() {
    let refusal = |kind, guid, ports, text: &[u8]| {
        let identity = Identity::new(kind, Guid(guid), ports, text);
        identity.unwrap_err().to_string()
    };
    assert!(refusal(Kind::Hca, 1, 3, b"").ends_with("1 to 2"));
    assert!(refusal(Kind::Switch, 1, 37, b"").ends_with("1 to 36"));
    assert!(refusal(Kind::Switch, 1, 0, b"").starts_with("0 ports"));
    assert!(refusal(Kind::Switch, 0, 8, b"").starts_with("GUID"));
    assert!(refusal(Kind::Hca, u64::MAX, 1, b"").starts_with("GUID"));
    assert!(refusal(Kind::Hca, 1, 1, &[b'x'; 65]).contains("65 bytes"));
}
