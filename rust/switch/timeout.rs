// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The switch's timers, and the discarding of packets that wait too long.

use softib_wire::Vl;

use crate::{Allocator, Switch};

/// A stalled lane discards packets for this many head-of-queue lifetimes.
const STALL_LIFETIMES: u64 = 8;

impl<A: Allocator> Switch<A> {
    /// When to call [`Self::expire`]. An idle switch has no deadline.
    pub fn deadline(&self) -> Option<u64> {
        let ports = self.timed.iter().filter_map(|it| self.port_deadline(it));
        ports.chain(self.state.port.deadline()).min()
    }

    /// Does what is due by `now`. Does nothing before the deadline.
    pub fn expire(&mut self, now: u64) {
        for port in self.timed.iter() {
            if self.port_deadline(port).is_some_and(|at| at <= now) {
                self.expire_port(now, port);
            }
        }
        self.expired = now;
        self.settle(now);
    }

    fn port_deadline(&self, number: u8) -> Option<u64> {
        let port = self.ports.get(number)?;
        // A link's deadline stays until the port gets a slot, and no timer can bring one.
        let needs_only_slot = |at| at <= self.expired && self.ready.contains(number);
        let link = port.link.as_deref()?.deadline();
        (port.queues.busy())
            .filter_map(|vl| self.lane_deadline(number, vl))
            .chain(link.filter(|&at| !needs_only_slot(at)))
            .chain(port.managed.deadline())
            .min()
    }

    /// When the first packet for `vl` has been first, or been in the switch, for too long.
    fn lane_deadline(&self, number: u8, vl: Vl) -> Option<u64> {
        let (port, packet) = (self.ports.get(number)?, self.first(number, vl)?);
        let since = port.queues.outputs.get(vl.index())?.since;
        let as_first = (port.managed.head_of_queue_ns()).map(|it| since.saturating_add(it));
        let in_switch = (self.state.lifetime_ns()).map(|it| packet.arrival.saturating_add(it));
        as_first.into_iter().chain(in_switch).min()
    }

    fn expire_port(&mut self, now: u64, number: u8) -> Option<()> {
        let port = self.ports.get_mut(number)?;
        let link = port.link.as_deref_mut()?;
        port.managed.expire(now, link);
        link.expire(now);
        for vl in port.queues.busy() {
            while self.lane_deadline(number, vl).is_some_and(|at| at <= now) {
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
