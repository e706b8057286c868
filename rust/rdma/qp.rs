// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod attributes;

pub use attributes::{AlternatePath, Attributes};

use crate::{
    bindings::{
        self, ib_device_ops, ib_gid, ib_qp, ib_qp_attr, ib_qp_init_attr, ib_recv_wr, ib_send_wr,
        ib_udata,
    },
    cq,
    device::{self, driver},
    domain::{pd_for, Xrcd},
    event::{Owner, QpHandle},
    object::{status, Object},
    request::{Receives, SendContext, Sends},
    srq,
    user::{no_input, Caller},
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
    /// Reports its events.
    pub handle: QpHandle,
}

/// A request to modify a queue pair.
pub struct Modification {
    /// What to set.
    pub attributes: Attributes,
    qp_type: bindings::ib_qp_type,
    mask: u32,
}

impl Modification {
    /// Whether, from the state `current`, the transition exists and gets the attributes it must.
    pub fn is_allowed_from(&self, current: u32) -> bool {
        let next = self.attributes.qp_state.unwrap_or(current);
        current.max(next) <= bindings::IB_QPS_ERR
            // SAFETY: The function indexes a table by both states, which were just checked, and by
            // the type, which `create` checked.
            && unsafe { bindings::ib_modify_qp_is_ok(current, next, self.qp_type, self.mask) }
    }
}

/// A queue pair.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Creates a queue pair in the Reset state.
    fn create(device: &D, init: Init<'_, D>, caller: Option<Caller<'_, D>>) -> Result<Self>;

    /// Its number.
    fn number(&self) -> u32;

    /// Changes its state, its attributes or both.
    fn modify(&self, modification: &Modification) -> Result;

    /// Its attributes.
    fn query(&self) -> Result<Attributes>;

    /// Starts to receive a multicast group.
    fn attach(&self, gid: [u8; 16], lid: u16) -> Result;

    /// Stops receiving a multicast group.
    fn detach(&self, gid: [u8; 16], lid: u16) -> Result;

    /// Posts a kernel consumer's requests. Must not sleep.
    fn post_send(&self, requests: &mut Sends<'_, D>) -> Result;

    /// Posts a kernel consumer's requests. Must not sleep.
    fn post_receive(&self, requests: &mut Receives<'_>) -> Result;

    /// A process has put requests in the queues that it shares with the driver. May sleep.
    /// The process gets the result.
    fn ring_doorbell(&self) -> Result;
}

struct Data<T> {
    driver: T,
    _owner: Owner<ib_qp>,
    capacity: bindings::ib_qp_cap,
    signal_type: bindings::ib_sig_type,
    /// Whether only the kernel can post to it.
    trusted: bool,
}

type Qp<D> = Object<ib_qp, Data<<D as device::Operations>::Qp>>;

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_qp = Qp::<D>::SIZE;
    ops.create_qp = Some(create::<D>);
    ops.modify_qp = Some(modify::<D>);
    ops.query_qp = Some(query::<D>);
    ops.attach_mcast = Some(attach::<D>);
    ops.detach_mcast = Some(detach::<D>);
    ops.post_send = Some(post_send::<D>);
    ops.post_recv = Some(post_recv::<D>);
    ops.destroy_qp = Some(Qp::<D>::destroy);
}

fn kind(init: &ib_qp_init_attr, from_user: bool) -> Result<Kind> {
    if init.create_flags != 0 || !init.rwq_ind_tbl.is_null() {
        return Err(EOPNOTSUPP);
    }
    Ok(match init.qp_type {
        bindings::IB_QPT_SMI if !from_user => Kind::Smi(init.port_num),
        bindings::IB_QPT_GSI if !from_user => Kind::Gsi(init.port_num),
        bindings::IB_QPT_RC => Kind::Rc,
        bindings::IB_QPT_UC => Kind::Uc,
        bindings::IB_QPT_UD => Kind::Ud,
        bindings::IB_QPT_XRC_INI => Kind::XrcInitiator,
        bindings::IB_QPT_XRC_TGT => Kind::XrcTarget,
        _ => return Err(EOPNOTSUPP),
    })
}

