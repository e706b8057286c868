// SPDX-License-Identifier: GPL-2.0

//! A process's context, and the pages that it may map.

use super::Device;
use crate::node::{
    hca::{DoorbellPage, Hca},
    Control, Node,
};
use kernel::{
    mm::virt::VmaNew,
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{Arc, Mutex},
};
use softib_abi::command::{device_memory_offset, DEFERRED_DOORBELLS_OFFSET, POLL_HINT_OFFSET};
use softib_os::pages::{Exposure, SharedPages};
use softib_rdma::{user, Refusal, Verdict};

/// The process that called a verb.
pub(super) type Caller<'a> = user::Caller<'a, Device>;

/// An offset only names its pages, so each ring uses up one page of offsets whatever its size.
struct MmapEntries {
    by_offset: RBTree<u64, Exposure>,
    last_ring: u64,
    is_closed: bool,
}

pub(crate) struct Context {
    node: Arc<Node<Hca>>,
    entries: Arc<Mutex<MmapEntries>>,
    pub(super) doorbell_page: Arc<DoorbellPage>,
}

#[vtable]
impl user::Operations<Device> for Context {
    fn create(device: &Device) -> Verdict<Self> {
        let page = SharedPages::new(softib_abi::DOORBELL_PAGE_BYTES)?;
        let mut by_offset = RBTree::new();
        for (offset, exposure) in [
            (
                POLL_HINT_OFFSET,
                Exposure::new(device.poll_hint.clone()).read_only(),
            ),
            (DEFERRED_DOORBELLS_OFFSET, Exposure::new(page.clone())),
        ] {
            by_offset.try_create_and_insert(offset, exposure, GFP_KERNEL_ACCOUNT)?;
        }
        let entries = MmapEntries {
            by_offset,
            last_ring: DEFERRED_DOORBELLS_OFFSET,
            is_closed: false,
        };
        Ok(Self {
            node: device.node.clone(),
            entries: Arc::pin_init(new_mutex!(entries), GFP_KERNEL_ACCOUNT)?,
            doorbell_page: DoorbellPage::new(page)?,
        })
    }

    fn mmap(&self, offset: u64, vma: &VmaNew) -> Verdict {
        let mut entries = self.entries.lock();
        let exposure = entries.by_offset.get_mut(&offset);
        Ok(exposure
            .ok_or(Refusal::invalid("nothing is at this offset"))?
            .map(vma)?)
    }

    fn close(&self) {
        self.entries.lock().is_closed = true;
    }
}

impl Context {
    /// Lets the process map `pages` at `offset`, until the result is dropped.
    pub(super) fn add(&self, offset: u64, pages: &SharedPages) -> Result<MmapEntry> {
        let node = RBTreeNode::new(offset, Exposure::new(pages.clone()), GFP_KERNEL_ACCOUNT)?;
        self.entries.lock().by_offset.insert(node);
        Ok(MmapEntry {
            entries: self.entries.clone(),
            offset,
        })
    }

    /// Does so at an offset that no ring has had before.
    pub(super) fn add_ring(&self, pages: &SharedPages) -> Result<MmapEntry> {
        let mut entries = self.entries.lock();
        let offset = entries.last_ring + PAGE_SIZE as u64;
        if offset >= device_memory_offset(0) {
            return Err(ENOMEM);
        }
        entries.last_ring = offset;
        drop(entries);
        self.add(offset, pages)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.node.control(|hca| hca.forget(&self.doorbell_page));
    }
}

/// Pages that a process may map. Their charge ends with the object, and so must its mappings.
pub(super) struct MmapEntry {
    entries: Arc<Mutex<MmapEntries>>,
    offset: u64,
}

impl MmapEntry {
    pub(super) fn offset(&self) -> u64 {
        self.offset
    }
}

impl Drop for MmapEntry {
    fn drop(&mut self) {
        let mut entries = self.entries.lock();
        let (exposure, is_closed) = (entries.by_offset.remove(&self.offset), entries.is_closed);
        drop(entries);
        // A process whose device has gone is still polling, and must not get SIGBUS for that.
        if let Some(exposure) = exposure.filter(|_| !is_closed) {
            exposure.revoke();
        }
    }
}
