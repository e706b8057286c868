// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The switch's timers, and the discarding of packets that wait too long.

use softib_link::DATA_VLS;
use softib_wire::Vl;

use crate::{queue::Source, Allocator, Switch};

/// A stalled lane discards packets for this many head-of-queue lifetimes.
const STALL_LIFETIMES: u64 = 8;

#[derive(Clone, Copy)]
struct Lifetime {
    start: u64,
    end: u64,
}

impl<A: Allocator> Switch<A> {
    /// When to call [`Self::expire`], unless the fabric drains before. An idle switch has no deadline.
    pub fn deadline(&self) -> Option<u64> {
        let ports = self.timed.iter().filter_map(|it| self.port_deadline(it));
        ports.chain(self.state.port.deadline()).min()
    }

    /// Does what is due by `now`.
    ///
    /// Packets that were sent before `drained` have moved on unless they are stuck. A lifetime that
    /// began later does not end yet, and this returns whether any is held back.
    pub fn expire(&mut self, now: u64, drained: u64) -> bool {
        self.drained = drained;
        let mut holds_any = false;
        for port in self.timed.iter() {
            if self.port_deadline(port).is_some_and(|at| at <= now) {
                self.expire_port(now, port);
            }
            holds_any |= self.lifetimes(port).any(|it| it.end <= now);
        }
        self.expired = now;
        self.settle(now);
        holds_any
    }

    /// When the oldest packet in the switch arrived.
    pub fn queued_since(&self) -> Option<u64> {
        let sources = (0..=self.identity.ports())
            .flat_map(|port| (0..DATA_VLS as u8).map(move |vl| Source { port, vl }));
        sources
            .filter_map(|it| Some(self.input(it)?.ring.front()?.arrival))
            .min()
    }

    /// Since when an output that has a packet to send has sent none on its lane.
    pub fn blocked_since(&self) -> Option<u64> {
        let outputs = self
            .timed
            .iter()
            .filter_map(|it| self.ports.get(it))
            .flat_map(|it| &it.queues.outputs);
        outputs
            .filter(|it| !it.line.is_empty())
            .map(|it| it.since)
            .min()
    }

    fn port_deadline(&self, number: u8) -> Option<u64> {
        let port = self.ports.get(number)?;
        // A link's deadline stays until the port gets a slot, and no timer can bring one.
        let needs_only_slot = |at| at <= self.expired && self.ready.contains(number);
        let link = port.link.as_deref()?.deadline();
        (self.lifetimes(number))
            .filter(|it| it.start < self.drained || it.end > self.expired)
            .map(|it| it.end)
            .chain(link.filter(|&at| !needs_only_slot(at)))
            .chain(port.managed.deadline())
            .min()
    }

    /// The lifetimes of the first packet for each lane of a port.
    fn lifetimes(&self, number: u8) -> impl Iterator<Item = Lifetime> + '_ {
        let lanes = self
            .ports
            .get(number)
            .into_iter()
            .flat_map(|it| it.queues.busy());
        lanes
            .filter_map(move |vl| self.lane_lifetimes(number, vl))
            .flatten()
    }

    /// How long the first packet for `vl` may be first, and be in the switch.
    fn lane_lifetimes(&self, number: u8, vl: Vl) -> Option<impl Iterator<Item = Lifetime>> {
        let (port, packet) = (self.ports.get(number)?, self.first(number, vl)?);
        let limits = [
            (
                port.queues.outputs.get(vl.index())?.since,
                port.managed.head_of_queue_ns(),
            ),
            (packet.arrival, self.state.lifetime_ns()),
        ];
        Some(limits.into_iter().filter_map(|(start, limit)| {
            Some(Lifetime {
                start,
                end: start.saturating_add(limit?),
            })
        }))
    }

    fn expire_port(&mut self, now: u64, number: u8) -> Option<()> {
        let port = self.ports.get_mut(number)?;
        let link = port.link.as_deref_mut()?;
        port.managed.expire(now, link);
        link.expire(now);
        for vl in port.queues.busy() {
            let drained = self.drained;
            let is_over = |it: Lifetime| it.end <= now && it.start < drained;
            while self
                .lane_lifetimes(number, vl)
                .is_some_and(|mut it| it.any(is_over))
            {
                self.time_out(now, number, vl)?;
            }
        }
        self.follow_link(now, number)
    }

    /// Discards the first packet for `vl`. If that keeps happening the lane stalls, so that a dead
    /// receiver does not hold up its senders' other traffic for a lifetime with every packet.
    fn time_out(&mut self, now: u64, number: u8, vl: Vl) -> Option<()> {
        let port = self.ports.get_mut(number)?;
        let lane = port.queues.outputs.get_mut(vl.index())?;
        lane.timeouts = lane.timeouts.saturating_add(1);
        let stalls = (1..=lane.timeouts).contains(&port.managed.vl_stall_count());
        let Some(lifetime) = port.managed.head_of_queue_ns().filter(|_| stalls) else {
            return self.drop_first(now, number, vl);
        };
        lane.timeouts = 0;
        lane.stalled_until = now.saturating_add(lifetime.saturating_mul(STALL_LIFETIMES));
        while self.drop_first(now, number, vl).is_some() {}
        Some(())
    }
}
