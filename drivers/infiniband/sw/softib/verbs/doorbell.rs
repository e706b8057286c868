// SPDX-License-Identifier: GPL-2.0

//! Doorbells of kernel consumers, who post in contexts that cannot wait for the node.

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

/// The doorbell of one QP. It is in the list at most once, so ringing never allocates.
#[pin_data]
pub(super) struct Doorbell {
    qp: QpId,
    #[pin]
    links: ListLinks,
    #[pin]
    listed: AtomicTracker,
}

impl_list_arc_safe! {
    impl ListArcSafe<0> for Doorbell { tracked_by listed: AtomicTracker; }
}

impl_list_item! {
    impl ListItem<0> for Doorbell { using ListLinks { self.links }; }
}

impl Doorbell {
    pub(super) fn new(qp: QpId) -> Result<Arc<Self>> {
        let doorbell =
            pin_init!(Self { qp, links <- ListLinks::new(), listed <- AtomicTracker::new() });
        Arc::pin_init(doorbell, GFP_KERNEL)
    }
}

/// The doorbells that have rung since an HCA's last step.
#[pin_data]
pub(crate) struct Doorbells {
    /// Spares most steps the lock.
    any: AtomicBool,
    #[pin]
    rung: SpinLockIrq<List<Doorbell>>,
}

impl Doorbells {
    pub(super) fn new() -> Result<Arc<Self>> {
        let doorbells =
            pin_init!(Self { any: AtomicBool::new(false), rung <- new_spinlock_irq!(List::new()) });
        Arc::pin_init(doorbells, GFP_KERNEL)
    }

    /// Notes `doorbell`. The caller then wakes the node.
    pub(super) fn ring(&self, doorbell: &Arc<Doorbell>) {
        if let Some(doorbell) = ListArc::try_from_arc_borrow(doorbell.as_arc_borrow()) {
            self.rung.lock().push_back(doorbell);
            self.any.store(true, SeqCst);
        }
    }

    /// Calls `answer` for each QP whose doorbell has rung.
    #[inline]
    pub(crate) fn take(&self, mut answer: impl FnMut(QpId)) {
        if self.any.load(SeqCst) {
            self.any.store(false, SeqCst);
            let rung = core::mem::take(&mut *self.rung.lock());
            // Each leaves the list before it is answered, so that it can ring again from then on.
            for qp in rung.into_iter().map(|doorbell| doorbell.qp) {
                answer(qp);
            }
        }
    }
}
