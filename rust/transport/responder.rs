// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The responder: carries out requests in PSN order, and answers them.
//!
//! XRC is RC but for the [`Receiver`], which then finds the SRQ, PD and CQ anew for each packet.

mod execute;
mod receiver;
mod replies;

pub(crate) use receiver::Receiver;

use crate::outlet::{Outlet, Stop};
use crate::qp::{Arrival, Context};
use crate::{adapter::Shared, keys::Denied, paging::PageWait};
use crate::{Counter, Error, Failure, Platform, Port, Refusal, Sink};
use replies::Replies;
use softib_wire::{
    Aeth, Nak, Opcode, Operation, Packet, Position, Psn, Reth, RnrTimer, Syndrome, Trailer,
    Transport,
};

/// Why a request was not carried out.
#[derive(Clone, Copy)]
enum Declined {
    /// No receive is posted.
    NoReceive,
    /// Memory is being paged in. If that has failed, this is the refusal that it calls for.
    Absent(Option<Refusal>),
    Refused(Refusal),
}

impl From<Refusal> for Declined {
    #[inline]
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Declined {
    /// What follows from `denied`, with `key` as the refusal for a bad key.
    fn new(denied: Denied, key: Refusal) -> Self {
        match denied {
            Denied::Key => key.into(),
            Denied::Length => Refusal::BufferLength.into(),
            Denied::Absent { failed } => Self::Absent(failed.then_some(key)),
        }
    }
}

/// The message whose first packet has been carried out, but not its last.
#[derive(Clone, Copy, Default)]
enum Message {
    #[default]
    None,
    Send {
        received: u32,
    },
    Write {
        rest: Reth,
        length: u32,
    },
}

/// Where the responder stands in the sequence of packets.
#[derive(Default)]
struct Sequence {
    expected: Psn,
    /// How many messages have been carried out.
    msn: u32,
    message: Message,
    /// The acknowledgement to send after the replies. A later one replaces it.
    owed: Option<Syndrome>,
    /// The latest packet that was dropped since the expected one was asked for with a NAK.
    beyond_gap: Option<Psn>,
    /// Set once a request is refused. The QP fails when all before it is answered and the NAK sent.
    refused: Option<Refusal>,
    page_wait: PageWait,
}

impl Sequence {
    /// Turns a wait for a page into a refusal, once paging has failed for `packet`.
    #[cold]
    fn judge(&mut self, packet: Psn, declined: Declined) -> Declined {
        match declined {
            Declined::Absent(refusal) if self.page_wait.gives_up(packet, refusal.is_some()) => {
                refusal.map_or(declined, Declined::Refused)
            }
            _ => declined,
        }
    }
}

pub(crate) struct Responder<P: Platform> {
    pub(crate) receiver: Receiver<P>,
    /// Made when the QP first allows reads or atomics.
    replies: Option<P::Box<Replies>>,
    sequence: Sequence,
}

impl<P: Platform> Responder<P> {
    pub(crate) fn new(receiver: Receiver<P>) -> Self {
        Self {
            receiver,
            replies: None,
            sequence: Sequence::default(),
        }
    }

    pub(crate) fn reserve_replies(&mut self) -> Result<(), Error> {
        if self.replies.is_none() {
            self.replies = Some(P::boxed(Replies::default())?);
        }
        Ok(())
    }

    /// Forgets what is under way, and expects `psn`.
    pub(crate) fn restart(&mut self, psn: Psn) {
        self.sequence = Sequence {
            expected: psn,
            ..Sequence::default()
        };
        if let Some(replies) = &mut self.replies {
            **replies = Replies::default();
        }
    }

    pub(crate) fn expected_psn(&self) -> Psn {
        self.sequence.expected
    }

    /// Whether responses to reads or atomics are waiting to be sent.
    #[inline]
    pub(crate) fn has_replies(&self) -> bool {
        self.replies
            .as_ref()
            .is_some_and(|replies| replies.are_due())
    }

    #[inline]
    pub(crate) fn receive(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        arrival: Arrival<'_>,
    ) -> Result<(), Counter> {
        match context.transport() {
            Transport::Rc | Transport::Xrc => self.receive_reliable(context, shared, arrival),
            Transport::Uc | Transport::Ud => self.receive_unreliable(context, shared, arrival),
        }
    }

