// SPDX-License-Identifier: GPL-2.0

//! Scopes that change what the current task may do.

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

/// Whether the scheduler wants this CPU for another task.
#[inline]
pub fn should_yield() -> bool {
    // SAFETY: This only reads the current task's flags.
    unsafe { bindings::softib_resched_wanted() }
}

/// Whether the current task has been killed.
pub fn is_killed() -> bool {
    // SAFETY: This only reads the current task's signals.
    unsafe { bindings::softib_fatal_signal_pending() }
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

/// Whether no other task is waiting for this CPU.
#[inline]
pub fn has_cpu_to_itself() -> bool {
    // SAFETY: This only reads the length of this CPU's run queue.
    unsafe { bindings::single_task_running() }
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
