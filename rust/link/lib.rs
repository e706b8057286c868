// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A pure crate of softib.

// Kbuild passes `no_std` itself.
#![cfg_attr(not(any(test, kernel)), no_std)]
#![forbid(unsafe_code)]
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
