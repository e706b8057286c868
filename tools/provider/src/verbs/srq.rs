// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Shared receive queues, plain and XRC.

use super::context::doorbell;
use super::object::Object;
use super::{command, status};
use crate::c;
use crate::errno::{ensure, EINVAL, EOPNOTSUPP};
use crate::qp::RecvQueue;
use std::ffi::c_int;

impl Object for RecvQueue {
    type Raw = c::verbs_srq;
    type Public = c::ibv_srq;
}

pub(super) unsafe extern "C" fn create_extended(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_srq_init_attr_ex,
) -> *mut c::ibv_srq {
    // SAFETY: `context` is ours, and `attr` is writable and names live objects.
    RecvQueue::create(|srq| unsafe {
        let has_type = (*attr).comp_mask & c::IBV_SRQ_INIT_ATTR_TYPE != 0;
        ensure(!has_type || (*attr).srq_type != c::IBV_SRQT_TM, EOPNOTSUPP)?;
        let ring = command!(ibv_cmd_create_srq_ex(context, srq, attr))?;
        (*srq).srq.pd = (*attr).pd;
        (*srq).srq.srq_context = (*attr).srq_context;
        RecvQueue::new(doorbell(context).uverbs(), &ring, None).inspect_err(|_| {
            c::ibv_cmd_destroy_srq(srq.cast());
        })
    })
}

pub(super) unsafe extern "C" fn create(
    pd: *mut c::ibv_pd,
    attr: *mut c::ibv_srq_init_attr,
) -> *mut c::ibv_srq {
    // SAFETY: `pd` is our live PD, and `attr` is writable.
    unsafe {
        let mut extended = c::ibv_srq_init_attr_ex {
            srq_context: (*attr).srq_context,
            attr: (*attr).attr,
            comp_mask: c::IBV_SRQ_INIT_ATTR_PD,
            pd,
            ..Default::default()
        };
        let srq = create_extended((*pd).context, &mut extended);
        (*attr).attr = extended.attr;
        srq
    }
}

pub(super) unsafe extern "C" fn modify(
    srq: *mut c::ibv_srq,
    attr: *mut c::ibv_srq_attr,
    mask: c_int,
) -> c_int {
    // SAFETY: `srq` is our live SRQ, so its context is ours too, and `attr` is writable.
    let (queue, uverbs, srq_handle, attr) = unsafe {
        (
            RecvQueue::of(srq),
            doorbell((*srq).context).uverbs(),
            (*srq).handle,
            &mut *attr,
        )
    };
    let request = c::ib_uverbs_modify_srq {
        srq_handle,
        attr_mask: mask as u32,
        max_wr: attr.max_wr,
        srq_limit: attr.srq_limit,
        ..Default::default()
    };
    status(
        queue
            .modify(uverbs, &request)
            .map(|depth| attr.max_wr = depth.unwrap_or(attr.max_wr)),
    )
}

pub(super) unsafe extern "C" fn query(srq: *mut c::ibv_srq, attr: *mut c::ibv_srq_attr) -> c_int {
    // SAFETY: `srq` is live, and `attr` is writable.
    unsafe {
        c::ibv_cmd_query_srq(
            srq,
            attr,
            &mut Default::default(),
            size_of::<c::ibv_query_srq>(),
        )
    }
}

pub(super) unsafe extern "C" fn number(srq: *mut c::ibv_srq, number: *mut u32) -> c_int {
    let srq = srq.cast::<c::verbs_srq>();
    // SAFETY: Each of our SRQs is a `verbs_srq`, and `number` is writable.
    status(unsafe {
        ensure((*srq).srq_type == c::IBV_SRQT_XRC, EINVAL).map(|()| *number = (*srq).srq_num)
    })
}

pub(super) unsafe extern "C" fn destroy(srq: *mut c::ibv_srq) -> c_int {
    // SAFETY: `srq` is one of our SRQs, and the caller does not use it once it is freed.
    unsafe { RecvQueue::destroyed(srq, c::ibv_cmd_destroy_srq(srq)) }
}
