// SPDX-License-Identifier: GPL-2.0

//! Writing kernel consumers' work requests into rings, as the provider does for processes.

use super::{ah::to_vector, cq::Admission, Device};
use kernel::{new_spinlock_irq, prelude::*, sync::SpinLockIrq};
use softib_abi::{
    Access, Destination, FastRegister, Operation, PostError, RecvProducer, Remote, Ring, SendFlags,
    SendProducer, Sge, Transport,
};
use softib_os::pages::SharedPages;
use softib_rdma::request::{self, Receives, Sends};

/// The outcome of posting a chain. Requests before a bad one stand, and may need the doorbell.
pub(super) struct Posted {
    pub(super) result: Result,
    pub(super) needs_doorbell: bool,
}

/// A kernel consumer's end of a send queue.
pub(super) struct SendQueue {
    ring: Pin<KBox<SpinLockIrq<SendProducer<SharedPages>>>>,
    cq: Admission,
}

impl SendQueue {
    pub(super) fn new(
        ring: Ring<SharedPages>,
        transport: Transport,
        cq: Admission,
    ) -> Result<Self> {
        let ring = KBox::pin_init(
            new_spinlock_irq!(SendProducer::new(ring, transport)),
            GFP_KERNEL,
        )?;
        Ok(Self { ring, cq })
    }

    pub(super) fn post(&self, requests: &mut Sends<'_, Device>) -> Posted {
        let mut ring = self.ring.lock();
        let result =
            requests.try_for_each(|request| self.stage(&mut ring, &request?).map_err(errno));
        Posted {
            result,
            needs_doorbell: ring.commit(),
        }
    }

    fn stage(
        &self,
        ring: &mut SendProducer<SharedPages>,
        request: &request::Send<'_>,
    ) -> Result<(), PostError> {
        let operation = operation(request.operation);
        ring.begin(request.id, SendFlags(request.flags), &operation, || {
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
            .and_then(|()| ring.set_sges(sges(request.sges)))
            .inspect_err(|_| ring.cancel())
    }

    /// Forgets the requests and completions of QP `qpn`, which is in Reset or gone.
    pub(super) fn clear(&self, qpn: u32) {
        self.ring.lock().reset();
        self.cq.void(qpn);
    }
}

/// A kernel consumer's end of a receive queue.
pub(super) struct ReceiveQueue(Pin<KBox<SpinLockIrq<RecvProducer<SharedPages>>>>);

impl ReceiveQueue {
    pub(super) fn new(ring: Ring<SharedPages>) -> Result<Self> {
        Ok(Self(KBox::pin_init(
            new_spinlock_irq!(RecvProducer::new(ring)),
            GFP_KERNEL,
        )?))
    }

    /// `cq` is where the requests complete, or `None` for a shared queue.
    pub(super) fn post(&self, requests: &mut Receives<'_>, cq: Option<&Admission>) -> Posted {
        let mut ring = self.0.lock();
        let result = requests.try_for_each(|request| {
            let request = request?;
            match cq {
                Some(cq) => ring.push(request.id, sges(request.sges), || cq.polled()),
                None => ring.push_shared(request.id, sges(request.sges)),
            }
            .map_err(errno)
        });
        Posted {
            result,
            needs_doorbell: ring.commit(),
        }
    }

    /// Forgets the requests of a QP that is in Reset.
    pub(super) fn clear(&self) {
        self.0.lock().reset();
    }
}

fn errno(error: PostError) -> Error {
    match error {
        PostError::Full => ENOMEM,
        PostError::State | PostError::TooLarge | PostError::Operation => EINVAL,
    }
}

fn sges(sges: &[request::Sge]) -> impl ExactSizeIterator<Item = Sge> + '_ {
    sges.iter().map(|sge| Sge {
        addr: sge.addr,
        length: sge.length,
        lkey: sge.lkey,
    })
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
