// SPDX-License-Identifier: GPL-2.0

//! On-demand paging. The engine never waits for a page: it sets the request aside, and a pager
//! resumes it.

use super::platform::Memory;
use crate::node::{hca::Hca, Control, Node};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{Arc, Mutex},
};
use softib_os::worker::{Job, Queue, Worker};
use softib_rdma::{
    device::{capabilities::*, PagingCapabilities},
    memory::{self, OnDemand},
    mr::Advice,
};

pub(super) fn capabilities() -> PagingCapabilities {
    let reliable = IB_ODP_SUPPORT_SEND
        | IB_ODP_SUPPORT_WRITE
        | IB_ODP_SUPPORT_READ
        | IB_ODP_SUPPORT_ATOMIC
        | IB_ODP_SUPPORT_SRQ_RECV
        | IB_ODP_SUPPORT_FLUSH
        | IB_ODP_SUPPORT_ATOMIC_WRITE;
    let mut capabilities = PagingCapabilities {
        general_caps: (IB_ODP_SUPPORT | IB_ODP_SUPPORT_IMPLICIT).into(),
        ..Default::default()
    };
    let transports = &mut capabilities.per_transport_caps;
    transports.rc_odp_caps = reliable | IB_ODP_SUPPORT_RECV;
    transports.xrc_odp_caps = reliable;
    // An unreliable packet cannot be asked for again, so it cannot wait for a page.
    transports.uc_odp_caps = IB_ODP_SUPPORT_SEND;
    transports.ud_odp_caps = IB_ODP_SUPPORT_SEND;
    capabilities
}

/// Pages in one region.
pub(crate) struct Pager {
    pages: Arc<OnDemand>,
    node: Arc<Node<Hca>>,
}

impl Job for Pager {
    fn run(pager: &Worker<Self>) {
        pager.pages.page_in_wanted();
        pager.node.change(|hca| hca.adapter.resume());
    }
}

impl Pager {
    /// The engine's view of `pages`.
    pub(super) fn memory(
        node: &Arc<Node<Hca>>,
        queue: &Arc<Queue>,
        pages: &Arc<OnDemand>,
    ) -> Result<Memory> {
        let pager = Self {
            pages: pages.clone(),
            node: node.clone(),
        };
        Ok(Memory {
            bytes: memory::Memory::on_demand(pages.clone()),
            pager: Some(Worker::new(queue, Ok(pager))?),
        })
    }
}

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
    pub(super) fn prefetch(&self, advice: &Advice<'_>) -> Result {
        for range in advice.ranges {
            let (pages, iova) = self.0.lock().get(&range.lkey).cloned().ok_or(ENOENT)?;
            let offset = range.addr.checked_sub(iova).ok_or(EFAULT)?;
            let fetched = pages.prefetch(offset, range.length, advice.fault);
            if advice.wait {
                fetched?;
            }
        }
        Ok(())
    }
}
