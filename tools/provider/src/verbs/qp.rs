// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The life of a QP.

use super::context::doorbell;
use super::cq::CqObject;
use super::held::Held;
use super::object::Object;
use super::{command, extended_qp, status};
use crate::cq::Cq;
use crate::errno::{check, ensure, Result, EINVAL, EOPNOTSUPP};
use crate::qp::{Owner, RecvQueue, SendQueue};
use crate::{c, translate};
use softib_abi::{command::QpResponse, Transport};
use std::ffi::c_int;
use std::sync::Arc;

/// An XRC target has no queue at all.
#[derive(Default)]
pub(super) struct Qp {
    pub(super) send: Option<Held<SendQueue>>,
    pub(super) recv: Option<RecvQueue>,
    cqs: [Option<Arc<Cq>>; 2],
}

impl Object for Qp {
    type Raw = c::verbs_qp;
    type Public = c::ibv_qp;
}

impl Qp {
    /// # Safety
    ///
    /// The kernel has just created `qp`, and answered with `rings`.
    unsafe fn map(qp: &c::ibv_qp, transport: Transport, rings: &QpResponse) -> Result<Self> {
        // SAFETY: The kernel accepted the context and the CQs that the transport uses.
        let (doorbell, send_cq, recv_cq) = unsafe {
            let queue = |cq| CqObject::of(cq).queue.clone();
            let recv_cq = (transport != Transport::Xrc).then(|| queue(qp.recv_cq));
            (doorbell(qp.context), queue(qp.send_cq), recv_cq)
        };
        let owner = Owner {
            doorbell: doorbell.clone(),
            handle: qp.handle,
            qpn: qp.qp_num,
        };
        let send = SendQueue::new(owner.clone(), send_cq.clone(), transport, &rings.send)?;
        let recv = (recv_cq.clone().filter(|_| rings.recv.bytes != 0))
            .map(|cq| RecvQueue::new(doorbell.uverbs(), &rings.recv, Some((owner, cq))));
        let recv = recv.transpose()?;
        doorbell.adopt(qp.handle);
        Ok(Self {
            send: Some(Held::new(send)),
            recv,
            cqs: [Some(send_cq), recv_cq],
        })
    }

    fn void_completions(&self, qpn: u32) {
        self.cqs.iter().flatten().for_each(|cq| cq.void(qpn));
    }

    fn reset(&'static self, qpn: u32) {
        self.void_completions(qpn);
        if let Some(send) = &self.send {
            send.lock().producer.reset();
        }
        if let Some(recv) = &self.recv {
            recv.reset();
        }
    }
}

fn check_supported(attr: &c::ibv_qp_init_attr_ex, transport: Option<Transport>) -> Result {
    const KNOWN: u32 = c::IBV_QP_INIT_ATTR_PD
        | c::IBV_QP_INIT_ATTR_XRCD
        | c::IBV_QP_INIT_ATTR_CREATE_FLAGS
        | c::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    ensure(attr.comp_mask & !KNOWN == 0, EOPNOTSUPP)?;
    if attr.comp_mask & c::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS != 0 {
        ensure(
            attr.send_ops_flags & !transport.map_or(0, translate::send_ops) == 0,
            EOPNOTSUPP,
        )?;
    }
    // libibverbs follows these pointers without a look.
    let complete = match transport {
        None => attr.comp_mask & c::IBV_QP_INIT_ATTR_XRCD != 0 && !attr.xrcd.is_null(),
        Some(transport) => {
            !attr.pd.is_null()
                && !attr.send_cq.is_null()
                && (transport == Transport::Xrc || !attr.recv_cq.is_null())
        }
    };
    ensure(complete, EINVAL)
}

