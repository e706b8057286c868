// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A stand-in for the kernel's lending of the vector registers, which every pair of ports uses.

use std::cell::Cell;

use softib_simd::{Lender, Unit};

thread_local! {
    static IS_LENT: Cell<bool> = const { Cell::new(false) };
}

/// The best level that the CPU has.
pub(crate) fn lent_unit() -> Unit {
    const LENDER: Lender = Lender {
        begin: || {
            assert!(!IS_LENT.replace(true), "borrowed twice");
            true
        },
        end: || assert!(IS_LENT.replace(false), "returned twice"),
    };
    // SAFETY: A process always owns its vector registers.
    unsafe { Unit::lent_by(&LENDER) }.last().unwrap()
}

/// A port's owner may take locks that sleep on `PREEMPT_RT`, so it must never run with them held.
pub(crate) fn assert_free() {
    assert!(!IS_LENT.get(), "the registers are held");
}

#[test]
fn the_registers_are_held_from_first_use_to_release() {
    let unit = lent_unit();
    let mut registers = unit.registers();
    for _ in 0..2 {
        assert_free();
        assert_eq!(registers.vector().level(), unit.level());
        assert_eq!(IS_LENT.get(), unit.level() != Unit::SCALAR.level());
        registers.release();
    }
    unit.with(|_| ());
    assert_free();
}
