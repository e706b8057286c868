// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Posting with `ibv_wr_*`.
//!
//! By the verbs contract, the thread that called `ibv_wr_start` makes every
//! call up to the batch's end, which is what `Held` asks for.

use super::held::Held;
use super::object::Object;
use super::qp::Qp;
use super::{address, array, post, status};
use crate::errno::{Result, EINVAL};
use crate::qp::SendQueue;
use crate::{c, translate};
use softib_abi::{Operation, Remote, WindowType};
use std::ffi::{c_int, c_void};

type QpEx = *mut c::ibv_qp_ex;

/// A method that stages a request for `$operation`.
macro_rules! builder {
    (|| $operation:expr) => {
        builder!(| | $operation)
    };
    (|$($argument:ident: $type:ty),*| $operation:expr) => {
        setter!(|qp, queue, $($argument: $type),*| queue.begin((*qp).wr_id, (*qp).wr_flags, &$operation))
    };
}

/// A method that takes one step of the batch.
macro_rules! setter {
    (|$qp:ident, $queue:ident, $($argument:ident: $type:ty),*| $step:expr) => {{
        unsafe extern "C" fn method($qp: QpEx, $($argument: $type),*) {
            // SAFETY: `qp` is our live QP, this thread is between `wr_start` and the end of the
            // batch, and pointer arguments are readable.
            unsafe { step($qp, |$queue| Ok($step?)) }
        }
        Some(method)
    }};
}

pub(super) fn methods() -> c::ibv_qp_ex {
    c::ibv_qp_ex {
        wr_start: Some(start),
        wr_complete: Some(complete),
        wr_abort: Some(abort),
        wr_send: builder!(|| Operation::Send),
        wr_send_imm: builder!(|imm: u32| Operation::SendWithImm(u32::from_be(imm))),
        wr_send_inv: builder!(|key: u32| Operation::SendWithInvalidate(key)),
        wr_local_inv: builder!(|key: u32| Operation::LocalInvalidate(key)),
        wr_rdma_read: builder!(|rkey: u32, addr: u64| Operation::Read(Remote { addr, rkey })),
        wr_rdma_write: builder!(|rkey: u32, addr: u64| Operation::Write(Remote { addr, rkey })),
        wr_rdma_write_imm: builder!(|rkey: u32, addr: u64, imm: u32| {
            Operation::WriteWithImm(Remote { addr, rkey }, u32::from_be(imm))
        }),
        wr_atomic_cmp_swp: builder!(|rkey: u32, addr: u64, compare: u64, swap: u64| {
            Operation::CompareSwap {
                remote: Remote { addr, rkey },
                compare,
                swap,
            }
        }),
        wr_atomic_fetch_add: builder!(|rkey: u32, addr: u64, add: u64| {
            Operation::FetchAdd(Remote { addr, rkey }, add)
        }),
        wr_atomic_write: builder!(|rkey: u32, addr: u64, bytes: *const c_void| {
            Operation::AtomicWrite(Remote { addr, rkey }, *bytes.cast::<[u8; 8]>())
        }),
        wr_flush: builder!(
            |rkey: u32, addr: u64, length: usize, placement: u8, level: u8| {
                translate::flush(Remote { addr, rkey }, length, placement, level)?
            }
        ),
        wr_bind_mw: builder!(|window: *mut c::ibv_mw,
                              key: u32,
                              info: *const c::ibv_mw_bind_info| {
            post::bind(window, WindowType::Two, key, &*info)?
        }),
        wr_set_ud_addr: setter!(|qp, queue, ah: *mut c::ibv_ah, qpn: u32, qkey: u32| {
            queue
                .producer
                .set_destination(&address::destination(ah, qpn, qkey)?)
        }),
        wr_set_xrc_srqn: setter!(|qp, queue, number: u32| queue.producer.set_remote_srq(number)),
        wr_set_sge: setter!(|qp, queue, lkey: u32, addr: u64, length: u32| {
            queue
                .producer
                .set_sges(translate::sges(&[c::ibv_sge { addr, length, lkey }]))
        }),
        wr_set_sge_list: setter!(|qp, queue, count: usize, first: *const c::ibv_sge| {
            queue
                .producer
                .set_sges(translate::sges(array(first, count)))
        }),
        wr_set_inline_data: setter!(|qp, queue, bytes: *mut c_void, length: usize| {
            queue
                .producer
                .set_inline([array(bytes.cast::<u8>(), length)].into_iter())
        }),
        wr_set_inline_data_list: setter!(
            |qp, queue, count: usize, first: *const c::ibv_data_buf| {
                let pieces = array(first, count).iter();
                queue
                    .producer
                    .set_inline(pieces.map(|piece| array(piece.addr.cast::<u8>(), piece.length)))
            }
        ),
        ..Default::default()
    }
}

/// # Safety
///
/// `qp` is live for as long as the result is used.
#[inline]
unsafe fn queue(qp: QpEx) -> Option<&'static Held<SendQueue>> {
    // SAFETY: `qp` is live, and an `ibv_qp_ex` starts with its `ibv_qp`.
    unsafe { Qp::of(qp.cast()) }.send.as_ref()
}

/// # Safety
///
/// `qp` is live, and no other thread is in a batch on it.
#[inline(always)]
unsafe fn step(qp: QpEx, step: impl FnOnce(&mut SendQueue) -> Result) {
    // SAFETY: `qp` is live, and only this thread can be in a batch on it.
    unsafe { queue(qp).and_then(|held| held.with(|queue| queue.step(step))) };
}

unsafe extern "C" fn start(qp: QpEx) {
    // SAFETY: `qp` is our live QP, and the lock is kept only once this thread holds it.
    unsafe { queue(qp).inspect(|held| held.keep(held.lock())) };
}

unsafe extern "C" fn complete(qp: QpEx) -> c_int {
    // SAFETY: `qp` is our live QP, and this thread took the lock in `wr_start`.
    let queue = unsafe { queue(qp).and_then(|held| held.take()) };
    status(
        queue
            .ok_or(EINVAL)
            .and_then(|mut queue| queue.complete_batch()),
    )
}

unsafe extern "C" fn abort(qp: QpEx) {
    // SAFETY: `qp` is our live QP, and this thread took the lock in `wr_start`.
    if let Some(mut queue) = unsafe { queue(qp).and_then(|held| held.take()) } {
        queue.abort_batch();
    }
}
