// SPDX-License-Identifier: GPL-2.0

//! Memory windows.

use crate::{
    bindings::{ib_device_ops, ib_mw, ib_udata},
    device::{self, driver},
    domain::Pd,
    object::Object,
    user::no_input,
};
use kernel::prelude::*;

/// A memory window.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Allocates an unbound window of type 1 or 2.
    fn create(device: &D, pd: &D::Pd, window_type: u32) -> Result<Self>;

    /// Its first key.
    fn key(&self) -> u32;
}

type Mw<D> = Object<ib_mw, <D as device::Operations>::Mw>;

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_mw = Mw::<D>::SIZE;
    ops.alloc_mw = Some(alloc::<D>);
    ops.dealloc_mw = Some(dealloc::<D>);
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn alloc<D: device::Operations>(raw: *mut ib_mw, udata: *mut ib_udata) -> c_int {
    // SAFETY: By the callback contract. `ib_core` allocated the size set in `install`, and the driver
    // sets the key while it creates the window.
    unsafe {
        Mw::<D>::create(raw, || {
            no_input(udata)?;
            let (device, pd) = (driver((*raw).device), Pd::<D>::data((*raw).pd));
            let window = D::Mw::create(device, pd, (*raw).type_)?;
            (*raw).rkey = window.key();
            Ok(window)
        })
    }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn dealloc<D: device::Operations>(raw: *mut ib_mw) -> c_int {
    // SAFETY: By the callback contract this is the window's last use.
    unsafe { Mw::<D>::drop_data(raw) };
    0
}
