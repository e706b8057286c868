// SPDX-License-Identifier: GPL-2.0

//! Protection domains and XRC domains.

use super::{allowance::Share, context::Caller, prefetch::Directory, Device, TryControl};
use crate::node::{hca::Hca, Control, Node};
use kernel::sync::Arc;
use softib_rdma::{domain::Operations, Verdict};

pub(crate) struct Pd {
    node: Arc<Node<Hca>>,
    pub(super) id: softib_transport::Pd,
    pub(super) on_demand: Directory,
    _share: Share,
}

impl Operations<Device> for Pd {
    fn create(device: &Device, caller: Option<Caller<'_>>) -> Verdict<Self> {
        let share = device.allowances.pds.take(caller.is_some())?;
        let on_demand = Directory::new()?;
        let id = device.node.try_control(|hca| hca.adapter.allocate_pd())?;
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
        self.node.control(|hca| hca.adapter.deallocate_pd(self.id));
    }
}

pub(crate) struct Xrcd {
    node: Arc<Node<Hca>>,
    pub(super) id: softib_transport::Xrcd,
}

impl Operations<Device> for Xrcd {
    fn create(device: &Device, _: Option<Caller<'_>>) -> Verdict<Self> {
        let id = device.node.try_control(|hca| hca.adapter.allocate_xrcd())?;
        Ok(Self {
            node: device.node.clone(),
            id,
        })
    }
}

impl Drop for Xrcd {
    fn drop(&mut self) {
        self.node
            .control(|hca| hca.adapter.deallocate_xrcd(self.id));
    }
}
