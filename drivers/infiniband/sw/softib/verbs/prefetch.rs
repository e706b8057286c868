// SPDX-License-Identifier: GPL-2.0

//! Finding on-demand regions by key, to page them in before they are used.

use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{Arc, Mutex},
};
use softib_rdma::{memory::OnDemand, mr::Advice, Refusal, Verdict};

/// An on-demand region, and the address of its first byte.
pub(super) type Entry = (Arc<OnDemand>, u64);

/// The on-demand regions of a protection domain, by key, for prefetching.
#[derive(Clone)]
pub(super) struct Directory(Arc<Mutex<RBTree<u32, Entry>>>);

impl Directory {
    pub(super) fn new() -> Result<Self> {
        Ok(Self(Arc::pin_init(
            new_mutex!(RBTree::new()),
            GFP_KERNEL_ACCOUNT,
        )?))
    }

    /// Lists a region, in room that was reserved so that this cannot fail.
    pub(super) fn insert(&self, room: RBTreeNodeReservation<u32, Entry>, key: u32, entry: Entry) {
        self.0.lock().insert(room.into_node(key, entry));
    }

    pub(super) fn remove(&self, key: u32) -> Option<Entry> {
        self.0.lock().remove(&key)
    }

    /// Pages in on the caller's thread whether or not it waits for the result.
    pub(super) fn prefetch(&self, advice: &Advice<'_>) -> Verdict {
        for range in advice.ranges {
            let entry = self.0.lock().get(&range.lkey()).cloned();
            let (pages, iova) =
                entry.ok_or(Refusal::new(ENOENT, "no on-demand region has this key"))?;
            let offset = range.address().checked_sub(iova).ok_or(EFAULT)?;
            let fetched = pages.prefetch(offset, range.length(), advice.fault);
            if advice.wait {
                fetched?;
            }
        }
        Ok(())
    }
}
