// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Completion queues.

use crate::{adapter::Shared, Adapter, CqObserver, Error, Platform};
use softib_abi::{CqProducer, Overrun, Ring};

/// Names a CQ of an adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CqId(pub(crate) u32);

pub(crate) struct Cq<P: Platform> {
    ring: CqProducer<P::Ring>,
    observer: P::CqObserver,
    overrun: bool,
}

impl<P: Platform> Shared<P> {
    /// Lets `push` add a completion to a CQ that still works, and raises the event that follows.
    #[inline]
    pub(crate) fn complete(
        &mut self,
        id: CqId,
        push: impl FnOnce(&mut CqProducer<P::Ring>) -> Result<bool, Overrun>,
    ) -> Result<(), Overrun> {
        let cq = self
            .cqs
            .get_mut(id.0)
            .filter(|cq| !cq.overrun)
            .ok_or(Overrun)?;
        self.completions = self.completions.wrapping_add(1);
        match push(&mut cq.ring) {
            Ok(false) => {}
            Ok(true) => cq.observer.completed(),
            Err(Overrun) => {
                cq.overrun = true;
                cq.observer.overrun();
                return Err(Overrun);
            }
        }
        Ok(())
    }

    pub(crate) fn check_cq(&self, id: CqId) -> Result<(), Error> {
        self.cqs.get(id.0).map(drop).ok_or(Error::NotFound)
    }
}

impl<P: Platform> Adapter<P> {
    /// How many completions all CQs have been given.
    #[inline]
    pub fn completions(&self) -> u64 {
        self.shared.completions
    }

    /// Makes a CQ on a new ring.
    pub fn create_cq(
        &mut self,
        ring: Ring<P::Ring>,
        observer: P::CqObserver,
    ) -> Result<CqId, Error> {
        let ring = CqProducer::new(ring);
        self.shared
            .cqs
            .insert(|_| Cq {
                ring,
                observer,
                overrun: false,
            })
            .map(CqId)
    }

    /// Moves a CQ's completions to a new ring, and returns the old one.
    pub fn resize_cq(&mut self, id: CqId, ring: Ring<P::Ring>) -> Result<Ring<P::Ring>, Error> {
        let cq = self.shared.cqs.get_mut(id.0).ok_or(Error::NotFound)?;
        cq.ring
            .resize(ring)
            .map_err(|_| Error::Invalid("a CQ must keep room for its completions"))
    }

    /// Removes a CQ. Its ring and observer go when the caller drops the result.
    pub fn destroy_cq(&mut self, id: CqId) -> Option<impl Sized> {
        self.shared.cqs.remove(id.0)
    }
}
