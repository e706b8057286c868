// SPDX-License-Identifier: GPL-2.0

//! Mapping shared pages into processes, and taking them back.
//!
//! Nothing here runs when a mapping is split, copied or removed, so a mapping does not keep the
//! module loaded.

use super::SharedPages;
use kernel::{
    bindings,
    error::to_result,
    mm::{
        virt::{flags, VmaNew},
        Mm, MmWithUser, MmWithUserAsync,
    },
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
    },
};

/// Pages that processes may map, through one file.
///
/// Unless they are revoked, the mappings outlive this and keep their pages.
pub struct Exposure {
    pages: SharedPages,
    is_writable: bool,
    /// Where the mappings lie in the file, in pages. No other exposure lies there.
    place: usize,
    space: Option<AddressSpace>,
    /// The processes that have called `mmap`.
    mappers: KVec<ARef<Mm>>,
}

impl Exposure {
    /// Prepares to map `pages`.
    pub fn new(pages: SharedPages) -> Self {
        // Every open file of a device has the same address space, whatever offsets it offers.
        static NEXT_PLACE: Atomic<usize> = Atomic::new(0);

        Self {
            place: NEXT_PLACE.fetch_add(pages.size >> PAGE_SHIFT, Relaxed),
            pages,
            is_writable: true,
            space: None,
            mappers: KVec::new(),
        }
    }

    /// Lets processes only read the pages.
    pub fn read_only(self) -> Self {
        Self {
            is_writable: false,
            ..self
        }
    }

    /// Maps the pages at `vma`, which must be shared and no larger than they are.
    pub fn map(&mut self, vma: &VmaNew) -> Result {
        let size = vma.end() - vma.start();
        let space = AddressSpace::of(vma).ok_or(EINVAL)?;
        let raw = space.0;
        if vma.flags() & flags::SHARED == 0
            || size > self.pages.size
            || self.space.get_or_insert(space).0 != raw
        {
            return Err(EINVAL);
        }
        if !self.is_writable {
            vma.try_clear_maywrite()?;
        }
        self.note_mapper(vma.mm())?;
        vma.set_dontexpand();
        vma.set_dontdump();
        vma.set_mixedmap();
        // SAFETY: `vma` is being set up, so nothing finds it by its offset yet.
        unsafe { (*vma.as_ptr()).vm_pgoff = self.place };
        for offset in (0..size).step_by(PAGE_SIZE) {
            // SAFETY: `offset` is within the pages, by the check above, and `vma` is a mixed map.
            to_result(unsafe {
                let address = self.pages.start.byte_add(offset);
                let page = bindings::vmalloc_to_page(address.as_ptr().cast());
                bindings::vm_insert_page(vma.as_ptr(), vma.start() + offset, page)
            })?;
        }
        Ok(())
    }

    fn note_mapper(&mut self, mapper: &Mm) -> Result {
        self.mappers
            .retain(|other| other.as_raw() != mapper.as_raw() && if_alive(other).is_some());
        Ok(self.mappers.push(mapper.into(), GFP_KERNEL_ACCOUNT)?)
    }

    /// Takes the pages out of every mapping, which then raises `SIGBUS`. Takes `mmap_lock`.
    pub fn revoke(self) {
        // An `mmap` enters its mapping in the address space only after `map` has returned.
        for mapper in self.mappers.iter().filter_map(|mapper| if_alive(mapper)) {
            drop(mapper.mmap_read_lock());
        }
        if let Some(space) = &self.space {
            let (start, size) = ((self.place << PAGE_SHIFT) as i64, self.pages.size as i64);
            // SAFETY: The address space is alive by its invariant.
            unsafe { bindings::unmap_mapping_range(space.0, start, size, 1) };
        }
    }
}

fn if_alive(process: &Mm) -> Option<ARef<MmWithUserAsync>> {
    process.mmget_not_zero().map(MmWithUser::into_mmput_async)
}

/// What lists the mappings of a file.
///
/// # Invariants
///
/// This owns a reference to the inode that hosts the address space.
struct AddressSpace(*mut bindings::address_space);

// SAFETY: Any task may put an inode.
unsafe impl Send for AddressSpace {}

impl AddressSpace {
    fn of(vma: &VmaNew) -> Option<Self> {
        // SAFETY: `vma` holds its file, if it has one, and that holds the inode.
        unsafe {
            let file = (*vma.as_ptr()).vm_file;
            (!file.is_null()).then(|| {
                let space = (*file).f_mapping;
                bindings::ihold((*space).host);
                // INVARIANT: The reference has just been taken.
                Self(space)
            })
        }
    }
}

impl Drop for AddressSpace {
    fn drop(&mut self) {
        // SAFETY: By the invariant this owns the reference.
        unsafe { bindings::iput((*self.0).host) }
    }
}
