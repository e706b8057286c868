// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Shared receive queues, plain and XRC.

use crate::error::{at_most, require};
use crate::keys::Holder;
use crate::{Adapter, CqId, Error, Owner, Pd, Platform, SrqEvent, SrqObserver, Xrcd};
use softib_abi::{Corrupt, RecvConsumer, RecvEntry, Ring};
use softib_wire::Srqn;

/// Names an SRQ of an adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SrqId(pub(crate) u32);

impl SrqId {
    /// The number by which XRC requests name the SRQ.
    pub fn number(self) -> Srqn {
        Srqn::new(self.0)
    }
}

/// What an SRQ is made of.
pub struct SrqInit<P: Platform> {
    /// Who writes the ring.
    pub owner: Owner,
    /// The domain of the keys in its requests, and in XRC requests that name it.
    pub pd: Pd,
    /// A new receive ring.
    pub ring: Ring<P::Ring>,
    /// The domain and the CQ of an XRC SRQ.
    pub xrc: Option<(Xrcd, CqId)>,
    /// Who hears of its events.
    pub observer: P::SrqObserver,
}

pub(crate) struct Srq<P: Platform> {
    pub(crate) holder: Holder,
    pub(crate) xrc: Option<(Xrcd, CqId)>,
    ring: RecvConsumer<P::Ring>,
    observer: P::SrqObserver,
    limit: u32,
    corrupt: bool,
}

impl<P: Platform> Srq<P> {
    pub(crate) fn max_sge(&self) -> u32 {
        self.ring.geometry().max_sge()
    }

    /// Takes the oldest request, and returns what `copy` made of it.
    #[inline]
    pub(crate) fn take<T>(
        &mut self,
        copy: impl FnOnce(RecvEntry<'_>) -> T,
    ) -> Result<Option<T>, Corrupt> {
        if self.corrupt {
            return Err(Corrupt);
        }
        let Ok(front) = self.ring.front() else {
            self.corrupt = true;
            self.observer.event(SrqEvent::Error);
            return Err(Corrupt);
        };
        let Some(taken) = front.map(copy) else {
            return Ok(None);
        };
        self.ring.release();
        if self.limit != 0 && self.ring.pending().is_ok_and(|left| left < self.limit) {
            self.limit = 0;
            self.observer.event(SrqEvent::LimitReached);
        }
        Ok(Some(taken))
    }
}

impl<P: Platform> Adapter<P> {
    /// Makes an SRQ, with its limit disarmed.
    pub fn create_srq(&mut self, init: SrqInit<P>) -> Result<SrqId, Error> {
        let SrqInit {
            owner,
            pd,
            ring,
            xrc,
            observer,
        } = init;
        if let Some((_, cq)) = xrc {
            self.shared.check_cq(cq)?;
        }
        let (holder, ring) = (Holder { pd, owner }, RecvConsumer::new(ring));
        require(ring.geometry().depth() != 0, "an SRQ must hold a request")?;
        let srq = Srq {
            holder,
            xrc,
            ring,
            observer,
            limit: 0,
            corrupt: false,
        };
        self.shared.srqs.insert(|_| srq).map(SrqId)
    }

    /// Moves an SRQ's requests to a new ring, sets its limit, or does both. Returns the old ring.
    pub fn modify_srq(
        &mut self,
        id: SrqId,
        ring: Option<Ring<P::Ring>>,
        limit: Option<u32>,
    ) -> Result<Option<Ring<P::Ring>>, Error> {
        let srq = self.shared.srqs.get_mut(id.0).ok_or(Error::NotFound)?;
        let geometry = ring.as_ref().map_or(srq.ring.geometry(), Ring::geometry);
        require(geometry.depth() != 0, "an SRQ must hold a request")?;
        require(
            geometry.max_sge() == srq.max_sge(),
            "an SRQ's max_sge cannot change",
        )?;
        let limit = at_most("srq_limit", limit.unwrap_or(srq.limit), geometry.depth())?;
        let old = ring.map(|ring| srq.ring.resize(ring)).transpose();
        let old = old.map_err(|_| Error::Invalid("an SRQ must keep room for its requests"))?;
        srq.limit = limit;
        Ok(old)
    }

    /// An SRQ's limit, which is zero unless it is armed.
    pub fn srq_limit(&self, id: SrqId) -> Result<u32, Error> {
        Ok(self.shared.srqs.get(id.0).ok_or(Error::NotFound)?.limit)
    }

    /// Removes an SRQ. Its ring and observer go when the caller drops the result.
    pub fn destroy_srq(&mut self, id: SrqId) -> Option<impl Sized> {
        self.shared.srqs.remove(id.0)
    }
}
