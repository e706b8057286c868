// SPDX-License-Identifier: GPL-2.0

//! Doorbells that wait for the node, so that their posters need not: a kernel consumer may not
//! sleep, and a process that was handed the lock in its sleep would stall the HCA until it next ran.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use kernel::{
    list::{
        impl_list_arc_safe, impl_list_item, AtomicTracker, List, ListArc, ListLinks, TryNewListArc,
    },
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};
use softib_transport::QpId;

/// A QP's place in the list. It is there at most once, so ringing never allocates.
#[pin_data]
struct Entry {
    qp: QpId,
    #[pin]
    links: ListLinks,
    #[pin]
    listed: AtomicTracker,
}

impl_list_arc_safe! {
    impl ListArcSafe<0> for Entry { tracked_by listed: AtomicTracker; }
}

impl_list_item! {
    impl ListItem<0> for Entry { using ListLinks { self.links }; }
}

/// The doorbell of one QP.
pub(super) struct Doorbell {
    entry: Arc<Entry>,
    list: Arc<Doorbells>,
}

impl Doorbell {
    pub(super) fn new(qp: QpId, list: &Arc<Doorbells>) -> Result<Self> {
        let entry =
            pin_init!(Entry { qp, links <- ListLinks::new(), listed <- AtomicTracker::new() });
        Ok(Self {
            entry: Arc::pin_init(entry, GFP_KERNEL_ACCOUNT)?,
            list: list.clone(),
        })
    }

    /// Notes that the QP has work. The caller then sees to it that the node gets a turn.
    #[inline]
    pub(super) fn ring(&self) {
        if let Some(entry) = ListArc::try_from_arc_borrow(self.entry.as_arc_borrow()) {
            let mut rung = self.list.rung.lock();
            rung.push_back(entry);
            self.list.any.store(true, SeqCst);
        }
    }
}

/// The doorbells that have rung since an HCA's last step.
#[pin_data]
pub(crate) struct Doorbells {
    /// Spares most steps the lock.
    any: AtomicBool,
    #[pin]
    rung: SpinLockIrq<List<Entry>>,
}

impl Doorbells {
    pub(super) fn new() -> Result<Arc<Self>> {
        let doorbells =
            pin_init!(Self { any: AtomicBool::new(false), rung <- new_spinlock_irq!(List::new()) });
        Arc::pin_init(doorbells, GFP_KERNEL)
    }

    /// Calls `answer` for each QP whose doorbell has rung.
    #[inline]
    pub(crate) fn take(&self, mut answer: impl FnMut(QpId)) {
        if self.any.load(SeqCst) {
            self.any.store(false, SeqCst);
            let rung = core::mem::take(&mut *self.rung.lock());
            // Each leaves the list before it is answered, so that it can ring again from then on.
            for qp in rung.into_iter().map(|entry| entry.qp) {
                answer(qp);
            }
        }
    }
}
