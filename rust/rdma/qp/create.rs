// SPDX-License-Identifier: GPL-2.0

//! Creating a queue pair.

use super::{kernel_qp::Side, Data, KernelQp, KernelQueues, Operations, Qp};
use crate::{
    bindings::{self, ib_qp, ib_qp_init_attr, ib_udata},
    cq, device,
    domain::{Pd, Xrcd},
    event::{Owner, QpHandle},
    srq::Srq,
    user::Caller,
    verb::Verb,
    work_queue::OwnedQueue,
    Refusal, Verdict,
};
use core::ptr::NonNull;
use kernel::prelude::*;

/// The sizes of a queue pair's queues.
#[derive(Clone, Copy, Default)]
pub struct Capacity {
    /// Requests in the send queue.
    pub max_send_wr: u32,
    /// Requests in the receive queue.
    pub max_recv_wr: u32,
    /// SGEs in a send request.
    pub max_send_sge: u32,
    /// SGEs in a receive request.
    pub max_recv_sge: u32,
    /// Inline bytes in a send request.
    pub max_inline_data: u32,
}

impl Capacity {
    fn read(raw: &bindings::ib_qp_cap) -> Self {
        Self {
            max_send_wr: raw.max_send_wr,
            max_recv_wr: raw.max_recv_wr,
            max_send_sge: raw.max_send_sge,
            max_recv_sge: raw.max_recv_sge,
            max_inline_data: raw.max_inline_data,
        }
    }

    /// Leaves `max_rdma_ctxs`, by which `ib_core` sizes its pool of regions afterwards.
    fn write(self, raw: &mut bindings::ib_qp_cap) {
        raw.max_send_wr = self.max_send_wr;
        raw.max_recv_wr = self.max_recv_wr;
        raw.max_send_sge = self.max_send_sge;
        raw.max_recv_sge = self.max_recv_sge;
        raw.max_inline_data = self.max_inline_data;
    }
}

/// The kind of a queue pair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// QP0 of a port, counted from 1.
    Smi(u32),
    /// QP1 of a port, counted from 1.
    Gsi(u32),
    /// Reliable connected.
    Rc,
    /// Unreliable connected.
    Uc,
    /// Unreliable datagram.
    Ud,
    /// The sending half of XRC.
    XrcInitiator,
    /// The receiving half of XRC. It has no queues, belongs to no process, and has no caller.
    XrcTarget,
}

/// What a queue pair is created with. Its kind decides which objects are present.
pub struct Init<'a, D: device::Operations> {
    /// Its kind.
    pub kind: Kind,
    /// Its protection domain.
    pub pd: Option<&'a D::Pd>,
    /// The domain of an XRC target.
    pub xrcd: Option<&'a D::Xrcd>,
    /// Where its sends complete.
    pub send_cq: Option<&'a D::Cq>,
    /// Where its receives complete.
    pub receive_cq: Option<&'a D::Cq>,
    /// Where its receives come from, if it has no queue of its own for them.
    pub srq: Option<&'a D::Srq>,
    /// The least that its queues must hold. The driver writes back what they hold.
    pub capacity: &'a mut Capacity,
    /// Whether every send gets a completion.
    pub signal_all: bool,
    /// Present if a kernel consumer posts to it.
    pub kernel: Option<KernelQp>,
    /// Reports its events.
    pub handle: QpHandle,
}

fn kind(init: &ib_qp_init_attr, from_user: bool) -> Verdict<Kind> {
    if init.create_flags != 0 || !init.rwq_ind_tbl.is_null() {
        return Err(Refusal::unsupported(
            "the device has no create_flags or work queues",
        ));
    }
    Ok(match init.qp_type {
        bindings::IB_QPT_SMI if !from_user => Kind::Smi(init.port_num),
        bindings::IB_QPT_GSI if !from_user => Kind::Gsi(init.port_num),
        bindings::IB_QPT_RC => Kind::Rc,
        bindings::IB_QPT_UC => Kind::Uc,
        bindings::IB_QPT_UD => Kind::Ud,
        bindings::IB_QPT_XRC_INI => Kind::XrcInitiator,
        bindings::IB_QPT_XRC_TGT => Kind::XrcTarget,
        _ => return Err(Refusal::unsupported("the device lacks this qp_type")),
    })
}

