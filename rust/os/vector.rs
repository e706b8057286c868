// SPDX-License-Identifier: GPL-2.0

//! The vector registers.
//!
//! # Examples
//!
//! ```no_run
//! use softib_simd::{Level, Unit};
//!
//! fn highest_usable_level() -> Level {
//!     let unit = softib_os::vector::available().last().unwrap_or(Unit::SCALAR);
//!     unit.with(|vector| vector.level())
//! }
//! ```

use crate::bindings;
use softib_simd::{Lender, Unit};

/// # Safety
///
/// This must not be called in an NMI.
unsafe fn begin() -> bool {
    // SAFETY: Outside an NMI this may always be asked, and says whether the call below is allowed.
    let is_usable = unsafe { bindings::irq_fpu_usable() };
    if is_usable {
        // SAFETY: The registers are usable here. Integer instructions need no control word set up.
        unsafe { bindings::kernel_fpu_begin_mask(0) };
    }
    is_usable
}

/// # Safety
///
/// [`begin`] must have succeeded on this thread, and not yet have been ended.
unsafe fn end() {
    // SAFETY: The caller is within a `kernel_fpu_begin` section.
    unsafe { bindings::kernel_fpu_end() }
}

/// Every level of vector instructions that this machine has, lowest first.
pub fn available() -> impl Iterator<Item = Unit> {
    // SAFETY: No Rust code runs in an NMI, and `kernel_fpu_begin` gives the thread the registers
    // until `kernel_fpu_end`.
    unsafe { Unit::lent_by(&Lender { begin, end }) }
}
