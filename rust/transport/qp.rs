// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A queue pair: a requester and a responder, either of which may be missing, and what they share.

mod admit;
mod attributes;
mod create;
mod modify;

pub use attributes::{Attributes, Migration, Modify, Path};
pub use create::{Owner, QpId, QpInit, QpKind, Receives, Sends};

use crate::outlet::{Envelope, Outlet, Stop};
use crate::schedule::{Links, List, Period, Role};
use crate::{adapter::Shared, requester::Requester, responder::Responder};
use crate::{Counter, Failure, Platform, Port, PortNumber, QpEvent, QpObserver, Sink};
use softib_abi::{Completion, QpState};
use softib_wire::{Bth, Opcode, Packet, Pkey, Psn, Qpn, Transport, Vl};

/// What a QP is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    Rc,
    Xrc,
    Uc,
    Ud,
    Smi,
    Gsi,
}

impl Service {
    #[inline]
    pub(crate) fn transport(self) -> Transport {
        match self {
            Self::Rc => Transport::Rc,
            Self::Xrc => Transport::Xrc,
            Self::Uc => Transport::Uc,
            Self::Ud | Self::Smi | Self::Gsi => Transport::Ud,
        }
    }

    #[inline]
    fn is_special(self) -> bool {
        matches!(self, Self::Smi | Self::Gsi)
    }
}

/// What is to become of a QP's timer.
#[derive(Clone, Copy, Default)]
pub(crate) enum Timer {
    #[default]
    Keep,
    Stop,
    Start(Period),
}

/// What a QP asks of the schedule, which it cannot reach itself.
#[derive(Clone, Copy, Default)]
pub(crate) struct Followups {
    pub(crate) timer: Timer,
    /// A turn for the requester.
    pub(crate) request: bool,
    /// A turn for the responder.
    pub(crate) respond: bool,
    /// New places for both, as the path has changed.
    pub(crate) requeue: bool,
}

/// Events that are raised once, when their time comes.
#[derive(Default)]
struct Owed {
    established: bool,
    drained: bool,
    migrated: bool,
    last_wqe: bool,
}

/// A packet that a QP has admitted.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub(crate) packet: &'a Packet<'a>,
    pub(crate) pkey_index: u16,
    pub(crate) path_bits: u8,
}

/// What the requester and the responder share.
pub(crate) struct Context<P: Platform> {
    /// The QP's number in the adapter's table.
    pub(crate) id: u32,
    /// Its number on the wire.
    pub(crate) qpn: Qpn,
    pub(crate) service: Service,
    pub(crate) attributes: Attributes,
    pub(crate) followups: Followups,
    cookie: u64,
    observer: P::QpObserver,
    owed: Owed,
    /// Whether the QP has failed since it last settled.
    failed: bool,
}

impl<P: Platform> Context<P> {
    #[inline]
    pub(crate) fn port(&self) -> PortNumber {
        self.attributes.path.port
    }

    #[inline]
    pub(crate) fn transport(&self) -> Transport {
        self.service.transport()
    }

    /// Whether the send queue is in an error state.
    #[inline]
    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.attributes.state, QpState::Sqe | QpState::Error)
    }

    #[inline]
    pub(crate) fn count(&self, shared: &mut Shared<P>, counter: Counter) {
        self.port().of_mut(&mut shared.counters).bump(counter);
    }

    /// The fields that every completion of this QP has.
    #[inline]
    pub(crate) fn completion(&self, shared: &Shared<P>) -> Completion {
        Completion {
            qpn: self.qpn.get(),
            port: self.port().get(),
            timestamp: shared.now,
            qp_cookie: self.cookie,
            ..Completion::default()
        }
    }

    /// A packet for the connected peer.
    #[inline]
    pub(crate) fn envelope(&self, opcode: Opcode, psn: Psn, payload_bytes: u32) -> Envelope<'_> {
        let Attributes {
            path,
            migration,
            dest_qp,
            ..
        } = &self.attributes;
        let bth = Bth {
            opcode,
            solicited: false,
            migrated: *migration == Migration::Migrated,
            pad: 0,
            pkey: Pkey::DEFAULT,
            dest_qp: *dest_qp,
            ack_request: false,
            psn,
        };
        Envelope {
            address: &path.address,
            pkey_index: Some(path.pkey_index),
            bth,
            payload_bytes,
        }
    }

    /// Goes to Error, or to SQE if that is all that `why` calls for. The queues flush when the QP
    /// settles.
    #[cold]
    pub(crate) fn fail(&mut self, why: Failure, event: Option<QpEvent>) {
        if self.attributes.state == QpState::Error {
            return;
        }
        let sends_only = matches!(why, Failure::Request(_)) && !self.transport().is_reliable();
        self.enter(if sends_only {
            QpState::Sqe
        } else {
            QpState::Error
        });
        self.failed = true;
        self.followups.timer = Timer::Stop;
        self.observer.failed(why);
        if let Some(event) = event {
            self.observer.event(event);
        }
    }

    fn enter(&mut self, state: QpState) {
        if core::mem::replace(&mut self.attributes.state, state) != state {
            self.attributes.draining = state == QpState::Sqd;
            self.owed.established = state == QpState::Rtr && self.transport() != Transport::Ud;
            self.owed.last_wqe = state == QpState::Error;
        }
    }

    /// Makes the alternate path the primary.
    pub(crate) fn migrate(&mut self, shared: &mut Shared<P>) {
        if let Some(alternate) = self.attributes.alternate.take() {
            self.attributes.path = alternate;
            self.attributes.migration = Migration::Migrated;
            self.owed.migrated = true;
            self.followups.requeue = true;
            self.count(shared, Counter::Migrations);
        }
    }
}

