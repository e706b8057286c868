// SPDX-License-Identifier: GPL-2.0

//! What a kernel consumer's queue pair has that a process's does not.

use crate::{
    bindings::ib_cq,
    event::QpHandle,
    request::RECEIVE_TAG,
    work_queue::{Posted, WorkQueue},
};

/// A kernel consumer's queue pair, with which the driver [completes](crate::cq::Completions::push)
/// its requests.
#[derive(Clone)]
pub struct KernelQp {
    pub(crate) handle: QpHandle,
    pub(super) send: Side,
    /// Its own queue or its SRQ's, unless it is an XRC initiator.
    pub(super) receive: Option<Side>,
}

#[derive(Clone)]
pub(super) struct Side {
    pub(super) queue: WorkQueue,
    /// The address of the CQ whose consumer expects this queue's ids.
    pub(super) cq: usize,
}

impl KernelQp {
    /// Its send queue.
    pub fn send_queue(&self) -> &WorkQueue {
        &self.send.queue
    }

    /// The queue from which it takes receives.
    pub fn receive_queue(&self) -> Option<&WorkQueue> {
        self.receive.as_ref().map(|side| &side.queue)
    }

    /// Ends a request whose completion the consumer will never poll, which frees its place in an SRQ.
    pub fn discard(&self, tag: u64) {
        if let Some(side) = self.side(tag) {
            side.queue.complete(tag as u32);
        }
    }

    /// Ends the request `tag`, if it is outstanding and completes on `cq`.
    #[inline]
    pub(crate) fn complete(&self, tag: u64, cq: *mut ib_cq) -> Option<Posted> {
        let side = self.side(tag).filter(|side| side.cq == cq.addr())?;
        side.queue.complete(tag as u32)
    }

    #[inline]
    fn side(&self, tag: u64) -> Option<&Side> {
        match tag & RECEIVE_TAG {
            0 => Some(&self.send),
            _ => self.receive.as_ref(),
        }
    }
}
