// SPDX-License-Identifier: GPL-2.0

//! Protection domains and XRC domains.
//!
//! # Examples
//!
//! ```no_run
//! use softib_rdma::{device, domain, user::Caller, Verdict};
//!
//! struct Pd {
//!     is_kernels: bool,
//! }
//!
//! impl<D: device::Operations> domain::Operations<D> for Pd {
//!     fn create(_: &D, caller: Option<Caller<'_, D>>) -> Verdict<Self> {
//!         Ok(Self { is_kernels: caller.is_none() })
//!     }
//! }
//! ```

use crate::{
    bindings::{ib_device, ib_device_ops, ib_pd, ib_udata, ib_xrcd},
    device,
    object::Object,
    user::Caller,
    verb::Verb,
    Unsupported, Verdict,
};
use kernel::prelude::*;

/// A protection domain or an XRC domain.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Allocates a domain.
    fn create(device: &D, caller: Option<Caller<'_, D>>) -> Verdict<Self>;
}

impl<D: device::Operations> Operations<D> for Unsupported {
    fn create(_: &D, _: Option<Caller<'_, D>>) -> Verdict<Self> {
        Err(Self::REFUSAL)
    }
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
/// `raw` must be a new `Object<C, T>` of `device`, which is a registered device of `D`, and `udata`
/// null or that of the running command.
unsafe fn alloc<D: device::Operations, C, T: Operations<D>>(
    name: &'static str,
    device: *mut ib_device,
    raw: *mut C,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: The caller keeps the device registered.
    unsafe { Verb::<D>::new(device, name, udata) }.status(|device| {
        // SAFETY: `udata` is null or that of the running command.
        let domain = T::create(device, unsafe { Caller::from_udata(udata) }?)?;
        // SAFETY: `raw` is new, and has room for a `T`.
        unsafe { Object::init(raw, domain) };
        Ok(())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn alloc_pd<D: device::Operations>(
    raw: *mut ib_pd,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: `ib_core` has allocated `size_ib_pd` bytes, and set their device.
    unsafe { alloc::<D, _, D::Pd>("alloc_pd", (*raw).device, raw, udata) }
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn alloc_xrcd<D: device::Operations>(
    raw: *mut ib_xrcd,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: `ib_core` has allocated `size_ib_xrcd` bytes, and set their device.
    unsafe { alloc::<D, _, D::Xrcd>("alloc_xrcd", (*raw).device, raw, udata) }
}
