// SPDX-License-Identifier: GPL-2.0

//! Work queues.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::prelude::*;
//! use softib_os::workqueue::Workqueue;
//!
//! fn sum_elsewhere(numbers: &[u32]) -> Result<u32> {
//!     let mut sum = 0;
//!     Workqueue::normal(c"sums")?.call(&mut || sum = numbers.iter().sum());
//!     Ok(sum)
//! }
//! ```

use crate::bindings::{self, WQ_CPU_INTENSIVE, WQ_HIGHPRI, WQ_MEM_RECLAIM, WQ_PERCPU, WQ_UNBOUND};
use crate::context::on_behalf_of;
use core::ptr::NonNull;
use kernel::{mm::Mm, prelude::*, sync::Arc};

/// A work queue. The `kernel` crate can only use those that exist already.
///
/// # Invariants
///
/// The pointer is a work queue that this owns.
pub struct Workqueue(NonNull<bindings::workqueue_struct>);

// SAFETY: A work queue may be destroyed by any task.
unsafe impl Send for Workqueue {}
// SAFETY: A work queue does its own locking.
unsafe impl Sync for Workqueue {}

impl Workqueue {
    /// A queue for I/O, which makes progress without free memory. Its work preempts ordinary tasks
    /// on the CPU that queued it.
    pub fn high_priority(name: &CStr) -> Result<Arc<Self>> {
        Self::new(
            name,
            WQ_PERCPU | WQ_HIGHPRI | WQ_CPU_INTENSIVE | WQ_MEM_RECLAIM,
        )
    }

    /// A queue for I/O whose work is an ordinary task, on any CPU.
    pub fn normal(name: &CStr) -> Result<Arc<Self>> {
        Self::new(name, WQ_UNBOUND | WQ_MEM_RECLAIM)
    }

    /// A queue for work that may wait for I/O.
    pub fn blocking(name: &CStr) -> Result<Arc<Self>> {
        Self::new(name, WQ_UNBOUND)
    }

    fn new(name: &CStr, flags: u32) -> Result<Arc<Self>> {
        // SAFETY: `name` is a C string, which the kernel copies.
        let queue = unsafe { bindings::softib_alloc_workqueue(name.as_char_ptr(), flags) };
        // INVARIANT: Just allocated.
        Ok(Arc::new(
            Self(NonNull::new(queue).ok_or(ENOMEM)?),
            GFP_KERNEL,
        )?)
    }

    pub(crate) fn as_raw(&self) -> *mut bindings::workqueue_struct {
        self.0.as_ptr()
    }

    /// Runs `f` on a worker, and sleeps until it has returned. What it allocates is charged to the
    /// calling process.
    pub fn call(&self, f: &mut (dyn FnMut() + Send)) {
        /// # Safety
        ///
        /// `call` must point to a `&mut dyn FnMut()` that nothing else uses meanwhile.
        unsafe extern "C" fn trampoline(call: *mut c_void) {
            // SAFETY: The caller lends the closure that `call` points to.
            unsafe { (*call.cast::<&mut dyn FnMut()>())() }
        }

        let task = current!();
        let process: Option<&Mm> = task.mm().map(|mm| &**mm);
        let mut call: &mut dyn FnMut() = &mut || match process {
            Some(process) => on_behalf_of(process, &mut *f),
            None => f(),
        };
        // SAFETY: The helper returns only after the worker has, so `call` outlives its use. `f` is
        // `Send`, and an `Mm` is `Sync`.
        unsafe {
            bindings::softib_call_on(self.as_raw(), Some(trampoline), (&raw mut call).cast());
        }
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        // SAFETY: This owns the queue, and no work is left, as each item holds a reference to it.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) }
    }
}
