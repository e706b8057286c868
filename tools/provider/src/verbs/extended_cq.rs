// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Polling with `ibv_start_poll`, `ibv_next_poll` and `ibv_wc_read_*`.
//!
//! By the verbs contract, the thread that started a poll makes every call up
//! to its end, which is what `Held` asks for.

use super::cq::CqObject;
use super::object::Object;
use crate::errno::{EINVAL, ENOENT};
use crate::{c, sys, translate};
use softib_abi::Completion;
use std::ffi::c_int;

/// A method that gives one field of the current completion.
macro_rules! reader {
    ($field:ty, $read:expr) => {{
        unsafe extern "C" fn reader(cq: *mut c::ibv_cq_ex) -> $field {
            let read: fn(&Completion) -> $field = $read;
            // SAFETY: `cq` is our live CQ, and this thread is between `start_poll` and `end_poll`.
            unsafe {
                CqObject::of(cq.cast())
                    .current
                    .with(|current| read(current))
            }
            .unwrap_or(0)
        }
        Some(reader)
    }};
}

pub(super) fn methods() -> c::ibv_cq_ex {
    c::ibv_cq_ex {
        start_poll: Some(start),
        next_poll: Some(next),
        end_poll: Some(end),
        read_opcode: reader!(u32, |wc| wc.opcode as u32),
        read_vendor_err: reader!(u32, |wc| wc.vendor_err),
        read_byte_len: reader!(u32, |wc| wc.byte_len),
        read_imm_data: reader!(u32, translate::imm_or_key),
        read_qp_num: reader!(u32, |wc| wc.qpn),
        read_src_qp: reader!(u32, |wc| wc.src_qp),
        read_wc_flags: reader!(u32, |wc| wc.flags.0.into()),
        read_slid: reader!(u32, |wc| wc.slid.into()),
        read_sl: reader!(u8, |wc| wc.sl),
        read_dlid_path_bits: reader!(u8, |wc| wc.dlid_path_bits),
        read_completion_ts: reader!(u64, |wc| wc.timestamp),
        read_completion_wallclock_ns: reader!(u64, wallclock),
        ..Default::default()
    }
}

fn wallclock(completion: &Completion) -> u64 {
    let age = sys::now(libc::CLOCK_MONOTONIC).wrapping_sub(completion.timestamp);
    sys::now(libc::CLOCK_REALTIME).wrapping_sub(age)
}

/// # Safety
///
/// `cq` is live, and `current` is the value in its lock.
#[inline]
unsafe fn advance(cq: *mut c::ibv_cq_ex, current: &mut Completion) -> c_int {
    // SAFETY: `cq` is live, and the lock that lends `current` covers the two public fields too.
    unsafe {
        if CqObject::of(cq.cast())
            .queue
            .poll(1, |_, completion| *current = *completion)
            == 0
        {
            return ENOENT.0;
        }
        (*cq).wr_id = current.wr_id;
        (*cq).status = current.status as u32;
    }
    0
}

unsafe extern "C" fn start(cq: *mut c::ibv_cq_ex, attr: *mut c::ibv_poll_cq_attr) -> c_int {
    // SAFETY: `cq` is our live CQ, `attr` is null or readable, and the lock is kept only once this
    // thread holds it.
    unsafe {
        if attr.as_ref().is_some_and(|attr| attr.comp_mask != 0) {
            return EINVAL.0;
        }
        let lock = &CqObject::of(cq.cast()).current;
        let mut current = lock.lock();
        let status = advance(cq, &mut current);
        if status == 0 {
            lock.keep(current);
        }
        status
    }
}

unsafe extern "C" fn next(cq: *mut c::ibv_cq_ex) -> c_int {
    // SAFETY: `cq` is our live CQ, and this thread took the lock in `start_poll`.
    unsafe {
        CqObject::of(cq.cast())
            .current
            .with(|current| advance(cq, current))
    }
    .unwrap_or(EINVAL.0)
}

unsafe extern "C" fn end(cq: *mut c::ibv_cq_ex) {
    // SAFETY: `cq` is our live CQ, and this thread took the lock in `start_poll`.
    drop(unsafe { CqObject::of(cq.cast()).current.take() });
}
