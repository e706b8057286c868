// SPDX-License-Identifier: GPL-2.0

//! KUnit suites: the pure crates as the kernel compiles them, and the kernel's abstractions.

mod codecs;
mod link;
mod os;

/// A sequence of well-mixed words, the same for the same `seed`.
fn words(mut seed: u64) -> impl FnMut() -> u64 {
    move || {
        seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        seed ^ (seed >> 29)
    }
}
