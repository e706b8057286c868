// SPDX-License-Identifier: GPL-2.0

//! The pages that a kernel consumer maps to a fast-registration region.

#[cfg(CONFIG_RDMA_SOFTIB_KUNIT_TEST)]
mod tests;

use super::Span;
use core::sync::atomic::{
    AtomicU32, AtomicU64, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};
use kernel::{page::PAGE_SIZE, prelude::*, sizes::SZ_2M};

/// The sizes of page that a list takes, one bit for each.
pub const PAGE_SIZES: usize = 2 * SZ_2M - PAGE_SIZE;

/// Kernel addresses of equally large pages, rewritten in any context.
///
/// As with a hardware adapter, the consumer keeps the pages alive, and the list unchanged, while the
/// region's key is valid.
pub(crate) struct PageList {
    pages: KVVec<AtomicUsize>,
    /// How many pages have been added.
    added: AtomicUsize,
    /// How many of them may be used.
    published: AtomicUsize,
    shift: AtomicU32,
    first_offset: AtomicU32,
    /// The bytes that were mapped. The rest of their first and last pages may be anybody's.
    length: AtomicU64,
}

impl PageList {
    pub(crate) fn new(capacity: u32) -> Result<Self> {
        let mut pages = KVVec::with_capacity(capacity as usize, GFP_KERNEL)?;
        for _ in 0..capacity {
            pages.push_within_capacity(AtomicUsize::new(0))?;
        }
        Ok(Self {
            pages,
            added: AtomicUsize::new(0),
            published: AtomicUsize::new(0),
            shift: AtomicU32::new(0),
            first_offset: AtomicU32::new(0),
            length: AtomicU64::new(0),
        })
    }

    pub(crate) fn clear(&self) {
        self.published.store(0, Relaxed);
        self.added.store(0, Relaxed);
    }

    pub(crate) fn add(&self, page: usize) -> Result {
        let index = self.added.load(Relaxed);
        self.pages.get(index).ok_or(ENOMEM)?.store(page, Relaxed);
        self.added.store(index + 1, Relaxed);
        Ok(())
    }

    /// Makes `length` bytes of the added pages usable. `size` is a power of two, and `first_byte` an
    /// address.
    pub(crate) fn publish(&self, size: u32, first_byte: u64, length: u64) {
        self.length.store(length, Relaxed);
        self.shift.store(size.trailing_zeros(), Relaxed);
        self.first_offset
            .store(first_byte as u32 & size.wrapping_sub(1), Relaxed);
        self.published.store(self.added.load(Relaxed), Release);
    }

    #[inline]
    pub(super) fn span(&self, offset: u64) -> Option<Span> {
        let pages = self.pages.get(..self.published.load(Acquire))?;
        let shift = self.shift.load(Relaxed);
        let left = self.length.load(Relaxed).saturating_sub(offset);
        let offset = offset.checked_add(self.first_offset.load(Relaxed).into())?;
        let page = pages.get((offset >> shift) as usize).filter(|_| left > 0)?;
        let mut span = Span::in_page(page.load(Relaxed), shift, offset);
        span.len = span.len.min(left as usize);
        Some(span)
    }
}
