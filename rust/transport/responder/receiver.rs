// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Where a responder's receives come from, and the one that it is filling.

use super::Declined;
use crate::error::require;
use crate::{adapter::Shared, keys::Holder, qp::Context};
use crate::{CqId, Error, Failure, Pd, Platform, QpEvent, Receives, Refusal, SrqId, Xrcd};
use softib_abi::limits::MAX_SGE;
use softib_abi::{Completion, Corrupt, QpState, RecvConsumer, RecvEntry, Sge, WcOpcode, WcStatus};
use softib_wire::{Packet, Xrceth};

enum Source<P: Platform> {
    Own {
        ring: RecvConsumer<P::Ring>,
        holder: Holder,
        cq: CqId,
    },
    /// R_Keys belong to the QP's domain, `pd`, and the L_Keys of receives to the SRQ's.
    Shared { srq: SrqId, pd: Pd, cq: CqId },
    /// The SRQ is the one that the latest packet named.
    Xrc { xrcd: Xrcd, srq: Option<SrqId> },
}

/// A receive that has been copied from its ring. It outlives a message that fails to arrive whole.
#[derive(Clone, Copy)]
struct Taken {
    wr_id: u64,
    /// How many SGEs it has, and their total length.
    buffers: Result<(u32, u32), Corrupt>,
    holder: Holder,
    cq: CqId,
}

impl Taken {
    #[inline]
    fn copy(entry: RecvEntry<'_>, sges: &mut [Sge], holder: Holder, cq: CqId) -> Self {
        let buffers = entry.sge_count.and_then(|count| {
            let mut length = 0u32;
            for (index, sge) in (0..count).zip(sges.get_mut(..count as usize).ok_or(Corrupt)?) {
                *sge = entry.sge(index).ok_or(Corrupt)?;
                length = length.saturating_add(sge.length);
            }
            Ok((count, length))
        });
        Self {
            wr_id: entry.wr_id,
            buffers,
            holder,
            cq,
        }
    }
}

pub(crate) struct Receiver<P: Platform> {
    source: Source<P>,
    taken: Option<Taken>,
    sges: P::Array<Sge>,
}

impl<P: Platform> Receiver<P> {
    pub(crate) fn new(
        shared: &Shared<P>,
        holder: Holder,
        receives: Receives<P>,
    ) -> Result<Self, Error> {
        let (Receives::Own(_, cq) | Receives::Shared(_, cq)) = receives;
        shared.check_cq(cq)?;
        match receives {
            Receives::Own(ring, _) => {
                let max_sge = ring.geometry().max_sge();
                Self::with(
                    Source::Own {
                        ring: RecvConsumer::new(ring),
                        holder,
                        cq,
                    },
                    max_sge,
                )
            }
            Receives::Shared(srq, _) => {
                let queue = shared.srqs.get(srq.0).ok_or(Error::NotFound)?;
                require(queue.xrc.is_none(), "an XRC SRQ serves only XRC targets")?;
                Self::with(
                    Source::Shared {
                        srq,
                        pd: holder.pd,
                        cq,
                    },
                    queue.max_sge(),
                )
            }
        }
    }

    pub(crate) fn for_xrc(xrcd: Xrcd) -> Result<Self, Error> {
        Self::with(Source::Xrc { xrcd, srq: None }, MAX_SGE)
    }

    fn with(source: Source<P>, max_sge: u32) -> Result<Self, Error> {
        Ok(Self {
            source,
            taken: None,
            sges: P::array(max_sge as usize, Sge::default)?,
        })
    }

    pub(crate) fn is_shared(&self) -> bool {
        !matches!(self.source, Source::Own { .. })
    }

    pub(crate) fn publish_state(&mut self, state: QpState) {
        if state == QpState::Reset {
            self.taken = None;
        }
        if let Source::Own { ring, .. } = &mut self.source {
            ring.set_state(state);
        }
    }

