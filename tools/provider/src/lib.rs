// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! softib's libibverbs provider.
//!
//! Posting, polling and arming work on rings mapped from the kernel, with
//! `softib_abi`'s code; every other verb is a uverbs command. Unsafe code is
//! confined to [`verbs`], the entry points that libibverbs calls, [`c`], the
//! functions that it offers, and [`sys`], the system calls. Nothing here may panic.

#![deny(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::unwrap_used
    )
)]

#[allow(unsafe_code)]
mod c;
mod cq;
mod device_memory;
mod doorbell;
mod errno;
mod qp;
mod resize;
#[allow(unsafe_code)]
mod sys;
mod translate;
#[allow(unsafe_code)]
mod verbs;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Takes a lock. A waiter spins briefly and then sleeps, so a preempted holder
/// costs it no time slice.
#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
