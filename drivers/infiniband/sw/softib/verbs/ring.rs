// SPDX-License-Identifier: GPL-2.0

//! Making and resizing the rings of queues.

use super::context::{Caller, MmapEntry};
use kernel::prelude::*;
use softib_abi::{
    command::{ResizeStep, RingResponse},
    Geometry, Ring,
};
use softib_os::pages::SharedPages;
use softib_rdma::{Refusal, Verdict};

/// A new ring: in the kernel's memory, or else charged and offered to the caller.
pub(super) struct NewRing {
    pages: SharedPages,
    geometry: Geometry,
    pub(super) entry: Option<MmapEntry>,
}

impl NewRing {
    /// `geometry` is `None` for sizes past the limits.
    pub(super) fn new(geometry: Option<Geometry>, caller: Option<&Caller<'_>>) -> Verdict<Self> {
        let geometry = geometry.ok_or(Refusal::invalid(
            "the queue is empty, or its depth, SGEs or inline bytes are past the limits",
        ))?;
        let Some(context) = caller.map(Caller::context) else {
            return Ok(Self {
                pages: SharedPages::new(geometry.bytes())?,
                geometry,
                entry: None,
            });
        };
        let pages = SharedPages::charged(geometry.bytes())?;
        let entry = context.add_ring(&pages)?;
        Ok(Self {
            pages,
            geometry,
            entry: Some(entry),
        })
    }

    pub(super) fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// The ring, for one of its two ends.
    pub(super) fn end(&self) -> Verdict<Ring<SharedPages>> {
        Ring::new(self.pages.clone(), self.geometry).map_err(|_| ENOMEM.into())
    }

    /// What the process needs to map the ring.
    pub(super) fn response(&self) -> RingResponse {
        RingResponse::new(
            self.entry.as_ref().map_or(0, MmapEntry::offset),
            self.geometry,
        )
    }

    /// A new ring that is all there is to say in the caller's response.
    pub(super) fn announced(
        geometry: Option<Geometry>,
        caller: Option<&Caller<'_>>,
    ) -> Verdict<Self> {
        let ring = Self::new(geometry, caller)?;
        caller
            .map(|caller| caller.respond(&ring.response()))
            .transpose()?;
        Ok(ring)
    }
}

/// The ring of a CQ or an SRQ, and the replacement that its process is mapping.
pub(super) struct ResizableRing {
    current: NewRing,
    prepared: Option<NewRing>,
}

impl ResizableRing {
    pub(super) fn new(current: NewRing) -> Self {
        Self {
            current,
            prepared: None,
        }
    }

    pub(super) fn geometry(&self) -> Geometry {
        self.current.geometry
    }

    /// Takes the [`ResizeStep`] that the caller asks for, and returns whether the queue has moved.
    /// `migrate` moves the engine's end.
    pub(super) fn resize(
        &mut self,
        geometry: Option<Geometry>,
        caller: &Caller<'_>,
        migrate: impl FnOnce(Ring<SharedPages>) -> Verdict,
    ) -> Verdict<bool> {
        let step = ResizeStep::from_raw(caller.request()?)
            .ok_or(Refusal::invalid("no such step of a resize"))?;
        let prepared = self.prepared.take();
        match step {
            ResizeStep::Prepare => {
                self.prepared = Some(NewRing::announced(geometry, Some(caller))?)
            }
            ResizeStep::Commit => {
                let ring = prepared.filter(|ring| Some(ring.geometry) == geometry);
                let ring = ring.ok_or(Refusal::invalid("no ring of this depth is prepared"))?;
                migrate(ring.end()?)?;
                self.current = ring;
            }
            ResizeStep::Abandon => {}
        }
        Ok(step == ResizeStep::Commit)
    }
}
