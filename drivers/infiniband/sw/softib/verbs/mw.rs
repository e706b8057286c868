// SPDX-License-Identifier: GPL-2.0

//! Memory windows.

use super::{domain::Pd, Device, WithAdapter};
use crate::node::{hca::Hca, Node};
use kernel::{prelude::*, sync::Arc};
use softib_abi::WindowType;
use softib_rdma::mw;
use softib_wire::Key;

pub(crate) struct Mw {
    node: Arc<Node<Hca>>,
    key: Key,
}

impl mw::Operations<Device> for Mw {
    fn create(device: &Device, pd: &Pd, window_type: u32) -> Result<Self> {
        let window_type = WindowType::from_raw(window_type).ok_or(EINVAL)?;
        let key = device
            .node
            .try_adapter(|adapter| adapter.allocate_window(pd.id, window_type))?;
        Ok(Self {
            node: device.node.clone(),
            key,
        })
    }

    fn key(&self) -> u32 {
        self.key.0
    }
}

impl Drop for Mw {
    fn drop(&mut self) {
        // The window exists for as long as this does, so there is nothing to refuse.
        let _ = self
            .node
            .with_adapter(|adapter| adapter.deallocate_window(self.key));
    }
}
