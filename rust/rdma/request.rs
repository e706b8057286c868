// SPDX-License-Identifier: GPL-2.0

//! The work requests that kernel consumers post.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::prelude::*;
//! use softib_rdma::{request::Receives, Refusal, Verdict};
//!
//! fn post(tags: &mut KVec<u64>, requests: &mut Receives<'_>) -> Verdict {
//!     requests.try_for_each(|request| {
//!         let pushed = tags.push_within_capacity(request.tag);
//!         pushed.map_err(|_| Refusal::new(ENOMEM, "the ring is full"))
//!     })
//! }
//! ```

mod chain;
mod operation;

pub use chain::{Receives, Sends};
pub use operation::{Operation, Remote};

use crate::{ah::Address, bindings::ib_sge, work_queue, Refusal, Verdict};
use core::{iter::Enumerate, slice};
use kernel::prelude::*;

/// A scatter or gather element.
#[repr(transparent)]
pub struct Sge(ib_sge);

impl Sge {
    #[cfg(CONFIG_RDMA_SOFTIB_KUNIT_TEST)]
    pub(crate) fn new(addr: u64, length: u32, lkey: u32) -> Self {
        Self(ib_sge { addr, length, lkey })
    }

    /// # Safety
    ///
    /// If `count` is positive, `list` must point to that many elements, which do not change for `'a`.
    pub(crate) unsafe fn list<'a>(list: *const ib_sge, count: c_int) -> Verdict<&'a [Self]> {
        match usize::try_from(count) {
            Err(_) => Err(Refusal::invalid("num_sge is negative")),
            Ok(0) => Ok(&[]),
            // SAFETY: The list has `count` elements, and `Self` is a transparent `ib_sge`.
            Ok(count) => Ok(unsafe { slice::from_raw_parts(list.cast(), count) }),
        }
    }

    /// The address of its first byte, under its key.
    pub fn address(&self) -> u64 {
        self.0.addr
    }

    /// Its length.
    pub fn length(&self) -> u32 {
        self.0.length
    }

    /// Its local key.
    pub fn lkey(&self) -> u32 {
        self.0.lkey
    }
}

/// One buffer of a request.
pub enum Buffer<'a> {
    /// It lies in one of the driver's regions.
    Registered(&'a Sge),
    /// It is the kernel's own memory.
    Kernel {
        /// Where it is among its queue's [buffers](work_queue::WorkQueue::buffers).
        offset: u64,
        /// Its length.
        length: u32,
    },
}

/// The buffers of a request, in order.
#[derive(Clone)]
pub struct Buffers<'a> {
    sges: Enumerate<slice::Iter<'a, Sge>>,
    slot: u32,
    kernel_key: u32,
}

impl<'a> Iterator for Buffers<'a> {
    type Item = Buffer<'a>;

    #[inline]
    fn next(&mut self) -> Option<Buffer<'a>> {
        let (index, sge) = self.sges.next()?;
        Some(match sge.lkey() == self.kernel_key {
            true => Buffer::Kernel {
                offset: work_queue::offset_of(self.slot, index),
                length: sge.length(),
            },
            false => Buffer::Registered(sge),
        })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.sges.size_hint()
    }
}

impl ExactSizeIterator for Buffers<'_> {}

/// Set in the tag of a receive. The rest of a tag is a slot of the request's queue.
pub(crate) const RECEIVE_TAG: u64 = 1 << u32::BITS;

/// A request for a receive queue.
pub struct Receive<'a> {
    /// Names it in its [completion](crate::cq::Completion::tag).
    pub tag: u64,
    /// Where the message goes.
    pub buffers: Buffers<'a>,
}

/// A request for a send queue.
pub struct Send<'a> {
    /// Names it in its [completion](crate::cq::Completion::tag).
    pub tag: u64,
    /// Any of `IB_SEND_FENCE`, `IB_SEND_SIGNALED` and `IB_SEND_SOLICITED`.
    pub flags: u8,
    /// What to do.
    pub operation: Operation,
    /// Where to, on a datagram queue pair.
    pub destination: Option<Destination<'a>>,
    /// The local memory.
    pub buffers: Buffers<'a>,
}

/// The receiver of a datagram.
pub struct Destination<'a> {
    /// Its port.
    pub address: &'a Address,
    /// Its queue pair.
    pub qpn: u32,
    /// Its Q_Key.
    pub qkey: u32,
    /// The P_Key to send with, on QP1.
    pub pkey_index: u16,
}
