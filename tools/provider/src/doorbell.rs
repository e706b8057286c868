// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A context's doorbell: when to ring it, and by which system call.

use crate::errno::{Errno, ENOMEM};
use crate::sys::{self, Uverbs};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Neither a uverbs handle nor a count of forks.
const NONE: u32 = u32::MAX;

/// The words here are hints, so races on them are harmless: a deferred
/// doorbell that is lost only leaves a lingering engine to come by itself.
pub(crate) struct Doorbell {
    uverbs: Uverbs,
    /// [`sys::forks`] in the process that may use `write`, if any may.
    writer: AtomicU32,
    /// Changes with every poll of one of the context's CQs.
    polls: AtomicU64,
    /// The handle of a QP whose doorbell was put off.
    deferred: AtomicU32,
}

impl Doorbell {
    pub(crate) fn new(uverbs: Uverbs, imported: bool) -> Self {
        Self {
            uverbs,
            writer: AtomicU32::new(if imported { NONE } else { sys::forks() }),
            polls: AtomicU64::new(0),
            deferred: AtomicU32::new(NONE),
        }
    }

    pub(crate) fn uverbs(&self) -> Uverbs {
        self.uverbs
    }

    #[inline]
    pub(crate) fn polls(&self) -> u64 {
        self.polls.load(Relaxed)
    }

    #[inline]
    pub(crate) fn note_poll(&self) {
        self.polls.store(self.polls().wrapping_add(1), Relaxed);
    }

    /// Does what a commit on this QP asked for.
    #[inline]
    pub(crate) fn settle(&self, qp_handle: u32, owed: softib_abi::Doorbell) {
        match owed {
            softib_abi::Doorbell::Needless => {}
            softib_abi::Doorbell::Ring => self.ring(qp_handle),
            softib_abi::Doorbell::Deferred => self.deferred.store(qp_handle, Relaxed),
        }
    }

    /// Rings the doorbell if it was put off, and says whether it was.
    #[inline]
    pub(crate) fn ring_deferred(&self) -> bool {
        let qp_handle = self.deferred.load(Relaxed);
        if qp_handle != NONE {
            self.ring(qp_handle);
        }
        qp_handle != NONE
    }

    /// The requests are posted whatever happens here, so there is no error to
    /// return: one that lasts means that the device or the QP is gone.
    pub(crate) fn ring(&self, qp_handle: u32) {
        // Any doorbell brings the engine to every ring that it lingers on.
        self.deferred.store(NONE, Relaxed);
        loop {
            let result = if self.writer.load(Relaxed) == sys::forks() {
                self.uverbs.write_doorbell(qp_handle)
            } else {
                self.uverbs.ioctl_doorbell(qp_handle)
            };
            match result {
                // The process has changed its credentials.
                Err(Errno(libc::EACCES)) if self.writer.swap(NONE, Relaxed) != NONE => {}
                Err(ENOMEM) => std::thread::yield_now(),
                _ => return,
            }
        }
    }
}