/// The pointer, if it is not null and the kind of queue pair `uses` it.
fn used<C>(raw: *mut C, uses: bool) -> Option<*mut C> {
    NonNull::new(raw).filter(|_| uses).map(NonNull::as_ptr)
}

impl KernelQueues {
    /// The queues, and the driver's view of them. `shared` is the SRQ's, if the queue pair has one.
    fn new(
        init: &ib_qp_init_attr,
        receives: bool,
        shared: Option<&Option<OwnedQueue>>,
        handle: QpHandle,
    ) -> Verdict<(Self, KernelQp)> {
        let has_own_receives = receives && shared.is_none();
        let queues = Self {
            send: OwnedQueue::new(true)?,
            receive: has_own_receives
                .then(|| OwnedQueue::new(false))
                .transpose()?,
        };
        let side = |queue: &OwnedQueue, cq: *mut bindings::ib_cq| Side {
            queue: queue.0.clone(),
            cq: cq.addr(),
        };
        let receive = shared.unwrap_or(&queues.receive).as_ref();
        let qp = KernelQp {
            handle,
            send: side(&queues.send, init.send_cq),
            receive: receive.map(|queue| side(queue, init.recv_cq)),
        };
        Ok((queues, qp))
    }

    fn reserve(&self, capacity: &Capacity) -> Verdict {
        self.send
            .reserve(capacity.max_send_wr, capacity.max_send_sge)?;
        let mut receive = self.receive.iter();
        receive.try_for_each(|queue| queue.reserve(capacity.max_recv_wr, capacity.max_recv_sge))
    }
}

/// # Safety
///
/// Only `ib_core` may call this.
pub(super) unsafe extern "C" fn create<D: device::Operations>(
    raw: *mut ib_qp,
    init: *mut ib_qp_init_attr,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: `ib_core` has set the new queue pair's device, and lends `init` for the call.
    let (verb, init) = unsafe {
        (
            Verb::<D>::new((*raw).device, "create_qp", udata),
            &mut *init,
        )
    };
    verb.status(|device| {
        // SAFETY: `udata` is null or that of the running command.
        let caller = unsafe { Caller::from_udata(udata) }?;
        let kind = kind(init, caller.is_some())?;
        let sends = kind != Kind::XrcTarget;
        let receives = sends && kind != Kind::XrcInitiator;
        // SAFETY: The owner is dropped before this call fails or the queue pair's destruction returns.
        let owner = unsafe { Owner::new(raw) }?;
        let handle = QpHandle(owner.handle());
        // SAFETY: An SRQ that this kind uses is null, or a live one of this device.
        let srq = used(init.srq, receives).map(|srq| unsafe { Srq::<D>::data(srq) });
        let (queues, kernel) = (sends && caller.is_none())
            .then(|| KernelQueues::new(init, receives, srq.map(|it| &it.queue), handle.clone()))
            .transpose()?
            .unzip();
        let mut capacity = Capacity::read(&init.cap);
        // SAFETY: So are the other objects that it uses.
        let objects = unsafe {
            Init {
                kind,
                pd: used((*raw).pd, sends).map(|pd| Pd::<D>::data(pd)),
                xrcd: used(init.xrcd, !sends).map(|xrcd| Xrcd::<D>::data(xrcd)),
                send_cq: used(init.send_cq, sends).map(|cq| cq::data::<D>(cq)),
                receive_cq: used(init.recv_cq, receives).map(|cq| cq::data::<D>(cq)),
                srq: srq.map(|srq| &srq.driver),
                capacity: &mut capacity,
                signal_all: init.sq_sig_type == bindings::IB_SIGNAL_ALL_WR,
                kernel,
                handle,
            }
        };
        let driver = D::Qp::create(device, objects, caller)?;
        queues
            .iter()
            .try_for_each(|queues| queues.reserve(&capacity))?;
        capacity.write(&mut init.cap);
        let data = Data {
            driver,
            queues,
            _owner: owner,
            capacity: init.cap,
            signal_type: init.sq_sig_type,
        };
        // SAFETY: `raw` has `size_ib_qp` bytes, and no consumer knows it yet.
        unsafe {
            (*raw).qp_num = data.driver.number();
            Qp::<D>::init(raw, data);
        }
        Ok(())
    })
}
