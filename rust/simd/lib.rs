// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The x86-64 inner loops that safe Rust cannot express: word copies and vector code.
//!
//! This is the one pure crate with unsafe code. It touches only the buffers it is given and, when
//! a [`Vector`] permits, the vector registers. The kernel is built without floating point, so the
//! vector loops are inline assembly with named registers rather than intrinsics.

// Kbuild passes `no_std` itself.
#![cfg_attr(not(any(test, kernel)), no_std)]
#![cfg_attr(
    not(test),
    deny(
        clippy::arithmetic_side_effects,
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

mod copy;
mod evaluate;
mod fold;
pub mod lanes;
mod pin;
mod unit;
mod vector;

pub use copy::{copy, copy_raw};
pub use evaluate::Evaluator;
pub use fold::Fold;
pub use pin::{pin, pin_four, pin_slices};
pub use unit::{Lender, Registers, Unit};
pub use vector::{Level, Vector};
