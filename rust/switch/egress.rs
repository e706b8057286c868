// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! From the queues of an output to a burst.

use core::mem;

use softib_link::{Context, Discard, Transmitter};
use softib_wire::Vl;

use crate::{ring::Stored, Allocator, Switch};

/// The discards of the port whose link is filling a burst, and so cannot count them yet.
#[derive(Default)]
pub(crate) struct Unreported {
    discards: u32,
    constraint_errors: u32,
}

impl<A: Allocator> Switch<A> {
    /// Writes a burst for the cable of `port` into `slot`, and returns its length.
    ///
    /// After a length of 0 the port is not [ready](Self::ready) until something changes. `slot` is
    /// as [`Link::transmit`](softib_link::Link::transmit) wants it.
    pub fn transmit(&mut self, context: Context<'_>, port: u8, slot: &mut [u8]) -> usize {
        let now = context.now;
        let Some(mut link) = self.ports.get_mut(port).and_then(|it| it.link.take()) else {
            return 0;
        };
        let len = link.transmit(context, slot, |burst| {
            self.send_smps(port, burst);
            self.send_data(now, port, burst);
        });
        let unreported = mem::take(&mut self.unreported);
        (0..unreported.discards).for_each(|_| link.count(Discard::Transmit));
        (0..unreported.constraint_errors).for_each(|_| link.count(Discard::TransmitConstraint));
        if let Some(port) = self.ports.get_mut(port) {
            port.link = Some(link);
        }
        self.follow_link(now, port);
        if len == 0 {
            self.ready.set(port, false);
        }
        self.settle(now);
        len
    }

    /// Counts a packet that `port` threw away.
    #[cold]
    pub(crate) fn count(&mut self, port: u8, reason: Discard) {
        let unreported = match (self.ports.get_mut(port).map(|it| &mut it.link), reason) {
            (None, _) => return,
            (Some(Some(link)), _) => return link.count(reason),
            (_, Discard::TransmitConstraint) => &mut self.unreported.constraint_errors,
            _ => &mut self.unreported.discards,
        };
        *unreported = unreported.saturating_add(1);
    }

    /// Discards the first packet that waits for `vl` of `port`, if there is one.
    pub(crate) fn drop_first(&mut self, now: u64, port: u8, vl: Vl) -> Option<()> {
        let source = self.ports.get_mut(port)?.queues.dequeue(now, vl)?;
        self.count(port, Discard::Transmit);
        self.release(now, source)
    }

    /// The first packet that waits for `vl` of `port`.
    #[inline]
    pub(crate) fn first(&self, port: u8, vl: Vl) -> Option<Stored<'_>> {
        let output = self.ports.get(port)?.queues.outputs.get(vl.index())?;
        self.input(output.line.front()?)?.ring.front()
    }

    fn send_smps(&mut self, port: u8, burst: &mut Transmitter<'_>) -> Option<()> {
        let smps = &mut self.ports.get_mut(port)?.queues.smps;
        loop {
            send(burst, Vl::MANAGEMENT, smps.front()?)?;
            smps.pop();
        }
    }

    /// Sends what the arbiter chooses, until no lane has a packet with room and credit.
    fn send_data(&mut self, now: u64, number: u8, burst: &mut Transmitter<'_>) -> Option<()> {
        let mut blocked_vls = 0;
        loop {
            let port = self.ports.get_mut(number)?;
            let ready = port.queues.busy_vls & !blocked_vls;
            let arbiter = Some(port.managed.arbitration()).filter(|_| ready != 0)?;
            let grant = arbiter.next(ready)?;
            let Some(len) = send(burst, grant.vl, self.first(number, grant.vl)?) else {
                blocked_vls |= 1 << grant.vl.get();
                continue;
            };
            let port = self.ports.get_mut(number)?;
            port.managed.arbitration().charge(grant, len);
            port.queues.outputs.get_mut(grant.vl.index())?.timeouts = 0;
            let source = port.queues.dequeue(now, grant.vl)?;
            self.release(now, source);
        }
    }
}

/// Adds `packet` to `burst` and returns its length, if there is room and credit.
#[inline]
fn send(burst: &mut Transmitter<'_>, vl: Vl, packet: Stored<'_>) -> Option<usize> {
    let len = packet.bytes.len();
    softib_simd::copy(burst.buffer_for(vl, len)?, packet.bytes);
    burst.commit_forwarded(len, packet.icrc);
    Some(len)
}
