// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The queues on which QPs wait: for a turn to send, for credit, for a page or for a timer.
//!
//! All are doubly linked lists that run through the QPs, so joining and leaving one takes constant
//! time and no memory. There is a list for each length of timer. Time only moves forward, so each
//! of those is in order of expiry without being sorted.

use crate::{qp::Qp, table::Table, Error, Platform, PortNumber};
use softib_wire::{RnrTimer, Vl};

/// A part of a QP that waits on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Requester,
    Responder,
    Timer,
}

/// One role of the QP with this number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Waiter {
    pub(crate) qp: u32,
    pub(crate) role: Role,
}

/// A length of timer: 32 for acknowledgements, then 32 for RNR waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Period(u8);

impl Period {
    /// The local ACK timeout with this code.
    #[inline]
    pub(crate) fn ack_timeout(code: u8) -> Self {
        Self(code & 0x1f)
    }

    #[inline]
    pub(crate) fn rnr(timer: RnrTimer) -> Self {
        Self(0x20 | timer.get())
    }

    /// Whether its end means that a packet is lost, which only a drained fabric can show.
    #[inline]
    fn needs_drain(self) -> bool {
        self.0 < 0x20
    }

    #[inline]
    fn nanoseconds(self) -> u64 {
        match self.0 {
            code @ 0..0x20 => 4096 << code,
            code => RnrTimer::new(code).nanoseconds(),
        }
    }
}

/// Names a list. The top two bits are its group: a port, the timers, or the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct List(u8);

impl List {
    /// Those who wait for on-demand paging.
    pub(crate) const PAGING: Self = Self(0xc0);

    const TIMERS: u8 = 0x80;
    /// Set in the lists of a port that are served last.
    const BULK: u8 = 0x20;
    /// In place of a lane, marks those who wait only for their turn. They follow those who have
    /// had theirs and found no credit.
    const READY: u8 = 0x10;

    #[inline]
    fn of_port(port: PortNumber) -> u8 {
        *port.of(&[0x00, 0x40])
    }

    /// Those who wait for a turn on `port`, or for credit on one of its lanes.
    #[inline]
    pub(crate) fn sending(port: PortNumber, urgent: bool, lane: Option<Vl>) -> Self {
        let class = if urgent { 0 } else { Self::BULK };
        Self(Self::of_port(port) | class | lane.map_or(Self::READY, Vl::get))
    }

    /// Whether this is one of a port's lists.
    #[inline]
    pub(crate) fn is_sending(self) -> bool {
        self.0 < Self::TIMERS
    }

    /// Whether a port's list is among those served first.
    #[inline]
    pub(crate) fn is_urgent(self) -> bool {
        self.0 & Self::BULK == 0
    }

    /// The lane whose credit a port's list waits for.
    #[inline]
    pub(crate) fn lane(self) -> Option<Vl> {
        (self.0 & Self::READY == 0).then_some(Vl::new(self.0))
    }

    #[inline]
    fn group(self) -> usize {
        usize::from(self.0 >> 6)
    }

    #[inline]
    const fn bit(self) -> u64 {
        1 << (self.0 & 0x3f)
    }
}

/// A set of lanes that have no credit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Starved(u64);

impl Starved {
    /// Passes over every urgent list, as if it had no credit.
    pub(crate) const URGENT: Self = Self(List(List::BULK).bit().wrapping_sub(1));

    #[inline]
    pub(crate) fn insert(&mut self, lane: Vl) {
        self.0 |= List(lane.get()).bit() | List(List::BULK | lane.get()).bit();
    }
}

#[derive(Clone, Copy, Default)]
struct Link {
    list: Option<List>,
    previous: Option<Waiter>,
    next: Option<Waiter>,
    /// When it joined the list.
    since: u64,
}

/// A QP's places in the lists.
#[derive(Default)]
pub(crate) struct Links {
    requester: Link,
    responder: Link,
    timer: Link,
}

impl Links {
    #[inline]
    fn of(&mut self, role: Role) -> &mut Link {
        match role {
            Role::Requester => &mut self.requester,
            Role::Responder => &mut self.responder,
            Role::Timer => &mut self.timer,
        }
    }

    #[inline]
    fn since(&self, role: Role) -> u64 {
        match role {
            Role::Requester => self.requester.since,
            Role::Responder => self.responder.since,
            Role::Timer => self.timer.since,
        }
    }

    /// The list that `role` is on.
    #[inline]
    pub(crate) fn list(&mut self, role: Role) -> Option<List> {
        self.of(role).list
    }
}

#[derive(Default)]
struct Ends {
    first: Option<Waiter>,
    last: Option<Waiter>,
}

type Qps<P> = Table<P, Qp<P>>;

#[inline]
fn link<P: Platform>(qps: &mut Qps<P>, waiter: Waiter) -> Option<&mut Link> {
    Some(qps.get_mut(waiter.qp)?.links.of(waiter.role))
}

