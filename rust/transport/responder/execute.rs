// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Carrying out the request packet that is next in sequence.
//!
//! A packet that is declined leaves the sequence as it was, so that it can come again.

use super::replies::Body;
use super::{Declined, Message, Responder};
use crate::keys::{Denied, Peer};
use crate::qp::{Arrival, Context};
use crate::{adapter::Shared, Atomic, Memory, Platform, Refusal};
use softib_abi::{limits::MAX_MESSAGE, Access, Completion, WcFlags, WcOpcode};
use softib_wire::{
    AtomicEth, Deth, Extension, Feth, Grh, Ieth, ImmDt, Operation, Packet, Reth, Trailer, Transport,
};

#[inline]
fn header<E: Extension>(packet: &Packet<'_>) -> Result<E, Refusal> {
    packet.get().ok_or(Refusal::Opcode)
}

#[inline]
fn ensure(holds: bool, refusal: Refusal) -> Result<(), Refusal> {
    holds.then_some(()).ok_or(refusal)
}

fn remote_error(denied: impl Into<Denied>) -> Declined {
    Declined::new(denied.into(), Refusal::Rkey)
}

impl<P: Platform> Context<P> {
    #[inline]
    fn allows(&self, access: Access) -> Result<(), Refusal> {
        ensure(self.attributes.access.contains(access), Refusal::NotEnabled)
    }

    /// The completion of a receive that `arrival` ends.
    #[inline(always)]
    fn received(
        &self,
        shared: &Shared<P>,
        arrival: Arrival<'_>,
        opcode: WcOpcode,
        byte_len: u32,
    ) -> Completion {
        let packet = arrival.packet;
        let (trailer, imm_or_key) = match (packet.get(), packet.get()) {
            (Some(ImmDt(data)), _) => (WcFlags::WITH_IMM, data),
            (_, Some(Ieth(key))) => (WcFlags::WITH_INVALIDATE, key.0),
            _ => (WcFlags::NONE, 0),
        };
        let source = packet.get::<Deth>().map(|deth| deth.source_qp);
        Completion {
            opcode,
            byte_len,
            flags: if source.is_some() && packet.grh.is_some() {
                trailer | WcFlags::GRH
            } else {
                trailer
            },
            imm_or_key,
            solicited: packet.bth.solicited,
            src_qp: source.unwrap_or(self.attributes.dest_qp).get(),
            slid: packet.lrh.slid.0,
            sl: packet.lrh.sl.get(),
            pkey_index: arrival.pkey_index,
            dlid_path_bits: arrival.path_bits,
            ..self.completion(shared)
        }
    }
}

impl<P: Platform> Responder<P> {
    #[inline(always)]
    pub(super) fn execute(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        arrival: Arrival<'_>,
    ) -> Result<(), Declined> {
        let packet = arrival.packet;
        let (operation, position) = (packet.layout.operation, packet.layout.position);
        let (len, mtu) = (packet.payload.len() as u32, context.attributes.mtu.bytes());
        let least = if !position.ends() {
            mtu
        } else {
            u32::from(!position.starts())
        };
        ensure((least..=mtu).contains(&len), Refusal::Length)?;
        let peer = Peer {
            pd: self.receiver.select(shared, packet)?,
            qp: context.id,
        };

        let mut packets = 1;
        let message = match (operation, self.sequence.message, position.starts()) {
            (Operation::Send, Message::None, true) => {
                self.send(context, shared, arrival, peer, 0)?
            }
            (Operation::Send, Message::Send { received }, false) => {
                self.send(context, shared, arrival, peer, received)?
            }
            (Operation::Write, Message::None, true) => {
                let reth: Reth = header(packet)?;
                self.write(context, shared, arrival, peer, (reth, reth.length))?
            }
            (Operation::Write, Message::Write { rest, length }, false) => {
                self.write(context, shared, arrival, peer, (rest, length))?
            }
            (_, Message::None, true) => {
                packets = self.fetch(context, shared, packet, peer)?;
                Message::None
            }
            _ => return Err(Refusal::Opcode.into()),
        };
        let sequence = &mut self.sequence;
        sequence.message = message;
        sequence.expected = sequence.expected.plus(packets);
        sequence.msn = sequence.msn.wrapping_add(position.ends().into());
        Ok(())
    }

    #[inline(always)]
    fn send(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        arrival: Arrival<'_>,
        peer: Peer,
        received: u32,
    ) -> Result<Message, Declined> {
        let packet = arrival.packet;
        // A datagram's buffer starts with room for a GRH, whether it has one or not.
        let datagram = packet.layout.transport == Transport::Ud;
        let offset = if datagram {
            Grh::BYTES as u32
        } else {
            received
        };
        let received = offset.saturating_add(packet.payload.len() as u32);
        ensure(received <= MAX_MESSAGE, Refusal::Length)?;
        ensure(
            received <= self.receiver.take(shared)?,
            Refusal::BufferLength,
        )?;
        if let (Some(grh), true) = (packet.grh, datagram) {
            self.receiver.store(shared, 0, grh)?;
        }
        self.receiver.store(shared, offset, packet.payload)?;
        if !packet.layout.position.ends() {
            return Ok(Message::Send { received });
        }
        if let Some(Ieth(key)) = packet.get() {
            shared
                .keys
                .invalidate(peer, key, true)
                .ok_or(Refusal::Invalidate)?;
        }
        let completion = context.received(shared, arrival, WcOpcode::Recv, received);
        self.receiver.complete(context, shared, completion);
        Ok(Message::None)
    }

