// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Sending the next packet of the send ring.

use super::work::{buffers, Work};
use super::{Progress, Requester};
use crate::keys::{Denied, Peer};
use crate::outlet::{Outlet, Stop};
use crate::qp::{Context, Service};
use crate::{adapter::Shared, Counter, Failure, Platform, Port, QpEvent, Sink};
use softib_abi::{
    self as abi, Attention, Payload, QpState, Remote, SendEntry, SendFlags, WcStatus,
};
use softib_wire::{
    AtomicEth, Deth, Feth, Ieth, ImmDt, Key, Opcode, Operation, PacketWriter, Position, Psn, Qkey,
    Qpn, Reth, Srqn, Trailer, Transport, Xrceth,
};

/// The most packets that may wait for an acknowledgement. A read may take it further.
const WINDOW: u32 = 1024;

/// Why a request made no progress.
enum Halt {
    Stop(Stop),
    Fail(WcStatus),
    Absent { failed: bool },
}

impl From<Denied> for Halt {
    fn from(denied: Denied) -> Self {
        match denied {
            Denied::Key => Self::Fail(WcStatus::LocalProtection),
            Denied::Length => Self::Fail(WcStatus::LocalLength),
            Denied::Absent { failed } => Self::Absent { failed },
        }
    }
}

/// The part of a request that one packet carries or asks for.
#[derive(Clone, Copy)]
struct Piece {
    offset: u32,
    payload_bytes: u32,
    position: Position,
}

impl<P: Platform> Requester<P> {
    /// Sends one packet, or carries out one request that needs none.
    pub(crate) fn step(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        outlet: &mut Outlet<'_, impl Port, impl Sink>,
    ) -> Result<(), Stop> {
        let position = self.progress.next.position;
        if position == self.ring.posted() {
            self.look_for_requests(context)?;
        }
        let halt = match Work::read(&self.ring, position, context) {
            _ if self.is_held(context) => Halt::Stop(Stop::Idle),
            Ok(work) if self.must_wait(context, &work) => Halt::Stop(Stop::Idle),
            Ok(work) => match self.carry_out(context, shared, outlet, &work) {
                Ok(()) => return Ok(()),
                Err(halt) => halt,
            },
            Err(status) => Halt::Fail(status),
        };
        let progress = &mut self.progress;
        let status = match halt {
            Halt::Stop(stop) => {
                progress.blocked = stop == Stop::Idle;
                return Err(stop);
            }
            Halt::Absent { failed } if !progress.source.gives_up(progress.next.psn, failed) => {
                progress.blocked = false;
                context.count(shared, Counter::PageFaults);
                return Err(Stop::Paging);
            }
            Halt::Absent { .. } => WcStatus::LocalProtection,
            Halt::Fail(status) => status,
        };
        progress.failed = Some((position, status));
        self.acknowledge(context, shared, self.progress.oldest.psn);
        Ok(())
    }

    /// Stops unless there are new requests, having told the client to ring the doorbell.
    #[inline]
    fn look_for_requests(&mut self, context: &mut Context<P>) -> Result<(), Stop> {
        if !self.has_new_requests() {
            self.ring.set_attention(Attention::Idle);
            if !self.has_new_requests() {
                return Err(Stop::Idle);
            }
        }
        if self.ring.posted() == self.progress.next.position {
            context.fail(Failure::CorruptRing, Some(QpEvent::Fatal));
            return Err(Stop::Idle);
        }
        Ok(())
    }

    /// Whether the next request must wait, whatever it is.
    #[inline]
    fn is_held(&self, context: &Context<P>) -> bool {
        let Progress {
            next,
            started,
            failed,
            ..
        } = self.progress;
        self.recovery.is_waiting_for_receiver()
            || failed.is_some_and(|(position, _)| position <= next.position)
            || (context.attributes.state == QpState::Sqd && next.position == started)
    }

