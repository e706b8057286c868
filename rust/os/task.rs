// SPDX-License-Identifier: GPL-2.0

//! What the kernel's scheduler thinks of the current task.
//!
//! # Examples
//!
//! ```no_run
//! use softib_os::task;
//!
//! fn work_while_unwanted(mut step: impl FnMut()) {
//!     while task::has_cpu_to_itself() && !task::should_yield() && !task::is_killed() {
//!         step();
//!     }
//! }
//! ```

use crate::bindings;

/// Whether the scheduler wants this CPU for another task.
#[inline]
pub fn should_yield() -> bool {
    // SAFETY: This only reads the current task's flags.
    unsafe { bindings::softib_resched_wanted() }
}

/// Gives up the CPU if the scheduler wants it. This may sleep.
///
/// Under lazy preemption `cond_resched` does nothing, and a kernel thread runs on until the next tick.
pub fn yield_if_wanted() {
    if should_yield() {
        kernel::task::might_sleep();
        // SAFETY: The task is running, so it stays on its run queue.
        unsafe { bindings::schedule() }
    }
}

/// Whether no other task is waiting for this CPU.
#[inline]
pub fn has_cpu_to_itself() -> bool {
    // SAFETY: This only reads the length of this CPU's run queue.
    unsafe { bindings::single_task_running() }
}

/// Whether the task outranks every worker. In an interrupt, this asks about the interrupted task.
#[inline]
pub fn is_real_time() -> bool {
    // SAFETY: This only reads the current task's priority.
    unsafe { bindings::softib_is_real_time() }
}

/// Whether the task is niced or of the idle class, and so may be kept from its CPU for seconds.
#[inline]
pub fn is_low_priority() -> bool {
    // SAFETY: This only reads the current task's priority and policy.
    unsafe { bindings::softib_is_low_priority() }
}

/// Whether the task has been killed.
pub fn is_killed() -> bool {
    // SAFETY: This only reads the current task's signals.
    unsafe { bindings::softib_fatal_signal_pending() }
}
