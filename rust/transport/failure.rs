// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Why a QP stops working.

use crate::QpEvent;
use core::fmt;
use softib_abi::WcStatus;
use softib_wire::Nak;

/// Why the engine moved a QP to Error or to SQE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A send request completed with this status.
    Request(WcStatus),
    /// The responder refused a packet.
    Refused(Refusal),
    /// One of the QP's CQs has overrun.
    CqOverrun,
    /// The send ring's position is one that no correct client writes.
    CorruptRing,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(status) => write!(f, "a send request completed with {status:?}"),
            Self::Refused(refusal) => write!(f, "a packet was refused: {refusal}"),
            Self::CqOverrun => f.write_str("its completion queue has overrun"),
            Self::CorruptRing => f.write_str("its send ring is corrupt"),
        }
    }
}

/// What was wrong with a request, or with the receive that it met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The opcode does not fit the message in progress.
    Opcode,
    /// The length does not fit the path MTU or the RETH.
    Length,
    /// The QP's access flags do not allow the operation.
    NotEnabled,
    /// An atomic's address is not a multiple of 8.
    Misaligned,
    /// There are more reads and atomics than the QP has resources for.
    TooManyReads,
    /// The XRC domain has no such SRQ.
    NoSrq,
    /// The R_Key does not grant the access.
    Rkey,
    /// The key cannot be invalidated from here.
    Invalidate,
    /// The message is longer than the receive's buffers.
    BufferLength,
    /// An L_Key of the receive does not grant the access.
    BufferKey,
    /// The receive ring holds what no correct client writes.
    CorruptRing,
}

impl Refusal {
    pub(crate) fn nak(self) -> Nak {
        match self {
            Self::Rkey | Self::Invalidate => Nak::RemoteAccess,
            Self::BufferKey | Self::CorruptRing => Nak::RemoteOperation,
            _ => Nak::InvalidRequest,
        }
    }

    /// How the receive in use completes.
    pub(crate) fn status(self) -> WcStatus {
        match self {
            Self::Rkey => WcStatus::LocalAccess,
            Self::Invalidate => WcStatus::MemoryWindowBind,
            Self::BufferLength => WcStatus::LocalLength,
            Self::BufferKey => WcStatus::LocalProtection,
            Self::CorruptRing => WcStatus::LocalQpOperation,
            _ => WcStatus::RemoteInvalidRequest,
        }
    }

    /// The event that tells the client, if no receive is in use.
    pub(crate) fn event(self) -> QpEvent {
        match self.nak() {
            Nak::InvalidRequest => QpEvent::RequestError,
            Nak::RemoteAccess => QpEvent::AccessError,
            Nak::Sequence | Nak::RemoteOperation => QpEvent::Fatal,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Opcode => "its opcode does not fit the message in progress",
            Self::Length => "its length does not fit the path MTU or the RETH",
            Self::NotEnabled => "qp_access_flags does not allow the operation",
            Self::Misaligned => "its address is not a multiple of 8",
            Self::TooManyReads => "it exceeds max_dest_rd_atomic",
            Self::NoSrq => "the XRC domain has no such SRQ",
            Self::Rkey => "its R_Key does not grant the access",
            Self::Invalidate => "its key cannot be invalidated",
            Self::BufferLength => "the receive buffer is too short",
            Self::BufferKey => "the receive buffer's L_Key does not grant the access",
            Self::CorruptRing => "the receive ring is corrupt",
        })
    }
}
