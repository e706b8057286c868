// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A cable with the real link layer and line coding between the first ports.

use crate::cable::Cable;
use crate::fabric::Node;
use softib_link::{
    Buffers, Context, Disposition, End, Link, Settings, Transmitter, BURST_BYTES, MAX_BLOCKS,
};
use softib_simd::{Unit, Vector};
use softib_transport::Sink;
use softib_wire::{PortState, Vl};
use std::sync::mpsc::{sync_channel, Receiver, SyncSender};
use zerocopy::FromZeros;

const SLOTS: usize = 8;

/// Room for a burst, and its length.
type Slot = (Vec<u8>, usize);

/// One end of one direction: it takes slots from the other end, and gives them back.
struct Wire {
    from: Receiver<Slot>,
    to: SyncSender<Slot>,
}

impl Wire {
    /// The sending end, which has every slot, and the receiving one.
    fn ends() -> (Self, Self) {
        let ((full, arrived), (read, free)) = (sync_channel(SLOTS), sync_channel(SLOTS));
        (0..SLOTS).for_each(|_| read.send((vec![0; BURST_BYTES], 0)).unwrap());
        (
            Self {
                from: free,
                to: full,
            },
            Self {
                from: arrived,
                to: read,
            },
        )
    }
}

/// One end of the cable, which may have a thread of its own.
pub(crate) struct LinkEnd {
    pub(crate) unit: Unit,
    settings: Settings,
    end: End,
    pub(crate) link: Link,
    buffers: Box<Buffers>,
    outgoing: Wire,
    incoming: Wire,
    free: Option<Slot>,
}

impl LinkEnd {
    pub(crate) fn cable(settings: Settings) -> [Self; 2] {
        let ((from_a, to_b), (from_b, to_a)) = (Wire::ends(), Wire::ends());
        [(End::A, from_a, to_a), (End::B, from_b, to_b)].map(|(end, outgoing, incoming)| Self {
            unit: Vector::detect().into(),
            settings,
            end,
            link: Link::new(MAX_BLOCKS),
            buffers: Box::new(Buffers::new_zeroed()),
            outgoing,
            incoming,
            free: None,
        })
    }

    /// Changes some settings of a cable that is plugged in.
    pub(crate) fn set(&mut self, now: u64, words: &str) {
        self.settings = self.settings.updated(words).unwrap();
        self.link.plug(now, &self.settings, self.end);
    }

    fn split(&mut self, now: u64) -> (&mut Link, Context<'_>) {
        let context = Context {
            now,
            unit: self.unit,
            buffers: &mut self.buffers,
            sink: None,
        };
        (&mut self.link, context)
    }
}

pub(crate) struct Burst<'a, 'b>(pub(crate) &'a mut Transmitter<'b>);

impl Sink for Burst<'_, '_> {
    fn buffer(&mut self, vl: Vl) -> Option<&mut [u8]> {
        self.0.buffer(vl)
    }

    fn commit(&mut self, len: usize) {
        self.0.commit(len);
    }
}

impl Cable for LinkEnd {
    fn receive(&mut self, now: u64, _: usize, node: &mut Node) -> bool {
        // A port that the schedule takes down loses its plug.
        match (node.ports[0].state, self.link.cable()) {
            (PortState::Down, Some(_)) => self.link.unplug(),
            (PortState::Active, None) => self.set(now, ""),
            _ => {}
        }
        let arrived = self.incoming.from.try_recv().ok();
        if let Some((burst, len)) = &arrived {
            let (link, context) = self.split(now);
            link.receive(context, &burst[..*len], |packet| {
                node.adapter.receive(now, &mut node.ports[0], packet.bytes);
                Disposition::Consumed
            });
        }
        self.link.expire(now);
        if self.link.state() == PortState::Init {
            self.link.set_state(now, PortState::Armed).unwrap();
            self.link.set_state(now, PortState::Active).unwrap();
        }
        arrived.is_some_and(|slot| self.incoming.to.send(slot).is_ok())
    }

    fn transmit(&mut self, now: u64, _: usize, node: &mut Node) -> bool {
        let Some((mut slot, _)) = self
            .free
            .take()
            .or_else(|| self.outgoing.from.try_recv().ok())
        else {
            return false;
        };
        let ((link, context), mut more) = (self.split(now), false);
        let len = link.transmit(context, &mut slot, |burst| {
            more = (node.adapter).transmit(now, &mut node.ports[0], &mut Burst(burst));
        });
        if len == 0 {
            self.free = Some((slot, 0));
            return more;
        }
        self.outgoing.to.send((slot, len)).is_ok()
    }

    fn deadline(&self) -> Option<u64> {
        self.link.deadline()
    }
}

impl Cable for [LinkEnd; 2] {
    fn receive(&mut self, now: u64, side: usize, node: &mut Node) -> bool {
        self[side].receive(now, side, node)
    }

    fn transmit(&mut self, now: u64, side: usize, node: &mut Node) -> bool {
        self[side].transmit(now, side, node)
    }

    fn deadline(&self) -> Option<u64> {
        self.iter().filter_map(LinkEnd::deadline).min()
    }
}
