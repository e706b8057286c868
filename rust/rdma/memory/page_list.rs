// SPDX-License-Identifier: GPL-2.0

//! The pages that a kernel consumer maps to a fast-registration region.

#[cfg(CONFIG_RDMA_SOFTIB_KUNIT_TEST)]
mod tests;

use super::{Backing, Memory, Span};
use kernel::{
    new_spinlock_irq,
    page::PAGE_SIZE,
    prelude::*,
    sizes::SZ_2M,
    sync::{Arc, SpinLockIrq},
};

/// The sizes of page that a list takes, one bit for each.
pub(crate) const PAGE_SIZES: usize = 2 * SZ_2M - PAGE_SIZE;

/// The most pages in one list.
pub(crate) const MAX_PAGES: u32 = 1 << 16;

/// Kernel addresses of equally large pages.
///
/// # Invariants
///
/// A consumer has mapped `length` bytes of `pages`, from `first_offset` in the first.
#[derive(Default)]
pub(crate) struct Pages {
    pages: KVVec<usize>,
    shift: u32,
    first_offset: u64,
    /// The rest of the first and last pages may be anybody's.
    length: u64,
}

impl Pages {
    #[inline]
    pub(super) fn span(&self, offset: u64) -> Option<Span> {
        let left = self.length.checked_sub(offset).filter(|&left| left > 0)?;
        let offset = offset.checked_add(self.first_offset)?;
        let page = self.pages.get((offset >> self.shift) as usize)?;
        Some(Span::in_page(*page, self.shift, offset).at_most(left))
    }
}

/// A region's hold on its list, which the consumer rewrites in any context. Dropping it takes the
/// pages away from every [`Memory`], once the copies in flight have ended.
///
/// Until then the last pages that were mapped stay reachable, as they do for a hardware adapter:
/// the verbs do not oblige a consumer to say when it has finished with them.
pub(crate) struct PageList(Arc<SpinLockIrq<Pages>>);

impl PageList {
    pub(crate) fn new(capacity: u32) -> Result<Self> {
        let pages = Pages {
            pages: KVVec::with_capacity(capacity as usize, GFP_KERNEL)?,
            ..Pages::default()
        };
        Ok(Self(Arc::pin_init(new_spinlock_irq!(pages), GFP_KERNEL)?))
    }

    pub(crate) fn memory(&self) -> Memory {
        Memory(Backing::PageList(self.0.clone()))
    }

    pub(crate) fn clear(&self) {
        let mut list = self.0.lock();
        list.length = 0;
        list.pages.clear();
    }

    pub(crate) fn add(&self, page: usize) -> Result {
        (self.0.lock().pages.push_within_capacity(page)).map_err(|_| ENOMEM)
    }

    /// Makes `length` bytes of the added pages usable. `size` is a power of two, and `first_byte` an
    /// address.
    ///
    /// # Safety
    ///
    /// A kernel consumer must have mapped those bytes to the region.
    pub(crate) unsafe fn publish(&self, size: u32, first_byte: u64, length: u64) {
        let mut list = self.0.lock();
        // INVARIANT: The caller vouches for the bytes.
        (list.shift, list.length) = (size.trailing_zeros(), length);
        list.first_offset = first_byte & u64::from(size.wrapping_sub(1));
    }
}

impl Drop for PageList {
    fn drop(&mut self) {
        let pages = core::mem::take(&mut *self.0.lock());
        // Outside the lock, as freeing may sleep.
        drop(pages);
    }
}
