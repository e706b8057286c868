// SPDX-License-Identifier: GPL-2.0

//! Completion queues.
//!
//! # Examples
//!
//! ```no_run
//! use softib_rdma::{cq::{Completion, Completions}, qp::KernelQp};
//!
//! fn poll(out: &mut Completions<'_>, qp: &KernelQp, mut next: impl FnMut() -> Option<Completion>) {
//!     while let Some(completion) = out.has_room().then(&mut next).flatten() {
//!         out.push(qp, &completion);
//!     }
//! }
//! ```
//!
//! A completion has no `wr_id` for the driver to set:
//!
//! ```compile_fail,E0609
//! fn redirect(completion: &mut softib_rdma::cq::Completion, address: u64) {
//!     completion.id = address;
//! }
//! ```

mod completion;

pub use completion::{Completion, Completions, Extra};

use crate::{
    bindings::{self, ib_cq, ib_cq_init_attr, ib_device_ops, ib_udata, ib_wc, uverbs_attr_bundle},
    device,
    event::{CqHandle, Owner},
    object::Object,
    user::Caller,
    verb::Verb,
    Refusal, Verdict,
};
use kernel::{error::VTABLE_DEFAULT_ERROR, prelude::*};

/// A completion queue. Its completions always carry the time.
#[vtable]
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Creates a queue for `entries` completions.
    fn create(
        device: &D,
        entries: u32,
        handle: CqHandle,
        caller: Option<Caller<'_, D>>,
    ) -> Verdict<Self>;

    /// Takes a step towards making a process's queue hold `entries` completions, and returns
    /// whether it was the step that does so.
    fn resize(&self, _entries: u32, _caller: Caller<'_, D>) -> Verdict<bool> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Moves completions to `out` for a kernel consumer. Must not sleep.
    fn poll(&self, out: &mut Completions<'_>) -> Verdict;

    /// Asks for one report, for a kernel consumer, and returns whether completions are waiting.
    /// Must not sleep.
    fn arm(&self, solicited_only: bool) -> Verdict<bool>;
}

type Cq<D> = Object<ib_cq, (<D as device::Operations>::Cq, Owner<ib_cq>)>;

/// # Safety
///
/// `raw` must be a completion queue of `D` that lives for `'a`.
pub(crate) unsafe fn data<'a, D: device::Operations>(raw: *mut ib_cq) -> &'a D::Cq {
    // SAFETY: `create` made the queue, and the caller keeps it alive.
    unsafe { &Cq::<D>::data(raw).0 }
}

/// # Safety
///
/// As for [`data`].
#[inline]
unsafe fn enter<'a, D: device::Operations>(
    raw: *mut ib_cq,
    name: &'static str,
) -> (Verb<'a, D>, &'a D::Cq) {
    // SAFETY: The queue is alive, so its device is registered.
    unsafe {
        (
            Verb::new((*raw).device, name, (*raw).uobject),
            data::<D>(raw),
        )
    }
}

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_cq = Cq::<D>::SIZE;
    ops.create_cq = Some(create::<D>);
    ops.resize_user_cq = D::Cq::HAS_RESIZE.then_some(resize::<D>);
    ops.poll_cq = Some(poll::<D>);
    ops.req_notify_cq = Some(arm::<D>);
    ops.destroy_cq = Some(Cq::<D>::destroy);
}

/// A number of entries, as `ib_cq` holds it.
fn reported(entries: u32) -> Verdict<c_int> {
    Refusal::at_most("cqe", entries, c_int::MAX as u32).map(|()| entries as c_int)
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn create<D: device::Operations>(
    raw: *mut ib_cq,
    init: *const ib_cq_init_attr,
    attrs: *mut uverbs_attr_bundle,
) -> c_int {
    // SAFETY: `ib_core` has set the new queue's device, and lends `init` for the call.
    let (verb, init) = unsafe { (Verb::<D>::new((*raw).device, "create_cq", attrs), &*init) };
    verb.status(|device| {
        // SAFETY: `attrs` is null or that of the running command.
        let (caller, entries) = (unsafe { Caller::from_attrs(attrs) }?, reported(init.cqe)?);
        if init.flags & !bindings::IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION != 0 {
            return Err(Refusal::unsupported("a CQ cannot ignore overruns"));
        }
        // SAFETY: The owner is dropped before this call fails or the queue's destruction returns.
        let owner = unsafe { Owner::new(raw) }?;
        let cq = D::Cq::create(device, init.cqe, CqHandle(owner.handle()), caller)?;
        // SAFETY: `raw` has `size_ib_cq` bytes, and no consumer knows it yet.
        unsafe {
            (*raw).cqe = entries;
            Cq::<D>::init(raw, (cq, owner));
        }
        Ok(())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn resize<D: device::Operations>(
    raw: *mut ib_cq,
    entries: c_uint,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: `ib_uverbs` holds the queue, and `udata` is that of its running command.
    let ((verb, cq), caller) =
        unsafe { (enter::<D>(raw, "resize_cq"), Caller::with_request(udata)) };
    verb.status(|_| {
        let reported = reported(entries)?;
        if cq.resize(entries, caller.ok_or(EINVAL)?)? {
            // SAFETY: The queue is alive. The write is volatile since resizes may overlap.
            unsafe { (&raw mut (*raw).cqe).write_volatile(reported) };
        }
        Ok(())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn poll<D: device::Operations>(
    raw: *mut ib_cq,
    room: c_int,
    out: *mut ib_wc,
) -> c_int {
    let Ok(room @ 1..) = usize::try_from(room) else {
        return 0;
    };
    // SAFETY: The consumer keeps its queue, and lends `room` entries for the call.
    let ((verb, cq), slots) = unsafe {
        (
            enter::<D>(raw, "poll_cq"),
            core::slice::from_raw_parts_mut(out.cast(), room),
        )
    };
    let mut out = Completions::new(raw, slots);
    verb.count(|_| cq.poll(&mut out).map(|()| out.filled() as c_int))
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn arm<D: device::Operations>(
    raw: *mut ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    // SAFETY: The consumer keeps its queue for the call.
    let (verb, cq) = unsafe { enter::<D>(raw, "req_notify_cq") };
    verb.count(|_| {
        let waiting =
            cq.arm(flags & bindings::IB_CQ_SOLICITED_MASK == bindings::IB_CQ_SOLICITED)?;
        Ok((waiting && flags & bindings::IB_CQ_REPORT_MISSED_EVENTS != 0).into())
    })
}
