// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! One thread's run through the fabric.
//!
//! Waking a worker for each hop would cost more than the hop. So the thread that gives a neighbour
//! work also does it, holding one node at a time, until its budget is spent or its CPU is wanted.

use crate::{busy_poll::BusyPoll, queue::Queue, NodeState, Schedulable, Traffic};
use core::{ops::Deref, ptr};
use softib_time::{Duration, Instant};

/// The turns in a row after which a thread leaves the rest to workers, so that other people's
/// traffic cannot keep it for ever. A message and its acknowledgement cross a dozen switches in that.
const BUDGET: u32 = 64;

/// The nodes that may wait for one thread. Wider traffic is better shared among workers.
const CAPACITY: usize = 8;

/// How long a doorbell spins for a locked node: about one turn for a small message. The two threads
/// of a ping-pong then overlap, where otherwise one would do the work of both.
const LOCK_SPIN: Duration = Duration::from_micros(20);

/// The CPU on which a thread runs.
pub trait Cpu {
    /// The time.
    fn now(&self) -> Instant;

    /// Whether the operating system wants it for another task.
    fn should_yield(&self) -> bool;

    /// Whether no other task is waiting for it.
    fn is_otherwise_idle(&self) -> bool;
}

/// Why a thread runs a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is a process that has posted requests.
    Poster,
    /// It is a process that has found its CQ empty.
    Poller,
    /// It was woken for the node's work.
    Worker,
    /// It was woken on an idle CPU, to busy-poll the node.
    IdleWorker,
}

/// A node, as a [`Run`] names it.
#[derive(Debug, Default, PartialEq, Eq)]
pub enum Target<N> {
    /// The one for which the thread came, and to which it needs no reference of its own.
    #[default]
    Origin,
    /// Another.
    Other(N),
}

/// What a thread must do next.
#[derive(Debug, PartialEq, Eq)]
pub enum Decision<N> {
    /// Try the node's lock. With it, take a turn, unlock and call [`Run::turn_taken`].
    Turn(Target<N>),
    /// Leave the node to a worker, through [`NodeState::request_worker`].
    Wake(Target<N>),
    /// Do that for the origin at this time, or before.
    WakeAt(Instant),
    /// Wait a moment, and ask again.
    Spin,
    /// Return.
    Done,
}

/// A [`Run`] has no room for a node, so the caller must leave it to a worker.
#[derive(Debug, PartialEq, Eq)]
pub struct QueueFull;

/// Calls `try_lock` until it succeeds, for as long as a doorbell should wait for its node.
#[inline]
pub fn spin_for_lock<G>(cpu: &impl Cpu, try_lock: impl Fn() -> Option<G>) -> Option<G> {
    try_lock().or_else(|| {
        let give_up = cpu.now().plus(LOCK_SPIN);
        core::iter::repeat_with(|| cpu.now())
            .take_while(|&now| now < give_up)
            .find_map(|_| try_lock())
    })
}

/// The state of one thread's run. `N` is a reference to a node.
///
/// Only the run knows of the work that it has taken on. So the thread must not be preempted from
/// its first turn until [`Decision::Done`], however low its priority. In return, a run that is asked
/// for its CPU starts no more turns.
pub struct Run<'a, N> {
    origin: &'a NodeState,
    role: Role,
    /// One place is kept for the node that is taking its turn.
    queue: Queue<Target<N>, CAPACITY>,
    /// Whether the origin has yet to be offered its first turn.
    is_new: bool,
    budget: u32,
    /// The origin's count when the thread came.
    completions: u64,
    poll: Option<BusyPoll>,
    /// Whether the thread has yet to busy-poll the origin, which it does at most once.
    may_poll: bool,
    /// Whether another node has sent the origin bulk traffic.
    is_sent_bulk: bool,
}