/// The pointer, if it is not null and the kind of queue pair `uses` it.
fn used<C>(raw: *mut C, uses: bool) -> Option<*mut C> {
    NonNull::new(raw).filter(|_| uses).map(NonNull::as_ptr)
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn create<D: device::Operations>(
    raw: *mut ib_qp,
    init: *mut ib_qp_init_attr,
    udata: *mut ib_udata,
) -> c_int {
    let create = || {
        // SAFETY: By the callback contract.
        let (device, init, caller) = unsafe {
            (
                driver((*raw).device),
                &mut *init,
                Caller::from_udata(udata)?,
            )
        };
        let kind = kind(init, caller.is_some())?;
        let mut capacity = Capacity::read(&init.cap);
        let sends = kind != Kind::XrcTarget;
        let receives = sends && kind != Kind::XrcInitiator;
        // SAFETY: The owner is dropped before this call fails or the queue pair's destruction returns.
        let owner = unsafe { Owner::new(raw) }?;
        // SAFETY: The objects that this kind uses are null or alive, by the callback contract.
        let objects = unsafe {
            Init {
                kind,
                pd: used((*raw).pd, sends)
                    .map(|pd| pd_for::<D>(pd, caller.is_some()))
                    .transpose()?,
                xrcd: used(init.xrcd, !sends).map(|xrcd| Xrcd::<D>::data(xrcd)),
                send_cq: used(init.send_cq, sends).map(|cq| cq::data::<D>(cq)),
                receive_cq: used(init.recv_cq, receives).map(|cq| cq::data::<D>(cq)),
                srq: used(init.srq, receives).map(|srq| srq::data::<D>(srq)),
                capacity: &mut capacity,
                signal_all: init.sq_sig_type == bindings::IB_SIGNAL_ALL_WR,
                handle: owner.handle(),
            }
        };
        let trusted = sends && caller.is_none();
        let driver = D::Qp::create(device, objects, caller)?;
        capacity.write(&mut init.cap);
        // SAFETY: The driver sets this field while it creates the queue pair.
        unsafe { (*raw).qp_num = driver.number() };
        Ok(Data {
            driver,
            _owner: owner,
            capacity: init.cap,
            signal_type: init.sq_sig_type,
            trusted,
        })
    };
    // SAFETY: `ib_core` allocated the size set in `install`.
    unsafe { Qp::<D>::create(raw, create) }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn modify<D: device::Operations>(
    raw: *mut ib_qp,
    new: *mut ib_qp_attr,
    mask: c_int,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: By the callback contract.
    let (qp, qp_type, new) = unsafe { (Qp::<D>::data(raw), (*raw).qp_type, &*new) };
    let mask = mask as u32;
    status(|| {
        // SAFETY: By the callback contract.
        unsafe { no_input(udata) }?;
        qp.driver.modify(&Modification {
            attributes: Attributes::from_raw(new, mask)?,
            qp_type,
            mask,
        })
    })
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn query<D: device::Operations>(
    raw: *mut ib_qp,
    out: *mut ib_qp_attr,
    _mask: c_int,
    init: *mut ib_qp_init_attr,
) -> c_int {
    // SAFETY: By the callback contract.
    let qp = unsafe { Qp::<D>::data(raw) };
    status(|| {
        let attributes = qp.driver.query()?.to_raw();
        // SAFETY: By the callback contract.
        unsafe {
            out.write(ib_qp_attr {
                cap: qp.capacity,
                ..attributes
            });
            init.write(ib_qp_init_attr {
                qp_context: (*raw).qp_context,
                send_cq: (*raw).send_cq,
                recv_cq: (*raw).recv_cq,
                srq: (*raw).srq,
                xrcd: (*raw).xrcd,
                cap: qp.capacity,
                sq_sig_type: qp.signal_type,
                qp_type: (*raw).qp_type,
                port_num: attributes.port_num,
                ..Default::default()
            });
        }
        Ok(())
    })
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn attach<D: device::Operations>(
    raw: *mut ib_qp,
    gid: *mut ib_gid,
    lid: u16,
) -> c_int {
    // SAFETY: By the callback contract. `ib_core` attaches only UD queue pairs, which are not shared.
    status(|| unsafe {
        Qp::<D>::data(raw)
            .driver
            .attach(gid.cast::<[u8; 16]>().read(), lid)
    })
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn detach<D: device::Operations>(
    raw: *mut ib_qp,
    gid: *mut ib_gid,
    lid: u16,
) -> c_int {
    // SAFETY: By the callback contract. `ib_core` detaches only UD queue pairs, which are not shared.
    status(|| unsafe {
        Qp::<D>::data(raw)
            .driver
            .detach(gid.cast::<[u8; 16]>().read(), lid)
    })
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn post_send<D: device::Operations>(
    raw: *mut ib_qp,
    first: *const ib_send_wr,
    bad: *mut *const ib_send_wr,
) -> c_int {
    // SAFETY: By the callback contract.
    let (qp, context) = unsafe {
        (
            Qp::<D>::data((*raw).real_qp),
            SendContext::new((*raw).qp_type),
        )
    };
    let post = |requests: &mut Sends<'_, D>| match (qp.trusted, first.is_null()) {
        (true, _) => qp.driver.post_send(requests),
        (false, true) => qp.driver.ring_doorbell(),
        // The doorbell's command can carry requests too, which must not pass for the kernel's.
        (false, false) => Err(EINVAL),
    };
    // SAFETY: By the callback contract.
    unsafe { Sends::post(first, bad, context, post) }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn post_recv<D: device::Operations>(
    raw: *mut ib_qp,
    first: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
) -> c_int {
    // SAFETY: By the callback contract. Processes cannot reach this entry.
    unsafe {
        Receives::post(first, bad, (), |requests| {
            Qp::<D>::data((*raw).real_qp).driver.post_receive(requests)
        })
    }
}
