// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Creating, polling and arming completion queues.

use super::context::doorbell;
use super::held::Held;
use super::object::Object;
use super::{command, extended_cq, status};
use crate::cq::Cq;
use crate::errno::{ensure, Result, EINVAL, EOPNOTSUPP};
use crate::{c, translate};
use softib_abi::{Arm, Completion};
use std::ffi::c_int;
use std::sync::Arc;

pub(super) struct CqObject {
    pub(super) queue: Arc<Cq>,
    /// The completion that an extended poll is at. It has its own lock, so that
    /// other verbs work between `ibv_start_poll` and `ibv_end_poll`.
    pub(super) current: Held<Completion>,
}

impl Object for CqObject {
    type Raw = c::ibv_cq_ex;
    type Public = c::ibv_cq;
}

fn check_supported(attr: &c::ibv_cq_init_attr_ex) -> Result {
    const FIELDS: u32 = c::IBV_WC_STANDARD_FLAGS
        | c::IBV_WC_EX_WITH_COMPLETION_TIMESTAMP
        | c::IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
    ensure(attr.wc_flags & !u64::from(FIELDS) == 0, EOPNOTSUPP)?;
    let has_flags = attr.comp_mask & c::IBV_CQ_INIT_ATTR_MASK_FLAGS != 0;
    ensure(
        !has_flags || attr.flags & !c::IBV_CREATE_CQ_ATTR_SINGLE_THREADED == 0,
        EOPNOTSUPP,
    )?;
    ensure(attr.cqe != 0, EINVAL)
}

pub(super) unsafe extern "C" fn create_extended(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_cq_init_attr_ex,
) -> *mut c::ibv_cq_ex {
    // SAFETY: `context` is ours, and `attr` is readable. `verbs_cq` is a union of `ibv_cq_ex` and
    // its prefix.
    let cq = CqObject::create(|cq| unsafe {
        check_supported(&*attr)?;
        // Every completion has a timestamp, so the kernel need not be asked for one.
        let attr = c::ibv_cq_init_attr_ex {
            wc_flags: 0,
            ..*attr
        };
        cq.write(extended_cq::methods());
        let ring = command!(ibv_cmd_create_cq_ex(context, &attr, cq.cast()), 0)?;
        let queue = Cq::new(doorbell(context).clone(), &ring).inspect_err(|_| {
            c::ibv_cmd_destroy_cq(cq.cast());
        })?;
        Ok(CqObject {
            queue: Arc::new(queue),
            current: Held::new(Completion::default()),
        })
    });
    cq.cast()
}

pub(super) unsafe extern "C" fn create(
    context: *mut c::ibv_context,
    cqe: c_int,
    channel: *mut c::ibv_comp_channel,
    comp_vector: c_int,
) -> *mut c::ibv_cq {
    let (cqe, comp_vector) = (cqe as u32, comp_vector as u32);
    let mut attr = c::ibv_cq_init_attr_ex {
        cqe,
        channel,
        comp_vector,
        ..Default::default()
    };
    // SAFETY: `context` is ours, and `attr` is a local that holds the caller's live channel or
    // none.
    unsafe { create_extended(context, &mut attr) }.cast()
}

pub(super) unsafe extern "C" fn resize(cq: *mut c::ibv_cq, cqe: c_int) -> c_int {
    // SAFETY: By the verbs contract `cq` is a live CQ of this provider.
    status(unsafe {
        let request = c::ib_uverbs_resize_cq {
            cq_handle: (*cq).handle,
            cqe: cqe as u32,
            ..Default::default()
        };
        let resized = CqObject::of(cq).queue.resize(&request);
        resized.map(|()| (*cq).cqe = cqe)
    })
}

pub(super) unsafe extern "C" fn destroy(cq: *mut c::ibv_cq) -> c_int {
    // SAFETY: `cq` is one of our CQs, and the caller does not use it once it is freed.
    unsafe { CqObject::destroyed(cq, c::ibv_cmd_destroy_cq(cq)) }
}

pub(super) unsafe extern "C" fn poll(
    cq: *mut c::ibv_cq,
    limit: c_int,
    wc: *mut c::ibv_wc,
) -> c_int {
    let Ok(limit) = usize::try_from(limit) else {
        return -EINVAL.0;
    };
    // SAFETY: By the verbs contract `wc` has room for `limit` entries, and `index` is below it.
    let count = unsafe {
        let queue = &CqObject::of(cq).queue;
        queue.poll(limit, |index, completion| {
            wc.add(index).write(translate::work_completion(completion))
        })
    };
    count as c_int
}

pub(super) unsafe extern "C" fn arm(cq: *mut c::ibv_cq, solicited_only: c_int) -> c_int {
    let arm = if solicited_only == 0 {
        Arm::Next
    } else {
        Arm::Solicited
    };
    // SAFETY: `cq` is our live CQ.
    unsafe { CqObject::of(cq) }.queue.arm(arm);
    0
}
