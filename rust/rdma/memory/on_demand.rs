// SPDX-License-Identifier: GPL-2.0

//! A process's address range, mirrored page by page as it is used, and never pinned.
//!
//! `ib_core`'s `ib_umem_odp` cannot serve. A mutex guards its page list, and the copies here may not
//! sleep. It also needs an entry for every page of a range up front, so that an implicit region
//! would take a tree of children.

use super::{Fault, Span};
use crate::bindings::{self, mmu_interval_notifier, mmu_interval_notifier_ops, mmu_notifier_range};
use core::ops::Range;
use kernel::{
    container_of,
    error::to_result,
    mm::{Mm, MmWithUser},
    new_spinlock,
    page::{PAGE_MASK, PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{aref::ARef, Arc, SpinLock},
    types::Opaque,
};
use softib_os::{context::on_behalf_of, task::is_killed};

/// Pages asked for at once. A miss also fetches ahead to the end of such a block.
const BATCH: usize = 32;

struct Page {
    address: usize,
    writable: bool,
}

impl Page {
    /// Whether the kernel has the page at `address`. A page of `memfd_secret` is not there.
    fn is_in_linear_map(address: usize) -> bool {
        let mut byte = 0u8;
        // SAFETY: `byte` is writable, and the function survives any source.
        unsafe {
            bindings::copy_from_kernel_nofault((&raw mut byte).cast(), address as *const c_void, 1)
                == 0
        }
    }
}

/// An access that found a page absent.
#[derive(Clone)]
struct Miss {
    range: Range<usize>,
    write: bool,
}

/// # Invariants
///
/// `pages` maps user addresses to the pages that the process has there now. Each is in the kernel's
/// linear map, and is dirty if it is writable.
struct Mirror {
    pages: RBTree<usize, Page>,
    wanted: Option<Miss>,
    /// A page that could not be had. The next access to miss it is told.
    refused: Option<usize>,
}

/// Memory that is paged in on demand.
///
/// # Invariants
///
/// `notifier` is inserted in `mm` and covers the pages of `range`.
#[pin_data(PinnedDrop)]
pub struct OnDemand {
    range: Range<usize>,
    writable: bool,
    mm: ARef<Mm>,
    #[pin]
    mirror: SpinLock<Mirror>,
    #[pin]
    notifier: Opaque<mmu_interval_notifier>,
}

// SAFETY: Any task may remove the notifier.
unsafe impl Send for OnDemand {}
// SAFETY: The notifier does its own locking.
unsafe impl Sync for OnDemand {}

static NOTIFIER_OPS: mmu_interval_notifier_ops = mmu_interval_notifier_ops {
    invalidate: Some(OnDemand::invalidate),
    invalidate_start: None,
    invalidate_finish: None,
};

impl OnDemand {
    /// Mirrors `len` bytes of the current process, or as many of them as an address space holds.
    pub fn new(start: u64, len: u64, writable: bool) -> Result<Arc<Self>> {
        let end = start
            .checked_add(len)
            .ok_or(EINVAL)?
            .min(1 << (usize::BITS - 1));
        let range = start as usize..end as usize;
        if range.is_empty() {
            return Err(EINVAL);
        }
        let first = range.start & PAGE_MASK;
        let covered = range.end.next_multiple_of(PAGE_SIZE) - first;
        let task = current!();
        let process: &Mm = task.mm().ok_or(EINVAL)?;
        let memory = try_pin_init!(Self {
            range,
            writable,
            mm: process.into(),
            mirror <- new_spinlock!(Mirror { pages: RBTree::new(), wanted: None, refused: None }),
            // INVARIANT: This comes last, so its callback finds the mirror ready.
            // SAFETY: The slot is pinned, `drop` removes it, and the process is the current one.
            notifier <- Opaque::try_ffi_init(|slot| to_result(unsafe {
                bindings::mmu_interval_notifier_insert(slot, process.as_raw().cast(), first, covered, &NOTIFIER_OPS)
            })),
        });
        Arc::pin_init(memory, GFP_KERNEL_ACCOUNT)
    }

    /// The user addresses of `len` bytes at `offset`, if they exist and allow the access.
    fn addresses(&self, offset: u64, len: usize, write: bool) -> Option<Range<usize>> {
        let start = self.range.start.checked_add(offset as usize)?;
        let end = start.checked_add(len)?;
        (end <= self.range.end && (self.writable || !write)).then_some(start..end)
    }

    pub(super) fn with_span<R>(
        &self,
        offset: u64,
        wanted: usize,
        write: bool,
        access: impl FnOnce(Span) -> R,
    ) -> Result<R, Fault> {
        let range = self.addresses(offset, wanted, write).ok_or(Fault::Denied)?;
        let user_page = range.start & PAGE_MASK;
        let mut mirror = self.mirror.lock();
        if let Some(page) = mirror
            .pages
            .get(&user_page)
            .filter(|page| page.writable || !write)
        {
            let span = Span::in_page(page.address, PAGE_SHIFT as u32, range.start as u64);
            // The page stays, as invalidation waits for the lock.
            return Ok(access(span));
        }
        let failed = mirror.refused.take_if(|page| *page == user_page).is_some();
        mirror.wanted.get_or_insert(Miss { range, write });
        Err(Fault::Absent { failed })
    }

    /// Pages in what the oldest access that failed with [`Fault::Absent`] needs. May sleep for long.
    pub fn page_in_wanted(&self) {
        let Some(Miss { range, write }) = self.mirror.lock().wanted.take() else {
            return;
        };
        let first = range.start & PAGE_MASK;
        let ahead = range
            .end
            .next_multiple_of(BATCH * PAGE_SIZE)
            .min(self.range.end);
        // What lies ahead need not be mapped, so only the first page decides.
        if self.mirror_range(first..ahead, Some(write)).is_err()
            && self.mirror_range(first..first + 1, Some(write)).is_err()
        {
            let mut mirror = self.mirror.lock();
            mirror.refused = Some(first);
            // This answers an access that missed the page again meanwhile, too.
            (mirror.wanted).take_if(|miss| miss.range.start & PAGE_MASK == first);
        }
    }

    /// Mirrors `len` bytes at `offset` ahead of their use. `fault` is whether to page them in for
    /// writing or for reading; without it only pages that the process has now are taken.
    pub fn prefetch(&self, offset: u64, len: u32, fault: Option<bool>) -> Result {
        let range = self
            .addresses(offset, len as usize, fault == Some(true))
            .ok_or(EFAULT)?;
        self.mirror_range(range.start & PAGE_MASK..range.end, fault)
    }

    /// `range` starts at a page and lies within the notifier's pages.
    fn mirror_range(&self, range: Range<usize>, fault: Option<bool>) -> Result {
        let _alive = MmWithUser::into_mmput_async(self.mm.mmget_not_zero().ok_or(EFAULT)?);
        on_behalf_of(&self.mm, || {
            for start in range.clone().step_by(BATCH * PAGE_SIZE) {
                let pages = (range.end - start).div_ceil(PAGE_SIZE).min(BATCH);
                while !self.try_mirror(start, pages, fault)? {}
            }
            Ok(())
        })
    }

    /// Returns `false` if the process changed its mappings meanwhile.
    fn try_mirror(&self, start: usize, pages: usize, fault: Option<bool>) -> Result<bool> {
        const VALID: usize = bindings::HMM_PFN_VALID;
        const WRITE: usize = bindings::HMM_PFN_WRITE;

        if is_killed() {
            return Err(EINTR);
        }
        let mut frames = [0; BATCH];
        let mut request = bindings::hmm_range {
            notifier: self.notifier.get(),
            start,
            end: start + pages * PAGE_SIZE,
            hmm_pfns: frames.as_mut_ptr(),
            default_flags: fault.map_or(0, |write| if write { VALID | WRITE } else { VALID }),
            ..Default::default()
        };
        // SAFETY: The notifier covers the range, the caller keeps the address space alive, and
        // `frames` has room for `pages`.
        to_result(unsafe { bindings::hmm_range_fault_unlocked_timeout(&mut request, 0) })?;

        for (user_page, frame) in (start..).step_by(PAGE_SIZE).zip(frames) {
            if frame & VALID == 0 {
                continue;
            }
            // SAFETY: The frame is valid, so it has a page. Its address is only computed.
            let address = unsafe { bindings::softib_hmm_pfn_address(frame) } as usize;
            let writable = self.writable && frame & WRITE != 0;
            let node = RBTreeNode::new(user_page, Page { address, writable }, GFP_KERNEL_ACCOUNT)?;
            let mut mirror = self.mirror.lock();
            // SAFETY: The notifier is inserted, and the lock is the one that `invalidate` takes.
            if unsafe {
                bindings::softib_mmu_interval_read_retry(request.notifier, request.notifier_seq)
            } {
                return Ok(false);
            }
            if !Page::is_in_linear_map(address) {
                return Err(EFAULT);
            }
            if writable {
                // Copies bypass the page table, so nothing else would keep reclaim from discarding
                // them. Whatever cleans the page invalidates it first.
                // SAFETY: The page stays mapped, as invalidation waits for the lock.
                unsafe { bindings::softib_hmm_pfn_set_dirty(frame) };
            }
            // INVARIANT: No invalidation has begun since the page was looked up.
            mirror.pages.insert(node);
            mirror.refused.take_if(|page| *page == user_page);
        }
        Ok(true)
    }

    /// # Safety
    ///
    /// `notifier` must be that of a `Self` whose mirror is initialised, and `range` be valid.
    unsafe extern "C" fn invalidate(
        notifier: *mut mmu_interval_notifier,
        range: *const mmu_notifier_range,
        sequence: c_ulong,
    ) -> bool {
        // SAFETY: The notifier lies in a `Self`, whose `drop` waits for this callback, and the range is
        // lent for the call.
        let (mirror, range) = unsafe {
            let this = container_of!(Opaque::cast_from(notifier), Self, notifier);
            (&(*this).mirror, (*range).start..(*range).end)
        };
        let mut mirror = mirror.lock();
        // SAFETY: This is the notifier's callback, and it holds the lock.
        unsafe { bindings::softib_mmu_interval_set_seq(notifier, sequence) };
        // INVARIANT: The pages leave the mirror before they leave the process.
        let mut cursor = mirror
            .pages
            .cursor_lower_bound_mut(&(range.start & PAGE_MASK));
        while let Some(page) =
            cursor.filter(|page| (range.start & PAGE_MASK..range.end).contains(page.current().0))
        {
            cursor = page.remove_current().0;
        }
        true
    }
}

#[pinned_drop]
impl PinnedDrop for OnDemand {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The notifier is inserted by the invariant. This waits for its callback.
        unsafe { bindings::mmu_interval_notifier_remove(self.notifier.get()) }
    }
}
