// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.
//!
//! # Examples
//!
//! ```no_run
//! use softib_rdma::{device, srq, Refusal, Verdict};
//!
//! fn round_up<D: device::Operations>(init: &mut srq::Init<'_, D>) -> Verdict {
//!     Refusal::at_most("max_wr", init.attributes.max_wr, 1024)?;
//!     init.attributes.max_wr = init.attributes.max_wr.next_power_of_two();
//!     Ok(())
//! }
//! ```

use crate::{
    bindings::{self, ib_device_ops, ib_recv_wr, ib_srq, ib_srq_attr, ib_srq_init_attr, ib_udata},
    cq, device,
    domain::{Pd, Xrcd},
    event::{Owner, SrqHandle},
    object::Object,
    request::Receives,
    user::Caller,
    verb::Verb,
    work_queue::{OwnedQueue, WorkQueue},
    Refusal, Unsupported, Verdict,
};
use kernel::{error::VTABLE_DEFAULT_ERROR, prelude::*};

/// A queue's shape and its limit.
#[derive(Clone, Copy)]
pub struct Attributes {
    /// How many requests it holds.
    pub max_wr: u32,
    /// The most SGEs in one.
    pub max_sge: u32,
    /// With fewer requests than this, it raises an event.
    pub srq_limit: u32,
}

/// What a queue is created with.
pub struct Init<'a, D: device::Operations> {
    /// Its protection domain.
    pub pd: &'a D::Pd,
    /// The domain and completion queue of an XRC queue.
    pub xrc: Option<(&'a D::Xrcd, &'a D::Cq)>,
    /// The least that it must hold. The driver writes back what it holds.
    pub attributes: &'a mut Attributes,
    /// Present if it is a kernel consumer's.
    pub kernel: Option<&'a WorkQueue>,
    /// Reports its events.
    pub handle: SrqHandle,
}

/// A shared receive queue.
#[vtable]
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Creates a queue.
    fn create(device: &D, init: Init<'_, D>, caller: Option<Caller<'_, D>>) -> Verdict<Self>;

    /// The number by which XRC requests name the queue.
    fn number(&self) -> u32;

    /// Changes the depth, the limit or both. Only with a depth may the caller have a request.
    fn modify(
        &self,
        _depth: Option<u32>,
        _limit: Option<u32>,
        _caller: Option<Caller<'_, D>>,
    ) -> Verdict {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// The current attributes.
    fn query(&self) -> Verdict<Attributes> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Posts a kernel consumer's requests. Must not sleep.
    fn post(&self, requests: &mut Receives<'_>) -> Verdict;
}

#[vtable]
impl<D: device::Operations> Operations<D> for Unsupported {
    type OwnerModule = <D as device::Operations>::OwnerModule;

    fn create(_: &D, _: Init<'_, D>, _: Option<Caller<'_, D>>) -> Verdict<Self> {
        Err(Self::REFUSAL)
    }

    fn number(&self) -> u32 {
        match *self {}
    }

    fn post(&self, _: &mut Receives<'_>) -> Verdict {
        match *self {}
    }
}

pub(crate) struct Data<T> {
    pub(crate) driver: T,
    /// Present if it is a kernel consumer's.
    pub(crate) queue: Option<OwnedQueue>,
    _owner: Owner<ib_srq>,
}

pub(crate) type Srq<D> = Object<ib_srq, Data<<D as device::Operations>::Srq>>;

/// # Safety
///
/// `raw` must be a shared receive queue of `D` that lives for `'a`.
unsafe fn enter<'a, D: device::Operations>(
    raw: *mut ib_srq,
    name: &'static str,
) -> (Verb<'a, D>, &'a Data<D::Srq>) {
    // SAFETY: `create` made the queue. It is alive, so its device is registered.
    unsafe {
        (
            Verb::new((*raw).device, name, (*raw).uobject),
            Srq::<D>::data(raw),
        )
    }
}

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_srq = Srq::<D>::SIZE;
    ops.create_srq = Some(create::<D>);
    ops.modify_srq = D::Srq::HAS_MODIFY.then_some(modify::<D>);
    ops.query_srq = D::Srq::HAS_QUERY.then_some(query::<D>);
    ops.post_srq_recv = Some(post::<D>);
    ops.destroy_srq = Some(Srq::<D>::destroy);
}

