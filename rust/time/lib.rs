// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Instants and durations in nanoseconds, for code that runs both in the kernel and on the host.
//!
//! The `kernel` crate's types do not exist on the host, and cannot be made from a simulated clock.
//! Arithmetic saturates.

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

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A time on the monotonic clock. The default is the clock's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(u64);

impl Instant {
    /// The time that never comes.
    pub const NEVER: Self = Self(u64::MAX);

    /// The time this long after the clock's start.
    #[inline]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// The nanoseconds since the clock's start, which is how the protocol crates take the time.
    #[inline]
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The earlier of two deadlines, either of which may be missing.
    #[inline]
    pub fn earlier(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        let both = one.zip(other).map(|(one, other)| one.min(other));
        both.or(one).or(other)
    }

    /// The time `duration` later.
    #[inline]
    pub const fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.0))
    }

    /// The time that has passed since `earlier`, or none if that is later.
    #[inline]
    pub const fn since(self, earlier: Self) -> Duration {
        Duration(self.0.saturating_sub(earlier.0))
    }
}

/// A length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(u64);

impl Duration {
    /// No time.
    pub const ZERO: Self = Self(0);

    /// So many microseconds.
    #[inline]
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros.saturating_mul(1000))
    }

    /// So many milliseconds.
    #[inline]
    pub const fn from_millis(millis: u64) -> Self {
        Self::from_micros(millis.saturating_mul(1000))
    }

    /// The sum of both.
    #[inline]
    pub const fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// This times `numerator / denominator`.
    #[inline]
    pub fn scaled(self, numerator: u64, denominator: u64) -> Self {
        let product = self.0.saturating_mul(numerator);
        Self(product.checked_div(denominator).unwrap_or(u64::MAX))
    }
}

/// An [`Instant`] that threads share. Its accesses order nothing else.
#[derive(Default)]
pub struct AtomicInstant(AtomicU64);

impl AtomicInstant {
    /// Its value.
    #[inline]
    pub fn get(&self) -> Instant {
        Instant(self.0.load(Relaxed))
    }

    /// Replaces its value.
    #[inline]
    pub fn set(&self, instant: Instant) {
        self.0.store(instant.0, Relaxed);
    }

    /// Moves it to `duration` after the later of its value and `floor`.
    #[inline]
    pub fn extend(&self, floor: Instant, duration: Duration) {
        self.0.fetch_max(floor.0, Relaxed);
        self.0.fetch_add(duration.0, Relaxed);
    }
}
