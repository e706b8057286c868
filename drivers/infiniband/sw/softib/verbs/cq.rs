// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

mod kernel_cq;

pub(super) use kernel_cq::Attachment;

use super::{
    allowance::Share,
    context::Caller,
    ring::{NewRing, ResizableRing},
    Device, TryControl,
};
use crate::node::{
    hca::{CqObserver, Hca},
    Control, Node,
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use kernel_cq::KernelCq;
use softib_abi::{Arm, Geometry};
use softib_rdma::{
    cq::{self, Completions},
    event::CqHandle,
    qp::KernelQp,
    Refusal, Verdict,
};
use softib_transport::CqId;

/// Who takes a CQ's completions.
enum Consumer {
    Kernel(Arc<KernelCq>),
    Process(Pin<KBox<Mutex<ResizableRing>>>),
}

pub(crate) struct Cq {
    node: Arc<Node<Hca>>,
    pub(super) id: CqId,
    consumer: Consumer,
    _share: Share,
}

impl Cq {
    fn kernel(&self) -> Verdict<&Arc<KernelCq>> {
        match &self.consumer {
            Consumer::Kernel(cq) => Ok(cq),
            Consumer::Process(_) => Err(Refusal::invalid("the CQ is a process's")),
        }
    }

    /// Lets a kernel consumer poll the completions of `qp`, which carry `cookie`.
    pub(super) fn attach(&self, cookie: u64, qp: &KernelQp) -> Verdict<Attachment> {
        Ok(Attachment::new(self.kernel()?, cookie, qp)?)
    }
}

#[vtable]
impl cq::Operations<Device> for Cq {
    fn create(
        device: &Device,
        entries: u32,
        handle: CqHandle,
        caller: Option<Caller<'_>>,
    ) -> Verdict<Self> {
        let share = device.allowances.cqs.take(caller.is_some())?;
        let ring = NewRing::announced(Geometry::completion(entries), caller.as_ref())?;
        let engine_end = ring.end()?;
        let consumer = if caller.is_some() {
            let ring = ResizableRing::new(ring);
            Consumer::Process(KBox::pin_init(new_mutex!(ring), GFP_KERNEL_ACCOUNT)?)
        } else {
            Consumer::Kernel(KernelCq::new(ring.end()?)?)
        };
        let id = device
            .node
            .try_control(|hca| hca.adapter.create_cq(engine_end, CqObserver(handle)))?;
        Ok(Self {
            node: device.node.clone(),
            id,
            consumer,
            _share: share,
        })
    }

    fn resize(&self, entries: u32, caller: Caller<'_>) -> Verdict<bool> {
        let Consumer::Process(ring) = &self.consumer else {
            return Err(Refusal::invalid("the CQ is the kernel's"));
        };
        let migrate = |new| {
            self.node
                .try_control(|hca| hca.adapter.resize_cq(self.id, new))
                .map(drop)
        };
        ring.lock()
            .resize(Geometry::completion(entries), &caller, migrate)
    }

    fn poll(&self, out: &mut Completions<'_>) -> Verdict {
        self.kernel().map(|cq| cq.poll(out))
    }

    fn arm(&self, solicited_only: bool) -> Verdict<bool> {
        let arm = if solicited_only {
            Arm::Solicited
        } else {
            Arm::Next
        };
        Ok(self.kernel()?.arm(arm))
    }
}

impl Drop for Cq {
    fn drop(&mut self) {
        self.node.control(|hca| hca.adapter.destroy_cq(self.id));
    }
}
