// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues, plain and XRC.

use super::{
    allowance::Share,
    context::Caller,
    post::{PostedRegion, ReceiveQueue},
    ring::{NewRing, ResizableRing},
    Device, TryControl,
};
use crate::node::{
    hca::{Hca, SrqObserver},
    Control, Node,
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use softib_abi::Geometry;
use softib_rdma::{
    request::Receives,
    srq::{self, Attributes, Init},
    Refusal, Verdict,
};
use softib_transport::{Owner, SrqId, SrqInit};

pub(crate) struct Srq {
    node: Arc<Node<Hca>>,
    pub(super) id: SrqId,
    /// Present if the queue is a kernel consumer's.
    queue: Option<ReceiveQueue>,
    ring: Pin<KBox<Mutex<ResizableRing>>>,
    _share: Share,
}

#[vtable]
impl srq::Operations<Device> for Srq {
    fn create(
        device: &Device,
        init: Init<'_, Device>,
        caller: Option<Caller<'_>>,
    ) -> Verdict<Self> {
        let Attributes {
            max_wr, max_sge, ..
        } = *init.attributes;
        let share = device.allowances.srqs.take(caller.is_some())?;
        let new = NewRing::announced(
            Geometry::recv(max_wr, max_sge).filter(|_| max_wr > 0),
            caller.as_ref(),
        )?;
        let (owner, queue) = match init.kernel {
            None => (Owner::User, None),
            Some(queue) => {
                let region = PostedRegion::new(device, init.pd, queue)?;
                (Owner::Kernel, Some(ReceiveQueue::new(new.end()?, region)?))
            }
        };
        let srq = SrqInit {
            owner,
            pd: init.pd.id,
            ring: new.end()?,
            xrc: init.xrc.map(|(xrcd, cq)| (xrcd.id, cq.id)),
            observer: SrqObserver(init.handle),
        };
        let geometry = new.geometry();
        let ring = KBox::pin_init(new_mutex!(ResizableRing::new(new)), GFP_KERNEL_ACCOUNT)?;
        let id = device.node.try_control(|hca| hca.adapter.create_srq(srq))?;
        (init.attributes.max_wr, init.attributes.max_sge) = (geometry.depth(), geometry.max_sge());
        Ok(Self {
            node: device.node.clone(),
            id,
            queue,
            ring,
            _share: share,
        })
    }

    fn number(&self) -> u32 {
        self.id.number().get()
    }

    fn modify(
        &self,
        depth: Option<u32>,
        limit: Option<u32>,
        caller: Option<Caller<'_>>,
    ) -> Verdict {
        let modify = |new| {
            self.node
                .try_control(|hca| hca.adapter.modify_srq(self.id, new, limit))
                .map(drop)
        };
        let Some(depth) = depth else {
            return modify(None);
        };
        // A kernel consumer may post in an interrupt, so it cannot be held off while the ring moves.
        let caller = caller.ok_or(Refusal::unsupported("only a process can resize an SRQ"))?;
        let mut ring = self.ring.lock();
        let geometry = Geometry::recv(depth, ring.geometry().max_sge()).filter(|_| depth > 0);
        ring.resize(geometry, &caller, |new| modify(Some(new)))
            .map(drop)
    }

    fn query(&self) -> Verdict<Attributes> {
        let geometry = self.ring.lock().geometry();
        let srq_limit = self
            .node
            .try_control(|hca| hca.adapter.srq_limit(self.id))?;
        Ok(Attributes {
            max_wr: geometry.depth(),
            max_sge: geometry.max_sge(),
            srq_limit,
        })
    }

    fn post(&self, requests: &mut Receives<'_>) -> Verdict {
        self.queue
            .as_ref()
            .ok_or(Refusal::invalid("the SRQ is a process's"))?
            .post(requests, None)
            .result
    }
}

impl Drop for Srq {
    fn drop(&mut self) {
        self.node.control(|hca| hca.adapter.destroy_srq(self.id));
    }
}
