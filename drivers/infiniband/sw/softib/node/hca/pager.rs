// SPDX-License-Identifier: GPL-2.0

//! On-demand paging. The engine never waits for a page: it sets the request aside, and a pager
//! resumes it.

use super::{Hca, Memory};
use crate::node::{Control, Node};
use kernel::{prelude::*, sync::Arc};
use softib_os::work::{Job, Work};
use softib_rdma::memory::{self, OnDemand};

/// Pages in one region.
pub(crate) struct Pager {
    pages: Arc<OnDemand>,
    node: Arc<Node<Hca>>,
}

impl Job for Pager {
    fn run(pager: &Work<Self>, _: usize) {
        pager.pages.page_in_wanted();
        pager.node.change(|hca| hca.adapter.resume());
    }
}

impl Pager {
    /// The engine's view of `pages`.
    pub(crate) fn memory(node: &Arc<Node<Hca>>, pages: &Arc<OnDemand>) -> Result<Memory> {
        let pager = Self {
            pages: pages.clone(),
            node: node.clone(),
        };
        Ok(Memory {
            bytes: memory::Memory::on_demand(pages.clone()),
            pager: Some(Work::new([node.workers.paging.clone()], Ok(pager))?),
        })
    }
}
