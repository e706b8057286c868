// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Taking acknowledgements, and the data that reads and atomics bring back.

use super::work::{buffers, Work};
use super::{Progress, Requester};
use crate::{adapter::Shared, keys::Denied, qp::Context, Counter, Platform};
use softib_abi::WcStatus;
use softib_wire::{Aeth, AtomicAckEth, Nak, Operation, Packet, Syndrome};

impl<P: Platform> Requester<P> {
    /// Takes a response. Each one also acknowledges every packet before its own PSN.
    pub(crate) fn receive(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        packet: &Packet<'_>,
    ) -> Result<(), Counter> {
        let syndrome = packet
            .get::<Aeth>()
            .map_or(Syndrome::Ack, |aeth| aeth.syndrome);
        if let Some((_, received)) = Counter::naks(syndrome) {
            context.count(shared, received);
        }
        let Progress { oldest, fresh, .. } = self.progress;
        let psn = packet.bth.psn;
        if psn.since(oldest.psn) >= fresh.since(oldest.psn) {
            return Err(Counter::DropSequence);
        }
        let bare = packet.layout.operation == Operation::Acknowledge;
        let end = if bare && syndrome == Syndrome::Ack {
            psn.next()
        } else {
            psn
        };
        if end != oldest.psn {
            self.acknowledge(context, shared, end);
            self.note_progress(context, oldest.psn);
        }
        if context.has_failed() {
            return Ok(());
        }
        if self.progress.oldest.psn != end {
            self.response_lost(context, shared, psn);
            return Err(Counter::DropSequence);
        }
        match syndrome {
            Syndrome::Ack if bare => {}
            Syndrome::Ack => self.take_data(context, shared, packet),
            Syndrome::RnrNak(timer) => self.receiver_not_ready(context, shared, timer),
            Syndrome::Nak(Nak::Sequence) => self.retry(context, shared),
            Syndrome::Nak(Nak::InvalidRequest) => {
                self.fail(context, shared, WcStatus::RemoteInvalidRequest)
            }
            Syndrome::Nak(Nak::RemoteAccess) => self.fail(context, shared, WcStatus::RemoteAccess),
            Syndrome::Nak(Nak::RemoteOperation) => {
                self.fail(context, shared, WcStatus::RemoteOperation)
            }
            Syndrome::Reserved => return Err(Counter::DropMalformed),
        }
        Ok(())
    }

    /// Takes the response that the oldest request is waiting for.
    fn take_data(&mut self, context: &mut Context<P>, shared: &mut Shared<P>, packet: &Packet<'_>) {
        let psn = packet.bth.psn;
        match self.store(context, shared, packet) {
            Ok(Ok(())) => {
                self.progress.oldest.psn = psn.next();
                self.acknowledge(context, shared, psn.next());
                self.note_progress(context, psn);
            }
            Ok(Err(Denied::Absent { failed })) if !self.progress.sink.gives_up(psn, failed) => {
                context.count(shared, Counter::PageFaults);
                self.wait_for_page(context);
            }
            Ok(Err(Denied::Key | Denied::Absent { .. })) => {
                self.fail(context, shared, WcStatus::LocalProtection)
            }
            Ok(Err(Denied::Length)) => self.fail(context, shared, WcStatus::LocalLength),
            Err(status) => self.fail(context, shared, status),
        }
    }

    /// Checks a response against its request, and then tries to store its data.
    fn store(
        &self,
        context: &Context<P>,
        shared: &Shared<P>,
        packet: &Packet<'_>,
    ) -> Result<Result<(), Denied>, WcStatus> {
        let oldest = self.progress.oldest;
        let work = Work::read(&self.ring, oldest.position, context)?;
        let entry = self
            .ring
            .entry(oldest.position)
            .ok_or(WcStatus::LocalQpOperation)?;
        let mtu = context.attributes.mtu.bytes();
        let offset = oldest.index().saturating_mul(mtu);
        let left = work.length.saturating_sub(offset);
        let original = packet.get().map(|AtomicAckEth(value)| value.to_ne_bytes());
        let (bytes, expected) = match (work.operation, &original) {
            (Some(Operation::CompareSwap | Operation::FetchAdd), Some(word)) => (&word[..], left),
            (Some(Operation::Read), None) => (packet.payload, left.min(mtu)),
            (Some(Operation::Flush | Operation::AtomicWrite), None) => (packet.payload, 0),
            _ => return Err(WcStatus::BadResponse),
        };
        if bytes.len() != expected as usize || packet.layout.position.ends() != (left <= mtu) {
            return Err(WcStatus::BadResponse);
        }
        Ok(shared.keys.scatter(
            self.holder,
            buffers(entry, work.request.payload),
            offset,
            bytes,
        ))
    }
}
