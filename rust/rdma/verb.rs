// SPDX-License-Identifier: GPL-2.0

//! One call from `ib_core`: finding its driver, and answering as C expects.

use crate::{
    bindings::{self, ib_device},
    device::Device,
    Refusal, Verdict,
};
use core::{marker::PhantomData, ptr};
use kernel::prelude::*;

/// # Invariants
///
/// `device` is a device of `D` that stays registered, or in registration, for `'a`.
pub(crate) struct Verb<'a, D> {
    device: *mut ib_device,
    name: &'static str,
    is_process: bool,
    _call: PhantomData<&'a D>,
}

impl<'a, D> Verb<'a, D> {
    /// The verb `name`. `process` is the `udata` or `uobject` that only a process's call has.
    ///
    /// # Safety
    ///
    /// `device` must meet the invariant.
    #[inline]
    pub(crate) unsafe fn new<T>(
        device: *mut ib_device,
        name: &'static str,
        process: *mut T,
    ) -> Self {
        Self {
            device,
            name,
            is_process: !process.is_null(),
            _call: PhantomData,
        }
    }

    /// A verb that does not say on whose behalf it is called.
    ///
    /// # Safety
    ///
    /// `device` must meet the invariant.
    pub(crate) unsafe fn of_device(device: *mut ib_device, name: &'static str) -> Self {
        // SAFETY: The caller keeps `device` registered.
        unsafe { Self::new(device, name, ptr::null_mut::<()>()) }
    }

    #[inline]
    pub(crate) fn driver(&self) -> &'a D {
        // SAFETY: By the invariant the device holds a `D` for `'a`.
        unsafe { &Device::<D>::data(self.device).driver }
    }

    pub(crate) fn device(&self) -> *mut ib_device {
        self.device
    }

    #[cold]
    fn log(&self, refusal: Refusal) -> Error {
        let log = |line: core::fmt::Arguments<'_>| match self.is_process {
            true => softib_os::debug(line),
            // SAFETY: The device is alive by the invariant, and the helper passes the pointer to
            // `%pA`, which expects `fmt::Arguments`.
            false => unsafe { bindings::softib_log_refusal(self.device, (&raw const line).cast()) },
        };
        log(format_args!("{} refused: {refusal}", self.name));
        refusal.errno()
    }

    /// Runs `verb`, and returns its count or a negative error number.
    #[inline]
    pub(crate) fn count(self, verb: impl FnOnce(&'a D) -> Verdict<c_int>) -> c_int {
        verb(self.driver()).unwrap_or_else(|refusal| self.log(refusal).to_errno())
    }

    /// Runs `verb`, and returns zero or a negative error number.
    #[inline]
    pub(crate) fn status(self, verb: impl FnOnce(&'a D) -> Verdict) -> c_int {
        self.count(|driver| verb(driver).map(|()| 0))
    }

    /// Runs `verb`, and returns its object or an `ERR_PTR`.
    pub(crate) fn pointer<C>(self, verb: impl FnOnce(&'a D) -> Verdict<*mut C>) -> *mut C {
        verb(self.driver()).unwrap_or_else(|refusal| self.log(refusal).to_ptr())
    }
}