/// The domain and completion queue of an XRC queue.
///
/// # Safety
///
/// `init` must be that of a queue of `D` that `ib_core` is creating during `'a`.
unsafe fn xrc<'a, D: device::Operations>(
    init: &ib_srq_init_attr,
) -> Verdict<Option<(&'a D::Xrcd, &'a D::Cq)>> {
    match init.srq_type {
        bindings::IB_SRQT_BASIC => Ok(None),
        // SAFETY: This type uses that member of the union, and has a live completion queue. Its
        // domain is live unless null.
        bindings::IB_SRQT_XRC => unsafe {
            let xrcd = init.ext.__bindgen_anon_1.xrc.xrcd;
            if xrcd.is_null() {
                return Err(Refusal::invalid("an XRC SRQ needs a domain"));
            }
            Ok(Some((Xrcd::<D>::data(xrcd), cq::data::<D>(init.ext.cq))))
        },
        _ => Err(Refusal::unsupported("the device has no tag matching")),
    }
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn create<D: device::Operations>(
    raw: *mut ib_srq,
    init: *mut ib_srq_init_attr,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: `ib_core` has set the new queue's device and domain, and lends `init` for the call.
    let (verb, pd, init) = unsafe {
        let verb = Verb::<D>::new((*raw).device, "create_srq", udata);
        (verb, Pd::<D>::data((*raw).pd), &mut *init)
    };
    verb.status(|device| {
        // SAFETY: `udata` is null or that of the running command, and `init` is this queue's.
        let (caller, xrc) = unsafe { (Caller::from_udata(udata)?, xrc::<D>(init)?) };
        // SAFETY: The owner is dropped before this call fails or the queue's destruction returns.
        let owner = unsafe { Owner::new(raw) }?;
        let queue = caller
            .is_none()
            .then(|| OwnedQueue::new(false))
            .transpose()?;
        let mut attributes = Attributes {
            max_wr: init.attr.max_wr,
            max_sge: init.attr.max_sge,
            srq_limit: init.attr.srq_limit,
        };
        let objects = Init {
            pd,
            xrc,
            attributes: &mut attributes,
            kernel: queue.as_ref().map(|queue| &queue.0),
            handle: SrqHandle(owner.handle()),
        };
        let driver = D::Srq::create(device, objects, caller)?;
        if let Some(queue) = &queue {
            queue.reserve(attributes.max_wr, attributes.max_sge)?;
        }
        (init.attr.max_wr, init.attr.max_sge) = (attributes.max_wr, attributes.max_sge);
        // SAFETY: `raw` has `size_ib_srq` bytes, and no consumer knows it yet.
        unsafe {
            (*raw).ext.__bindgen_anon_1.xrc.srq_num = driver.number();
            Srq::<D>::init(
                raw,
                Data {
                    driver,
                    queue,
                    _owner: owner,
                },
            );
        }
        Ok(())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn modify<D: device::Operations>(
    raw: *mut ib_srq,
    new: *mut ib_srq_attr,
    mask: bindings::ib_srq_attr_mask,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: The consumer keeps its queue, and lends `new` for the call.
    let ((verb, srq), new) = unsafe { (enter::<D>(raw, "modify_srq"), &*new) };
    verb.status(|_| {
        if mask & !(bindings::IB_SRQ_MAX_WR | bindings::IB_SRQ_LIMIT) != 0 {
            return Err(Refusal::invalid("only max_wr and srq_limit can change"));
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
        srq.driver.modify(depth, limit, caller)
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn query<D: device::Operations>(
    raw: *mut ib_srq,
    out: *mut ib_srq_attr,
) -> c_int {
    // SAFETY: The consumer keeps its queue for the call.
    let (verb, srq) = unsafe { enter::<D>(raw, "query_srq") };
    verb.status(|_| {
        let Attributes {
            max_wr,
            max_sge,
            srq_limit,
        } = srq.driver.query()?;
        // SAFETY: The consumer lends `out` for the call.
        unsafe {
            out.write(ib_srq_attr {
                max_wr,
                max_sge,
                srq_limit,
            })
        };
        Ok(())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn post<D: device::Operations>(
    raw: *mut ib_srq,
    first: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
) -> c_int {
    // SAFETY: The consumer keeps its queue for the call.
    let (verb, srq) = unsafe { enter::<D>(raw, "post_srq_recv") };
    let queue = srq.queue.as_ref().map(|queue| &queue.0);
    // SAFETY: This command is not in `uverbs_cmd_mask`, so a kernel consumer is posting the chain.
    verb.status(|_| unsafe {
        Receives::post((first, bad), (*raw).device, queue, |requests| {
            srq.driver.post(requests)
        })
    })
}
