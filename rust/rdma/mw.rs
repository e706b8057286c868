// SPDX-License-Identifier: GPL-2.0

//! Memory windows.
//!
//! # Examples
//!
//! ```no_run
//! use softib_rdma::{device, mw, Refusal, Verdict};
//!
//! struct TypeOne(u32);
//!
//! impl<D: device::Operations> mw::Operations<D> for TypeOne {
//!     fn create(_: &D, _: &D::Pd, window_type: u32) -> Verdict<Self> {
//!         Refusal::at_most("type", window_type, 1).map(|()| Self(0x100))
//!     }
//!
//!     fn key(&self) -> u32 {
//!         self.0
//!     }
//! }
//! ```

use crate::{
    bindings::{ib_device_ops, ib_mw, ib_udata},
    device,
    domain::Pd,
    object::Object,
    user::no_input,
    verb::Verb,
    Unsupported, Verdict,
};
use kernel::prelude::*;

/// A memory window.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Allocates an unbound window of type 1 or 2.
    fn create(device: &D, pd: &D::Pd, window_type: u32) -> Verdict<Self>;

    /// Its first key.
    fn key(&self) -> u32;
}

impl<D: device::Operations> Operations<D> for Unsupported {
    fn create(_: &D, _: &D::Pd, _: u32) -> Verdict<Self> {
        Err(Self::REFUSAL)
    }

    fn key(&self) -> u32 {
        match *self {}
    }
}

type Mw<D> = Object<ib_mw, <D as device::Operations>::Mw>;

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_mw = Mw::<D>::SIZE;
    ops.alloc_mw = Some(alloc::<D>);
    ops.dealloc_mw = Some(dealloc::<D>);
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn alloc<D: device::Operations>(raw: *mut ib_mw, udata: *mut ib_udata) -> c_int {
    // SAFETY: `ib_core` has set the new window's device, type and domain, and holds that domain.
    let (verb, pd, window_type) = unsafe {
        let verb = Verb::<D>::new((*raw).device, "alloc_mw", udata);
        (verb, Pd::<D>::data((*raw).pd), (*raw).type_)
    };
    verb.status(|device| {
        // SAFETY: `udata` is that of the running command.
        unsafe { no_input(udata) }?;
        let window = D::Mw::create(device, pd, window_type)?;
        // SAFETY: `raw` has `size_ib_mw` bytes, and nothing else knows it yet.
        unsafe {
            (*raw).rkey = window.key();
            Mw::<D>::init(raw, window);
        }
        Ok(())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn dealloc<D: device::Operations>(raw: *mut ib_mw) -> c_int {
    // SAFETY: `alloc` made the window, and `ib_core` frees it next.
    unsafe { Mw::<D>::drop_data(raw) };
    0
}
