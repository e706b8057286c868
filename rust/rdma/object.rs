// SPDX-License-Identifier: GPL-2.0

//! A C object of `ib_core` followed by its Rust data.

use crate::{bindings::ib_udata, user::no_input, Verdict};
use kernel::{prelude::*, types::Opaque};

/// The layout of an allocation whose first part, `C`, belongs to `ib_core`.
#[repr(C)]
pub(crate) struct Object<C, T> {
    raw: Opaque<C>,
    data: T,
}

impl<C, T> Object<C, T> {
    /// The size to allocate.
    pub(crate) const SIZE: usize = {
        assert!(
            align_of::<T>() <= align_of::<u64>(),
            "kmalloc aligns no further"
        );
        size_of::<Self>()
    };

    /// # Safety
    ///
    /// `raw` must start an allocation of [`Self::SIZE`] bytes.
    #[inline]
    unsafe fn slot(raw: *mut C) -> *mut T {
        // SAFETY: The field lies within the allocation.
        unsafe { &raw mut (*raw.cast::<Self>()).data }
    }

    /// Stores `data` beside `raw`. The verb that creates the object must not fail after this.
    ///
    /// # Safety
    ///
    /// `raw` must start an allocation of [`Self::SIZE`] bytes that holds no data yet.
    pub(crate) unsafe fn init(raw: *mut C, data: T) {
        // SAFETY: The allocation has room for the data, and none to overwrite.
        unsafe { Self::slot(raw).write(data) };
    }

    /// # Safety
    ///
    /// [`Self::init`] or [`Self::allocate`] must have made `raw`, and for `'a` it must be neither
    /// destroyed nor borrowed mutably.
    #[inline]
    pub(crate) unsafe fn data<'a>(raw: *mut C) -> &'a T {
        // SAFETY: The data is initialised, and only shared for `'a`.
        unsafe { &*Self::slot(raw) }
    }

    /// # Safety
    ///
    /// As for [`Self::data`], and nothing else may use the data for `'a`.
    pub(crate) unsafe fn data_mut<'a>(raw: *mut C) -> &'a mut T {
        // SAFETY: The data is initialised, and the caller's alone for `'a`.
        unsafe { &mut *Self::slot(raw) }
    }

    /// # Safety
    ///
    /// [`Self::init`] must have made `raw`, and nothing may use the data again.
    pub(crate) unsafe fn drop_data(raw: *mut C) {
        // SAFETY: The data is initialised, and this is its last use.
        unsafe { Self::slot(raw).drop_in_place() };
    }

    /// The entry of a destroy verb. It refuses only a process's command that has input for the driver.
    ///
    /// # Safety
    ///
    /// Only `ib_core` may call this, for an object that [`Self::init`] made.
    pub(crate) unsafe extern "C" fn destroy(raw: *mut C, udata: *mut ib_udata) -> c_int {
        // SAFETY: `udata` is null or that of the running command.
        if let Err(refusal) = unsafe { no_input(udata) } {
            return refusal.errno().to_errno();
        }
        // SAFETY: `ib_core` frees the object as soon as this succeeds.
        unsafe { Self::drop_data(raw) };
        0
    }

    /// Allocates an object of a kind that `ib_core` leaves to the driver. Nothing fails after `create`.
    pub(crate) fn allocate(create: impl FnOnce() -> Verdict<(C, T)>) -> Verdict<*mut C> {
        let room = KBox::<Self>::new_uninit(GFP_KERNEL_ACCOUNT)?;
        let (raw, data) = create()?;
        let raw = Opaque::new(raw);
        Ok(KBox::into_raw(KBox::write(room, Self { raw, data })).cast())
    }

    /// # Safety
    ///
    /// `raw` must come from [`Self::allocate`], and nothing may use it again.
    pub(crate) unsafe fn free(raw: *mut C) {
        // SAFETY: `allocate` made the pointer from such a box, and this is its last use.
        drop(unsafe { KBox::from_raw(raw.cast::<Self>()) });
    }
}
