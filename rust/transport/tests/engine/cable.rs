// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What joins the two adapters, and a kind of it that carries whole packets as a test dictates.

use crate::fabric::Node;
use softib_transport::Sink;
use softib_wire::{Packet, Vl, MAX_PACKET_BYTES};
use std::collections::BTreeMap;

/// Each method that moves packets returns whether it should be called again at once.
pub(crate) trait Cable {
    fn receive(&mut self, now: u64, side: usize, node: &mut Node) -> bool;
    fn transmit(&mut self, now: u64, side: usize, node: &mut Node) -> bool;
    fn deadline(&self) -> Option<u64>;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Pass,
    Drop,
    /// A second copy arrives this much later.
    Duplicate(u64),
    Delay(u64),
}

type Judge = Box<dyn FnMut(&Packet<'_>) -> Fate>;

/// Joins each port to the other adapter's port of the same number.
pub(crate) struct PacketCable {
    pub(crate) fate: Judge,
    /// How many packets one call of the adapter may send.
    pub(crate) room: usize,
    pub(crate) starved: Option<Vl>,
    /// What a buffer holds before the adapter writes a packet there.
    pub(crate) stale: u8,
    /// Everything that has been sent.
    pub(crate) trace: Vec<Vec<u8>>,
    /// For each side, by time of arrival and place in the trace: the port that it arrives at.
    flying: [BTreeMap<(u64, usize), usize>; 2],
    buffer: Vec<u8>,
}

const LATENCY: u64 = 1_000;

impl Default for PacketCable {
    fn default() -> Self {
        Self {
            fate: Box::new(|_| Fate::Pass),
            room: 8,
            starved: None,
            stale: 0xa5,
            trace: Vec::new(),
            flying: Default::default(),
            buffer: vec![0; MAX_PACKET_BYTES],
        }
    }
}

impl PacketCable {
    /// Deals `fate` to the first packet that `matches`, after `skip` that do.
    pub(crate) fn once(
        &mut self,
        skip: usize,
        fate: Fate,
        matches: impl Fn(&Packet<'_>) -> bool + 'static,
    ) {
        let mut seen = 0;
        self.fate = Box::new(move |packet| {
            seen += usize::from(matches(packet));
            if matches(packet) && seen == skip + 1 {
                fate
            } else {
                Fate::Pass
            }
        });
    }

    pub(crate) fn packets(&self) -> impl Iterator<Item = Packet<'_>> {
        self.trace.iter().map(|bytes| Packet::parse(bytes).unwrap())
    }
}

struct Burst<'a> {
    cable: &'a mut PacketCable,
    room: usize,
}

impl Sink for Burst<'_> {
    fn buffer(&mut self, vl: Vl) -> Option<&mut [u8]> {
        self.cable.buffer.fill(self.cable.stale);
        (self.room != 0 && self.cable.starved != Some(vl)).then_some(&mut self.cable.buffer)
    }

    fn commit(&mut self, len: usize) {
        self.room -= 1;
        self.cable.trace.push(self.cable.buffer[..len].to_vec());
    }
}

impl Cable for PacketCable {
    fn receive(&mut self, now: u64, side: usize, node: &mut Node) -> bool {
        while let Some(entry) = self.flying[side]
            .first_entry()
            .filter(|entry| entry.key().0 <= now)
        {
            let ((_, index), port) = entry.remove_entry();
            node.adapter
                .receive(now, &mut node.ports[port], &self.trace[index]);
        }
        false
    }

    fn transmit(&mut self, now: u64, side: usize, node: &mut Node) -> bool {
        let mut more = false;
        for (index, port) in node.ports.iter_mut().enumerate() {
            let (first, room) = (self.trace.len(), self.room);
            more |= node
                .adapter
                .transmit(now, port, &mut Burst { cable: self, room });
            more |= self.trace.len() != first;
            for (place, bytes) in self.trace.iter().enumerate().skip(first) {
                let delays = match (self.fate)(&Packet::parse(bytes).unwrap()) {
                    Fate::Pass => [Some(0), None],
                    Fate::Drop => [None, None],
                    Fate::Duplicate(delay) => [Some(0), Some(delay + 1)],
                    Fate::Delay(delay) => [Some(delay), None],
                };
                let arrivals = delays
                    .into_iter()
                    .flatten()
                    .map(|delay| ((now + LATENCY + delay, place), index));
                self.flying[1 - side].extend(arrivals);
            }
        }
        more
    }

    fn deadline(&self) -> Option<u64> {
        self.flying
            .iter()
            .filter_map(|side| Some(side.first_key_value()?.0 .0))
            .min()
    }
}
