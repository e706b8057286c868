// SPDX-License-Identifier: GPL-2.0

//! A process's context, and the rings and device memory that it may map.

use super::Device;
use kernel::{
    mm::virt::VmaNew,
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{Arc, Mutex},
};
use softib_abi::{
    command::{device_memory_offset, ResizeStep, RingResponse},
    Geometry, Ring,
};
use softib_os::pages::{Exposure, SharedPages};
use softib_rdma::user;

/// The process that called a verb.
pub(super) type Caller<'a> = user::Caller<'a, Device>;

/// An offset only names its pages, so each ring uses up one page of offsets whatever its size.
struct Offers {
    by_offset: RBTree<u64, Exposure>,
    next_ring: u64,
    closed: bool,
}

pub(crate) struct Context(Arc<Mutex<Offers>>);

impl user::Operations<Device> for Context {
    fn create(_: &Device) -> Result<Self> {
        let offers = Offers {
            by_offset: RBTree::new(),
            next_ring: 0,
            closed: false,
        };
        Ok(Self(Arc::pin_init(new_mutex!(offers), GFP_KERNEL_ACCOUNT)?))
    }

    fn mmap(&self, offset: u64, vma: &VmaNew) -> Result {
        let mut offers = self.0.lock();
        offers.by_offset.get_mut(&offset).ok_or(EINVAL)?.map(vma)
    }

    fn close(&self) {
        self.0.lock().closed = true;
    }
}

impl Context {
    /// Lets the process map `pages` at `offset`, until the result is dropped.
    pub(super) fn offer(&self, offset: u64, pages: &SharedPages) -> Result<Offer> {
        let node = RBTreeNode::new(offset, Exposure::new(pages.clone()), GFP_KERNEL_ACCOUNT)?;
        self.0.lock().by_offset.insert(node);
        Ok(Offer {
            offers: self.0.clone(),
            offset,
        })
    }

    fn next_ring_offset(&self) -> Result<u64> {
        let mut offers = self.0.lock();
        let offset = offers.next_ring;
        if offset >= device_memory_offset(0) {
            return Err(ENOMEM);
        }
        offers.next_ring += PAGE_SIZE as u64;
        Ok(offset)
    }
}

/// Pages that a process may map. Their charge ends with the object, and so must its mappings.
pub(super) struct Offer {
    offers: Arc<Mutex<Offers>>,
    offset: u64,
}

impl Drop for Offer {
    fn drop(&mut self) {
        let mut offers = self.offers.lock();
        let (exposure, closed) = (offers.by_offset.remove(&self.offset), offers.closed);
        drop(offers);
        // A process whose device has gone is still polling, and must not get SIGBUS for that.
        if let Some(exposure) = exposure.filter(|_| !closed) {
            exposure.revoke();
        }
    }
}

/// A new ring: in the kernel's memory, or else charged and offered to the caller.
pub(super) struct NewRing {
    pages: SharedPages,
    geometry: Geometry,
    pub(super) offer: Option<Offer>,
}

impl NewRing {
    /// `geometry` is `None` for sizes past the limits.
    pub(super) fn new(geometry: Option<Geometry>, caller: Option<&Caller<'_>>) -> Result<Self> {
        let geometry = geometry.ok_or(EINVAL)?;
        let Some(context) = caller.map(Caller::context) else {
            return Ok(Self {
                pages: SharedPages::new(geometry.bytes())?,
                geometry,
                offer: None,
            });
        };
        let pages = SharedPages::charged(geometry.bytes())?;
        let offer = context.offer(context.next_ring_offset()?, &pages)?;
        Ok(Self {
            pages,
            geometry,
            offer: Some(offer),
        })
    }

    pub(super) fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// The ring, for one of its two ends.
    pub(super) fn end(&self) -> Result<Ring<SharedPages>> {
        Ring::new(self.pages.clone(), self.geometry).map_err(|_| ENOMEM)
    }

    /// What the process needs to map the ring.
    pub(super) fn response(&self) -> RingResponse {
        RingResponse::new(
            self.offer.as_ref().map_or(0, |offer| offer.offset),
            self.geometry,
        )
    }

    /// A new ring that is all there is to say in the caller's response.
    pub(super) fn announced(
        geometry: Option<Geometry>,
        caller: Option<&Caller<'_>>,
    ) -> Result<Self> {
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
        migrate: impl FnOnce(Ring<SharedPages>) -> Result,
    ) -> Result<bool> {
        let step = ResizeStep::from_raw(caller.request()?).ok_or(EINVAL)?;
        let prepared = self.prepared.take();
        match step {
            ResizeStep::Prepare => {
                self.prepared = Some(NewRing::announced(geometry, Some(caller))?)
            }
            ResizeStep::Commit => {
                let ring = prepared.filter(|ring| Some(ring.geometry) == geometry);
                let ring = ring.ok_or(EINVAL)?;
                migrate(ring.end()?)?;
                self.current = ring;
            }
            ResizeStep::Abandon => {}
        }
        Ok(step == ResizeStep::Commit)
    }
}
