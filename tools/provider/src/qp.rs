// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Send, receive and shared receive queues.

use crate::cq::Cq;
use crate::doorbell::Doorbell;
use crate::errno::{Errno, Result};
use crate::resize::resize;
use crate::sys::{Mapping, Uverbs};
use crate::{c, lock, translate};
use softib_abi::command::RingResponse;
use softib_abi::{Geometry, Operation, RecvProducer, Ring, SendProducer, Transport};
use softib_sched::Share;
use std::sync::{Arc, Mutex};

/// What each queue of a QP knows of it.
#[derive(Clone)]
pub(crate) struct Owner {
    pub(crate) doorbell: Arc<Doorbell>,
    pub(crate) handle: u32,
    pub(crate) qpn: u32,
}

/// A send queue. `ibv_post_send` and `ibv_wr_*` both stage requests here.
pub(crate) struct SendQueue {
    pub(crate) producer: SendProducer<Mapping>,
    pub(crate) transport: Transport,
    owner: Owner,
    cq: Arc<Cq>,
    share: Share,
    /// The first error of the `ibv_wr_*` batch under way.
    failure: Option<Errno>,
}

impl SendQueue {
    pub(crate) fn new(
        owner: Owner,
        cq: Arc<Cq>,
        transport: Transport,
        ring: &RingResponse,
    ) -> Result<Self> {
        let geometry = Geometry::send(ring.depth, ring.max_sge, ring.max_inline);
        let producer =
            SendProducer::new(owner.doorbell.uverbs().map_ring(ring, geometry)?, transport);
        Ok(Self {
            producer,
            transport,
            owner,
            cq,
            share: Share::new(ring.depth),
            failure: None,
        })
    }

    /// Stages a request, which the producer's `set_` methods then fill in.
    #[inline(always)]
    pub(crate) fn begin(&mut self, wr_id: u64, flags: u32, operation: &Operation) -> Result {
        let flags = translate::send_flags(flags)?;
        Ok(self
            .producer
            .begin(wr_id, flags, operation, || self.cq.position())?)
    }

    /// Posts the staged requests.
    #[inline(always)]
    pub(crate) fn commit(&mut self) {
        let Owner {
            doorbell,
            handle,
            qpn,
        } = &self.owner;
        self.share.note_post(doorbell.waits());
        if self.producer.commit() {
            doorbell.announce(*handle, *qpn, &mut self.share);
        }
    }

    /// Takes one step of a batch, unless an earlier one failed.
    #[inline(always)]
    pub(crate) fn step(&mut self, step: impl FnOnce(&mut Self) -> Result) {
        if self.failure.is_none() {
            self.failure = step(self).err();
        }
    }

    /// Posts the whole batch, or none of it.
    #[inline]
    pub(crate) fn complete_batch(&mut self) -> Result {
        if let Some(error) = self.failure {
            self.abort_batch();
            return Err(error);
        }
        self.commit();
        Ok(())
    }

    pub(crate) fn abort_batch(&mut self) {
        self.failure = None;
        self.producer.abort();
    }
}

fn map_recv(uverbs: Uverbs, ring: &RingResponse) -> Result<Ring<Mapping>> {
    uverbs.map_ring(ring, Geometry::recv(ring.depth, ring.max_sge))
}

/// The receive queue of a QP, or an SRQ.
pub(crate) struct RecvQueue {
    producer: Mutex<RecvProducer<Mapping>>,
    /// The QP and its receive CQ. An SRQ has neither.
    qp: Option<(Owner, Arc<Cq>)>,
}

impl RecvQueue {
    pub(crate) fn new(
        uverbs: Uverbs,
        ring: &RingResponse,
        qp: Option<(Owner, Arc<Cq>)>,
    ) -> Result<Self> {
        Ok(Self {
            producer: Mutex::new(RecvProducer::new(map_recv(uverbs, ring)?)),
            qp,
        })
    }

    /// Posts ids with their SGEs, up to the first request that fails.
    #[inline]
    pub(crate) fn post<'a>(
        &self,
        mut requests: impl Iterator<Item = Result<(u64, &'a [c::ibv_sge])>>,
    ) -> Result {
        let mut producer = lock(&self.producer);
        let result = requests.try_for_each(|request| {
            let (wr_id, sges) = request?;
            let sges = translate::sges(sges);
            Ok(match &self.qp {
                Some((_, cq)) => producer.push(wr_id, sges, || cq.position()),
                None => producer.push_shared(wr_id, sges),
            }?)
        });
        if let (true, Some((owner, _))) = (producer.commit(), &self.qp) {
            owner.doorbell.ring(owner.handle);
        }
        result
    }

    pub(crate) fn reset(&self) {
        lock(&self.producer).reset();
    }

    /// Modifies an SRQ, keeping posters out while the kernel moves its entries.
    /// Returns the new depth after a resize.
    pub(crate) fn modify(
        &self,
        uverbs: Uverbs,
        request: &c::ib_uverbs_modify_srq,
    ) -> Result<Option<u32>> {
        if request.attr_mask & c::IBV_SRQ_MAX_WR == 0 {
            return uverbs.modify_srq(request, None).map(|_| None);
        }
        let mut producer = lock(&self.producer);
        let command = |step| uverbs.modify_srq(request, Some(step));
        let ring = resize(command, |ring| map_recv(uverbs, ring))?;
        let depth = ring.geometry().depth();
        producer.remap(ring);
        Ok(Some(depth))
    }
}
