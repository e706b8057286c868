// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The adapter: its tables, its domains, and the timers and doorbells that wake its QPs.

mod receive;
mod transmit;

use crate::error::{at_most, require, Quota};
use crate::limits::{MAX_CQ, MAX_PD, MAX_QP, MAX_SRQ, MAX_XRCD};
use crate::qp::{Qp, Timer};
use crate::schedule::{List, OldestTimer, Role, Schedule, Waiter};
use crate::{cq::Cq, keys::Keys, multicast::Groups, srq::Srq, table::Table};
use crate::{Counters, Error, Platform, PortNumber, QpId};
use softib_wire::MAX_PACKET_BYTES;

/// The shape of an adapter.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// How many ports it has: 1 or 2.
    pub ports: u8,
    /// The length of each port's P_Key table.
    pub pkeys: u16,
    /// The length of each port's GID table.
    pub gids: u8,
}

impl Config {
    pub(crate) fn check_port(&self, port: PortNumber) -> Result<PortNumber, Error> {
        at_most("port_num", port.get(), self.ports).map(|_| port)
    }
}

/// A protection domain. No two of an adapter are ever equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pd(u64);

/// An XRC domain. No two of an adapter are ever equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Xrcd(u64);

/// What all QPs work on.
pub(crate) struct Shared<P: Platform> {
    /// The latest time that the adapter was told.
    pub(crate) now: u64,
    pub(crate) completions: u64,
    pub(crate) cqs: Table<P, Cq<P>>,
    pub(crate) srqs: Table<P, Srq<P>>,
    pub(crate) keys: Keys<P>,
    pub(crate) counters: P::Box<[Counters; 2]>,
}

/// One host channel adapter.
pub struct Adapter<P: Platform> {
    pub(crate) config: Config,
    pub(crate) shared: Shared<P>,
    pub(crate) qps: Table<P, Qp<P>>,
    pub(crate) schedule: Schedule<P>,
    pub(crate) groups: Groups<P>,
    /// QP0 and QP1 of each port.
    pub(crate) special: [[Option<QpId>; 2]; 2],
    /// Room for one packet, which `transmit` borrows.
    scratch: Option<P::Array<u8>>,
    /// For each port, the urgent packets that it has sent since its last other one.
    urgent_run: [u32; 2],
    /// The two times of the last call to [`Self::expire`].
    expired: u64,
    drained: u64,
    pds: Quota,
    xrcds: Quota,
    last_domain: u64,
}

impl<P: Platform> Adapter<P> {
    /// Makes an adapter that has no objects.
    pub fn new(config: Config) -> Result<Self, Error> {
        require(matches!(config.ports, 1 | 2), "an adapter has 1 or 2 ports")?;
        require(
            config.pkeys != 0 && config.gids != 0,
            "a port has a P_Key and a GID",
        )?;
        Ok(Self {
            config,
            shared: Shared {
                now: 0,
                completions: 0,
                cqs: Table::new(MAX_CQ)?,
                srqs: Table::new(MAX_SRQ)?,
                keys: Keys::new()?,
                counters: P::boxed([const { Counters::new() }; 2])?,
            },
            qps: Table::new(MAX_QP)?,
            schedule: Schedule::new()?,
            groups: Groups::new()?,
            special: [[None; 2]; 2],
            scratch: Some(P::array(MAX_PACKET_BYTES, || 0)?),
            urgent_run: [0; 2],
            expired: 0,
            drained: 0,
            pds: Quota(MAX_PD),
            xrcds: Quota(MAX_XRCD),
            last_domain: 0,
        })
    }

    /// Makes a protection domain.
    pub fn allocate_pd(&mut self) -> Result<Pd, Error> {
        self.last_domain = self.last_domain.wrapping_add(1);
        self.pds.spend(|| Ok(Pd(self.last_domain)))
    }

    /// Gives up a protection domain, once.
    pub fn deallocate_pd(&mut self, _: Pd) {
        self.pds.refund();
    }

    /// Makes an XRC domain.
    pub fn allocate_xrcd(&mut self) -> Result<Xrcd, Error> {
        self.last_domain = self.last_domain.wrapping_add(1);
        self.xrcds.spend(|| Ok(Xrcd(self.last_domain)))
    }

    /// Gives up an XRC domain, once.
    pub fn deallocate_xrcd(&mut self, _: Xrcd) {
        self.xrcds.refund();
    }

    /// A port's counts.
    pub fn counters(&self, port: PortNumber) -> &Counters {
        port.of(&self.shared.counters)
    }

