// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A context's doorbell: when to ring it, and by which system call.

use crate::errno::{Errno, ENOMEM};
use crate::lock;
use crate::sys::{self, Uverbs};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::Mutex;

/// Neither a uverbs handle nor a count of forks.
const NONE: u32 = u32::MAX;

/// The words here are hints, so races on them are harmless: a deferred
/// doorbell that is lost only leaves a lingering engine to come by itself.
pub(crate) struct Doorbell {
    uverbs: Uverbs,
    /// [`sys::forks`] in the process that may use `write`, if any may.
    writer: AtomicU32,
    /// Changes with every poll that ends a stream of posts.
    polls: AtomicU64,
    /// Whether to ring after an empty poll: a doorbell was put off, or the engine is busy with a
    /// stream and could use this CPU.
    owed: AtomicBool,
    /// The handle of the QP on which to do so.
    handle: AtomicU32,
    /// Held meanwhile. The kernel refuses to destroy a QP while its doorbell rings.
    borrowing: Mutex<()>,
}

impl Doorbell {
    pub(crate) fn new(uverbs: Uverbs, imported: bool) -> Self {
        Self {
            uverbs,
            writer: AtomicU32::new(if imported { NONE } else { sys::forks() }),
            polls: AtomicU64::new(0),
            owed: AtomicBool::new(false),
            handle: AtomicU32::new(NONE),
            borrowing: Mutex::new(()),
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
            softib_abi::Doorbell::Ring => {
                self.adopt(qp_handle);
                self.ring(qp_handle);
            }
            softib_abi::Doorbell::Deferred => {
                self.adopt(qp_handle);
                self.owe();
            }
        }
    }

    /// Rings from now on with this QP, which the caller is using.
    #[inline]
    pub(crate) fn adopt(&self, qp_handle: u32) {
        self.handle.store(qp_handle, Relaxed);
    }

    /// Stops ringing with a QP that is about to be destroyed.
    pub(crate) fn disown(&self, qp_handle: u32) {
        self.ring_owed();
        let _ = self
            .handle
            .compare_exchange(qp_handle, NONE, Relaxed, Relaxed);
        drop(lock(&self.borrowing));
    }

    /// Makes the next empty poll ring.
    #[inline]
    pub(crate) fn owe(&self) {
        self.owed.store(true, Relaxed);
    }

    /// Rings the doorbell if that is owed, and says whether it did.
    #[inline]
    pub(crate) fn ring_owed(&self) -> bool {
        self.owed.load(Relaxed) && self.handle.load(Relaxed) != NONE && self.ring_borrowed()
    }

    fn ring_borrowed(&self) -> bool {
        let Ok(_borrowing) = self.borrowing.try_lock() else {
            return false;
        };
        let qp_handle = self.handle.load(Relaxed);
        if qp_handle != NONE {
            self.ring(qp_handle);
        }
        qp_handle != NONE
    }

    /// The requests are posted whatever happens here, so there is no error to
    /// return: one that lasts means that the device or the QP is gone.
    pub(crate) fn ring(&self, qp_handle: u32) {
        // Any doorbell brings the engine to every ring that it lingers on.
        self.owed.store(false, Relaxed);
        loop {
            let result = if self.writer.load(Relaxed) == sys::forks() {
                self.uverbs.write_doorbell(qp_handle)
            } else {
                self.uverbs.ioctl_doorbell(qp_handle)
            };
            match result {
                // The process has changed its credentials.
                Err(Errno(libc::EACCES)) if self.writer.swap(NONE, Relaxed) != NONE => {}
                Err(Errno(libc::EAGAIN)) => return self.owe(),
                Err(ENOMEM) => std::thread::yield_now(),
                _ => return,
            }
        }
    }
}
