// SPDX-License-Identifier: GPL-2.0

//! Device memory.

use crate::{
    bindings::{self, ib_device, ib_device_ops, ib_dm, uverbs_attr_bundle},
    device::{self, driver},
    object::{pointer, Object},
    user::Caller,
};
use kernel::prelude::*;

/// A piece of the device's own memory.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Allocates `length` bytes, aligned to `1 << log_alignment`, which the caller knows as `handle`.
    fn create(
        device: &D,
        length: u64,
        log_alignment: u32,
        handle: u32,
        caller: Caller<'_, D>,
    ) -> Result<Self>;
}

pub(crate) type Dm<D> = Object<ib_dm, <D as device::Operations>::Dm>;

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.alloc_dm = Some(alloc::<D>);
    ops.dealloc_dm = Some(dealloc::<D>);
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn alloc<D: device::Operations>(
    device: *mut ib_device,
    _: *mut bindings::ib_ucontext,
    init: *mut bindings::ib_dm_alloc_attr,
    attrs: *mut uverbs_attr_bundle,
) -> *mut ib_dm {
    pointer(Dm::<D>::allocate(|| {
        // SAFETY: By the callback contract; the command is the one that has this handle.
        let (device, init, handle, caller) = unsafe {
            (
                driver(device),
                &*init,
                bindings::softib_new_dm_handle(attrs),
                Caller::from_attrs(attrs)?.ok_or(EINVAL)?,
            )
        };
        let memory = D::Dm::create(device, init.length, init.alignment, handle, caller)?;
        Ok((ib_dm::default(), memory))
    }))
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn dealloc<D: device::Operations>(
    raw: *mut ib_dm,
    _: *mut uverbs_attr_bundle,
) -> c_int {
    // SAFETY: By the callback contract this is the memory's last use.
    unsafe { Dm::<D>::free(raw) };
    0
}
