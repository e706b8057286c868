// SPDX-License-Identifier: GPL-2.0

//! Protection domains and XRC domains.

use crate::{
    bindings::{ib_device_ops, ib_pd, ib_udata, ib_xrcd},
    device::{self, driver},
    object::Object,
    user::Caller,
};
use kernel::prelude::*;

/// A protection domain or an XRC domain.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Allocates a domain.
    fn create(device: &D, caller: Option<Caller<'_, D>>) -> Result<Self>;
}

pub(crate) type Pd<D> = Object<ib_pd, <D as device::Operations>::Pd>;
pub(crate) type Xrcd<D> = Object<ib_xrcd, <D as device::Operations>::Xrcd>;

/// The driver's value of a protection domain that is a process's if and only if `for_process`.
///
/// Regions of kernel memory and queues that a process writes both pass this check, so no domain
/// has both.
///
/// # Safety
///
/// `raw` must be a protection domain of `D` that lives for `'a`.
pub(crate) unsafe fn pd_for<'a, D: device::Operations>(
    raw: *mut ib_pd,
    for_process: bool,
) -> Result<&'a D::Pd> {
    // SAFETY: By the contract of this function.
    let (pd, is_kernels) = unsafe { (Pd::<D>::data(raw), (*raw).uobject.is_null()) };
    (is_kernels != for_process).then_some(pd).ok_or(EINVAL)
}

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_pd = Pd::<D>::SIZE;
    ops.alloc_pd = Some(alloc_pd::<D>);
    ops.dealloc_pd = Some(Pd::<D>::destroy);
    ops.size_ib_xrcd = Xrcd::<D>::SIZE;
    ops.alloc_xrcd = Some(alloc_xrcd::<D>);
    ops.dealloc_xrcd = Some(Xrcd::<D>::destroy);
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn alloc_pd<D: device::Operations>(
    raw: *mut ib_pd,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: By the callback contract; `ib_core` allocated the size set in `install`.
    unsafe {
        Pd::<D>::create(raw, || {
            D::Pd::create(driver((*raw).device), Caller::from_udata(udata)?)
        })
    }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn alloc_xrcd<D: device::Operations>(
    raw: *mut ib_xrcd,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: By the callback contract; `ib_core` allocated the size set in `install`.
    unsafe {
        Xrcd::<D>::create(raw, || {
            D::Xrcd::create(driver((*raw).device), Caller::from_udata(udata)?)
        })
    }
}