impl<'a, N: Clone + Deref<Target: Schedulable>> Run<'a, N> {
    /// A thread has come for `origin`. If it holds that node's lock, it takes a turn at once.
    #[inline]
    pub fn new(origin: &'a NodeState, role: Role) -> Self {
        // Neighbours then only ask for the origin's turns, so it is claimed as early as it can be.
        let may_poll = role != Role::Worker;
        let poll = may_poll.then(|| BusyPoll::claim(origin)).flatten();
        Self {
            origin,
            role,
            is_new: role != Role::IdleWorker,
            budget: BUDGET,
            completions: origin.completions(),
            may_poll: may_poll && poll.is_none(),
            poll,
            is_sent_bulk: false,
            queue: Queue::new(),
        }
    }

    /// In its turn, `node` has sent or been sent [bulk](Traffic::is_bulk) `traffic`. Returns whether
    /// to offer the node to an [idle worker](Role::IdleWorker).
    #[inline]
    #[must_use]
    pub fn note_bulk(&self, node: &NodeState, traffic: Traffic, now: Instant) -> bool {
        let is_origin = ptr::eq(node, self.origin);
        if traffic != Traffic::CodedBulk && !is_origin {
            return false;
        }
        node.stream.note_burst(now);
        !is_origin && !node.is_polled() && !node.stream.has_process(now)
    }

    /// The node that is taking its turn has given `neighbour` work.
    #[inline]
    pub fn enqueue(&mut self, neighbour: &N, traffic: Traffic) -> Result<(), QueueFull> {
        let is_origin = ptr::eq(neighbour.schedule_state(), self.origin);
        self.is_sent_bulk |= is_origin && traffic == Traffic::Bulk;
        if self.is_queued((!is_origin).then_some(neighbour)) {
            return Ok(());
        }
        if self.queue.len() >= const { CAPACITY - 1 } {
            return Err(QueueFull);
        }
        self.queue.push(match is_origin {
            true => Target::Origin,
            false => Target::Other(neighbour.clone()),
        });
        Ok(())
    }

    /// `None` stands for the origin.
    #[inline]
    fn is_queued(&self, node: Option<&N>) -> bool {
        self.queue.iter().any(|queued| match (queued, node) {
            (Target::Origin, None) => true,
            (Target::Other(queued), Some(node)) => ptr::addr_eq(&**queued, &**node),
            _ => false,
        })
    }

    /// `node` has had a turn and is unlocked. `again` says whether it has more to do, or has
    /// [missed a request](NodeState::missed_request).
    #[inline]
    pub fn turn_taken(&mut self, node: Target<N>, again: bool) {
        self.is_new = false;
        let other = match &node {
            Target::Other(other) => Some(other),
            Target::Origin => {
                self.poll.iter_mut().for_each(BusyPoll::note_turn);
                None
            }
        };
        if again && !self.is_queued(other) {
            self.queue.push(node);
        }
    }

    /// What to do next.
    #[inline]
    pub fn next(&mut self, cpu: &impl Cpu) -> Decision<N> {
        if self.may_poll {
            self.poll = BusyPoll::claim(self.origin);
            self.may_poll = self.poll.is_none();
        }
        if core::mem::take(&mut self.is_new) {
            self.queue.push(Target::Origin);
        }
        while let Some(target) = self.queue.pop() {
            let node = match &target {
                Target::Origin => self.origin,
                Target::Other(node) => node.schedule_state(),
            };
            // A polled origin waits for the queue to empty, but what it is sent must not pile up.
            let keeps_its_place = self.is_sent_bulk
                && self.poll.is_some()
                && matches!(target, Target::Origin)
                && self.queue.len() != 0;
            if !(node.request() || keeps_its_place) {
                continue;
            }
            if self.budget == 0 || cpu.should_yield() {
                return Decision::Wake(target);
            }
            self.budget = self.budget.saturating_sub(1);
            return Decision::Turn(target);
        }

        let Some(mut poll) = self.poll.take() else {
            return Decision::Done;
        };
        let has_completed = self.origin.completions() != self.completions;
        let Some(decision) = poll.next(self.origin, self.role, has_completed, cpu) else {
            return poll.end(self.origin, self.role, has_completed, cpu);
        };
        (self.poll, self.budget) = (Some(poll), BUDGET);
        decision
    }
}