    /// Whether `work` must wait for responses to earlier requests.
    #[inline]
    fn must_wait(&self, context: &Context<P>, work: &Work) -> bool {
        let Progress {
            oldest,
            next,
            fetches,
            ..
        } = self.progress;
        if !context.transport().is_reliable() {
            return false;
        }
        let outstanding = next.psn.since(oldest.psn);
        let window = if self.recovery.is_probing() {
            1
        } else {
            WINDOW
        };
        let fenced = work.request.flags.contains(SendFlags::FENCE);
        // Earlier requests may need the key when they are repeated.
        let invalidates = matches!(work.request.operation, abi::Operation::LocalInvalidate(_));
        outstanding >= window
            || (invalidates && next.position != oldest.position)
            || (fetches != 0
                && (fenced || (work.fetches() && fetches >= context.attributes.max_rd_atomic)))
            || (work.fetches() && outstanding.saturating_add(work.packets) > Psn::HALF)
    }

    #[inline]
    fn carry_out(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        outlet: &mut Outlet<'_, impl Port, impl Sink>,
        work: &Work,
    ) -> Result<(), Halt> {
        let next = self.progress.next;
        let is_new = next.position == self.progress.started;
        let finished = match work.operation {
            Some(operation) => self.send_packet(context, shared, outlet, work, operation)?,
            // When the packets around it are repeated, it is not.
            None if !is_new => true,
            None => {
                self.change_key(context, shared, work)
                    .ok_or(Halt::Fail(WcStatus::MemoryWindowBind))?;
                true
            }
        };

        let progress = &mut self.progress;
        match finished {
            true => progress.next = next.after(work.packets),
            false => progress.next.psn = next.psn.next(),
        }
        progress.fetches = progress.fetches.saturating_add(work.fetches().into());
        if is_new {
            progress.started = next.position.wrapping_add(1);
        }
        if next.psn == progress.fresh {
            progress.fresh = progress.next.psn;
        } else if work.packets != 0 {
            context.count(shared, Counter::Retransmissions);
        }

        if !context.transport().is_reliable() {
            self.acknowledge(context, shared, self.progress.fresh);
        } else if work.packets == 0 {
            self.acknowledge(context, shared, self.progress.oldest.psn);
        } else {
            self.recovery.await_response(context);
        }
        Ok(())
    }

    fn change_key(&self, context: &Context<P>, shared: &mut Shared<P>, work: &Work) -> Option<()> {
        let by = Peer {
            pd: self.holder.pd,
            qp: context.id,
        };
        match &work.request.operation {
            abi::Operation::Bind(bind) => shared.keys.bind(by, bind),
            abi::Operation::FastRegister(region) => shared.keys.fast_register(self.holder, region),
            abi::Operation::LocalInvalidate(key) => shared.keys.invalidate(by, Key(*key), false),
            _ => None,
        }
    }