pub(super) unsafe extern "C" fn create_extended(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_qp_init_attr_ex,
) -> *mut c::ibv_qp {
    // SAFETY: `context` is ours, and `attr` is writable and names live objects. A `verbs_qp` starts
    // with an `ibv_qp_ex`, and that with an `ibv_qp`.
    Qp::create(|qp| unsafe {
        let transport = translate::transport((*attr).qp_type)?;
        check_supported(&*attr, transport)?;
        qp.cast::<c::ibv_qp_ex>().write(extended_qp::methods());
        let rings = command!(ibv_cmd_create_qp_ex2(context, qp, attr))?;
        let Some(transport) = transport else {
            return Ok(Qp::default());
        };
        if (*attr).comp_mask & c::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS != 0 {
            (*qp).comp_mask |= c::VERBS_QP_EX;
        }
        Qp::map(&*qp.cast(), transport, &rings).inspect_err(|_| {
            c::ibv_cmd_destroy_qp(qp.cast());
        })
    })
}

pub(super) unsafe extern "C" fn create(
    pd: *mut c::ibv_pd,
    attr: *mut c::ibv_qp_init_attr,
) -> *mut c::ibv_qp {
    // SAFETY: `pd` is our live PD, and `attr` is writable and names live objects.
    unsafe {
        let c::ibv_qp_init_attr {
            qp_context,
            send_cq,
            recv_cq,
            srq,
            cap,
            qp_type,
            sq_sig_all,
        } = *attr;
        let mut extended = c::ibv_qp_init_attr_ex {
            qp_context,
            send_cq,
            recv_cq,
            srq,
            cap,
            qp_type,
            sq_sig_all,
            comp_mask: c::IBV_QP_INIT_ATTR_PD,
            pd,
            ..Default::default()
        };
        let qp = create_extended((*pd).context, &mut extended);
        (*attr).cap = extended.cap;
        qp
    }
}

pub(super) unsafe extern "C" fn open(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_qp_open_attr,
) -> *mut c::ibv_qp {
    let size = size_of::<c::verbs_qp>() as c_int;
    // SAFETY: `context` is open, `attr` names a live XRC domain, and `qp` has `size` bytes.
    Qp::create(|qp| unsafe {
        command!(ibv_cmd_open_qp(context, qp, size, attr)).map(|()| Qp::default())
    })
}

pub(super) unsafe extern "C" fn modify(
    qp: *mut c::ibv_qp,
    attr: *mut c::ibv_qp_attr,
    mask: c_int,
) -> c_int {
    let size = size_of::<c::ibv_modify_qp>();
    // SAFETY: `qp` is our live QP, so its context is ours too, and `attr` is readable.
    status(unsafe {
        // Requests posted before a change of state start before it.
        doorbell((*qp).context).ring_owed();
        check(c::ibv_cmd_modify_qp(
            qp,
            attr,
            mask,
            &mut Default::default(),
            size,
        ))
        .map(|()| {
            if mask as u32 & c::IBV_QP_STATE != 0 && (*attr).qp_state == c::IBV_QPS_RESET {
                Qp::of(qp).reset((*qp).qp_num);
            }
        })
    })
}

pub(super) unsafe extern "C" fn query(
    qp: *mut c::ibv_qp,
    attr: *mut c::ibv_qp_attr,
    mask: c_int,
    init: *mut c::ibv_qp_init_attr,
) -> c_int {
    let size = size_of::<c::ibv_query_qp>();
    // SAFETY: `qp` is live, both attribute structures are writable, and the command has `size`
    // bytes.
    unsafe { c::ibv_cmd_query_qp(qp, attr, mask, init, &mut Default::default(), size) }
}

pub(super) unsafe extern "C" fn destroy(qp: *mut c::ibv_qp) -> c_int {
    // SAFETY: `qp` is one of our QPs, and the caller does not use it once it is freed.
    status(unsafe {
        doorbell((*qp).context).disown((*qp).handle);
        let qpn = (*qp).qp_num;
        check(c::ibv_cmd_destroy_qp(qp)).map(|()| {
            Qp::of(qp).void_completions(qpn);
            Qp::free(qp);
        })
    })
}
