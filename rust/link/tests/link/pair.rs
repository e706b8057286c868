// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Two ports, their cable and a clock.

use std::collections::VecDeque;

use softib_link::{
    capture::{Header, Sink, Tap},
    Buffers, Context, Disposition, End, Icrc, Link, Settings, BURST_BYTES, MAX_BLOCKS,
};
use softib_simd::Unit;
use softib_wire::{Bth, Lid, Lrh, NextHeader, Opcode, Pkey, PortState, Psn, Qpn, Sl, Vl};
use zerocopy::FromZeros;

use crate::registers;

pub(crate) const MS: u64 = 1_000_000;
pub(crate) const QP: u32 = 18;

/// A packet of `len` bytes whose PSN and payload come from `number`.
pub(crate) fn packet(vl: u8, number: u32, len: usize) -> Vec<u8> {
    let lrh = Lrh {
        vl: Vl::new(vl),
        sl: Sl::new(0),
        next: NextHeader::Bth,
        dlid: Lid(2),
        words: len as u16 / 4 + 1,
        slid: Lid(1),
    };
    let bth = Bth {
        opcode: Opcode(4),
        solicited: false,
        migrated: true,
        pad: 0,
        pkey: Pkey::DEFAULT,
        dest_qp: Qpn::new(if vl == 15 { 0 } else { QP }),
        ack_request: false,
        psn: Psn::new(number),
    };
    let mut bytes = [&lrh.to_bytes()[..], &bth.to_bytes()].concat();
    bytes.extend((20..len as u32).map(|i| ((i + number).wrapping_mul(0x9e37_79b9) >> 24) as u8));
    bytes
}

pub(crate) fn number(packet: &[u8]) -> u32 {
    Bth::parse(&packet[Lrh::BYTES..]).unwrap().psn.get()
}

pub(crate) struct Fifo {
    pub(crate) tap: Tap,
    pub(crate) capacity: usize,
    pub(crate) bytes: Vec<u8>,
}

impl Sink for Fifo {
    fn tap(&self) -> Tap {
        self.tap
    }

    fn room(&self) -> usize {
        self.capacity - self.bytes.len()
    }

    fn append(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }
}

impl Fifo {
    pub(crate) fn take_records(&mut self) -> Vec<(Header, Vec<u8>)> {
        let (mut records, mut rest) = (Vec::new(), &self.bytes[..]);
        while let Some((header, after)) = rest.split_first_chunk() {
            let header = Header::parse(header).unwrap();
            let (bytes, after) = after.split_at(header.len as usize);
            records.push((header, bytes.to_vec()));
            rest = after;
        }
        self.bytes.clear();
        records
    }
}

pub(crate) struct Port {
    pub(crate) link: Link,
    pub(crate) outbox: VecDeque<Vec<u8>>,
    pub(crate) inbox: Vec<Vec<u8>>,
    /// The ICRC that packets are forwarded with.
    pub(crate) icrc: Option<Icrc>,
    pub(crate) disposition: Disposition,
    pub(crate) capture: Option<Fifo>,
    pub(crate) bursts: usize,
    pub(crate) uncoded_bursts: usize,
    buffers: Box<Buffers>,
    slot: Vec<u8>,
    unit: Unit,
}

impl Port {
    fn new(capacity: u16, unit: Unit) -> Self {
        Self {
            link: Link::new(capacity),
            outbox: VecDeque::new(),
            inbox: Vec::new(),
            icrc: None,
            disposition: Disposition::Consumed,
            capture: None,
            bursts: 0,
            uncoded_bursts: 0,
            buffers: Box::new(Buffers::new_zeroed()),
            slot: vec![0xa5; BURST_BYTES],
            unit,
        }
    }

