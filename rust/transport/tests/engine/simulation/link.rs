// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A cable with the real link layer and line coding between the first ports.

use crate::cable::Cable;
use crate::fabric::Node;
use softib_link::{
    Buffers, Context, Disposition, End, Link, Settings, Transmitter, BURST_BYTES, MAX_BLOCKS,
};
use softib_simd::Vector;
use softib_transport::Sink;
use softib_wire::{PortState, Vl};
use std::collections::VecDeque;
use zerocopy::FromZeros;

const SLOTS: usize = 8;

struct Side {
    link: Link,
    buffers: Box<Buffers>,
    /// The bursts on their way to this side.
    inbox: VecDeque<Vec<u8>>,
}

pub(super) struct LinkCable {
    settings: Settings,
    sides: [Side; 2],
    slot: Vec<u8>,
    vector: Vector<'static>,
}

impl LinkCable {
    pub(super) fn new(settings: Settings) -> Self {
        let side = |_| Side {
            link: Link::new(MAX_BLOCKS),
            buffers: Box::new(Buffers::new_zeroed()),
            inbox: VecDeque::new(),
        };
        Self {
            settings,
            sides: [0, 1].map(side),
            slot: vec![0; BURST_BYTES],
            vector: Vector::detect(),
        }
    }

    /// Changes some settings of a cable that is plugged in.
    pub(super) fn set(&mut self, now: u64, words: &str) {
        self.settings = self.settings.updated(words).unwrap();
        (0..2).for_each(|side| self.plug(now, side));
    }

    fn plug(&mut self, now: u64, side: usize) {
        self.sides[side]
            .link
            .plug(now, &self.settings, [End::A, End::B][side]);
    }
}

struct Burst<'a, 'b>(&'a mut Transmitter<'b>);

impl Sink for Burst<'_, '_> {
    fn buffer(&mut self, vl: Vl) -> Option<&mut [u8]> {
        self.0.buffer(vl)
    }

    fn commit(&mut self, len: usize) {
        self.0.commit(len);
    }
}

impl Cable for LinkCable {
    fn receive(&mut self, now: u64, side: usize, node: &mut Node) -> bool {
        // A port that the schedule takes down loses its plug.
        match (node.ports[0].state, self.sides[side].link.cable()) {
            (PortState::Down, Some(_)) => self.sides[side].link.unplug(),
            (PortState::Active, None) => self.plug(now, side),
            _ => {}
        }
        let Side {
            link,
            buffers,
            inbox,
        } = &mut self.sides[side];
        let any = !inbox.is_empty();
        for burst in inbox.drain(..) {
            link.receive(
                Context {
                    now,
                    unit: self.vector.into(),
                    buffers,
                    sink: None,
                },
                &burst,
                |packet| {
                    node.adapter.receive(now, &mut node.ports[0], packet.bytes);
                    Disposition::Consumed
                },
            );
        }
        link.expire(now);
        if link.state() == PortState::Init {
            link.set_state(now, PortState::Armed).unwrap();
            link.set_state(now, PortState::Active).unwrap();
        }
        any
    }

    fn transmit(&mut self, now: u64, side: usize, node: &mut Node) -> bool {
        if self.sides[1 - side].inbox.len() == SLOTS {
            return false;
        }
        let Side { link, buffers, .. } = &mut self.sides[side];
        let mut more = false;
        let len = link.transmit(
            Context {
                now,
                unit: self.vector.into(),
                buffers,
                sink: None,
            },
            &mut self.slot,
            |burst| {
                more = node
                    .adapter
                    .transmit(now, &mut node.ports[0], &mut Burst(burst));
            },
        );
        if len != 0 {
            self.sides[1 - side]
                .inbox
                .push_back(self.slot[..len].to_vec());
        }
        more || len != 0
    }

    fn deadline(&self) -> Option<u64> {
        self.sides
            .iter()
            .filter_map(|side| side.link.deadline())
            .min()
    }
}
