// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for the kernel facilities that softib needs and the `kernel` crate lacks.
//!
//! Each type owns what it takes from the kernel, and gives it back when dropped. Nothing here knows
//! about InfiniBand. As in the `kernel` crate, the caller must know where it may sleep.

// Kbuild says this on the command line, which rustdoc ignores while it collects examples.
#![cfg_attr(doctest, no_std)]

pub mod context;
pub mod heap;
pub mod pages;
pub mod pci;
pub mod platform;
pub mod report;
pub mod slots;
pub mod stream;
pub mod task;
pub mod vector;
pub mod work;
pub mod workqueue;

use core::fmt;
use softib_bindings as bindings;
use softib_time::Instant;

/// The time on `CLOCK_MONOTONIC`.
#[inline]
pub fn now() -> Instant {
    // SAFETY: `ktime_get` may be called in any context but NMI.
    Instant::from_nanos(unsafe { kernel::bindings::ktime_get() }.unsigned_abs())
}

/// A random number.
pub fn random() -> u64 {
    // SAFETY: `get_random_u64` may be called in any context but NMI.
    unsafe { kernel::bindings::get_random_u64() }
}

/// Logs a line through dynamic debug, which Rust's `pr_debug!` does not use.
pub fn debug(message: fmt::Arguments<'_>) {
    // SAFETY: The helper passes the pointer to `%pA`, which expects `fmt::Arguments`.
    unsafe { bindings::softib_pr_debug(core::ptr::from_ref(&message).cast()) }
}
