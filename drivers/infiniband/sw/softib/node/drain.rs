// SPDX-License-Identifier: GPL-2.0

//! The worker that makes the passes of a [`Drain`], for the timers that wait for one.

use super::NodeRef;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc, Mutex,
    },
};
use softib_os::{
    context::NoIo,
    now, task,
    work::{Job, Work},
    workqueue::Workqueue,
};
use softib_sched::{Drain, NextPass};
use softib_time::{AtomicInstant, Instant};

struct Passes {
    nodes: KVec<NodeRef>,
    drain: Drain,
}

#[pin_data]
pub(crate) struct Drainer {
    /// A copy of [`Drain::drained`], for turns to read.
    drained: AtomicInstant,
    /// Whether the worker is sure to make another pass.
    is_requested: Atomic<bool>,
    #[pin]
    passes: Mutex<Passes>,
}

impl Drainer {
    pub(super) fn new(queue: Arc<Workqueue>) -> Result<Arc<Work<Self>>> {
        let drainer = try_pin_init!(Self {
            drained: AtomicInstant::default(),
            is_requested: Atomic::new(false),
            passes <- new_mutex!(Passes { nodes: KVec::new(), drain: Drain::default() }),
        });
        Work::new([queue], drainer)
    }

    /// Takes a node into every drain, and keeps it until it is [removed](Self::remove).
    pub(crate) fn add(&self, node: &NodeRef) -> Result {
        // I/O over softib may be waiting for a drain.
        let _no_io = NoIo::enter();
        Ok(self.passes.lock().nodes.push(node.clone(), GFP_KERNEL)?)
    }

    pub(crate) fn remove(&self, node: &NodeRef) {
        self.passes.lock().nodes.retain(|it| !Arc::ptr_eq(it, node));
    }

    #[inline]
    pub(super) fn drained(&self) -> Instant {
        self.drained.get()
    }

    /// Sees to it that there are passes for as long as anything awaits a drain.
    pub(super) fn request(work: &Work<Self>) {
        if !work.is_requested.load(Relaxed) && !work.is_requested.xchg(true, Full) {
            work.queue(0);
        }
    }

    fn pass(&self) -> NextPass {
        let Passes { nodes, drain } = &mut *self.passes.lock();
        let notice = drain.begin_pass(now());
        for node in nodes {
            task::yield_if_wanted();
            drain.note(&node.survey(&notice));
        }
        let next = drain.end_pass(now());
        self.drained.set(drain.drained());
        next
    }
}

impl Job for Drainer {
    fn run(work: &Work<Self>, _: usize) {
        loop {
            match work.pass() {
                NextPass::Now => {}
                NextPass::At(time) => return work.expire_by(time),
                // A node may have asked after its turn in that pass. It asks again in the next.
                NextPass::OnDemand if work.is_requested.xchg(false, Full) => {}
                NextPass::OnDemand => return,
            }
        }
    }
}
