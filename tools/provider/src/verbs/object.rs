// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Verbs objects: libibverbs' structure, followed by the provider's state.

use crate::errno::{check, Result};
use std::ffi::c_int;
use std::mem::MaybeUninit;

#[repr(C)]
pub(super) struct Layout<T: Object> {
    pub(super) raw: T::Raw,
    pub(super) state: MaybeUninit<T>,
}

/// The provider's state for one kind of object. C code changes the structure
/// before it at will, so that is reached only through raw pointers.
pub(super) trait Object: Sized {
    /// libibverbs' structure.
    type Raw: Default;
    /// What users hold a pointer to: the first member of `Raw`.
    type Public;

    /// Allocates an object and has `init` create it. The structure is already
    /// at its final address, which the kernel puts in events.
    fn create(init: impl FnOnce(*mut Self::Raw) -> Result<Self>) -> *mut Self::Public {
        let layout = Layout::<Self> {
            raw: Default::default(),
            state: MaybeUninit::uninit(),
        };
        let layout = Box::into_raw(Box::new(layout));
        let result = init(layout.cast());
        // SAFETY: `layout` is the allocation above, and nobody else has it yet.
        super::pointer(unsafe {
            match result {
                Ok(state) => {
                    (*layout).state.write(state);
                    Ok(layout.cast())
                }
                Err(error) => {
                    drop(Box::from_raw(layout));
                    Err(error)
                }
            }
        })
    }

    /// The state of `object`.
    ///
    /// # Safety
    ///
    /// `object` is the start of a `Layout<Self>` whose state lives for `'a`.
    #[inline]
    unsafe fn of<'a>(object: *const Self::Public) -> &'a Self {
        // SAFETY: `object` starts a `Layout<Self>`, whose state `create` has written.
        unsafe { (*object.cast::<Layout<Self>>()).state.assume_init_ref() }
    }

    /// Frees `object`, and gives back its state.
    ///
    /// # Safety
    ///
    /// `object` came from [`create`](Self::create), and is not used again.
    unsafe fn free(object: *mut Self::Public) -> Self {
        // SAFETY: `create` boxed the layout and wrote its state, and this is its last use.
        unsafe {
            Box::from_raw(object.cast::<Layout<Self>>())
                .state
                .assume_init()
        }
    }

    /// Frees `object` if the command that destroys it gave `status` zero.
    ///
    /// # Safety
    ///
    /// As for [`free`](Self::free), if `status` is zero.
    unsafe fn destroyed(object: *mut Self::Public, status: c_int) -> c_int {
        // SAFETY: The command succeeded, so `object` is not used again.
        super::status(check(status).map(|()| drop(unsafe { Self::free(object) })))
    }
}
