// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A lock that stays held from one verb to another, as `ibv_wr_start` and
//! `ibv_start_poll` need.

use std::cell::UnsafeCell;
use std::sync::{Mutex, MutexGuard};

/// # Invariants
///
/// Only the thread that holds `mutex` touches `guard`, which is dropped first.
pub(super) struct Held<T: 'static> {
    guard: UnsafeCell<Option<MutexGuard<'static, T>>>,
    mutex: Mutex<T>,
}

impl<T> Held<T> {
    pub(super) fn new(value: T) -> Self {
        Self {
            guard: UnsafeCell::new(None),
            mutex: Mutex::new(value),
        }
    }

    #[inline]
    pub(super) fn lock(&'static self) -> MutexGuard<'static, T> {
        crate::lock(&self.mutex)
    }

    /// Keeps a guard from [`lock`](Self::lock) until [`take`](Self::take).
    ///
    /// # Safety
    ///
    /// `guard` is this lock's.
    #[inline]
    pub(super) unsafe fn keep(&self, guard: MutexGuard<'static, T>) {
        // SAFETY: The guard shows that this thread holds the mutex.
        unsafe { *self.guard.get() = Some(guard) };
    }

    /// Runs `action` on the value, if a guard is being kept.
    ///
    /// # Safety
    ///
    /// No other thread holds the lock, and `action` does not use it.
    #[inline(always)]
    pub(super) unsafe fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        // SAFETY: No other thread holds the lock, so none touches `guard`.
        unsafe { (*self.guard.get()).as_deref_mut().map(action) }
    }

    /// Gives back the guard that is being kept, if any.
    ///
    /// # Safety
    ///
    /// No other thread holds the lock.
    #[inline]
    pub(super) unsafe fn take(&self) -> Option<MutexGuard<'static, T>> {
        // SAFETY: No other thread holds the lock, so none touches `guard`.
        unsafe { (*self.guard.get()).take() }
    }
}
