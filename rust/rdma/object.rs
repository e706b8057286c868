// SPDX-License-Identifier: GPL-2.0

//! A C object of `ib_core` followed by its Rust data.

use crate::{bindings::ib_udata, user::no_input};
use kernel::{error::from_result, prelude::*, types::Opaque};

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
    unsafe fn slot(raw: *mut C) -> *mut T {
        // SAFETY: The field lies within the allocation.
        unsafe { &raw mut (*raw.cast::<Self>()).data }
    }

    /// Stores the result of `create` beside `raw`, and returns zero or its error.
    ///
    /// # Safety
    ///
    /// `raw` must start an allocation of [`Self::SIZE`] bytes that holds no data yet.
    pub(crate) unsafe fn create(raw: *mut C, create: impl FnOnce() -> Result<T>) -> c_int {
        status(|| {
            let data = create()?;
            // SAFETY: By the contract of this function.
            unsafe { Self::slot(raw).write(data) };
            Ok(())
        })
    }

    /// # Safety
    ///
    /// [`Self::create`] or [`Self::allocate`] must have made `raw`, and for `'a` it must be neither
    /// destroyed nor borrowed mutably.
    #[inline]
    pub(crate) unsafe fn data<'a>(raw: *mut C) -> &'a T {
        // SAFETY: By the contract of this function.
        unsafe { &*Self::slot(raw) }
    }

    /// # Safety
    ///
    /// As for [`Self::data`], and nothing else may use the data for `'a`.
    pub(crate) unsafe fn data_mut<'a>(raw: *mut C) -> &'a mut T {
        // SAFETY: By the contract of this function.
        unsafe { &mut *Self::slot(raw) }
    }

    /// Drops the data.
    ///
    /// # Safety
    ///
    /// [`Self::create`] must have succeeded on `raw`, and nothing may use the data again.
    pub(crate) unsafe fn drop_data(raw: *mut C) {
        // SAFETY: By the contract of this function.
        unsafe { Self::slot(raw).drop_in_place() };
    }

    /// The entry of a destroy verb. It refuses only a process's command that has input for the driver.
    ///
    /// # Safety
    ///
    /// The crate's callback contract applies, and [`Self::create`] must have succeeded on `raw`.
    pub(crate) unsafe extern "C" fn destroy(raw: *mut C, udata: *mut ib_udata) -> c_int {
        // SAFETY: By the callback contract; `ib_core` forgets the object if this succeeds.
        status(|| unsafe { no_input(udata).map(|()| Self::drop_data(raw)) })
    }

    /// Allocates an object of a kind that `ib_core` leaves to the driver. Nothing fails after `create`.
    pub(crate) fn allocate(create: impl FnOnce() -> Result<(C, T)>) -> Result<*mut C> {
        let room = KBox::<Self>::new_uninit(GFP_KERNEL_ACCOUNT)?;
        let (raw, data) = create()?;
        let raw = Opaque::new(raw);
        Ok(KBox::into_raw(KBox::write(room, Self { raw, data })).cast())
    }

    /// # Safety
    ///
    /// `raw` must come from [`Self::allocate`], and nothing may use it again.
    pub(crate) unsafe fn free(raw: *mut C) {
        // SAFETY: By the contract of this function.
        drop(unsafe { KBox::from_raw(raw.cast::<Self>()) });
    }
}

/// Runs `verb`, and returns zero or its error as C expects it.
#[inline]
pub(crate) fn status(verb: impl FnOnce() -> Result) -> c_int {
    from_result(|| verb().map(|()| 0))
}

/// An object or an error, as C expects it.
pub(crate) fn pointer<C>(result: Result<*mut C>) -> *mut C {
    result.unwrap_or_else(Error::to_ptr)
}
