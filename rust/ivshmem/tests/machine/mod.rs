// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A machine at one end of the cable. The fuzz targets use this too.

use std::sync::atomic::AtomicU64;

use softib_ivshmem::*;
use softib_link::BURST_BYTES;

/// Words of a side's area, as the manual gives them.
pub(crate) const REVISION: usize = 2;
pub(crate) const PRODUCED: usize = 8;
pub(crate) const CONSUMED: usize = 16;
pub(crate) const TEXT: usize = 32;
pub(crate) const FIRST_LENGTH: usize = 512;

pub(crate) fn words() -> Vec<AtomicU64> {
    let words = Header { cable: 7 }.to_words().into_iter();
    let words = words.chain(std::iter::repeat(0)).take(MEMORY_BYTES / 8);
    words.map(AtomicU64::new).collect()
}

pub(crate) fn word(words: &[AtomicU64], side: Side, index: usize) -> &AtomicU64 {
    &words[side.generation_offset() / 8 + index]
}

pub(crate) struct Machine<'a> {
    pub(crate) memory: Memory<'a>,
    pub(crate) end: Endpoint,
    buffer: Box<Buffer>,
    pub(crate) events: Vec<Event>,
    /// The first word and the length of each burst.
    pub(crate) received: Vec<(u64, usize)>,
}

impl<'a> Machine<'a> {
    pub(crate) fn new(words: &'a [AtomicU64], side: Side, random: u64) -> Self {
        let memory = Memory::new(words).unwrap();
        Self {
            memory,
            end: Endpoint::attach(memory, side, random),
            buffer: vec![0; BURST_BYTES / 8].try_into().unwrap(),
            events: Vec::new(),
            received: Vec::new(),
        }
    }

    pub(crate) fn start_turn(&mut self, now: u64) {
        self.events.extend(self.end.poll(self.memory, now));
        while let Some(burst) = self.end.receive(self.memory, &mut self.buffer) {
            let len = burst.len();
            self.received.push((self.buffer[0], len));
        }
    }

    pub(crate) fn work(&mut self, now: u64) {
        self.start_turn(now);
        while !self.end.sleep(self.memory) {
            self.start_turn(now);
        }
    }

    pub(crate) fn send(&mut self, now: u64, first: u64, len: usize) -> bool {
        self.buffer[0] = first;
        self.end.send(self.memory, now, &self.buffer, len)
    }

    pub(crate) fn rings(&mut self) -> bool {
        self.end.take_doorbell(self.memory)
    }

    pub(crate) fn set(&mut self, settings: &str) {
        (self.end).set_settings(self.memory, settings.parse().unwrap());
    }
}

/// Delivers interrupts until there are none.
pub(crate) fn settle<'a>(a: &mut Machine<'a>, b: &mut Machine<'a>, now: u64) {
    for _ in 0..20 {
        match (a.rings(), b.rings()) {
            (false, false) => return,
            (to_b, to_a) => {
                let woken = [to_b.then_some(&mut *b), to_a.then_some(&mut *a)];
                woken.into_iter().flatten().for_each(|it| it.work(now));
            }
        }
    }
    panic!("the interrupts never end");
}

pub(crate) fn joined(words: &[AtomicU64]) -> (Machine<'_>, Machine<'_>) {
    let mut a = Machine::new(words, Side::A, 100);
    let mut b = Machine::new(words, Side::B, 200);
    settle(&mut a, &mut b, 0);
    for machine in [&mut a, &mut b] {
        assert_eq!(std::mem::take(&mut machine.events), [Event::Joined]);
    }
    (a, b)
}
