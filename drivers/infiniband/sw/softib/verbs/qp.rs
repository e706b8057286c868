// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod attributes;
mod queues;

use super::{
    allowance::Share,
    context::{Caller, MmapEntry},
    post::Posted,
    refusal, Device, TryControl,
};
use crate::node::{
    self,
    hca::{Doorbell, Hca, Kernel, QpObserver},
    AnyNode, Control, Node,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use queues::{KernelQueues, Rings, INCOMPLETE};
use softib_abi::QpState;
use softib_rdma::{
    qp::{self, Attributes, Init, Kind, Modification},
    request::{Receives, Sends},
    Refusal, Verdict,
};
use softib_transport::{Owner, QpId, QpInit, QpKind};
use softib_wire::{Gid, Lid, Qpn};

/// Who posts to a QP. Requests and doorbells of one kind of poster never pass for the other's.
enum Poster {
    Kernel {
        queues: KernelQueues,
        doorbell: Doorbell,
    },
    Process {
        _rings: [Option<MmapEntry>; 2],
        doorbell: Doorbell,
    },
    /// An XRC target has no queues.
    Nobody,
}

pub(crate) struct Qp {
    node: Arc<Node<Hca>>,
    id: QpId,
    number: Qpn,
    poster: Poster,
    _share: Share,
}

impl Qp {
    /// Puts a QP in the engine, where it stays only as long as the result lives. Only a kernel
    /// consumer's has a `cookie`.
    fn add(
        device: &Device,
        init: &Init<'_, Device>,
        kind: QpKind<Kernel>,
        cookie: Option<u64>,
    ) -> Verdict<Self> {
        let share = device.allowances.qps.take(cookie.is_none())?;
        let init = QpInit {
            kind,
            owner: cookie.map_or(Owner::User, |_| Owner::Kernel),
            cookie: cookie.unwrap_or(0),
            observer: QpObserver(init.handle.clone()),
        };
        let (id, number) = device.node.try_control(|hca| hca.adapter.create_qp(init))?;
        Ok(Self {
            node: device.node.clone(),
            id,
            number,
            poster: Poster::Nobody,
            _share: share,
        })
    }

    /// Lets `post` write a kernel consumer's requests, and tells the engine.
    fn post(&self, post: impl FnOnce(&KernelQueues) -> Verdict<Posted>) -> Verdict {
        let Poster::Kernel { queues, doorbell } = &self.poster else {
            return Err(Refusal::invalid("the QP is a process's"));
        };
        let posted = post(queues)?;
        if posted.needs_doorbell {
            doorbell.ring();
            self.node.wake();
        }
        posted.result
    }

    fn clear_kernel_queues(&self) {
        if let Poster::Kernel { queues, .. } = &self.poster {
            queues.clear(self.number.get());
        }
    }
}

#[vtable]
impl qp::Operations<Device> for Qp {
    fn create(
        device: &Device,
        init: Init<'_, Device>,
        caller: Option<Caller<'_>>,
    ) -> Verdict<Self> {
        static NEXT_COOKIE: Atomic<u64> = Atomic::new(1);

        if init.kind == Kind::XrcTarget {
            *init.capacity = Default::default();
            let kind = QpKind::XrcTarget(init.xrcd.ok_or(INCOMPLETE)?.id);
            return Self::add(device, &init, kind, None);
        }

        let rings = Rings::new(&init, caller.as_ref())?;
        let kind = rings.kind(&init)?;
        *init.capacity = rings.capacity();
        if let Some(caller) = caller {
            caller.respond(&rings.response())?;
            let mut qp = Self::add(device, &init, kind, None)?;
            let page = caller.context().doorbell_page.clone();
            qp.poster = Poster::Process {
                _rings: rings.into_mmap_entries(),
                doorbell: Doorbell::new(qp.id, Some(page), &device.doorbells)?,
            };
            return Ok(qp);
        }

        let (kernel, cookie) = (
            init.kernel.as_ref().ok_or(INCOMPLETE)?,
            NEXT_COOKIE.fetch_add(1, Relaxed),
        );
        let queues = KernelQueues::new(device, &init, kernel, &rings, cookie)?;
        let mut qp = Self::add(device, &init, kind, Some(cookie))?;
        qp.poster = Poster::Kernel {
            queues,
            doorbell: Doorbell::new(qp.id, None, &device.doorbells)?,
        };
        Ok(qp)
    }

    fn number(&self) -> u32 {
        self.number.get()
    }

    fn modify(&self, modification: &Modification) -> Verdict {
        let change = attributes::change(&modification.attributes)?;
        let modify = |hca: &mut Hca| {
            let state = hca.adapter.query_qp(self.id).map_err(refusal)?.state;
            if !modification.is_allowed_from(state as u32) {
                return Err(Refusal::invalid(
                    "this transition does not exist, or takes other attributes",
                ));
            }
            hca.adapter.modify_qp(self.id, &change).map_err(refusal)
        };
        match (change.state, &self.poster) {
            (Some(QpState::Reset), _) => self
                .node
                .control(modify)
                .map(|()| self.clear_kernel_queues()),
            (Some(QpState::Init | QpState::Rtr), _) => self.node.control(modify),
            // A process finds its flushed requests as soon as the verb returns.
            (Some(QpState::Error), Poster::Process { .. }) => self.node.change_and_run(modify),
            _ => self.node.change(modify),
        }
    }

    fn query(&self) -> Verdict<Attributes> {
        let current = self.node.try_control(|hca| hca.adapter.query_qp(self.id))?;
        Ok(attributes::report(&current))
    }

    fn attach(&self, gid: [u8; 16], lid: u16) -> Verdict {
        self.node
            .try_control(|hca| hca.adapter.attach_multicast(self.id, Gid(gid), Lid(lid)))
    }

    fn detach(&self, gid: [u8; 16], lid: u16) -> Verdict {
        self.node
            .try_control(|hca| hca.adapter.detach_multicast(self.id, Gid(gid), Lid(lid)))
    }

    fn post_send(&self, requests: &mut Sends<'_, Device>) -> Verdict {
        self.post(|queues| Ok(queues.send.post(requests)))
    }

    fn post_receive(&self, requests: &mut Receives<'_>) -> Verdict {
        self.post(|queues| {
            Ok(queues
                .receive
                .as_ref()
                .ok_or(INCOMPLETE)?
                .post(requests, queues.receive_cq.as_ref()))
        })
    }

    fn ring_doorbell(&self) {
        if let Poster::Process { doorbell, .. } = &self.poster {
            node::ring_doorbell(&self.node, |hca| hca.answer(doorbell), || doorbell.ring());
        }
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        self.node.control(|hca| hca.destroy_qp(self.id));
        self.clear_kernel_queues();
    }
}
