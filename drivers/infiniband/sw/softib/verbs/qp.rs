// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod attributes;
mod queues;

use super::{
    allowance::Share,
    context::{Caller, Offer},
    doorbell::Doorbell,
    errno,
    platform::QpObserver,
    post::Posted,
    Device, WithAdapter,
};
use crate::node::{self, hca::Hca, Control, Node};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kernel::{prelude::*, sync::Arc};
use queues::{KernelQueues, Rings};
use softib_abi::QpState;
use softib_rdma::{
    qp::{self, Attributes, Init, Kind, Modification},
    request::{Receives, Sends},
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
        _rings: [Option<Offer>; 2],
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
    /// Puts a QP in the engine. It stays there only as long as the result lives.
    fn add(device: &Device, init: QpInit<super::Kernel>) -> Result<Self> {
        let share = device.allowances.qps.take(init.owner == Owner::User)?;
        let (id, number) = device.node.try_adapter(|adapter| adapter.create_qp(init))?;
        Ok(Self {
            node: device.node.clone(),
            id,
            number,
            poster: Poster::Nobody,
            _share: share,
        })
    }

    /// Lets `post` write a kernel consumer's requests, and tells the engine.
    fn post(&self, post: impl FnOnce(&KernelQueues) -> Result<Posted>) -> Result {
        let Poster::Kernel { queues, doorbell } = &self.poster else {
            return Err(EINVAL);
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

impl qp::Operations<Device> for Qp {
    fn create(device: &Device, init: Init<'_, Device>, caller: Option<Caller<'_>>) -> Result<Self> {
        static NEXT_COOKIE: AtomicU64 = AtomicU64::new(1);

        let observer = QpObserver(init.handle.clone());
        if init.kind == Kind::XrcTarget {
            *init.capacity = Default::default();
            let kind = QpKind::XrcTarget(init.xrcd.ok_or(EINVAL)?.id);
            return Self::add(
                device,
                QpInit {
                    kind,
                    owner: Owner::User,
                    cookie: 0,
                    observer,
                },
            );
        }

        let rings = Rings::new(&init, caller.as_ref())?;
        let kind = rings.kind(&init)?;
        *init.capacity = rings.capacity();
        if let Some(caller) = caller {
            caller.respond(&rings.response())?;
            let mut qp = Self::add(
                device,
                QpInit {
                    kind,
                    owner: Owner::User,
                    cookie: 0,
                    observer,
                },
            )?;
            qp.poster = Poster::Process {
                _rings: rings.into_offers(),
                doorbell: Doorbell::new(qp.id, &device.doorbells)?,
            };
            return Ok(qp);
        }

        let cookie = NEXT_COOKIE.fetch_add(1, Relaxed);
        let queues = KernelQueues::new(&init, &rings, cookie)?;
        let mut qp = Self::add(
            device,
            QpInit {
                kind,
                owner: Owner::Kernel,
                cookie,
                observer,
            },
        )?;
        qp.poster = Poster::Kernel {
            queues,
            doorbell: Doorbell::new(qp.id, &device.doorbells)?,
        };
        Ok(qp)
    }

    fn number(&self) -> u32 {
        self.number.get()
    }

    fn modify(&self, modification: &Modification) -> Result {
        let change = attributes::change(&modification.attributes)?;
        let modify = |hca: &mut Hca| {
            let state = hca.adapter.query_qp(self.id).map_err(errno)?.state;
            if !modification.is_allowed_from(state as u32) {
                return Err(EINVAL);
            }
            hca.adapter.modify_qp(self.id, &change).map_err(errno)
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

    fn query(&self) -> Result<Attributes> {
        let current = self.node.try_adapter(|adapter| adapter.query_qp(self.id))?;
        Ok(attributes::report(&current))
    }

    fn attach(&self, gid: [u8; 16], lid: u16) -> Result {
        self.node
            .try_adapter(|adapter| adapter.attach_multicast(self.id, Gid(gid), Lid(lid)))
    }

    fn detach(&self, gid: [u8; 16], lid: u16) -> Result {
        self.node
            .try_adapter(|adapter| adapter.detach_multicast(self.id, Gid(gid), Lid(lid)))
    }

    fn post_send(&self, requests: &mut Sends<'_, Device>) -> Result {
        self.post(|queues| Ok(queues.send.post(requests)))
    }

    fn post_receive(&self, requests: &mut Receives<'_>) -> Result {
        self.post(|queues| {
            Ok(queues
                .receive
                .as_ref()
                .ok_or(EINVAL)?
                .post(requests, queues.receive_cq.as_ref()))
        })
    }

    /// `EAGAIN` asks the process to ring again whenever it would otherwise only poll.
    fn ring_doorbell(&self) -> Result {
        let Poster::Process { doorbell, .. } = &self.poster else {
            return Ok(());
        };
        let directly = |hca: &mut Hca| hca.adapter.doorbell(self.id);
        match node::run(&self.node, directly, || doorbell.ring()) {
            true => Err(EAGAIN),
            false => Ok(()),
        }
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        self.node
            .with_adapter(|adapter| adapter.destroy_qp(self.id));
        self.clear_kernel_queues();
    }
}