    /// Notes that a QP may have requests to send or to flush. Returns whether any are new.
    #[inline]
    pub fn doorbell(&mut self, id: QpId) -> bool {
        let posted = self.qps.get_mut(id.0).is_some_and(Qp::ring_doorbell);
        self.wake(Waiter {
            qp: id.0,
            role: Role::Requester,
        });
        posted
    }

    /// Lets every QP that met [`Fault::Absent`](crate::Fault::Absent) try again.
    pub fn resume(&mut self) {
        while let Some(waiter) = self.schedule.first(List::PAGING) {
            self.wake(waiter);
        }
    }

    /// When [`Self::expire`] next has work, unless the fabric drains before. An idle adapter has no
    /// deadline.
    #[inline]
    pub fn deadline(&self) -> Option<u64> {
        let timers = self.schedule.timers(&self.qps, self.drained);
        let running = timers.filter(|it| !it.needs_drain || it.deadline > self.expired);
        running.map(|it| it.deadline).min()
    }

    /// Acts on the timers that have run out by `now`.
    ///
    /// Packets that were sent before `drained` no longer wait anywhere, and nor do their responses. An
    /// ACK timer that started later is held back, and this returns whether any is.
    #[inline]
    pub fn expire(&mut self, now: u64, drained: u64) -> bool {
        let now = self.advance_clock(now);
        (self.expired, self.drained) = (now, drained);
        loop {
            let mut holds_any = false;
            let fires = |timer: &OldestTimer| {
                holds_any |= timer.deadline <= now && timer.needs_drain;
                timer.deadline <= now && !timer.needs_drain
            };
            let Some(OldestTimer { waiter, .. }) =
                self.schedule.timers(&self.qps, drained).find(fires)
            else {
                return holds_any;
            };
            self.fire(waiter);
        }
    }

    #[cold]
    fn fire(&mut self, timer: Waiter) {
        self.schedule.leave(&mut self.qps, timer);
        if let Some(qp) = self.qps.get_mut(timer.qp) {
            qp.expire(&mut self.shared);
        }
        self.settle(timer.qp);
    }

    /// Since when a QP has waited to send on `port`, if one does.
    pub fn queued_since(&self, port: PortNumber) -> Option<u64> {
        self.schedule
            .waiting_since(&self.qps, List::sending(port, false, None))
    }

    /// Since when a QP has waited for a page, if one does.
    pub fn paging_since(&self) -> Option<u64> {
        self.schedule.waiting_since(&self.qps, List::PAGING)
    }

    /// Callers may have read the clock before they took their turn, so it is kept from going back.
    #[inline]
    fn advance_clock(&mut self, now: u64) -> u64 {
        self.shared.now = self.shared.now.max(now);
        self.shared.now
    }

    /// Queues `waiter` for a turn, unless it is queued for one or for credit already.
    #[inline(always)]
    fn wake(&mut self, waiter: Waiter) {
        if let Some(qp) = self.qps.get_mut(waiter.qp) {
            if !qp.links.list(waiter.role).is_some_and(List::is_sending) {
                let list = qp.sending_list(waiter.role, None);
                self.schedule
                    .join(&mut self.qps, waiter, list, self.shared.now);
            }
        }
    }

    /// Queues both sides of a QP afresh, after a change to its state or its path.
    pub(crate) fn requeue(&mut self, qp: u32) {
        for role in [Role::Requester, Role::Responder] {
            self.schedule.leave(&mut self.qps, Waiter { qp, role });
            self.wake(Waiter { qp, role });
        }
    }

    /// Follows up whatever the engine has just done to a QP.
    #[inline(always)]
    fn settle(&mut self, qp: u32) {
        let Some(followups) = self.qps.get_mut(qp).map(|qp| qp.settle(&mut self.shared)) else {
            return;
        };
        match followups.timer {
            Timer::Keep => {}
            Timer::Stop => drop(self.schedule.leave(
                &mut self.qps,
                Waiter {
                    qp,
                    role: Role::Timer,
                },
            )),
            Timer::Start(period) => {
                self.schedule
                    .start_timer(&mut self.qps, qp, self.shared.now, period)
            }
        }
        if followups.requeue {
            self.requeue(qp);
        }
        if followups.request {
            self.wake(Waiter {
                qp,
                role: Role::Requester,
            });
        }
        if followups.respond {
            self.wake(Waiter {
                qp,
                role: Role::Responder,
            });
        }
    }
}
