// SPDX-License-Identifier: GPL-2.0

//! The memory behind a region, and the copies that stand in for DMA.
//!
//! Others may change this memory at any time, so it is only ever copied, never borrowed. No access
//! sleeps, but dropping the last reference to a [`Memory`] may wait for I/O.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::prelude::*;
//! use softib_os::pages::SharedPages;
//! use softib_rdma::memory::{Fault, Memory};
//!
//! fn is_bounded() -> Result<bool> {
//!     let memory = Memory::shared(SharedPages::new(4096)?, 0, 16)?;
//!     Ok(memory.write(16, &[1]) == Err(Fault::Denied))
//! }
//! ```

mod on_demand;
mod page_list;
mod pinned;

pub use on_demand::OnDemand;
pub(crate) use page_list::{PageList, MAX_PAGES, PAGE_SIZES};
pub(crate) use pinned::Pinned;

use crate::{bindings, work_queue::WorkQueue};
use core::sync::atomic::AtomicU64;
use kernel::{
    prelude::*,
    sync::{Arc, SpinLockIrq},
};
use softib_os::pages::SharedPages;
use softib_simd::copy_raw;

/// Why an access failed. Part of it may have happened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The bytes do not exist, or may not be written.
    Denied,
    /// A page is absent. Call [`OnDemand::page_in_wanted`], then try again.
    Absent {
        /// Whether the last attempt to page it in has failed. Each failure is told once.
        failed: bool,
    },
}

/// Bytes that are contiguous in the kernel's address space.
pub(crate) struct Span {
    start: *mut u8,
    len: usize,
}

impl Span {
    /// The bytes from `offset` to the end of the page of `1 << shift` bytes at `page`.
    #[inline]
    fn in_page(page: usize, shift: u32, offset: u64) -> Self {
        let size = 1 << shift;
        let offset = offset as usize & (size - 1);
        Self {
            start: page.wrapping_add(offset) as *mut u8,
            len: size - offset,
        }
    }

    /// No more than `len` of these bytes.
    #[inline]
    fn at_most(self, len: u64) -> Self {
        Self {
            len: self.len.min(len as usize),
            ..self
        }
    }

    /// `len` bytes at a kernel consumer's DMA address, which only the linear map can have.
    pub(crate) fn at_dma_address(address: u64, len: usize) -> Option<Self> {
        let first = address as usize;
        let ends = [first, first.checked_add(len.checked_sub(1)?)?];
        // SAFETY: Any address may be tested.
        let is_mapped = |address| unsafe { bindings::softib_virt_addr_valid(address) };
        ends.into_iter().all(is_mapped).then_some(Self {
            start: first as *mut u8,
            len,
        })
    }
}

#[derive(Clone)]
pub(crate) enum Backing {
    Pinned(Arc<Pinned>),
    OnDemand(Arc<OnDemand>),
    PageList(Arc<SpinLockIrq<page_list::Pages>>),
    Shared(SharedPages, core::ops::Range<usize>),
    Posted(WorkQueue),
}

/// A reference to the memory of a region, addressed by the offset from its first byte.
#[derive(Clone)]
pub struct Memory(pub(crate) Backing);

impl Memory {
    /// Memory that is paged in on demand.
    pub fn on_demand(pages: Arc<OnDemand>) -> Self {
        Self(Backing::OnDemand(pages))
    }

    /// `len` bytes of `pages`, from `offset`.
    pub fn shared(pages: SharedPages, offset: u64, len: u64) -> Result<Self> {
        let end = offset
            .checked_add(len)
            .filter(|&end| end <= pages.size() as u64)
            .ok_or(EINVAL)?;
        Ok(Self(Backing::Shared(pages, offset as usize..end as usize)))
    }

    /// Whether the consumer has mapped at least `length` bytes to this fast-registration region.
    pub fn is_mapped(&self, length: u64) -> bool {
        matches!(&self.0, Backing::PageList(list) if list.lock().span(length.saturating_sub(1)).is_some())
    }

    /// Lends `access` the contiguous bytes at `offset`, which stay valid while it runs. `wanted` says
    /// how many bytes the caller is after in all.
    #[inline(always)]
    fn with_span<R>(
        &self,
        offset: u64,
        wanted: usize,
        write: bool,
        access: impl FnOnce(Span) -> R,
    ) -> Result<R, Fault> {
        let span = match &self.0 {
            Backing::Pinned(pinned) => pinned.span(offset, write),
            Backing::OnDemand(pages) => return pages.with_span(offset, wanted, write, access),
            // The pages stay mapped, as changing the list waits for the lock.
            Backing::PageList(list) => {
                return list.lock().span(offset).map(access).ok_or(Fault::Denied)
            }
            Backing::Shared(pages, range) => {
                let len = range
                    .len()
                    .checked_sub(offset as usize)
                    .filter(|&len| len > 0);
                let start = pages.as_ptr().cast::<u8>().cast_mut();
                len.map(|len| Span {
                    start: start.wrapping_add(range.end - len),
                    len,
                })
            }
            Backing::Posted(queue) => {
                return queue.with_span(offset, write, access).ok_or(Fault::Denied)
            }
        };
        span.map(access).ok_or(Fault::Denied)
    }

    /// Calls `copy` with each piece of the `len` bytes at `offset`: its address, its place among
    /// those bytes, and its length.
    #[inline(always)]
    fn for_each_piece(
        &self,
        offset: u64,
        len: usize,
        write: bool,
        copy: impl Fn(*mut u8, usize, usize),
    ) -> Result<(), Fault> {
        offset.checked_add(len as u64).ok_or(Fault::Denied)?;
        let mut done = 0;
        while done < len {
            let left = len - done;
            done += self.with_span(offset + done as u64, left, write, |span| {
                let piece = span.len.min(left);
                copy(span.start, done, piece);
                piece
            })?;
        }
        Ok(())
    }

    /// Fills `out` with the bytes at `offset`.
    #[inline(always)]
    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), Fault> {
        let to = out.as_mut_ptr();
        // SAFETY: The piece is valid while the closure runs, and `at + len` is within `out`.
        self.for_each_piece(offset, out.len(), false, |piece, at, len| unsafe {
            copy_raw(to.add(at), piece, len)
        })
    }

    /// Stores `bytes` at `offset`, in rising order.
    #[inline(always)]
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Fault> {
        // SAFETY: The piece is writable while the closure runs, and `at + len` is within `bytes`.
        self.for_each_piece(offset, bytes.len(), true, |piece, at, len| unsafe {
            copy_raw(piece, bytes.as_ptr().add(at), len)
        })
    }

    /// Lends `update` the aligned word at `offset`.
    #[inline]
    pub fn update<R>(&self, offset: u64, update: impl FnOnce(&AtomicU64) -> R) -> Result<R, Fault> {
        self.with_span(offset, size_of::<u64>(), true, |span| {
            let word = span.start.cast::<u64>();
            if span.len < size_of::<u64>() || !word.is_aligned() {
                return Err(Fault::Denied);
            }
            // SAFETY: The word is aligned, and writable while this closure runs.
            Ok(update(unsafe { AtomicU64::from_ptr(word) }))
        })?
    }
}
