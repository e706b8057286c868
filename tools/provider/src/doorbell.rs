// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A context's doorbell: when to ring it, and by which system call.

use crate::errno::{Errno, Result, ENOMEM};
use crate::lock;
use crate::sys::{self, Mapping, Uverbs};
use softib_abi::command::DEFERRED_DOORBELLS_OFFSET;
use softib_abi::{DeferredDoorbells, PollHint, DOORBELL_PAGE_BYTES};
use softib_sched::{Batch, Share};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::Mutex;

/// Neither a uverbs handle nor a count of forks.
const NONE: u32 = u32::MAX;

/// The atomics here are hints, so races on them are harmless: if a deferred doorbell is never
/// rung, the driver finds it when its window closes.
pub(crate) struct Doorbell {
    uverbs: Uverbs,
    poll_hint: PollHint<Mapping>,
    deferred: DeferredDoorbells<Mapping>,
    /// [`sys::forks`] in the process that may use `write`, if any may.
    writer: AtomicU32,
    /// Changes whenever the client shows that it waits for a CQ.
    waits: AtomicU64,
    /// A thread that finds it in use rings at once.
    batch: Mutex<Batch>,
    /// Whether a doorbell has been put off.
    owed: AtomicBool,
    /// The handle of the QP with which to ring when there is nothing to post.
    handle: AtomicU32,
    /// Held meanwhile. The kernel refuses to destroy a QP while its doorbell rings.
    borrowing: Mutex<()>,
}

impl Doorbell {
    /// For a context that the kernel has made.
    pub(crate) fn new(uverbs: Uverbs, imported: bool) -> Result<Self> {
        Ok(Self {
            uverbs,
            poll_hint: uverbs.map_poll_hint()?,
            deferred: DeferredDoorbells(
                uverbs.map(DEFERRED_DOORBELLS_OFFSET, DOORBELL_PAGE_BYTES)?,
            ),
            writer: AtomicU32::new(if imported { NONE } else { sys::forks() }),
            waits: AtomicU64::new(0),
            batch: Mutex::default(),
            owed: AtomicBool::new(false),
            handle: AtomicU32::new(NONE),
            borrowing: Mutex::new(()),
        })
    }

    pub(crate) fn uverbs(&self) -> Uverbs {
        self.uverbs
    }

    #[inline]
    pub(crate) fn waits(&self) -> u64 {
        self.waits.load(Relaxed)
    }

    #[inline]
    pub(crate) fn note_wait(&self) {
        self.waits.store(self.waits().wrapping_add(1), Relaxed);
    }

    /// Rings for a post to the QP with this handle and number, or puts that off for a batch.
    #[inline(always)]
    pub(crate) fn announce(&self, qp_handle: u32, qpn: u32, share: &mut Share) {
        self.adopt(qp_handle);
        let decision = match self.batch.try_lock() {
            Ok(mut batch) => {
                batch.doorbell(share, self.deferred.window(), self.deferred.late_window())
            }
            Err(_) => softib_sched::Doorbell::Ring,
        };
        if decision == softib_sched::Doorbell::Defer && self.deferred.defer(qpn) {
            return self.owed.store(true, Relaxed);
        }
        self.deferred
            .want_window(decision != softib_sched::Doorbell::Ring);
        self.ring(qp_handle);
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

    /// Rings the doorbell if one has been put off.
    pub(crate) fn ring_owed(&self) {
        if self.owed.load(Relaxed) {
            self.ring_borrowed();
        }
    }

    /// After an empty poll: rings if one has been put off, or if the HCA could use this CPU. Returns
    /// whether it did.
    #[inline]
    pub(crate) fn lend_cpu(&self) -> bool {
        (self.owed.load(Relaxed) || self.poll_hint.is_set()) && self.ring_borrowed()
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
        // Any doorbell of the context stands for those that were put off.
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
                Err(ENOMEM) => std::thread::yield_now(),
                _ => return,
            }
        }
    }
}
