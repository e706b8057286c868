// SPDX-License-Identifier: GPL-2.0

//! What a send request asks for.

use crate::{
    bindings::{self, ib_send_wr},
    Refusal, Verdict,
};

/// A place in the responder's memory.
#[derive(Clone, Copy)]
pub struct Remote {
    /// Its address.
    pub address: u64,
    /// Its R_Key.
    pub key: u32,
}

/// The operation of a send request. Immediate data is in network order.
#[derive(Clone, Copy)]
pub enum Operation {
    /// A send.
    Send,
    /// A send with immediate data.
    SendWithImmediate(u32),
    /// A send that invalidates a remote key.
    SendWithInvalidate(u32),
    /// An RDMA write.
    Write(Remote),
    /// An RDMA write with immediate data.
    WriteWithImmediate(Remote, u32),
    /// An RDMA read.
    Read(Remote),
    /// A compare and swap.
    CompareSwap {
        /// The word.
        remote: Remote,
        /// What it must hold.
        compare: u64,
        /// What it then gets.
        swap: u64,
    },
    /// A fetch and add.
    FetchAdd(Remote, u64),
    /// Invalidates a local key.
    Invalidate(u32),
    /// Makes the pages last mapped to a fast-registration region accessible.
    Register {
        /// The region's new key.
        key: u32,
        /// The address of its first byte.
        iova: u64,
        /// Its length.
        length: u64,
        /// `IB_ACCESS_*` flags.
        access: u32,
    },
}

impl Operation {
    /// Whether its response goes into the request's buffers.
    pub(super) fn has_response(&self) -> bool {
        matches!(
            self,
            Self::Read(_) | Self::CompareSwap { .. } | Self::FetchAdd(..)
        )
    }

    /// # Safety
    ///
    /// `raw` must be a valid request, inside the structure that its opcode calls for.
    pub(super) unsafe fn from_raw(raw: *const ib_send_wr) -> Verdict<Self> {
        // SAFETY: The request is valid, and both members of the union are 32-bit integers.
        let (opcode, extra) = unsafe { ((*raw).opcode, (*raw).ex.imm_data) };
        let rdma = || {
            // SAFETY: Only called for the opcodes of an `ib_rdma_wr`.
            let rdma = unsafe { &*raw.cast::<bindings::ib_rdma_wr>() };
            Remote {
                address: rdma.remote_addr,
                key: rdma.rkey,
            }
        };
        Ok(match opcode {
            bindings::IB_WR_SEND => Self::Send,
            bindings::IB_WR_SEND_WITH_IMM => Self::SendWithImmediate(extra),
            bindings::IB_WR_SEND_WITH_INV => Self::SendWithInvalidate(extra),
            bindings::IB_WR_RDMA_WRITE => Self::Write(rdma()),
            bindings::IB_WR_RDMA_WRITE_WITH_IMM => Self::WriteWithImmediate(rdma(), extra),
            bindings::IB_WR_RDMA_READ => Self::Read(rdma()),
            bindings::IB_WR_LOCAL_INV => Self::Invalidate(extra),
            bindings::IB_WR_ATOMIC_CMP_AND_SWP
            | bindings::IB_WR_ATOMIC_FETCH_AND_ADD
            | bindings::IB_WR_MASKED_ATOMIC_CMP_AND_SWP
            | bindings::IB_WR_MASKED_ATOMIC_FETCH_AND_ADD => {
                // SAFETY: These are the opcodes of an `ib_atomic_wr`.
                atomic(unsafe { &*raw.cast() })?
            }
            // SAFETY: This is the opcode of an `ib_reg_wr`, which names a live region.
            bindings::IB_WR_REG_MR => unsafe {
                let register = &*raw.cast::<bindings::ib_reg_wr>();
                Self::Register {
                    key: register.key,
                    iova: (*register.mr).iova,
                    length: (*register.mr).length,
                    access: register.access as u32,
                }
            },
            _ => return Err(Refusal::unsupported("the device lacks this opcode")),
        })
    }
}

/// RDS posts every atomic as a masked one, with masks that select the whole word.
fn atomic(request: &bindings::ib_atomic_wr) -> Verdict<Operation> {
    let remote = Remote {
        address: request.remote_addr,
        key: request.rkey,
    };
    match (
        request.wr.opcode,
        request.compare_add_mask,
        request.swap_mask,
    ) {
        (bindings::IB_WR_ATOMIC_FETCH_AND_ADD, ..)
        | (bindings::IB_WR_MASKED_ATOMIC_FETCH_AND_ADD, 0, _) => {
            Ok(Operation::FetchAdd(remote, request.compare_add))
        }
        (bindings::IB_WR_ATOMIC_CMP_AND_SWP, ..)
        | (bindings::IB_WR_MASKED_ATOMIC_CMP_AND_SWP, u64::MAX, u64::MAX) => {
            Ok(Operation::CompareSwap {
                remote,
                compare: request.compare_add,
                swap: request.swap,
            })
        }
        _ => Err(Refusal::unsupported(
            "InfiniBand has no atomics on part of a word",
        )),
    }
}
