// SPDX-License-Identifier: GPL-2.0

//! Following work from node to node on one thread.
//!
//! Waking a worker for each hop would cost more than the hop, and would stall whenever every CPU
//! has a process polling on it. So the thread that gives a peer work also does it, one node at a
//! time, up to a budget.

use super::{AnyNode, NodeRef};
use crate::socket::Load;
use kernel::sync::Arc;
use softib_os::context::should_yield;

/// The turns after which a thread leaves the rest to the workers.
pub(super) const BUDGET: u32 = 64;

/// The nodes that may wait for one thread. Any others go to their workers.
const CAPACITY: usize = 8;

/// A queue of nodes that need a turn.
pub(crate) struct Relay {
    /// The address of the node with which this thread began.
    origin: usize,
    waiting: [Option<NodeRef>; CAPACITY],
    first: usize,
    len: usize,
}

impl Relay {
    /// Lets `origin` take its `first_turn`, and then gives a turn to every node that needs one.
    #[inline]
    pub(super) fn run(origin: &dyn AnyNode, first_turn: impl FnOnce(&mut Self) -> bool) {
        let mut relay = Self {
            origin: address(origin),
            waiting: [const { None }; CAPACITY],
            first: 0,
            len: 0,
        };
        let again = first_turn(&mut relay);
        relay.finish(origin, again);
    }

    fn finish(&mut self, origin: &dyn AnyNode, mut origin_again: bool) {
        // A thread that is about to lose its CPU must not take a node, or the rest of the work, with it.
        for _ in (0..BUDGET).take_while(|_| !should_yield()) {
            match self.next() {
                Some(node) if node.turn(self) => self.add(&node),
                Some(_) => {}
                None if origin_again => origin_again = origin.turn(self),
                None => return,
            }
        }
        while let Some(node) = self.next() {
            node.schedule();
        }
        if origin_again {
            origin.schedule();
        }
    }

    /// Notes what a cable of `node` carries. This thread keeps its origin, and shares out the other
    /// nodes where that pays.
    #[inline]
    pub(super) fn note_load(&self, node: &dyn AnyNode, load: Load, now: u64) {
        let is_origin = address(node) == self.origin;
        if load == Load::CodedStream || (load == Load::Stream && is_origin) {
            node.note_stream(now, !is_origin);
        }
    }

    pub(super) fn add(&mut self, node: &NodeRef) {
        let mut places =
            (self.first..self.first + self.len).map(|place| &self.waiting[place % CAPACITY]);
        if places.any(|place| place.as_ref().is_some_and(|other| Arc::ptr_eq(other, node))) {
            return;
        }
        if self.len == CAPACITY {
            return node.schedule();
        }
        self.waiting[(self.first + self.len) % CAPACITY] = Some(node.clone());
        self.len += 1;
    }

    fn next(&mut self) -> Option<NodeRef> {
        self.len = self.len.checked_sub(1)?;
        let place = self.first % CAPACITY;
        self.first = place + 1;
        self.waiting[place].take()
    }
}

#[inline]
fn address(node: &dyn AnyNode) -> usize {
    core::ptr::from_ref(node).addr()
}