    /// Finds the SRQ that an XRC packet names. Returns the domain of the packet's keys.
    #[inline(always)]
    pub(super) fn select(
        &mut self,
        shared: &Shared<P>,
        packet: &Packet<'_>,
    ) -> Result<Pd, Refusal> {
        match &mut self.source {
            Source::Own {
                holder: Holder { pd, .. },
                ..
            }
            | Source::Shared { pd, .. } => Ok(*pd),
            Source::Xrc {
                xrcd,
                srq: selected,
            } => {
                let id = SrqId(packet.get::<Xrceth>().ok_or(Refusal::NoSrq)?.0.get());
                let continues = self.taken.is_some() || !packet.layout.position.starts();
                let srq = shared.srqs.get(id.0).filter(|srq| {
                    srq.xrc.is_some_and(|(domain, _)| domain == *xrcd)
                        && (!continues || *selected == Some(id))
                });
                let pd = srq.ok_or(Refusal::NoSrq)?.holder.pd;
                *selected = Some(id);
                Ok(pd)
            }
        }
    }

    /// Takes a receive, unless one is in use, and returns how many bytes it holds.
    #[inline(always)]
    pub(super) fn take(&mut self, shared: &mut Shared<P>) -> Result<u32, Declined> {
        if self.taken.is_none() {
            self.taken = self.next(shared).map_err(|Corrupt| Refusal::CorruptRing)?;
        }
        let taken = self.taken.as_ref().ok_or(Declined::NoReceive)?;
        Ok(taken.buffers.map_err(|Corrupt| Refusal::CorruptRing)?.1)
    }

    #[inline]
    fn next(&mut self, shared: &mut Shared<P>) -> Result<Option<Taken>, Corrupt> {
        let (id, cq) = match &mut self.source {
            Source::Own { ring, holder, cq } => {
                return Ok(ring
                    .front()?
                    .map(|entry| Taken::copy(entry, &mut self.sges, *holder, *cq)));
            }
            Source::Shared { srq, cq, .. } => (*srq, Some(*cq)),
            Source::Xrc { srq, .. } => (srq.ok_or(Corrupt)?, None),
        };
        let srq = shared.srqs.get_mut(id.0).ok_or(Corrupt)?;
        let (holder, cq) = (srq.holder, cq.or(srq.xrc.map(|(_, cq)| cq)).ok_or(Corrupt)?);
        srq.take(|entry| Taken::copy(entry, &mut self.sges, holder, cq))
    }

    /// Stores `bytes` in the receive in use, from `offset`.
    #[inline(always)]
    pub(super) fn store(
        &self,
        shared: &Shared<P>,
        offset: u32,
        bytes: &[u8],
    ) -> Result<(), Declined> {
        let Some(Taken {
            buffers: Ok((count, _)),
            holder,
            ..
        }) = self.taken
        else {
            return Err(Declined::NoReceive);
        };
        let sges = self.sges.iter().take(count as usize).copied();
        shared
            .keys
            .scatter(holder, sges, offset, bytes)
            .map_err(|denied| Declined::new(denied, Refusal::BufferKey))
    }

    /// Whether there is a receive in use that can complete. An XRC SRQ may go in mid-message.
    pub(super) fn can_report(&self, shared: &Shared<P>) -> bool {
        self.taken.is_some()
            && match self.source {
                Source::Xrc { srq, .. } => srq.is_some_and(|srq| shared.srqs.get(srq.0).is_some()),
                _ => true,
            }
    }

    /// Completes the receive in use.
    #[inline(always)]
    pub(super) fn complete(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        completion: Completion,
    ) {
        let Some(Taken { wr_id, cq, .. }) = self.taken.take() else {
            return;
        };
        let completion = Completion {
            wr_id,
            ..completion
        };
        let pushed = shared.complete(cq, |cq| match &mut self.source {
            Source::Own { ring, .. } => ring.complete(cq, &completion),
            _ => cq.push(&completion),
        });
        if pushed.is_err() {
            context.fail(Failure::CqOverrun, Some(QpEvent::Fatal));
        }
    }

    /// Completes the receive in use, if there is one, with an error.
    pub(super) fn abandon(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        status: WcStatus,
    ) {
        if self.can_report(shared) {
            let completion = Completion {
                status,
                opcode: WcOpcode::Recv,
                ..context.completion(shared)
            };
            self.complete(context, shared, completion);
        }
        self.taken = None;
    }

    /// Flushes the receive in use, and all in the QP's own ring.
    pub(crate) fn flush(&mut self, context: &mut Context<P>, shared: &mut Shared<P>) {
        self.abandon(context, shared, WcStatus::Flushed);
        let Source::Own { ring, .. } = &mut self.source else {
            return;
        };
        for _ in 0..ring.pending().unwrap_or(0) {
            self.taken = self.next(shared).unwrap_or(None);
            self.abandon(context, shared, WcStatus::Flushed);
        }
    }
}
