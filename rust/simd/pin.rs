// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Empty assembly blocks, which keep the compiler from rearranging an unrolled loop for the worse.

use core::{arch::asm, slice};

/// Returns `value`, but makes the compiler work it out at this point.
///
/// In a long unrolled loop the compiler regroups running XORs and spills their terms to the stack.
/// Unlike [`core::hint::black_box`] this keeps the value in a register.
#[inline(always)]
pub fn pin(value: u64) -> u64 {
    let mut value = value;
    // SAFETY: There are no instructions.
    unsafe { asm!("/* {} */", inout(reg) value, options(nomem, nostack, preserves_flags)) };
    value
}

/// Like [`pin`] for four values at once, and no memory access moves past it.
///
/// An emulator saves the registers that have changed before each access, so accesses are cheaper in
/// runs.
#[inline(always)]
pub fn pin_four([mut a, mut b, mut c, mut d]: [u64; 4]) -> [u64; 4] {
    // SAFETY: There are no instructions.
    unsafe {
        asm!(
            "/* {} {} {} {} */",
            inout(reg) a,
            inout(reg) b,
            inout(reg) c,
            inout(reg) d,
            options(nostack, preserves_flags),
        );
    }
    [a, b, c, d]
}

/// Like [`pin`] for the addresses of a loop's input and output, so that each takes one register.
#[inline(always)]
#[allow(clippy::pointers_in_nomem_asm_block)] // Nothing is read through them.
pub fn pin_slices<'a, 'b, T>(from: &'a [T], to: &'b mut [T]) -> (&'a [T], &'b mut [T]) {
    let (mut source, mut target) = (from.as_ptr(), to.as_mut_ptr());
    // SAFETY: There are no instructions, so the pointers are still those of the two slices.
    unsafe {
        asm!(
            "/* {} {} */",
            inout(reg) source,
            inout(reg) target,
            options(nomem, nostack, preserves_flags),
        );
        (
            slice::from_raw_parts(source, from.len()),
            slice::from_raw_parts_mut(target, to.len()),
        )
    }
}
