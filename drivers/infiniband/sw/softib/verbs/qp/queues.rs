// SPDX-License-Identifier: GPL-2.0

//! The rings of a new QP, and their ends.

use crate::{
    node::hca::Kernel,
    verbs::{
        context::{Caller, MmapEntry},
        cq::Attachment,
        post::{PostedRegion, ReceiveQueue, SendQueue},
        ring::NewRing,
        Device,
    },
};
use softib_abi::{command::QpResponse, Geometry, Sge, Transport};
use softib_rdma::{
    qp::{Capacity, Init, KernelQp, Kind},
    Refusal, Verdict,
};
use softib_transport::{PortNumber, QpKind, Receives, Sends};

const SGE_BYTES: u32 = size_of::<Sge>() as u32;

pub(super) const INCOMPLETE: Refusal = Refusal::invalid("the QP lacks a domain or a queue");

/// The rings of any QP but an XRC target.
pub(super) struct Rings {
    send: NewRing,
    receive: Option<NewRing>,
}

impl Rings {
    pub(super) fn new(init: &Init<'_, Device>, caller: Option<&Caller<'_>>) -> Verdict<Self> {
        let wanted = &*init.capacity;
        // Kernel consumers' buffers are only ever reached through a key.
        if caller.is_none() && wanted.max_inline_data > 0 {
            return Err(Refusal::unsupported("no inline sends for the kernel"));
        }
        // As on hardware, the room of the SGEs holds inline bytes too. `rdma_xclient` counts on it.
        let spare = caller.map_or(0, |_| wanted.max_send_sge.saturating_mul(SGE_BYTES));
        let send = Geometry::send(
            wanted.max_send_wr,
            wanted.max_send_sge,
            wanted.max_inline_data.max(spare),
        );
        let receive = Geometry::recv(wanted.max_recv_wr, wanted.max_recv_sge);
        let has_own_receives = init.kind != Kind::XrcInitiator && init.srq.is_none();
        Ok(Self {
            send: NewRing::new(send, caller)?,
            receive: has_own_receives
                .then(|| NewRing::new(receive, caller))
                .transpose()?,
        })
    }

    pub(super) fn capacity(&self) -> Capacity {
        let (send, receive) = (
            self.send.geometry(),
            self.receive.as_ref().map(NewRing::geometry),
        );
        Capacity {
            max_send_wr: send.depth(),
            max_send_sge: send.max_sge(),
            max_inline_data: send.max_inline(),
            max_recv_wr: receive.map_or(0, Geometry::depth),
            max_recv_sge: receive.map_or(0, Geometry::max_sge),
        }
    }

    pub(super) fn response(&self) -> QpResponse {
        QpResponse {
            send: self.send.response(),
            recv: self
                .receive
                .as_ref()
                .map(NewRing::response)
                .unwrap_or_default(),
        }
    }

    pub(super) fn into_mmap_entries(self) -> [Option<MmapEntry>; 2] {
        [self.send.entry, self.receive.and_then(|ring| ring.entry)]
    }

    /// The QP's kind, with the engine's ends of the rings.
    pub(super) fn kind(&self, init: &Init<'_, Device>) -> Verdict<QpKind<Kernel>> {
        let pd = init.pd.ok_or(INCOMPLETE)?.id;
        let sends = Sends {
            ring: self.send.end()?,
            cq: init.send_cq.ok_or(INCOMPLETE)?.id,
            signal_all: init.signal_all,
        };
        let receives = || -> Verdict<_> {
            let cq = init.receive_cq.ok_or(INCOMPLETE)?.id;
            Ok(match &self.receive {
                Some(ring) => Receives::Own(ring.end()?, cq),
                None => Receives::Shared(init.srq.ok_or(INCOMPLETE)?.id, cq),
            })
        };
        let port = |number| PortNumber::new(number).ok_or(Refusal::invalid("no such port_num"));
        Ok(match init.kind {
            Kind::Smi(number) => QpKind::Smi(port(number)?, pd, sends, receives()?),
            Kind::Gsi(number) => QpKind::Gsi(port(number)?, pd, sends, receives()?),
            Kind::Rc => QpKind::Rc(pd, sends, receives()?),
            Kind::Uc => QpKind::Uc(pd, sends, receives()?),
            Kind::Ud => QpKind::Ud(pd, sends, receives()?),
            Kind::XrcInitiator => QpKind::XrcInitiator(pd, sends),
            Kind::XrcTarget => return Err(INCOMPLETE),
        })
    }
}

/// A kernel consumer's ends of a QP's rings.
pub(super) struct KernelQueues {
    pub(super) send: SendQueue,
    pub(super) receive: Option<ReceiveQueue>,
    pub(super) receive_cq: Option<Attachment>,
}

impl KernelQueues {
    pub(super) fn new(
        device: &Device,
        init: &Init<'_, Device>,
        qp: &KernelQp,
        rings: &Rings,
        cookie: u64,
    ) -> Verdict<Self> {
        let transport = match init.kind {
            Kind::Rc => Transport::Rc,
            Kind::Uc => Transport::Uc,
            Kind::Ud | Kind::Smi(_) | Kind::Gsi(_) => Transport::Ud,
            Kind::XrcInitiator | Kind::XrcTarget => {
                return Err(Refusal::unsupported(
                    "the kernel's requests cannot name a remote SRQ",
                ))
            }
        };
        let region = |queue| PostedRegion::new(device, init.pd.ok_or(INCOMPLETE)?, queue);
        let receive_queue = qp
            .receive_queue()
            .ok_or(Refusal::invalid("the SRQ is a process's"))?;
        let send_cq = init.send_cq.ok_or(INCOMPLETE)?.attach(cookie, qp)?;
        let receive = |ring: &NewRing| -> Verdict<_> {
            Ok(ReceiveQueue::new(ring.end()?, region(receive_queue)?)?)
        };
        Ok(Self {
            send: SendQueue::new(
                rings.send.end()?,
                transport,
                region(qp.send_queue())?,
                send_cq,
            )?,
            receive: rings.receive.as_ref().map(receive).transpose()?,
            receive_cq: init
                .receive_cq
                .map(|cq| cq.attach(cookie, qp))
                .transpose()?,
        })
    }

    /// Forgets the requests and completions of QP `qpn`, which is in Reset or gone.
    pub(super) fn clear(&self, qpn: u32) {
        self.send.clear(qpn);
        self.receive.iter().for_each(ReceiveQueue::clear);
        self.receive_cq.iter().for_each(|cq| cq.void(qpn));
    }
}