    pub(crate) fn transmit(&mut self, now: u64) -> Option<Vec<u8>> {
        if self.outbox.is_empty() && !self.link.wants_to_transmit(now) {
            return None;
        }
        let context = Context {
            now,
            unit: self.unit,
            buffers: &mut self.buffers,
            sink: self.capture.as_mut().map(|it| it as &mut dyn Sink),
        };
        let len = self.link.transmit(context, &mut self.slot, |burst| {
            while let Some(packet) = self.outbox.front() {
                registers::assert_free();
                let Some(buffer) = burst.buffer(Vl::new(packet[0] >> 4)) else {
                    break;
                };
                buffer[..packet.len()].copy_from_slice(packet);
                burst.commit_forwarded(packet.len(), self.icrc);
                self.outbox.pop_front();
            }
        });
        self.bursts += usize::from(len != 0);
        self.uncoded_bursts += usize::from(len != 0 && !softib_link::is_coded(&self.slot));
        (len != 0).then(|| self.slot[..len].to_vec())
    }

    pub(crate) fn receive(&mut self, now: u64, burst: &[u8]) {
        let context = Context {
            now,
            unit: self.unit,
            buffers: &mut self.buffers,
            sink: self.capture.as_mut().map(|it| it as &mut dyn Sink),
        };
        self.link.receive(context, burst, |packet| {
            registers::assert_free();
            self.inbox.push(packet.bytes.to_vec());
            self.disposition
        });
    }

    pub(crate) fn numbers(&self) -> Vec<u32> {
        self.inbox.iter().map(|it| number(it)).collect()
    }
}

pub(crate) struct Pair {
    pub(crate) now: u64,
    pub(crate) a: Port,
    pub(crate) b: Port,
    /// Says for each burst whether it vanishes.
    pub(crate) lose: Box<dyn FnMut() -> bool>,
    settings: Settings,
}

impl Pair {
    /// Two ports that have trained, one with scalar code and one with the best that the CPU has.
    pub(crate) fn trained(words: &str, capacity: u16) -> Self {
        let mut pair = Self {
            now: 0,
            a: Port::new(capacity, registers::lent_unit()),
            b: Port::new(capacity, Unit::SCALAR),
            lose: Box::new(|| false),
            settings: Settings::default(),
        };
        pair.set(words);
        pair.settle();
        assert_eq!(pair.states(), [PortState::Init; 2], "{words}");
        pair
    }

    pub(crate) fn active(words: &str) -> Self {
        let mut pair = Self::trained(words, MAX_BLOCKS);
        pair.activate();
        pair
    }

    pub(crate) fn activate(&mut self) {
        for state in [PortState::Armed, PortState::Active] {
            self.a.link.set_state(self.now, state).unwrap();
            self.b.link.set_state(self.now, state).unwrap();
        }
    }

    pub(crate) fn set(&mut self, words: &str) {
        self.settings = self.settings.updated(words).unwrap();
        self.a.link.plug(self.now, &self.settings, End::A);
        self.b.link.plug(self.now, &self.settings, End::B);
    }

    pub(crate) fn states(&self) -> [PortState; 2] {
        [self.a.link.state(), self.b.link.state()]
    }

    /// Passes bursts both ways, with the clock stopped, until neither port has one.
    pub(crate) fn exchange(&mut self) {
        for _ in 0..100_000 {
            let bursts = [self.a.transmit(self.now), self.b.transmit(self.now)];
            if bursts == [None, None] {
                return;
            }
            for (burst, port) in bursts.iter().zip([&mut self.b, &mut self.a]) {
                if let Some(burst) = burst.as_ref().filter(|_| !(self.lose)()) {
                    port.receive(self.now, burst);
                }
            }
        }
        panic!("the ports never fall silent");
    }

    /// Runs for `time`, and returns whether the link is then idle, with no timer.
    pub(crate) fn run_for(&mut self, time: u64) -> bool {
        let end = self.now + time;
        loop {
            self.exchange();
            let deadlines = [self.a.link.deadline(), self.b.link.deadline()];
            let Some(next) = deadlines.into_iter().flatten().min() else {
                return true;
            };
            assert!(
                next > self.now,
                "a deadline that has passed would make the owner spin"
            );
            self.now = next.min(end);
            if next > end {
                return false;
            }
            self.a.link.expire(self.now);
            self.b.link.expire(self.now);
        }
    }

    pub(crate) fn settle(&mut self) {
        assert!(self.run_for(20_000 * MS), "the link never goes idle");
    }
}
