// SPDX-License-Identifier: GPL-2.0

//! Doorbells that are answered later than they ring.
//!
//! A kernel consumer may not sleep, and a process does not wait for a locked node, so theirs go on
//! a list. A process that batches its posts leaves them in its [`DoorbellPage`].

use super::Kernel;
use kernel::{
    list::{
        impl_list_arc_safe, impl_list_item, AtomicTracker, List, ListArc, ListLinks, TryNewListArc,
    },
    new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, SpinLockIrq,
    },
};
use softib_abi::DeferredDoorbells;
use softib_os::pages::SharedPages;
use softib_sched::Window;
use softib_time::Instant;
use softib_transport::{Adapter, QpId};
use softib_wire::Qpn;

/// Lets a type with `links` and `listed` be in one list, at most once, so that adding it never
/// allocates.
macro_rules! list_item {
    ($type:ident) => {
        impl_list_arc_safe! {
            impl ListArcSafe<0> for $type { tracked_by listed: AtomicTracker; }
        }

        impl_list_item! {
            impl ListItem<0> for $type { using ListLinks { self.links }; }
        }
    };
}

/// The page in which the process of one context puts off doorbells.
#[pin_data]
pub(crate) struct DoorbellPage {
    deferred: DeferredDoorbells<SharedPages>,
    #[pin]
    links: ListLinks,
    #[pin]
    listed: AtomicTracker,
}

list_item!(DoorbellPage);

impl DoorbellPage {
    pub(crate) fn new(page: SharedPages) -> Result<Arc<Self>> {
        let page = pin_init!(Self {
            deferred: DeferredDoorbells(page),
            links <- ListLinks::new(),
            listed <- AtomicTracker::new(),
        });
        Arc::pin_init(page, GFP_KERNEL_ACCOUNT)
    }

    /// Answers the doorbells in the page, and returns whether they found any new request.
    #[inline]
    fn answer(&self, adapter: &mut Adapter<Kernel>) -> bool {
        let mut posted = false;
        (self.deferred).take(|qpn| posted |= adapter.doorbell(Qpn::new(qpn).into()));
        posted
    }
}

#[pin_data]
struct Entry {
    qp: QpId,
    /// That of the QP's context, if it is a process's.
    page: Option<Arc<DoorbellPage>>,
    #[pin]
    links: ListLinks,
    #[pin]
    listed: AtomicTracker,
}

list_item!(Entry);

/// The doorbell of one QP.
pub(crate) struct Doorbell {
    entry: Arc<Entry>,
    rung: Arc<RungDoorbells>,
}

impl Doorbell {
    pub(crate) fn new(
        qp: QpId,
        page: Option<Arc<DoorbellPage>>,
        rung: &Arc<RungDoorbells>,
    ) -> Result<Self> {
        let entry = pin_init!(Entry { qp, page, links <- ListLinks::new(), listed <- AtomicTracker::new() });
        Ok(Self {
            entry: Arc::pin_init(entry, GFP_KERNEL_ACCOUNT)?,
            rung: rung.clone(),
        })
    }

    /// Notes that the QP has work. The caller then asks for a turn, which orders this before it.
    #[inline]
    pub(crate) fn ring(&self) {
        if let Some(entry) = ListArc::try_from_arc_borrow(self.entry.as_arc_borrow()) {
            let mut list = self.rung.list.lock();
            list.push_back(entry);
            self.rung.any.store(true, Relaxed);
        }
    }
}

/// The doorbells that have rung since an HCA's last turn.
#[pin_data]
pub(crate) struct RungDoorbells {
    /// Spares most turns the lock, under which it changes.
    any: Atomic<bool>,
    #[pin]
    list: SpinLockIrq<List<Entry>>,
}

impl RungDoorbells {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let rung =
            pin_init!(Self { any: Atomic::new(false), list <- new_spinlock_irq!(List::new()) });
        Arc::pin_init(rung, GFP_KERNEL)
    }

    fn take(&self) -> List<Entry> {
        let mut list = self.list.lock();
        self.any.store(false, Relaxed);
        core::mem::take(&mut *list)
    }
}

/// An HCA's end of all its doorbells.
pub(super) struct Doorbells {
    rung: Arc<RungDoorbells>,
    window: Window,
    /// The pages for which the window is open.
    watched: List<DoorbellPage>,
}

impl Doorbells {
    pub(super) fn new(rung: Arc<RungDoorbells>) -> Self {
        Self {
            rung,
            window: Window::default(),
            watched: List::new(),
        }
    }

    #[inline]
    pub(super) fn answer_now(
        &mut self,
        doorbell: &Doorbell,
        adapter: &mut Adapter<Kernel>,
    ) -> bool {
        self.answer(doorbell.entry.qp, doorbell.entry.page.as_ref(), adapter)
    }

    #[inline]
    pub(super) fn answer_rung(&mut self, adapter: &mut Adapter<Kernel>) {
        if self.rung.any.load(Relaxed) {
            self.answer_all(self.rung.take(), adapter);
        }
    }

    /// Each leaves the list before it is answered, so that it can ring again from then on.
    #[inline(never)]
    fn answer_all(&mut self, list: List<Entry>, adapter: &mut Adapter<Kernel>) {
        for entry in list.into_iter().map(ListArc::into_arc) {
            self.answer(entry.qp, entry.page.as_ref(), adapter);
        }
    }

    /// Answers the doorbell of `qp`, and all that its process has put off.
    #[inline]
    fn answer(
        &mut self,
        qp: QpId,
        page: Option<&Arc<DoorbellPage>>,
        adapter: &mut Adapter<Kernel>,
    ) -> bool {
        let Some(page) = page else {
            return adapter.doorbell(qp);
        };
        // The page comes first, as it may name `qp` too, and a request is new only once.
        let (deferred, posted) = (page.answer(adapter), adapter.doorbell(qp));
        if deferred {
            self.window.note_rung();
        }
        if page.deferred.is_window_wanted() {
            if let Some(page) = ListArc::try_from_arc_borrow(page.as_arc_borrow()) {
                page.deferred
                    .open_window(self.window.open(softib_os::now()));
                self.watched.push_back(page);
            }
        }
        posted || deferred
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.window.deadline()
    }

    /// Closes the window if it is due, and answers what was put off in it.
    #[inline]
    pub(super) fn expire(&mut self, now: Instant, adapter: &mut Adapter<Kernel>) {
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            let mut posted = false;
            while let Some(page) = self.watched.pop_front() {
                posted |= page.deferred.close_window(|| page.answer(adapter));
            }
            self.window.close(posted);
        }
    }

    pub(super) fn forget(&mut self, page: &DoorbellPage) {
        for other in core::mem::take(&mut self.watched) {
            if !core::ptr::eq(&*other, page) {
                self.watched.push_back(other);
            }
        }
    }
}
