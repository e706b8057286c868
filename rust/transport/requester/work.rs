// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A private, checked copy of a send request.

use crate::{qp::Context, Platform};
use softib_abi::limits::MAX_MESSAGE;
use softib_abi::{
    self as abi, Payload, SendConsumer, SendEntry, SendFlags, SendRequest, Sge, WcOpcode, WcStatus,
};
use softib_wire::{Operation, Trailer, Transport};

/// The size of an atomic's operand.
const WORD: u32 = 8;

pub(super) struct Work {
    pub(super) request: SendRequest,
    /// What its packets ask for, or `None` if it is carried out locally.
    pub(super) operation: Option<Operation>,
    pub(super) trailer: Trailer,
    /// The bytes that it moves.
    pub(super) length: u32,
    /// How many PSNs it takes.
    pub(super) packets: u32,
}

/// The buffers of a request. They are read anew, and so are checked as they are used.
#[inline]
pub(super) fn buffers(entry: SendEntry<'_>, payload: Payload) -> impl Iterator<Item = Sge> + '_ {
    let count = match payload {
        Payload::Sges(count) => count,
        Payload::Inline(_) => 0,
    };
    (0..count).map_while(move |index| entry.sge(index))
}

#[inline]
fn on_the_wire(opcode: abi::Opcode) -> (Option<Operation>, Trailer) {
    use abi::Opcode::*;
    let operation = match opcode {
        Send | SendWithImm | SendWithInvalidate => Some(Operation::Send),
        Write | WriteWithImm => Some(Operation::Write),
        Read => Some(Operation::Read),
        CompareSwap => Some(Operation::CompareSwap),
        FetchAdd => Some(Operation::FetchAdd),
        Flush => Some(Operation::Flush),
        AtomicWrite => Some(Operation::AtomicWrite),
        LocalInvalidate | Bind | FastRegister => None,
    };
    let trailer = match opcode {
        SendWithImm | WriteWithImm => Trailer::Immediate,
        SendWithInvalidate => Trailer::Invalidate,
        _ => Trailer::None,
    };
    (operation, trailer)
}

impl Work {
    /// Reads the request at `position`, or gives the status with which it must fail.
    #[inline(always)]
    pub(super) fn read<P: Platform>(
        ring: &SendConsumer<P::Ring>,
        position: u64,
        context: &Context<P>,
    ) -> Result<Self, WcStatus> {
        let entry = ring.entry(position).ok_or(WcStatus::LocalQpOperation)?;
        let request = entry.request().map_err(|_| WcStatus::LocalQpOperation)?;
        let (operation, trailer) = on_the_wire(request.operation.opcode());
        let offered = match request.payload {
            Payload::Inline(length) => length,
            payload => buffers(entry, payload).fold(0, |sum, sge| sge.length.saturating_add(sum)),
        };
        let (length, packets) = match operation {
            None if context.transport() == Transport::Ud => return Err(WcStatus::LocalQpOperation),
            None => (0, 0),
            Some(Operation::Flush) => (0, 1),
            Some(Operation::AtomicWrite) => (WORD, 1),
            Some(Operation::CompareSwap | Operation::FetchAdd) if offered == WORD => (WORD, 1),
            Some(Operation::Send | Operation::Write | Operation::Read)
                if offered <= MAX_MESSAGE =>
            {
                (offered, context.attributes.mtu.packets(offered))
            }
            Some(_) => return Err(WcStatus::LocalLength),
        };
        Ok(Self {
            request,
            operation,
            trailer,
            length,
            packets,
        })
    }

    /// Whether it is one packet that needs a response of its own, as reads and atomics do.
    #[inline]
    pub(super) fn fetches(&self) -> bool {
        !matches!(
            self.operation,
            None | Some(Operation::Send | Operation::Write)
        )
    }

    #[inline]
    pub(super) fn is_signaled(&self) -> bool {
        self.request.flags.contains(SendFlags::SIGNALED)
    }

    /// The opcode and the length in its completion.
    #[inline]
    pub(super) fn completion(&self) -> (WcOpcode, u32) {
        (self.request.operation.opcode().completion(), self.length)
    }
}
