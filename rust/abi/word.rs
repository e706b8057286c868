// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Shared words, and the fields packed into them.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Unordered access to a word of an entry. The ring's positions order it.
pub(crate) trait Word {
    fn read(&self) -> u64;
    fn write(&self, value: u64);
}

impl Word for AtomicU64 {
    #[inline]
    fn read(&self) -> u64 {
        self.load(Relaxed)
    }

    #[inline]
    fn write(&self, value: u64) {
        self.store(value, Relaxed);
    }
}

#[inline]
pub(crate) fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | (u64::from(high) << 32)
}

#[inline]
pub(crate) fn split(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

#[inline]
pub(crate) fn join_halves(low: u16, high: u16) -> u32 {
    u32::from(low) | (u32::from(high) << 16)
}

#[inline]
pub(crate) fn split_halves(field: u32) -> (u16, u16) {
    (field as u16, (field >> 16) as u16)
}

#[inline]
pub(crate) fn join_bytes(bytes: [u8; 4], high: u32) -> u64 {
    join(u32::from_le_bytes(bytes), high)
}

#[inline]
pub(crate) fn split_bytes(word: u64) -> ([u8; 4], u32) {
    let (low, high) = split(word);
    (low.to_le_bytes(), high)
}
