// SPDX-License-Identifier: GPL-2.0

//! Handing completions to a kernel consumer.

use crate::{
    bindings::{self, ib_cq, ib_wc},
    qp::KernelQp,
};
use core::mem::MaybeUninit;
use kernel::prelude::*;

/// What came with a message, besides its bytes.
#[derive(Clone, Copy)]
pub enum Extra {
    /// Nothing.
    None,
    /// Immediate data, in network order.
    Immediate(u32),
    /// The key that it invalidated.
    Invalidated(u32),
}

/// A work completion.
pub struct Completion {
    /// The tag with which the driver was given the request.
    pub tag: u64,
    /// An `IB_WC_*` status.
    pub status: u32,
    /// An `IB_WC_*` opcode.
    pub opcode: u32,
    /// The bytes transferred.
    pub byte_len: u32,
    /// Whether a datagram's buffer starts with a GRH.
    pub has_grh: bool,
    /// What else the message carried.
    pub extra: Extra,
    /// The sender's queue pair.
    pub source_qp: u32,
    /// The sender's LID.
    pub slid: u16,
    /// The place of the packet's P_Key in the port's table.
    pub pkey_index: u16,
    /// The service level.
    pub sl: u8,
    /// The low bits of the destination LID.
    pub dlid_path_bits: u8,
    /// The port, counted from 1.
    pub port: u8,
}

/// A consumer's array of completions.
pub struct Completions<'a> {
    cq: *mut ib_cq,
    slots: &'a mut [MaybeUninit<ib_wc>],
    filled: usize,
}

impl<'a> Completions<'a> {
    pub(super) fn new(cq: *mut ib_cq, slots: &'a mut [MaybeUninit<ib_wc>]) -> Self {
        Self {
            cq,
            slots,
            filled: 0,
        }
    }

    pub(super) fn filled(&self) -> usize {
        self.filled
    }

    /// Whether the consumer takes another completion.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.filled < self.slots.len()
    }

    /// Completes a request of `qp`, and a send also ends those before it. Does nothing unless there
    /// is room, the queue pair still exists, and the request is outstanding and belongs on this CQ.
    #[inline]
    pub fn push(&mut self, qp: &KernelQp, completion: &Completion) {
        let raw = qp.handle.0.as_raw();
        let Some(slot) = self.slots.get_mut(self.filled).filter(|_| !raw.is_null()) else {
            return;
        };
        let has_failed = completion.status != bindings::IB_WC_SUCCESS;
        let request = qp.complete(completion.tag, self.cq);
        let Some(request) = request.filter(|it| it.is_signaled || has_failed) else {
            return;
        };
        let (mut flags, extra) = match completion.extra {
            Extra::None => (0, 0),
            Extra::Immediate(data) => (bindings::IB_WC_WITH_IMM, data),
            Extra::Invalidated(key) => (bindings::IB_WC_WITH_INVALIDATE, key),
        };
        if completion.has_grh {
            flags |= bindings::IB_WC_GRH;
        }
        slot.write(ib_wc {
            __bindgen_anon_1: bindings::ib_wc__bindgen_ty_1 { wr_id: request.id },
            status: completion.status,
            opcode: completion.opcode,
            vendor_err: 0,
            byte_len: completion.byte_len,
            qp: raw,
            ex: bindings::ib_wc__bindgen_ty_2 { imm_data: extra },
            src_qp: completion.source_qp,
            slid: completion.slid.into(),
            wc_flags: flags as c_int,
            pkey_index: completion.pkey_index,
            sl: completion.sl,
            dlid_path_bits: completion.dlid_path_bits,
            port_num: completion.port.into(),
            smac: [0; 6],
            vlan_id: 0,
            network_hdr_type: 0,
        });
        self.filled += 1;
    }
}