    /// Sends the next packet of `work`, and returns whether it was the last.
    #[inline]
    fn send_packet(
        &self,
        context: &Context<P>,
        shared: &mut Shared<P>,
        outlet: &mut Outlet<'_, impl Port, impl Sink>,
        work: &Work,
        operation: Operation,
    ) -> Result<bool, Halt> {
        const INVALID: Halt = Halt::Fail(WcStatus::LocalQpOperation);
        let (next, transport) = (self.progress.next, context.transport());
        if transport == Transport::Ud && work.length > outlet.port.mtu().bytes() {
            return Err(Halt::Fail(WcStatus::LocalLength));
        }
        if next.index() >= work.packets || (work.fetches() && context.attributes.max_rd_atomic == 0)
        {
            return Err(INVALID);
        }
        let piece = Piece::new(work, next.index(), context.attributes.mtu.bytes());
        let ends = piece.position.ends();
        let trailer = if ends { work.trailer } else { Trailer::None };
        let opcode = Opcode::new(transport, operation, piece.position, trailer).ok_or(INVALID)?;
        let entry = self.ring.entry(next.position).ok_or(INVALID)?;

        let mut envelope = context.envelope(opcode, next.psn, piece.payload_bytes);
        let completes_receive = operation == Operation::Send || trailer == Trailer::Immediate;
        envelope.bth.solicited =
            ends && completes_receive && work.request.flags.contains(SendFlags::SOLICITED);
        envelope.bth.ack_request = ends && transport.is_reliable();
        let destination = (transport == Transport::Ud).then(|| entry.destination());
        if let Some(destination) = &destination {
            envelope.address = &destination.address;
            envelope.bth.dest_qp = Qpn::new(destination.qpn);
            envelope.pkey_index = match context.service {
                Service::Smi => None,
                Service::Gsi => Some(destination.pkey_index),
                _ => envelope.pkey_index,
            };
        }

        let counters = context.port().of_mut(&mut shared.counters);
        let sent = outlet.send(counters, envelope, |writer| {
            if let Some(destination) = &destination {
                let qkey = Some(Qkey(destination.qkey)).filter(|qkey| !qkey.is_controlled());
                writer.set(Deth {
                    qkey: qkey.unwrap_or(context.attributes.qkey),
                    source_qp: context.qpn,
                });
            }
            write_extensions(writer, entry, work, piece.offset);
            match work.request.payload {
                _ if work.fetches() => Ok(()),
                Payload::Inline(_) => entry
                    .read_inline(piece.offset as usize, writer.payload())
                    .map_err(|_| Denied::Length),
                payload => shared.keys.gather(
                    self.holder,
                    buffers(entry, payload),
                    piece.offset,
                    writer.payload(),
                ),
            }
        });
        sent.map_err(Halt::Stop)??;
        Ok(ends)
    }
}

impl Piece {
    #[inline]
    fn new(work: &Work, index: u32, mtu: u32) -> Self {
        let offset = index.saturating_mul(mtu);
        let left = work.length.saturating_sub(offset);
        let (payload_bytes, position) = match work.operation {
            Some(Operation::Send | Operation::Write) => {
                (left.min(mtu), Position::new(index == 0, left <= mtu))
            }
            Some(Operation::AtomicWrite) => (left, Position::Only),
            _ => (0, Position::Only),
        };
        Self {
            offset,
            payload_bytes,
            position,
        }
    }
}

/// Writes what a connected request puts in a packet, besides the bytes of its buffers. A read that
/// is repeated asks only for what lies beyond `offset`.
#[inline]
fn write_extensions(writer: &mut PacketWriter<'_>, entry: SendEntry<'_>, work: &Work, offset: u32) {
    use abi::Operation::*;
    let reth = |Remote { addr, rkey }, length: u32| Reth {
        address: addr.wrapping_add(offset.into()),
        rkey: Key(rkey),
        length: length.saturating_sub(offset),
    };
    let atomic = |Remote { addr, rkey }, swap_or_add, compare| AtomicEth {
        address: addr,
        rkey: Key(rkey),
        swap_or_add,
        compare,
    };
    writer.set(Xrceth(Srqn::new(entry.remote_srq())));
    match work.request.operation {
        SendWithImm(data) => writer.set(ImmDt(data)),
        SendWithInvalidate(key) => writer.set(Ieth(Key(key))),
        Write(remote) | Read(remote) => writer.set(reth(remote, work.length)),
        WriteWithImm(remote, data) => {
            writer.set(reth(remote, work.length));
            writer.set(ImmDt(data));
        }
        CompareSwap {
            remote,
            compare,
            swap,
        } => writer.set(atomic(remote, swap, compare)),
        FetchAdd(remote, addend) => writer.set(atomic(remote, addend, 0)),
        AtomicWrite(remote, bytes) => {
            writer.set(reth(remote, work.length));
            softib_simd::copy(writer.payload(), &bytes);
        }
        Flush {
            remote,
            length,
            placement,
            whole_region,
        } => {
            let level = if whole_region {
                Feth::REGION
            } else {
                Feth::RANGE
            };
            writer.set(Feth {
                level,
                placement: placement.0,
            });
            writer.set(reth(remote, length));
        }
        Send | Bind(_) | LocalInvalidate(_) | FastRegister(_) => {}
    }
}
