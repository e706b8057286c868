// SPDX-License-Identifier: GPL-2.0

//! Writing kernel consumers' work requests into rings, as the provider does for processes.

use super::{ah::to_vector, cq::Attachment, domain::Pd, Device, TryControl};
use crate::node::{hca::Hca, Control, Node};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};
use softib_abi::{
    Access, Destination, FastRegister, Operation, PostError, RecvProducer, Remote, Ring, SendFlags,
    SendProducer, Sge, Transport,
};
use softib_os::pages::SharedPages;
use softib_rdma::{
    request::{self, Buffer, Buffers, Receives, Sends},
    work_queue::WorkQueue,
    Refusal, Verdict,
};
use softib_wire::Key;

/// The region through which the engine reaches the kernel memory that is posted to one queue.
pub(super) struct PostedRegion {
    node: Arc<Node<Hca>>,
    key: Key,
}

impl PostedRegion {
    pub(super) fn new(device: &Device, pd: &Pd, queue: &WorkQueue) -> Verdict<Self> {
        let (node, memory) = (device.node.clone(), queue.buffers().into());
        let key =
            node.try_control(|hca| hca.adapter.register_dma(pd.id, memory, Access::LOCAL_WRITE))?;
        Ok(Self { node, key })
    }

    fn sges<'a>(&self, buffers: Buffers<'a>) -> impl ExactSizeIterator<Item = Sge> + 'a {
        let key = self.key.0;
        buffers.map(move |buffer| {
            let (addr, length, lkey) = match buffer {
                Buffer::Registered(sge) => (sge.address(), sge.length(), sge.lkey()),
                Buffer::Kernel { offset, length } => (offset, length, key),
            };
            Sge { addr, length, lkey }
        })
    }
}

impl Drop for PostedRegion {
    fn drop(&mut self) {
        // No window can be bound to such a region, so there is nothing to refuse.
        let _ = self.node.control(|hca| hca.adapter.deregister(self.key));
    }
}

/// The outcome of posting a chain. Requests before a bad one stand, and may need the doorbell.
pub(super) struct Posted {
    pub(super) result: Verdict,
    pub(super) needs_doorbell: bool,
}

/// A kernel consumer's end of a send queue.
pub(super) struct SendQueue {
    ring: Pin<KBox<SpinLockIrq<SendProducer<SharedPages>>>>,
    region: PostedRegion,
    cq: Attachment,
}

impl SendQueue {
    pub(super) fn new(
        ring: Ring<SharedPages>,
        transport: Transport,
        region: PostedRegion,
        cq: Attachment,
    ) -> Result<Self> {
        let ring = KBox::pin_init(
            new_spinlock_irq!(SendProducer::new(ring, transport)),
            GFP_KERNEL,
        )?;
        Ok(Self { ring, region, cq })
    }

    pub(super) fn post(&self, requests: &mut Sends<'_, Device>) -> Posted {
        let mut ring = self.ring.lock();
        let result =
            requests.try_for_each(|request| self.stage(&mut ring, request).map_err(refusal));
        Posted {
            result,
            needs_doorbell: ring.commit(),
        }
    }

    fn stage(
        &self,
        ring: &mut SendProducer<SharedPages>,
        request: request::Send<'_>,
    ) -> Result<(), PostError> {
        let operation = operation(request.operation);
        ring.begin(request.tag, SendFlags(request.flags), &operation, || {
            self.cq.polled()
        })?;
        let addressed = request.destination.as_ref().map_or(Ok(()), |to| {
            let address = to_vector(to.address);
            ring.set_destination(&Destination {
                address,
                qpn: to.qpn,
                qkey: to.qkey,
                pkey_index: to.pkey_index,
            })
        });
        addressed
            .and_then(|()| ring.set_sges(self.region.sges(request.buffers)))
            .inspect_err(|_| ring.cancel())
    }

    /// Forgets the requests and completions of QP `qpn`, which is in Reset or gone.
    pub(super) fn clear(&self, qpn: u32) {
        self.ring.lock().reset();
        self.cq.void(qpn);
    }
}

/// A kernel consumer's end of a receive queue.
pub(super) struct ReceiveQueue {
    ring: Pin<KBox<SpinLockIrq<RecvProducer<SharedPages>>>>,
    region: PostedRegion,
}

impl ReceiveQueue {
    pub(super) fn new(ring: Ring<SharedPages>, region: PostedRegion) -> Result<Self> {
        let ring = KBox::pin_init(new_spinlock_irq!(RecvProducer::new(ring)), GFP_KERNEL)?;
        Ok(Self { ring, region })
    }

    /// `cq` is where the requests complete, or `None` for a shared queue.
    pub(super) fn post(&self, requests: &mut Receives<'_>, cq: Option<&Attachment>) -> Posted {
        let mut ring = self.ring.lock();
        let result = requests.try_for_each(|request| {
            match cq {
                Some(cq) => ring.push(request.tag, self.region.sges(request.buffers), || {
                    cq.polled()
                }),
                None => ring.push_shared(request.tag, self.region.sges(request.buffers)),
            }
            .map_err(refusal)
        });
        Posted {
            result,
            needs_doorbell: ring.commit(),
        }
    }

    /// Forgets the requests of a QP that is in Reset.
    pub(super) fn clear(&self) {
        self.ring.lock().reset();
    }
}

fn refusal(error: PostError) -> Refusal {
    match error {
        PostError::Full => Refusal::new(ENOMEM, "the queue is full"),
        PostError::State => Refusal::invalid("the QP's state allows no such request"),
        PostError::TooLarge => Refusal::invalid("the request has too many SGEs"),
        PostError::Operation => Refusal::invalid("the QP's transport lacks this opcode"),
    }
}

fn operation(operation: request::Operation) -> Operation {
    use request::Operation as Verb;

    let at = |remote: request::Remote| Remote {
        addr: remote.address,
        rkey: remote.key,
    };
    match operation {
        Verb::Send => Operation::Send,
        Verb::SendWithImmediate(data) => Operation::SendWithImm(u32::from_be(data)),
        Verb::SendWithInvalidate(key) => Operation::SendWithInvalidate(key),
        Verb::Write(remote) => Operation::Write(at(remote)),
        Verb::WriteWithImmediate(remote, data) => {
            Operation::WriteWithImm(at(remote), u32::from_be(data))
        }
        Verb::Read(remote) => Operation::Read(at(remote)),
        Verb::CompareSwap {
            remote,
            compare,
            swap,
        } => Operation::CompareSwap {
            remote: at(remote),
            compare,
            swap,
        },
        Verb::FetchAdd(remote, addend) => Operation::FetchAdd(at(remote), addend),
        Verb::Invalidate(key) => Operation::LocalInvalidate(key),
        Verb::Register {
            key,
            iova,
            length,
            access,
        } => Operation::FastRegister(FastRegister {
            key,
            iova,
            length,
            access: Access(access),
        }),
    }
}