    /// Stores a packet of a write of `length` bytes, of which `rest` is still to come.
    #[inline(always)]
    fn write(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        arrival: Arrival<'_>,
        peer: Peer,
        (rest, length): (Reth, u32),
    ) -> Result<Message, Declined> {
        let Packet {
            payload, layout, ..
        } = arrival.packet;
        context.allows(Access::REMOTE_WRITE)?;
        let left = rest
            .length
            .checked_sub(payload.len() as u32)
            .ok_or(Refusal::Length)?;
        ensure(
            length <= MAX_MESSAGE && (left == 0) == layout.position.ends(),
            Refusal::Length,
        )?;
        let immediate = layout.trailer == Trailer::Immediate;
        if immediate {
            self.receiver.take(shared)?;
        }
        // A write of no bytes needs no key.
        if length != 0 {
            let (memory, offset) = shared
                .keys
                .remote(peer, rest, Access::REMOTE_WRITE)
                .map_err(remote_error)?;
            memory.write(offset, payload).map_err(remote_error)?;
        }
        if left != 0 {
            let address = rest.address.wrapping_add(payload.len() as u64);
            return Ok(Message::Write {
                rest: Reth {
                    address,
                    length: left,
                    ..rest
                },
                length,
            });
        }
        if immediate {
            let completion = context.received(shared, arrival, WcOpcode::RecvWriteWithImm, length);
            self.receiver.complete(context, shared, completion);
        }
        Ok(Message::None)
    }

    /// Takes a request that needs a response of its own, and returns how many PSNs that has.
    #[inline(never)]
    fn fetch(
        &mut self,
        context: &Context<P>,
        shared: &Shared<P>,
        packet: &Packet<'_>,
        peer: Peer,
    ) -> Result<u32, Declined> {
        let attributes = &context.attributes;
        let replies = self
            .replies
            .as_mut()
            .filter(|replies| replies.unanswered() < attributes.max_dest_rd_atomic.into());
        let replies = replies.ok_or(Refusal::TooManyReads)?;
        let body = match packet.layout.operation {
            Operation::Read => read(context, shared, packet, peer)?,
            Operation::Flush => flush(context, shared, packet, peer)?,
            _ => atomic(context, shared, packet, peer)?,
        };
        Ok(replies.push(
            packet.bth.psn,
            self.sequence.msn.wrapping_add(1),
            body,
            attributes.mtu,
        ))
    }
}

fn read<P: Platform>(
    context: &Context<P>,
    shared: &Shared<P>,
    packet: &Packet<'_>,
    peer: Peer,
) -> Result<Body, Declined> {
    let range: Reth = header(packet)?;
    context.allows(Access::REMOTE_READ)?;
    ensure(range.length <= MAX_MESSAGE, Refusal::Length)?;
    if range.length == 0 {
        return Ok(Body::Empty);
    }
    shared
        .keys
        .remote(peer, range, Access::REMOTE_READ)
        .map_err(remote_error)?;
    Ok(Body::Data(peer.pd, range))
}

/// Earlier writes have been stored by the CPU, so all that is left is to make them visible.
fn flush<P: Platform>(
    context: &Context<P>,
    shared: &Shared<P>,
    packet: &Packet<'_>,
    peer: Peer,
) -> Result<Body, Declined> {
    let (Feth { level, placement }, range) = (header(packet)?, header::<Reth>(packet)?);
    let access = match placement {
        Feth::GLOBAL => Access::FLUSH_GLOBAL,
        Feth::PERSISTENT => Access::FLUSH_PERSISTENT,
        both if both == Feth::GLOBAL | Feth::PERSISTENT => {
            Access::FLUSH_GLOBAL | Access::FLUSH_PERSISTENT
        }
        _ => return Err(Refusal::Opcode.into()),
    };
    let permitted = match level {
        Feth::RANGE => range.length == 0 || shared.keys.remote(peer, range, access).is_ok(),
        Feth::REGION => shared.keys.permits(peer, range.rkey, access),
        _ => return Err(Refusal::Opcode.into()),
    };
    ensure(permitted, Refusal::Rkey)?;
    context.allows(access)?;
    core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
    Ok(Body::Empty)
}

fn atomic<P: Platform>(
    context: &Context<P>,
    shared: &Shared<P>,
    packet: &Packet<'_>,
    peer: Peer,
) -> Result<Body, Declined> {
    let (range, operation, access) = match packet.get() {
        Some(AtomicEth {
            address,
            rkey,
            swap_or_add,
            compare,
        }) => {
            let operation = match packet.layout.operation {
                Operation::CompareSwap => Atomic::CompareSwap {
                    compare,
                    swap: swap_or_add,
                },
                _ => Atomic::FetchAdd(swap_or_add),
            };
            (
                Reth {
                    address,
                    rkey,
                    length: 8,
                },
                operation,
                Access::REMOTE_ATOMIC,
            )
        }
        None => {
            let word = packet.payload.try_into().map_err(|_| Refusal::Length)?;
            (
                header(packet)?,
                Atomic::Write(u64::from_ne_bytes(word)),
                Access::REMOTE_WRITE,
            )
        }
    };
    context.allows(access)?;
    ensure(range.length == 8, Refusal::Length)?;
    ensure(range.address % 8 == 0, Refusal::Misaligned)?;
    let (memory, offset) = shared
        .keys
        .remote(peer, range, access)
        .map_err(remote_error)?;
    let original = memory.atomic(offset, operation).map_err(remote_error)?;
    Ok(match operation {
        Atomic::Write(_) => Body::Empty,
        _ => Body::Original(original),
    })
}
