// SPDX-License-Identifier: GPL-2.0

//! The workers that take the turns for which no process comes.

use super::{drain::Drainer, turn, Core, Engine, Node};
use kernel::{prelude::*, sync::Arc};
use softib_os::{
    context::NoPreempt,
    now, task,
    work::{Job, Work},
    workqueue::Workqueue,
};
use softib_sched::{Pool, Role};
use softib_time::Instant;

/// A node's work items. They are separate so that one that waits for a CPU holds up no other.
const HIGH_PRIORITY: usize = 0;
const NORMAL: usize = 1;
const IDLE: usize = 2;
pub(super) const ITEMS: usize = 3;

/// The workers of all nodes.
pub(crate) struct Workers {
    policy: softib_sched::Workers,
    high_priority: Arc<Workqueue>,
    pub(super) normal: Arc<Workqueue>,
    /// For page faults, which may wait for I/O that the nodes carry.
    pub(super) paging: Arc<Workqueue>,
    pub(crate) drainer: Arc<Work<Drainer>>,
}

impl Workers {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let normal = Workqueue::normal(c"softib")?;
        let workers = Self {
            drainer: Drainer::new(normal.clone())?,
            policy: softib_sched::Workers::default(),
            high_priority: Workqueue::high_priority(c"softib")?,
            normal,
            paging: Workqueue::blocking(c"softib_pager")?,
        };
        Ok(Arc::new(workers, GFP_KERNEL)?)
    }

    /// The queue of each work item.
    pub(super) fn queues(&self) -> [Arc<Workqueue>; ITEMS] {
        [&self.high_priority, &self.normal, &self.normal].map(Arc::clone)
    }
}

pub(super) fn wake<E: Engine>(node: &Node<E>) {
    if node.schedule.request_worker() {
        node.update_poll_hint();
        node.queue(
            match node.workers.policy.pool(now(), task::is_real_time()) {
                Pool::HighPriority => HIGH_PRIORITY,
                Pool::Normal => NORMAL,
            },
        );
    }
}

pub(super) fn offer_to_idle_cpu<E: Engine>(node: &Node<E>, now: Instant) {
    if node.workers.policy.may_have_idle_cpu(now) {
        node.queue(IDLE);
    }
}

impl<E: Engine> Job<ITEMS> for Core<E> {
    fn run(node: &Node<E>, item: usize) {
        // A run would take no turn on a CPU that is wanted, and only queue this item again.
        task::yield_if_wanted();
        let (policy, start) = (&node.workers.policy, now());
        let role = match item {
            IDLE if task::has_cpu_to_itself() => Role::IdleWorker,
            IDLE => return policy.note_no_idle_cpu(start),
            _ => Role::Worker,
        };
        turn::run(node, role, None, NoPreempt::enter());
        if item == HIGH_PRIORITY {
            policy.charge(start, now());
        }
    }

    fn expire(node: &Node<E>) {
        wake(node);
    }
}
