// SPDX-License-Identifier: GPL-2.0

//! Device memory.
//!
//! # Examples
//!
//! ```no_run
//! use softib_os::pages::SharedPages;
//! use softib_rdma::{device, dm, user::Caller, Verdict};
//!
//! struct Page(SharedPages);
//!
//! impl<D: device::Operations> dm::Operations<D> for Page {
//!     fn create(_: &D, init: dm::Init, _: Caller<'_, D>) -> Verdict<Self> {
//!         Ok(Self(SharedPages::charged(init.length as usize)?))
//!     }
//! }
//! ```

use crate::{
    bindings::{self, ib_device, ib_device_ops, ib_dm, uverbs_attr_bundle},
    device,
    object::Object,
    user::Caller,
    verb::Verb,
    Unsupported, Verdict,
};
use kernel::prelude::*;

/// What device memory is allocated with.
pub struct Init {
    /// Its length in bytes.
    pub length: u64,
    /// The base-2 logarithm of its alignment.
    pub log_alignment: u32,
    /// The handle by which the caller will know it.
    pub handle: u32,
}

/// A piece of the device's own memory.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Allocates the memory.
    fn create(device: &D, init: Init, caller: Caller<'_, D>) -> Verdict<Self>;
}

impl<D: device::Operations> Operations<D> for Unsupported {
    fn create(_: &D, _: Init, _: Caller<'_, D>) -> Verdict<Self> {
        Err(Self::REFUSAL)
    }
}

pub(crate) type Dm<D> = Object<ib_dm, <D as device::Operations>::Dm>;

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.alloc_dm = Some(alloc::<D>);
    ops.dealloc_dm = Some(dealloc::<D>);
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn alloc<D: device::Operations>(
    device: *mut ib_device,
    _: *mut bindings::ib_ucontext,
    init: *mut bindings::ib_dm_alloc_attr,
    attrs: *mut uverbs_attr_bundle,
) -> *mut ib_dm {
    // SAFETY: Only the `ALLOC_DM` method calls this, with its device, its attributes and its bundle,
    // in which the handle is mandatory.
    let (verb, init, caller) = unsafe {
        let init = Init {
            length: (*init).length,
            log_alignment: (*init).alignment,
            handle: bindings::softib_new_dm_handle(attrs),
        };
        let verb = Verb::<D>::new(device, "alloc_dm", attrs);
        (verb, init, Caller::from_attrs(attrs))
    };
    verb.pointer(|device| {
        let caller = caller?.ok_or(EINVAL)?;
        Dm::<D>::allocate(|| Ok((ib_dm::default(), D::Dm::create(device, init, caller)?)))
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn dealloc<D: device::Operations>(
    raw: *mut ib_dm,
    _: *mut uverbs_attr_bundle,
) -> c_int {
    // SAFETY: `alloc` made the memory, and `ib_core` forgets it next.
    unsafe { Dm::<D>::free(raw) };
    0
}
