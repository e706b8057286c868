// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Giving the QPs of a port their turns to send.

use crate::outlet::{Outlet, Stop};
use crate::schedule::{List, Starved, Waiter};
use crate::{Adapter, Platform, Port, PortNumber, Sink};

/// The packets that a QP may send in one turn.
const TURN: u32 = 8;
/// The packets after which a call starts no more turns but urgent ones.
const BUDGET: u32 = 128;
/// The packets after which it starts none. In between, looped-back requests get their
/// acknowledgements before the client can destroy the responder.
const URGENT_BUDGET: u32 = 2 * BUDGET;

impl<P: Platform> Adapter<P> {
    /// Whether [`Self::transmit`] has anything to try for `port`.
    #[inline]
    pub fn has_work(&self, port: PortNumber) -> bool {
        self.schedule.next_list(port, Starved::default()).is_some()
    }

    /// Sends a bounded number of the port's packets, and flushes and reports what the control path
    /// has left to the engine.
    ///
    /// Returns whether more could be done at once. If not, QPs may still wait for credit or room
    /// in `sink`, so call again when the link has gained either, or the port's state has changed.
    pub fn transmit(&mut self, now: u64, port: &mut impl Port, sink: &mut impl Sink) -> bool {
        if !self.has_work(port.number()) {
            return false;
        }
        self.advance_clock(now);
        let Some(mut scratch) = self.scratch.take() else {
            return false;
        };
        let more = self.serve(port, sink, &mut scratch);
        self.scratch = Some(scratch);
        more
    }

    fn serve(&mut self, port: &mut impl Port, sink: &mut impl Sink, scratch: &mut [u8]) -> bool {
        let mut starved = Starved::default();
        let mut spent = 0u32;
        let number = port.number();
        // A peer with enough QPs can keep acknowledgements owed for ever.
        let mut overdue = (*number.of(&self.urgent_run) >= URGENT_BUDGET)
            .then(|| self.schedule.next_list(number, Starved::URGENT))
            .flatten();
        while let Some(list) = (overdue.take()).or_else(|| self.schedule.next_list(number, starved))
        {
            if spent
                >= if list.is_urgent() {
                    URGENT_BUDGET
                } else {
                    BUDGET
                }
            {
                return true;
            }
            let Some(waiter) = self.schedule.first(list) else {
                break;
            };
            let (steps, stop) = self.turn(waiter, port, sink, scratch);
            spent = spent.saturating_add(steps.max(1));
            let run = number.of_mut(&mut self.urgent_run);
            if list.is_urgent() || steps == 0 {
                *run = run.saturating_add(steps);
            } else {
                *run = 0;
            }
            if let Some(Stop::Credit(lane)) = stop {
                starved.insert(lane);
                // It has sent nothing, so it keeps its place.
                if steps == 0 && list.lane() == Some(lane) {
                    continue;
                }
            }
            self.park(waiter, stop);
            self.settle(waiter.qp);
        }
        false
    }

    /// Lets `waiter` take steps until its turn is over, or it stops.
    fn turn(
        &mut self,
        waiter: Waiter,
        port: &mut impl Port,
        sink: &mut impl Sink,
        scratch: &mut [u8],
    ) -> (u32, Option<Stop>) {
        for steps in 0..TURN {
            let Some(qp) = self.qps.get_mut(waiter.qp) else {
                return (steps, Some(Stop::Idle));
            };
            // A looped-back packet may have made it migrate.
            if qp.context.port() != port.number() {
                return (steps, None);
            }
            let mut outlet = Outlet {
                port,
                sink,
                scratch,
                looped: None,
            };
            if let Err(stop) = qp.step(waiter.role, &mut self.shared, &mut outlet) {
                return (steps, Some(stop));
            }
            if let Some(packet) = outlet.looped.and_then(|len| scratch.get(..len)) {
                self.receive(self.shared.now, port, packet);
            }
        }
        (TURN, None)
    }

    /// Moves `waiter` to where it waits for what stopped it, or else for its next turn.
    fn park(&mut self, waiter: Waiter, stop: Option<Stop>) -> Option<()> {
        let list = match stop {
            None => self.qps.get(waiter.qp)?.sending_list(waiter.role, None),
            Some(Stop::Credit(lane)) => self
                .qps
                .get(waiter.qp)?
                .sending_list(waiter.role, Some(lane)),
            Some(Stop::Paging) => List::PAGING,
            Some(Stop::Idle) => return self.schedule.leave(&mut self.qps, waiter),
        };
        self.schedule
            .join(&mut self.qps, waiter, list, self.shared.now)
    }
}
