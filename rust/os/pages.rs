// SPDX-License-Identifier: GPL-2.0

//! Memory that the kernel shares with a process.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::{mm::virt::VmaNew, prelude::*};
//! use softib_os::pages::{Exposure, SharedPages};
//!
//! fn share_for_a_while(vma: &VmaNew) -> Result {
//!     let mut exposure = Exposure::new(SharedPages::charged(4096)?);
//!     exposure.map(vma)?;
//!     exposure.revoke();
//!     Ok(())
//! }
//! ```

mod exposure;

pub use exposure::Exposure;

use crate::bindings;
use core::{ops::Deref, ptr::NonNull, sync::atomic::AtomicU64};
use kernel::{
    mm::Mm,
    page::PAGE_SIZE,
    prelude::*,
    sync::{aref::ARef, Arc},
};

/// A reference to zeroed pages that can be mapped into a process. Dropping the last one may sleep.
///
/// Through an [`Exposure`] the process may write at any time, so the kernel sees them only as atomic
/// words.
///
/// # Invariants
///
/// `start` is that of `_allocation`, which has `size` bytes, a multiple of the page size.
#[derive(Clone)]
pub struct SharedPages {
    start: NonNull<AtomicU64>,
    size: usize,
    _allocation: Arc<Allocation>,
}

/// # Invariants
///
/// This owns the `vmalloc` allocation at `start`.
struct Allocation {
    start: NonNull<AtomicU64>,
    _charge: Option<Charge>,
}

// SAFETY: The allocation may be freed by any task.
unsafe impl Send for SharedPages {}
// SAFETY: Every access is atomic.
unsafe impl Sync for SharedPages {}

impl SharedPages {
    /// Allocates at least `size` bytes, counted only against the current memory cgroup.
    pub fn new(size: usize) -> Result<Self> {
        Self::allocate(size, None)
    }

    /// Allocates at least `size` bytes, counted against the current process's locked memory.
    pub fn charged(size: usize) -> Result<Self> {
        Self::allocate(size, Some(Charge::new(size.div_ceil(PAGE_SIZE))?))
    }

    fn allocate(size: usize, charge: Option<Charge>) -> Result<Self> {
        let size = size.max(1).checked_next_multiple_of(PAGE_SIZE);
        let size = size.ok_or(ENOMEM)?;
        // SAFETY: Any size but zero is allowed.
        let start = unsafe { bindings::softib_vzalloc_accounted(size) };
        let start = NonNull::new(start.cast()).ok_or(ENOMEM)?;
        // INVARIANT: Just allocated.
        let allocation = Allocation {
            start,
            _charge: charge,
        };
        Ok(Self {
            start,
            size,
            _allocation: Arc::new(allocation, GFP_KERNEL_ACCOUNT)?,
        })
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl Deref for SharedPages {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: By the invariant this many aligned, initialised words live as long as `self`.
        unsafe { core::slice::from_raw_parts(self.start.as_ptr(), self.size / size_of::<u64>()) }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: By the invariant this owns the allocation.
        unsafe { bindings::vfree(self.start.as_ptr().cast()) }
    }
}

/// Pages counted in a process's pinned memory, where registered memory is counted too.
struct Charge {
    mm: ARef<Mm>,
    pages: i64,
}

impl Charge {
    fn new(pages: usize) -> Result<Self> {
        let pages = i64::try_from(pages)?;
        let task = current!();
        let mm: &Mm = task.mm().ok_or(EINVAL)?;
        let charge = Self {
            mm: mm.into(),
            pages,
        };
        let total = charge.add(pages);
        // SAFETY: This only reads a limit of the current task.
        let limit = unsafe { bindings::softib_memlock_limit() } / PAGE_SIZE;
        let exemption = kernel::bindings::CAP_IPC_LOCK as c_int;
        // SAFETY: This only reads the current task's credentials.
        if total as usize > limit && !unsafe { kernel::bindings::capable(exemption) } {
            return Err(ENOMEM);
        }
        Ok(charge)
    }

    fn add(&self, pages: i64) -> i64 {
        // SAFETY: `self.mm` keeps the structure alive.
        unsafe { bindings::softib_add_pinned_vm(self.mm.as_raw().cast(), pages) }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.add(-self.pages);
    }
}
