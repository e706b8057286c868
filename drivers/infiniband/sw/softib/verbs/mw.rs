// SPDX-License-Identifier: GPL-2.0

//! Memory windows.

use super::{domain::Pd, Device, TryControl};
use crate::node::{hca::Hca, Control, Node};
use kernel::sync::Arc;
use softib_abi::WindowType;
use softib_rdma::{mw, Refusal, Verdict};
use softib_wire::Key;

pub(crate) struct Mw {
    node: Arc<Node<Hca>>,
    key: Key,
}

impl mw::Operations<Device> for Mw {
    fn create(device: &Device, pd: &Pd, window_type: u32) -> Verdict<Self> {
        let window_type = WindowType::from_raw(window_type)
            .ok_or(Refusal::invalid("a window is of type 1 or 2"))?;
        let key = device
            .node
            .try_control(|hca| hca.adapter.allocate_window(pd.id, window_type))?;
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
            .control(|hca| hca.adapter.deallocate_window(self.key));
    }
}
