// SPDX-License-Identifier: GPL-2.0

//! Scopes that change what the current task may do.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::{prelude::*, sync::Mutex};
//! use softib_os::context::NoIo;
//!
//! fn append(list: &Mutex<KVec<u32>>, value: u32) -> Result {
//!     let _no_io = NoIo::enter();
//!     Ok(list.lock().push(value, GFP_KERNEL)?)
//! }
//! ```

use crate::bindings;
use kernel::{mm::Mm, types::NotThreadSafe};

/// Runs `f`, which must not sleep, with bottom halves off. Softirqs that it raises run right after.
#[inline]
pub fn without_bottom_halves<R>(f: impl FnOnce() -> R) -> R {
    // SAFETY: Paired with the call below.
    unsafe { bindings::softib_local_bh_disable() };
    let result = f();
    // SAFETY: Paired with the call above.
    unsafe { bindings::softib_local_bh_enable() };
    result
}

/// Runs `f`, whose accounted allocations are charged to the memory cgroup of `process`.
pub fn on_behalf_of<R>(process: &Mm, f: impl FnOnce() -> R) -> R {
    // SAFETY: `process` is alive. Paired with the call below.
    let previous = unsafe { bindings::softib_memcg_enter(process.as_raw().cast()) };
    let result = f();
    // SAFETY: Paired with the call above, on the same task.
    unsafe { bindings::softib_memcg_leave(previous) };
    result
}

/// While this lives, the task keeps its CPU, and must not sleep.
///
/// `PREEMPT_RT` allows no spinlock in such a scope, so there it does nothing.
pub struct NoPreempt(NotThreadSafe);

impl NoPreempt {
    /// Whether the scope has its effect on this kernel.
    pub const IS_EFFECTIVE: bool = !cfg!(CONFIG_PREEMPT_RT);

    /// Enters the scope.
    #[inline]
    pub fn enter() -> Self {
        if Self::IS_EFFECTIVE {
            // SAFETY: `drop` enables preemption again, on the same task.
            unsafe { bindings::softib_preempt_disable() };
        }
        Self(NotThreadSafe)
    }

    /// Sleeps until every task has left the scope that it is in now.
    pub fn synchronize() {
        if Self::IS_EFFECTIVE {
            // SAFETY: This may be called wherever sleeping is allowed.
            unsafe { bindings::synchronize_rcu_expedited() };
        }
    }
}

impl Drop for NoPreempt {
    #[inline]
    fn drop(&mut self) {
        if Self::IS_EFFECTIVE {
            // SAFETY: `enter` disabled preemption on this task, as the value is not `Send`.
            unsafe { bindings::softib_preempt_enable() };
        }
    }
}

/// While this lives, the task's allocations start no I/O.
///
/// Storage may sit on top of the driver, so reclaim under one of its locks could wait for itself.
pub struct NoIo {
    previous: u32,
    _task: NotThreadSafe,
}

impl NoIo {
    /// Enters the scope.
    pub fn enter() -> Self {
        Self {
            // SAFETY: This only sets a flag of the current task.
            previous: unsafe { bindings::softib_memalloc_noio_save() },
            _task: NotThreadSafe,
        }
    }
}

impl Drop for NoIo {
    fn drop(&mut self) {
        // SAFETY: This only clears the flag that `enter` set, on the same task.
        unsafe { bindings::softib_memalloc_noio_restore(self.previous) }
    }
}
