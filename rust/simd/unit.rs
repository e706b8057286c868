// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Borrowing the vector registers, which a kernel lends only for short stretches.

use crate::{Level, Vector};

/// How a kernel lends its vector registers.
#[derive(Debug)]
pub struct Lender {
    /// Makes them usable on this thread, or returns false if they cannot be had here.
    pub begin: unsafe fn() -> bool,
    /// Ends a `begin` that succeeded.
    pub end: unsafe fn(),
}

/// A [`Level`] that the CPU has, and the way to get its registers.
///
/// # Invariants
///
/// The CPU has `level`. Its registers may be overwritten between `lender`'s `begin` and `end`, or
/// at any time if there is none.
#[derive(Clone, Copy, Debug)]
pub struct Unit {
    level: Level,
    lender: Option<&'static Lender>,
}

impl Unit {
    /// General registers only.
    // INVARIANT: The scalar level needs no CPU feature and uses no vector register.
    pub const SCALAR: Self = Self {
        level: Level::Scalar,
        lender: None,
    };

    /// Every level that the CPU has, lowest first, with the registers from `lender`.
    ///
    /// # Safety
    ///
    /// `lender`'s `begin` must be safe to call wherever the units are used, and must make the vector
    /// registers the thread's own until its `end`.
    pub unsafe fn lent_by(lender: &'static Lender) -> impl Iterator<Item = Self> {
        // INVARIANT: The level was detected, and the caller vouches for the lender.
        Level::available().map(move |level| Self {
            level,
            lender: (level != Level::Scalar).then_some(lender),
        })
    }

    /// Its level.
    #[inline]
    pub const fn level(self) -> Level {
        self.level
    }

    /// Registers that are not yet borrowed.
    #[inline]
    pub const fn registers(self) -> Registers {
        Registers {
            unit: self,
            borrowed: None,
        }
    }

    /// Lends the registers to `f`, which must not sleep.
    #[inline]
    pub fn with<R>(self, f: impl FnOnce(Vector<'_>) -> R) -> R {
        f(self.registers().vector())
    }
}

/// A process owns its vector registers.
#[cfg(not(kernel))]
impl From<Vector<'static>> for Unit {
    fn from(vector: Vector<'static>) -> Self {
        // INVARIANT: `vector` permits its level for ever.
        Self {
            level: vector.level(),
            lender: None,
        }
    }
}

/// The registers of a [`Unit`]: borrowed at first use, until they are released or this is dropped.
/// Meanwhile the thread must not sleep, so release them before calling anything but a codec.
///
/// # Invariants
///
/// `borrowed` is present between a successful `begin` of the lender and its `end`, on this thread.
pub struct Registers {
    unit: Unit,
    borrowed: Option<Vector<'static>>,
}

impl Registers {
    /// Permission to use them, or only the scalar level if the kernel cannot lend them here.
    #[inline]
    pub fn vector(&mut self) -> Vector<'_> {
        if let (Some(lender), None) = (self.unit.lender, self.borrowed) {
            // SAFETY: `Unit::lent_by` requires that `begin` can be called wherever its units are.
            if !unsafe { (lender.begin)() } {
                return Vector::SCALAR;
            }
            // SAFETY: The unit's level was detected, and `release` takes this away before `end`.
            self.borrowed = Some(unsafe { Vector::new(self.unit.level) });
        }
        // SAFETY: The unit's level was detected, and its registers are borrowed or need no lender.
        // The result borrows `self`, so it ends before any `release`.
        unsafe { Vector::new(self.unit.level) }
    }

    /// Gives them back, if they are borrowed.
    #[inline]
    pub fn release(&mut self) {
        if let (Some(_), Some(lender)) = (self.borrowed.take(), self.unit.lender) {
            // SAFETY: `borrowed` shows a `begin` on this thread, as a `Vector` is not `Send`.
            unsafe { (lender.end)() };
        }
    }
}

impl Drop for Registers {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}
