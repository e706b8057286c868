// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The responses to reads and atomics: those still to be sent, and those kept for duplicates.

use crate::keys::{Denied, Peer};
use crate::outlet::{Outlet, Stop};
use crate::paging::PageWait;
use crate::{adapter::Shared, qp::Context, Counter, Memory, Pd, Platform, Port, Sink};
use softib_abi::{limits::MAX_RD_ATOMIC, Access};
use softib_wire::{
    Aeth, AtomicAckEth, Mtu, Opcode, Operation, Packet, Position, Psn, Reth, Syndrome, Trailer,
};

/// A set of replies, by age: bit 0 is the newest.
type Ages = u16;

const KEPT: usize = MAX_RD_ATOMIC as usize;
const _: () = assert!(KEPT == Ages::BITS as usize);

/// What a reply carries.
#[derive(Clone, Copy, Default)]
pub(super) enum Body {
    #[default]
    Empty,
    /// The rest of a read. Memory is read, and the key checked, as each packet is sent.
    Data(Pd, Reth),
    /// What an atomic found.
    Original(u64),
}

#[derive(Clone, Copy, Default)]
struct Reply {
    first: Psn,
    /// Zero in a place that has never been used.
    packets: u32,
    next: Psn,
    /// Whether `next` is the first packet since the request.
    starts: bool,
    msn: u32,
    body: Body,
    page_wait: PageWait,
}

/// The latest replies.
#[derive(Default)]
pub(super) struct Replies {
    replies: [Reply; KEPT],
    newest: u8,
    /// Those with packets to send.
    due: Ages,
    /// Those whose last packet has never been sent.
    unanswered: Ages,
}

impl Replies {
    #[inline]
    pub(super) fn are_due(&self) -> bool {
        self.due != 0
    }

    #[inline]
    pub(super) fn unanswered(&self) -> u32 {
        self.unanswered.count_ones()
    }

    #[inline]
    fn aged(&mut self, age: u32) -> Option<&mut Reply> {
        self.replies
            .get_mut(usize::from(self.newest).wrapping_sub(age as usize) % KEPT)
    }

    /// Adds the reply to the request at `psn` in place of the oldest. Returns how many PSNs it has.
    #[inline]
    pub(super) fn push(&mut self, psn: Psn, msn: u32, body: Body, mtu: Mtu) -> u32 {
        let packets = match body {
            Body::Data(_, range) => mtu.packets(range.length),
            Body::Empty | Body::Original(_) => 1,
        };
        self.newest = self.newest.wrapping_add(1);
        self.due = (self.due << 1) | 1;
        self.unanswered = (self.unanswered << 1) | 1;
        if let Some(reply) = self.aged(0) {
            *reply = Reply {
                first: psn,
                packets,
                next: psn,
                starts: true,
                msn,
                body,
                page_wait: PageWait::default(),
            };
        }
        packets
    }

    /// Makes the reply to a duplicate request due again, if it is still kept. A read may resume
    /// at any of its packets, but must end where it did.
    pub(super) fn repeat(&mut self, request: &Packet<'_>, mtu: Mtu) -> Option<()> {
        let psn = request.bth.psn;
        let age = (0..Ages::BITS).find(|&age| {
            self.aged(age)
                .is_some_and(|reply| psn.since(reply.first) < reply.packets)
        })?;
        let reply = self.aged(age)?;
        if let Body::Data(_, rest) = &mut reply.body {
            let end = reply.first.plus(reply.packets);
            *rest = request.get().filter(|range: &Reth| {
                range.length != 0 && mtu.packets(range.length) == end.since(psn)
            })?;
        }
        (reply.next, reply.starts) = (psn, true);
        self.due |= 1 << age;
        Some(())
    }

    /// Sends a packet of the oldest reply that is due. If a read has lost its key since it was
    /// taken, gives up all replies and returns the PSN to refuse.
    pub(super) fn send<P: Platform>(
        &mut self,
        context: &Context<P>,
        shared: &mut Shared<P>,
        outlet: &mut Outlet<'_, impl Port, impl Sink>,
    ) -> Result<Result<(), Psn>, Stop> {
        let age = self.due.checked_ilog2().ok_or(Stop::Idle)?;
        let answered = self.unanswered & (1 << age) == 0;
        let reply = self.aged(age).ok_or(Stop::Idle)?;
        match reply.send(context, shared, outlet)? {
            Ok(position) if !position.ends() => return Ok(Ok(())),
            Ok(_) => {}
            Err(Denied::Absent { failed }) if !reply.page_wait.gives_up(reply.next, failed) => {
                context.count(shared, Counter::PageFaults);
                return Err(Stop::Paging);
            }
            // The duplicate may be stale, and its key rightly gone.
            Err(_) if answered => {}
            Err(_) => {
                let psn = reply.next;
                self.due = 0;
                return Ok(Err(psn));
            }
        }
        self.due &= !(1 << age);
        self.unanswered &= !(1 << age);
        Ok(Ok(()))
    }
}

impl Reply {
    #[inline]
    fn send<P: Platform>(
        &mut self,
        context: &Context<P>,
        shared: &mut Shared<P>,
        outlet: &mut Outlet<'_, impl Port, impl Sink>,
    ) -> Result<Result<Position, Denied>, Stop> {
        let (operation, left) = match self.body {
            Body::Empty => (Operation::ReadResponse, 0),
            Body::Data(_, rest) => (Operation::ReadResponse, rest.length),
            Body::Original(_) => (Operation::AtomicAcknowledge, 0),
        };
        let len = left.min(context.attributes.mtu.bytes());
        let position = Position::new(self.starts, len == left);
        let opcode = Opcode::new(context.transport(), operation, position, Trailer::None)
            .ok_or(Stop::Idle)?;
        let counters = context.port().of_mut(&mut shared.counters);
        let sent = outlet.send(
            counters,
            context.envelope(opcode, self.next, len),
            |writer| {
                writer.set(Aeth {
                    syndrome: Syndrome::Ack,
                    msn: self.msn,
                });
                match &mut self.body {
                    Body::Empty => {}
                    Body::Original(value) => writer.set(AtomicAckEth(*value)),
                    Body::Data(pd, rest) => {
                        let peer = Peer {
                            pd: *pd,
                            qp: context.id,
                        };
                        let (memory, offset) =
                            shared.keys.remote(peer, *rest, Access::REMOTE_READ)?;
                        memory.read(offset, writer.payload())?;
                        rest.address = rest.address.wrapping_add(len.into());
                        rest.length = left.saturating_sub(len);
                    }
                }
                (self.next, self.starts) = (self.next.next(), false);
                Ok(())
            },
        )?;
        Ok(sent.map(|()| position))
    }
}