/// All lists of an adapter.
pub(crate) struct Schedule<P: Platform> {
    ends: P::Array<Ends>,
    /// A bit for each list that is not empty.
    occupied: [u64; 4],
}

/// The timer of its length that has run longest.
#[derive(Clone, Copy)]
pub(crate) struct OldestTimer {
    pub(crate) waiter: Waiter,
    pub(crate) deadline: u64,
    /// Whether it may not fire until the fabric has drained again.
    pub(crate) needs_drain: bool,
}

impl<P: Platform> Schedule<P> {
    pub(crate) fn new() -> Result<Self, Error> {
        Ok(Self {
            ends: P::array(256, Ends::default)?,
            occupied: [0; 4],
        })
    }

    #[inline]
    fn occupied(&self, group: u8) -> u64 {
        self.occupied.get(List(group).group()).copied().unwrap_or(0)
    }

    #[inline]
    pub(crate) fn first(&self, list: List) -> Option<Waiter> {
        self.ends.get(usize::from(list.0))?.first
    }

    /// The list of `port` to serve next.
    #[inline]
    pub(crate) fn next_list(&self, port: PortNumber, starved: Starved) -> Option<List> {
        let group = List::of_port(port);
        let lists = self.occupied(group) & !starved.0;
        (lists != 0).then_some(List(group | lists.trailing_zeros() as u8))
    }

    /// Takes `waiter` off its list, if it is on one.
    #[inline]
    pub(crate) fn leave(&mut self, qps: &mut Qps<P>, waiter: Waiter) -> Option<()> {
        let own = link(qps, waiter)?;
        let (list, previous, next) = (own.list.take()?, own.previous, own.next);
        let ends = self.ends.get_mut(usize::from(list.0))?;
        match previous {
            Some(previous) => link(qps, previous)?.next = next,
            None => ends.first = next,
        }
        match next {
            Some(next) => link(qps, next)?.previous = previous,
            None => ends.last = previous,
        }
        if ends.first.is_none() {
            *self.occupied.get_mut(list.group())? &= !list.bit();
        }
        Some(())
    }

    /// Moves `waiter` to the end of `list`.
    #[inline]
    pub(crate) fn join(
        &mut self,
        qps: &mut Qps<P>,
        waiter: Waiter,
        list: List,
        now: u64,
    ) -> Option<()> {
        if link(qps, waiter)?.list.is_some() {
            self.leave(qps, waiter);
        }
        let ends = self.ends.get_mut(usize::from(list.0))?;
        let previous = ends.last.replace(waiter);
        *link(qps, waiter)? = Link {
            list: Some(list),
            previous,
            next: None,
            since: now,
        };
        match previous {
            Some(previous) => link(qps, previous)?.next = Some(waiter),
            None => ends.first = Some(waiter),
        }
        *self.occupied.get_mut(list.group())? |= list.bit();
        Some(())
    }

    /// Sets the timer of QP `qp` to run for `period` from `now`.
    #[inline]
    pub(crate) fn start_timer(&mut self, qps: &mut Qps<P>, qp: u32, now: u64, period: Period) {
        let waiter = Waiter {
            qp,
            role: Role::Timer,
        };
        self.join(qps, waiter, List(List::TIMERS | period.0), now);
    }

    /// The first waiter of each list of a group, with the list's number there and when it joined.
    #[inline]
    fn firsts<'a>(
        &'a self,
        qps: &'a Qps<P>,
        group: u8,
    ) -> impl Iterator<Item = (u8, Waiter, u64)> + 'a {
        let mut lists = self.occupied(group);
        core::iter::from_fn(move || {
            let number = (lists != 0).then_some(lists.trailing_zeros() as u8)?;
            lists &= lists.wrapping_sub(1);
            let waiter = self.first(List(group | number))?;
            Some((number, waiter, qps.get(waiter.qp)?.links.since(waiter.role)))
        })
    }

    /// The next timer of each length, in a fabric that has `drained` since that time.
    #[inline]
    pub(crate) fn timers<'a>(
        &'a self,
        qps: &'a Qps<P>,
        drained: u64,
    ) -> impl Iterator<Item = OldestTimer> + 'a {
        self.firsts(qps, List::TIMERS)
            .map(move |(period, waiter, since)| OldestTimer {
                waiter,
                deadline: since.saturating_add(Period(period).nanoseconds()),
                needs_drain: Period(period).needs_drain() && since >= drained,
            })
    }

    /// When the oldest of the waiters that are first in the lists of `list`'s group joined its list.
    pub(crate) fn waiting_since(&self, qps: &Qps<P>, list: List) -> Option<u64> {
        self.firsts(qps, list.0 & !0x3f)
            .map(|(.., since)| since)
            .min()
    }
}
