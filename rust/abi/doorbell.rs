// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The two pages through which a process and the driver agree on doorbells.

use crate::Memory;
use core::num::NonZeroU64;
use core::sync::atomic::{
    AtomicU64,
    Ordering::{Relaxed, SeqCst},
};

/// The size of each.
pub const DOORBELL_PAGE_BYTES: usize = 4096;

/// An HCA's page, which its processes can only read. Its first word says whether one that finds
/// its CQ empty should ring the doorbell.
pub struct PollHint<M>(pub M);

impl<M: Memory> PollHint<M> {
    /// Whether to ring.
    #[inline]
    pub fn is_set(&self) -> bool {
        self.0.first().is_some_and(|word| word.load(SeqCst) != 0)
    }

    /// Makes the hint say what `wanted` does, even if other threads are changing both.
    #[inline]
    pub fn follow(&self, wanted: impl Fn() -> bool) {
        let Some(word) = self.0.first() else {
            return;
        };
        loop {
            let wanted = wanted().into();
            if word.load(SeqCst) == wanted {
                return;
            }
            word.store(wanted, SeqCst);
        }
    }
}

/// The words of a context's page. Each writer has a cache line of its own.
const WINDOW: usize = 0;
const LATE_WINDOW: usize = 1;
const WINDOW_WANTED: usize = 8;
/// A bit for each of the slots that follow, set while it holds the number of a QP.
const OCCUPIED: usize = 9;
const FIRST_SLOT: usize = 16;

/// A context's page: the QPs whose doorbells its process has put off, and whether it may do so.
///
/// Any thread that has the context may use it, a forked child's too. Rubbish here only makes the
/// engine look at send rings needlessly.
pub struct DeferredDoorbells<M>(pub M);

impl<M: Memory> DeferredDoorbells<M> {
    #[inline]
    fn load(&self, word: usize) -> u64 {
        self.0.get(word).map_or(0, |word| word.load(SeqCst))
    }

    #[inline]
    fn change(&self, word: usize, value: u64) {
        if let Some(word) = self.0.get(word).filter(|it| it.load(Relaxed) != value) {
            word.store(value, SeqCst);
        }
    }

    #[inline]
    fn slot(&self, index: u32) -> Option<&AtomicU64> {
        self.0.get(FIRST_SLOT.wrapping_add(index as usize))
    }

    /// The name of the window that is open: the driver will [take](Self::take) the page's QPs
    /// without a doorbell.
    #[inline]
    pub fn window(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(self.load(WINDOW))
    }

    /// The name of the latest window that closed on requests for which nobody had rung.
    #[inline]
    pub fn late_window(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(self.load(LATE_WINDOW))
    }

    /// For the driver: opens a window.
    pub fn open_window(&self, name: NonZeroU64) {
        self.change(WINDOW, name.get());
    }

    /// For the driver: closes it, and has `finds_requests` take the QPs once more. Returns what that does.
    pub fn close_window(&self, finds_requests: impl FnOnce() -> bool) -> bool {
        let name = self.load(WINDOW);
        self.change(WINDOW, 0);
        let is_late = finds_requests();
        if is_late {
            self.change(LATE_WINDOW, name);
        }
        is_late
    }

    /// For the process: says whether its next doorbell asks for a window.
    #[inline]
    pub fn want_window(&self, wanted: bool) {
        self.change(WINDOW_WANTED, wanted.into());
    }

    /// Whether it does.
    #[inline]
    pub fn is_window_wanted(&self) -> bool {
        self.load(WINDOW_WANTED) != 0
    }

    /// For the process, after a commit on QP `qpn`. Returns whether the driver is sure to find the
    /// QP; if not, the process must ring.
    #[inline]
    #[must_use]
    pub fn defer(&self, qpn: u32) -> bool {
        let entry = u64::from(qpn);
        // From its own slot on, so that a QP that is there already is soon found.
        let is_noted = (0..u64::BITS).any(|step| {
            let index = qpn.wrapping_add(step) % u64::BITS;
            self.slot(index)
                .zip(self.0.get(OCCUPIED))
                .is_some_and(|(slot, occupied)| {
                    let found = slot.load(SeqCst);
                    let takes =
                        found == 0 && slot.compare_exchange(0, entry, SeqCst, SeqCst).is_ok();
                    if takes {
                        occupied.fetch_or(1 << index, SeqCst);
                    }
                    takes || found == entry
                })
        });
        is_noted && self.window().is_some()
    }

    /// For the driver: empties the page into `found`.
    #[inline]
    pub fn take(&self, mut found: impl FnMut(u32)) {
        let Some(occupied) = self.0.get(OCCUPIED).filter(|it| it.load(SeqCst) != 0) else {
            return;
        };
        let mut slots = occupied.swap(0, SeqCst);
        while let Some(slot) = self.slot(slots.trailing_zeros()).filter(|_| slots != 0) {
            found(slot.swap(0, SeqCst) as u32);
            slots &= slots.wrapping_sub(1);
        }
    }
}
