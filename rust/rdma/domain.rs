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
            D::Pd::create(driver((*raw).device), Caller::from_udata(udata))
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
            D::Xrcd::create(driver((*raw).device), Caller::from_udata(udata))
        })
    }
}
