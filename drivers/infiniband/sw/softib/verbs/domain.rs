// SPDX-License-Identifier: GPL-2.0

//! Protection domains and XRC domains.

use super::{allowance::Share, context::Caller, paging::Directory, Device, WithAdapter};
use crate::node::{hca::Hca, Node};
use kernel::{prelude::*, sync::Arc};
use softib_rdma::domain::Operations;
use softib_transport::Adapter;

pub(crate) struct Pd {
    node: Arc<Node<Hca>>,
    pub(super) id: softib_transport::Pd,
    pub(super) on_demand: Directory,
    _share: Share,
}

impl Operations<Device> for Pd {
    fn create(device: &Device, caller: Option<Caller<'_>>) -> Result<Self> {
        let share = device.allowances.pds.take(caller.is_some())?;
        let on_demand = Directory::new()?;
        let id = device.node.try_adapter(Adapter::allocate_pd)?;
        Ok(Self {
            node: device.node.clone(),
            id,
            on_demand,
            _share: share,
        })
    }
}

impl Drop for Pd {
    fn drop(&mut self) {
        self.node
            .with_adapter(|adapter| adapter.deallocate_pd(self.id));
    }
}

pub(crate) struct Xrcd {
    node: Arc<Node<Hca>>,
    pub(super) id: softib_transport::Xrcd,
}

impl Operations<Device> for Xrcd {
    fn create(device: &Device, _: Option<Caller<'_>>) -> Result<Self> {
        let id = device.node.try_adapter(Adapter::allocate_xrcd)?;
        Ok(Self {
            node: device.node.clone(),
            id,
        })
    }
}

impl Drop for Xrcd {
    fn drop(&mut self) {
        self.node
            .with_adapter(|adapter| adapter.deallocate_xrcd(self.id));
    }
}
