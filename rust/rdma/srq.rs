// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::{
    bindings::{self, ib_device_ops, ib_recv_wr, ib_srq, ib_srq_attr, ib_srq_init_attr, ib_udata},
    cq,
    device::{self, driver},
    domain::{pd_for, Xrcd},
    event::{Owner, SrqHandle},
    object::{status, Object},
    request::Receives,
    user::Caller,
};
use kernel::prelude::*;

/// A queue's depth, its scatter elements per request, and its limit.
pub type Attributes = ib_srq_attr;

/// What a queue is created with.
pub struct Init<'a, D: device::Operations> {
    /// Its protection domain.
    pub pd: &'a D::Pd,
    /// The domain and completion queue of an XRC queue.
    pub xrc: Option<(&'a D::Xrcd, &'a D::Cq)>,
    /// The least that it must hold. The driver writes back what it holds.
    pub attributes: &'a mut Attributes,
    /// Reports its events.
    pub handle: SrqHandle,
}

/// A shared receive queue.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Creates a queue.
    fn create(device: &D, init: Init<'_, D>, caller: Option<Caller<'_, D>>) -> Result<Self>;

    /// The number by which XRC requests name the queue.
    fn number(&self) -> u32;

    /// Changes the depth, the limit or both. Only with a depth may the caller have a request.
    fn modify(
        &self,
        depth: Option<u32>,
        limit: Option<u32>,
        caller: Option<Caller<'_, D>>,
    ) -> Result;

    /// The current attributes.
    fn query(&self) -> Result<Attributes>;

    /// Posts a kernel consumer's requests. Must not sleep.
    fn post(&self, requests: &mut Receives<'_>) -> Result;
}

type Srq<D> = Object<ib_srq, (<D as device::Operations>::Srq, Owner<ib_srq>)>;

/// # Safety
///
/// `raw` must be a shared receive queue of `D` that lives for `'a`.
pub(crate) unsafe fn data<'a, D: device::Operations>(raw: *mut ib_srq) -> &'a D::Srq {
    // SAFETY: By the contract of this function.
    unsafe { &Srq::<D>::data(raw).0 }
}

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_srq = Srq::<D>::SIZE;
    ops.create_srq = Some(create::<D>);
    ops.modify_srq = Some(modify::<D>);
    ops.query_srq = Some(query::<D>);
    ops.post_srq_recv = Some(post::<D>);
    ops.destroy_srq = Some(Srq::<D>::destroy);
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn create<D: device::Operations>(
    raw: *mut ib_srq,
    init: *mut ib_srq_init_attr,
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
        // SAFETY: By the callback contract.
        let pd = unsafe { pd_for::<D>((*raw).pd, caller.is_some()) }?;
        let xrc = match init.srq_type {
            bindings::IB_SRQT_BASIC => None,
            // SAFETY: This type uses that member of the union, and has a live completion queue. Its
            // domain is live unless null.
            bindings::IB_SRQT_XRC => unsafe {
                let xrcd = init.ext.__bindgen_anon_1.xrc.xrcd;
                if xrcd.is_null() {
                    return Err(EINVAL);
                }
                Some((Xrcd::<D>::data(xrcd), cq::data::<D>(init.ext.cq)))
            },
            _ => return Err(EOPNOTSUPP),
        };
        // SAFETY: The owner is dropped before this call fails or the queue's destruction returns.
        let owner = unsafe { Owner::new(raw) }?;
        let init = Init {
            pd,
            xrc,
            attributes: &mut init.attr,
            handle: owner.handle(),
        };
        let srq = D::Srq::create(device, init, caller)?;
        // SAFETY: The driver sets this field while it creates the queue.
        unsafe { (*raw).ext.__bindgen_anon_1.xrc.srq_num = srq.number() };
        Ok((srq, owner))
    };
    // SAFETY: `ib_core` allocated the size set in `install`.
    unsafe { Srq::<D>::create(raw, create) }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn modify<D: device::Operations>(
    raw: *mut ib_srq,
    new: *mut ib_srq_attr,
    mask: bindings::ib_srq_attr_mask,
    udata: *mut ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: By the callback contract.
        let (srq, new) = unsafe { (data::<D>(raw), &*new) };
        if mask & !(bindings::IB_SRQ_MAX_WR | bindings::IB_SRQ_LIMIT) != 0 {
            return Err(EINVAL);
        }
        let depth = (mask & bindings::IB_SRQ_MAX_WR != 0).then_some(new.max_wr);
        let limit = (mask & bindings::IB_SRQ_LIMIT != 0).then_some(new.srq_limit);
        // SAFETY: `ib_core` passes null, or the `udata` of the command that is running.
        let caller = unsafe {
            match depth {
                Some(_) => Caller::with_request(udata),
                None => Caller::from_udata(udata)?,
            }
        };
        srq.modify(depth, limit, caller)
    })
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn query<D: device::Operations>(
    raw: *mut ib_srq,
    out: *mut ib_srq_attr,
) -> c_int {
    // SAFETY: By the callback contract.
    status(|| unsafe {
        data::<D>(raw)
            .query()
            .map(|attributes| out.write(attributes))
    })
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn post<D: device::Operations>(
    raw: *mut ib_srq,
    first: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
) -> c_int {
    // SAFETY: By the callback contract.
    unsafe { Receives::post(first, bad, (), |requests| data::<D>(raw).post(requests)) }
}
