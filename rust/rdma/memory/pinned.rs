// SPDX-License-Identifier: GPL-2.0

//! A process's pages, pinned for as long as they are registered.

use super::Span;
use crate::bindings::{self, ib_device, ib_umem};
use kernel::{
    device::Device,
    error::from_err_ptr,
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::aref::ARef,
};

/// # Invariants
///
/// This owns `umem`. `pages` holds the kernel addresses of its pages, which it keeps pinned, for
/// writing if `writable`.
pub(crate) struct Pinned {
    umem: *mut ib_umem,
    pages: KVVec<usize>,
    first_offset: u64,
    /// The bytes that were registered. The rest of their first and last pages are not lent.
    length: u64,
    writable: bool,
    /// Releasing `umem` reads the device.
    _device: ARef<Device>,
}

// SAFETY: Any task may release an `ib_umem`.
unsafe impl Send for Pinned {}
// SAFETY: Nothing changes through `&Self`.
unsafe impl Sync for Pinned {}

impl Pinned {
    /// Pins `len` bytes of the current process, and charges them to it.
    ///
    /// # Safety
    ///
    /// `device` must be alive.
    pub(crate) unsafe fn new(
        device: *mut ib_device,
        start: u64,
        len: u64,
        writable: bool,
    ) -> Result<Self> {
        let access = if writable {
            bindings::IB_ACCESS_LOCAL_WRITE as c_int
        } else {
            0
        };
        // INVARIANT: No page is listed yet.
        // SAFETY: The device is alive, and the reference taken here keeps it so.
        let mut pinned = unsafe {
            Self {
                umem: from_err_ptr(bindings::softib_umem_get_va(
                    device,
                    start as usize,
                    len as usize,
                    access,
                ))?,
                pages: KVVec::new(),
                first_offset: start % PAGE_SIZE as u64,
                length: len,
                writable,
                _device: Device::get_device(bindings::softib_device_of(device).cast()),
            }
        };
        let count = (pinned.first_offset + len).div_ceil(PAGE_SIZE as u64);
        pinned
            .pages
            .reserve(count as usize, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
        // SAFETY: `umem` is valid, and its table does not change.
        let table = unsafe { &(*pinned.umem).sgt_append.sgt };
        let mut entry = table.sgl;
        for _ in 0..table.orig_nents {
            // SAFETY: The table has this many entries. Virtual DMA rules out high memory.
            let (start, len, next) = unsafe {
                (
                    bindings::softib_sg_virt(entry) as usize,
                    (*entry).length as usize,
                    bindings::softib_sg_next(entry),
                )
            };
            for page in (start..start + len).step_by(PAGE_SIZE) {
                // INVARIANT: An entry covers whole pinned pages.
                pinned.pages.push_within_capacity(page)?;
            }
            entry = next;
        }
        Ok(pinned)
    }

    #[inline]
    pub(super) fn span(&self, offset: u64, write: bool) -> Option<Span> {
        let left = self.length.checked_sub(offset).filter(|&left| left > 0)?;
        let offset = offset.checked_add(self.first_offset)?;
        let page = self.pages.get((offset >> PAGE_SHIFT) as usize)?;
        (self.writable || !write)
            .then(|| Span::in_page(*page, PAGE_SHIFT as u32, offset).at_most(left))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: This owns `umem` by the invariant.
        unsafe { bindings::ib_umem_release(self.umem) }
    }
}