pub(crate) struct Qp<P: Platform> {
    pub(crate) links: Links,
    pub(crate) context: Context<P>,
    requester: Option<Requester<P>>,
    responder: Option<Responder<P>>,
}

impl<P: Platform> Qp<P> {
    /// Where `role` waits for a turn, or for credit on a lane.
    #[inline]
    pub(crate) fn sending_list(&self, role: Role, lane: Option<Vl>) -> List {
        let only_acknowledges =
            role == Role::Responder && !self.responder.as_ref().is_some_and(Responder::has_replies);
        List::sending(
            self.context.port(),
            only_acknowledges || self.context.service.is_special(),
            lane,
        )
    }

    /// Returns whether it finds new requests.
    #[inline]
    pub(crate) fn ring_doorbell(&mut self) -> bool {
        (self.requester.as_mut()).is_some_and(Requester::ring_doorbell)
    }

    /// Sends one packet, or carries out one request that needs none.
    #[inline]
    pub(crate) fn step(
        &mut self,
        role: Role,
        shared: &mut Shared<P>,
        outlet: &mut Outlet<'_, impl Port, impl Sink>,
    ) -> Result<(), Stop> {
        let context = &mut self.context;
        match (
            role,
            context.attributes.state,
            &mut self.requester,
            &mut self.responder,
        ) {
            (Role::Requester, QpState::Rts | QpState::Sqd, Some(requester), _) => {
                requester.step(context, shared, outlet)
            }
            (Role::Requester, ..) => {
                self.flush(shared);
                Err(Stop::Idle)
            }
            (_, QpState::Error, ..) | (.., None) => Err(Stop::Idle),
            (.., Some(responder)) => responder.step(context, shared, outlet),
        }
    }

    #[inline(always)]
    pub(crate) fn receive(
        &mut self,
        shared: &mut Shared<P>,
        arrival: Arrival<'_>,
    ) -> Result<(), Counter> {
        let context = &mut self.context;
        if !arrival.packet.layout.operation.is_response() {
            return self
                .responder
                .as_mut()
                .ok_or(Counter::DropNoQp)?
                .receive(context, shared, arrival);
        }
        let requester = self.requester.as_mut().ok_or(Counter::DropNoQp)?;
        match context.attributes.state {
            QpState::Rts | QpState::Sqd => requester.receive(context, shared, arrival.packet),
            _ => Err(Counter::DropQpState),
        }
    }

    pub(crate) fn expire(&mut self, shared: &mut Shared<P>) {
        if let (Some(requester), QpState::Rts | QpState::Sqd) =
            (&mut self.requester, self.context.attributes.state)
        {
            requester.expire(&mut self.context, shared);
        }
    }

    /// Flushes after a failure, raises the events that are due, and hands over the QP's follow-ups.
    #[inline(always)]
    pub(crate) fn settle(&mut self, shared: &mut Shared<P>) -> Followups {
        // A flush in SQE can overrun the CQ, and so fail the QP a second time.
        while core::mem::take(&mut self.context.failed) {
            self.publish_state();
            self.flush(shared);
        }
        let Context {
            attributes,
            owed,
            observer,
            ..
        } = &mut self.context;
        if attributes.draining && self.requester.as_ref().is_none_or(Requester::is_drained) {
            attributes.draining = false;
            if owed.drained {
                observer.event(QpEvent::SqDrained);
            }
        }
        if core::mem::take(&mut owed.migrated) {
            observer.event(QpEvent::PathMigrated);
        }
        core::mem::take(&mut self.context.followups)
    }

    fn publish_state(&mut self) {
        let state = self.context.attributes.state;
        if let Some(requester) = &mut self.requester {
            requester.publish_state(state);
        }
        if let Some(responder) = &mut self.responder {
            responder.receiver.publish_state(state);
        }
    }

    /// Completes the requests that the QP's state will never let it carry out.
    #[cold]
    fn flush(&mut self, shared: &mut Shared<P>) {
        let context = &mut self.context;
        if let Some(requester) = &mut self.requester {
            requester.flush(context, shared);
        }
        if let (Some(responder), QpState::Error) = (&mut self.responder, context.attributes.state) {
            responder.receiver.flush(context, shared);
            if core::mem::take(&mut context.owed.last_wqe) && responder.receiver.is_shared() {
                context.observer.event(QpEvent::LastWqeReached);
            }
        }
    }
}