    #[inline(always)]
    fn receive_reliable(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        arrival: Arrival<'_>,
    ) -> Result<(), Counter> {
        let psn = arrival.packet.bth.psn;
        if self.sequence.refused.is_some() {
            return Err(Counter::DropQpState);
        }
        if psn.is_before(self.sequence.expected) {
            self.repeat(context, shared, arrival.packet);
            return Ok(());
        }
        if psn != self.sequence.expected {
            // One NAK serves a round of packets. A step back shows that the next round has lost
            // the expected packet too.
            if self
                .sequence
                .beyond_gap
                .replace(psn)
                .is_none_or(|last| psn.is_before(last))
            {
                self.sequence.owed = Some(Syndrome::Nak(Nak::Sequence));
                context.followups.respond = true;
            }
            return Err(Counter::DropSequence);
        }
        let result = self.execute(context, shared, arrival);
        let sequence = &mut self.sequence;
        sequence.beyond_gap = result.is_err().then_some(psn);
        sequence.owed = match result.map_err(|declined| sequence.judge(psn, declined)) {
            Ok(()) => matches!(
                arrival.packet.layout.operation,
                Operation::Send | Operation::Write
            )
            .then_some(Syndrome::Ack),
            Err(Declined::Refused(refusal)) => {
                sequence.refused = Some(refusal);
                Some(Syndrome::Nak(refusal.nak()))
            }
            Err(declined) => {
                if let Declined::Absent(_) = declined {
                    context.count(shared, Counter::PageFaults);
                }
                Some(Syndrome::RnrNak(RnrTimer::new(
                    context.attributes.min_rnr_timer,
                )))
            }
        };
        context.followups.respond = true;
        Ok(())
    }

    /// Answers a request that has been carried out before, without doing so again.
    fn repeat(&mut self, context: &mut Context<P>, shared: &mut Shared<P>, packet: &Packet<'_>) {
        context.count(shared, Counter::DuplicateRequests);
        context.followups.respond = true;
        if matches!(packet.layout.operation, Operation::Send | Operation::Write) {
            self.sequence.owed.get_or_insert(Syndrome::Ack);
        } else if let Some(replies) = &mut self.replies {
            replies.repeat(packet, context.attributes.mtu);
        }
    }

    /// Nothing is repeated here, so a message that lacks a packet or is declined is dropped whole.
    fn receive_unreliable(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        arrival: Arrival<'_>,
    ) -> Result<(), Counter> {
        let Packet { bth, layout, .. } = arrival.packet;
        if layout.position.starts() {
            self.sequence.expected = bth.psn;
            self.sequence.message = Message::None;
        } else if bth.psn != self.sequence.expected
            || matches!(self.sequence.message, Message::None)
        {
            self.sequence.message = Message::None;
            return Err(Counter::DropSequence);
        }
        let Err(declined) = self.execute(context, shared, arrival) else {
            return Ok(());
        };
        self.sequence.message = Message::None;
        // No packet comes twice, so what waits for a page is the receive that none has completed.
        match self.sequence.judge(Psn::new(self.sequence.msn), declined) {
            Declined::NoReceive => return Err(Counter::DropNotReady),
            Declined::Absent(_) => {
                context.count(shared, Counter::PageFaults);
                return Err(Counter::DropNotReady);
            }
            // The sender is to blame, and must not be able to stop the QP.
            Declined::Refused(refusal @ Refusal::BufferLength) => {
                self.receiver.abandon(context, shared, refusal.status());
            }
            Declined::Refused(refusal @ (Refusal::BufferKey | Refusal::CorruptRing)) => {
                self.fail(context, shared, refusal)
            }
            Declined::Refused(_) => return Err(Counter::DropRefused),
        }
        Ok(())
    }

    /// Sends one response.
    pub(crate) fn step(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        outlet: &mut Outlet<'_, impl Port, impl Sink>,
    ) -> Result<(), Stop> {
        let sequence = &mut self.sequence;
        if let Some(replies) = self.replies.as_mut().filter(|replies| replies.are_due()) {
            if let Err(psn) = replies.send(context, shared, outlet)? {
                sequence.expected = psn;
                sequence.refused = Some(Refusal::Rkey);
                sequence.owed = Some(Syndrome::Nak(Refusal::Rkey.nak()));
            }
            return Ok(());
        }

        let syndrome = sequence.owed.ok_or(Stop::Idle)?;
        let psn = if syndrome == Syndrome::Ack {
            sequence.expected.previous()
        } else {
            sequence.expected
        };
        let opcode = Opcode::new(
            context.transport(),
            Operation::Acknowledge,
            Position::Only,
            Trailer::None,
        );
        let envelope = context.envelope(opcode.ok_or(Stop::Idle)?, psn, 0);
        let counters = context.port().of_mut(&mut shared.counters);
        outlet.send(counters, envelope, |writer| {
            writer.set(Aeth {
                syndrome,
                msn: sequence.msn,
            });
            Ok(())
        })??;
        sequence.owed = None;
        if let Some((sent, _)) = Counter::naks(syndrome) {
            counters.bump(sent);
        }
        if let Some(refusal) = sequence.refused {
            self.fail(context, shared, refusal);
        }
        Ok(())
    }

    /// Goes to Error, and tells the client through the receive in use, or else with an event.
    #[cold]
    fn fail(&mut self, context: &mut Context<P>, shared: &mut Shared<P>, refusal: Refusal) {
        let reported = self.receiver.can_report(shared);
        context.fail(
            Failure::Refused(refusal),
            (!reported).then(|| refusal.event()),
        );
        self.receiver.abandon(context, shared, refusal.status());
    }
}
