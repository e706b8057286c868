// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Nodes that do nothing but take time: HCAs that send bursts to each other through a row of
//! switches, and complete each when its acknowledgement is back.

use softib_sched::{NodeState, Schedulable, Traffic, BURSTS_PER_TURN};
use softib_time::{Duration, Instant};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

/// The time that a node spends on a short burst, and on a long one.
const SHORT: Duration = Duration::from_micros(2);
pub(crate) const LONG: Duration = Duration::from_micros(40);

#[derive(Clone, Copy)]
pub(crate) struct Burst {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) traffic: Traffic,
    pub(crate) is_ack: bool,
}

#[derive(Default)]
pub(crate) struct Node {
    pub(crate) index: usize,
    pub(crate) state: NodeState,
    pub(crate) is_locked: Cell<bool>,
    pub(crate) inbox: RefCell<VecDeque<Burst>>,
    /// A burst that waits for a timer, as after an RNR NAK.
    pub(crate) delayed: Cell<Option<(Instant, Burst)>>,
    pub(crate) completions: Cell<u64>,
}

impl Schedulable for Node {
    fn schedule_state(&self) -> &NodeState {
        &self.state
    }
}

/// What a turn has done.
#[derive(Default)]
pub(crate) struct Turn {
    pub(crate) length: Duration,
    pub(crate) sent: Vec<(usize, Burst)>,
    /// Whether it left bursts that it had seen. Those that come later ask for a turn themselves.
    pub(crate) has_more: bool,
}

/// The first `switches` nodes are switches. The rest are HCAs, at the two ends of the row in turn.
pub(crate) struct Fabric {
    pub(crate) nodes: Vec<Rc<Node>>,
    pub(crate) switches: usize,
}

impl Fabric {
    pub(crate) fn new(switches: usize, hcas: usize) -> Self {
        let node = |index| {
            Rc::new(Node {
                index,
                ..Node::default()
            })
        };
        let nodes = (0..switches + hcas).map(node).collect();
        Self { nodes, switches }
    }

    fn next_hop(&self, at: usize, to: usize) -> usize {
        let Some(last) = self.switches.checked_sub(1) else {
            return to;
        };
        let leaf = |hca: usize| (hca - self.switches) % 2 * last;
        match at {
            _ if at > last => leaf(at),
            _ if at < leaf(to) => at + 1,
            _ if at > leaf(to) => at - 1,
            _ => to,
        }
    }

    pub(crate) fn step(&self, node: &Node, now: Instant) -> Turn {
        let mut inbox = node.inbox.borrow_mut();
        if let Some((_, burst)) = node.delayed.get().filter(|(due, _)| *due <= now) {
            node.delayed.set(None);
            inbox.push_back(burst);
        }
        let mut turn = Turn::default();
        for _ in 0..BURSTS_PER_TURN {
            let Some(burst) = inbox.pop_front() else {
                break;
            };
            turn.length = turn
                .length
                .plus(if burst.traffic.is_bulk() { LONG } else { SHORT });
            let onward = match (burst.to == node.index, burst.is_ack) {
                (false, _) => burst,
                (true, false) => Burst {
                    from: burst.to,
                    to: burst.from,
                    traffic: Traffic::Light,
                    is_ack: true,
                },
                (true, true) => {
                    node.completions.set(node.completions.get() + 1);
                    continue;
                }
            };
            turn.sent
                .push((self.next_hop(node.index, onward.to), onward));
            if burst.traffic.ends_turn() {
                break;
            }
        }
        turn.has_more = !inbox.is_empty();
        turn
    }
}
