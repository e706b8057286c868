// SPDX-License-Identifier: GPL-2.0

//! The vector registers.

use crate::bindings;
use softib_simd::{Level, Vector};

/// A level of vector instructions that this machine has.
///
/// # Invariants
///
/// The level is at most [`Level::detect`].
#[derive(Clone, Copy)]
pub struct Unit(Level);

impl Unit {
    /// General registers only.
    pub const SCALAR: Self = Self(Level::Scalar);

    /// Every level that this machine has, lowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let highest = Level::detect();
        Level::ALL
            .into_iter()
            .filter(move |&level| level <= highest)
            .map(Self)
    }

    /// Its level.
    pub fn level(self) -> Level {
        self.0
    }

    /// Lends the registers to `f`, which must not sleep. If they are in use, `f` gets only the scalar
    /// level.
    #[inline(always)]
    pub fn with<R>(self, f: impl FnOnce(Vector<'_>) -> R) -> R {
        // SAFETY: This only reads the state of the CPU, in any context but NMI.
        let borrows = self.0 != Level::Scalar && unsafe { bindings::irq_fpu_usable() };
        let level = if borrows { self.0 } else { Level::Scalar };
        if borrows {
            // SAFETY: Paired with the call below. Integer instructions need no control word set up.
            unsafe { bindings::kernel_fpu_begin_mask(0) };
        }
        // SAFETY: The CPU has the level by the invariant, and the token cannot leave `f`.
        let result = f(unsafe { Vector::new(level) });
        if borrows {
            // SAFETY: Paired with the call above.
            unsafe { bindings::kernel_fpu_end() };
        }
        result
    }
}
