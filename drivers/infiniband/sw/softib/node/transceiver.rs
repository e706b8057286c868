// SPDX-License-Identifier: GPL-2.0

//! Where a port meets its cable: the bursts that come and go, and who captures them.

use super::{transceivers::Others, NodeRef};
use crate::cable::{Cable, Event, Received, SLOTS};
use kernel::prelude::*;
use softib_link::{capture::Sink, is_coded, Buffers, Context, Link, Settings};
use softib_sched::{Backlog, Notice, Traffic, BURSTS_PER_TURN};
use softib_simd::Unit;
use softib_switch::Cut;
use softib_time::Instant;

/// A cable, as it is plugged into a port. Dropping it may sleep.
pub(crate) struct Plug {
    pub(crate) cable: KBox<dyn Cable>,
    /// The far end, if that is in this machine.
    pub(crate) neighbour: Option<Neighbour>,
}

/// A port of another node.
pub(crate) struct Neighbour {
    pub(crate) node: NodeRef,
    pub(crate) port: u8,
}

/// What a link borrows for each burst.
struct Coder {
    buffers: KVBox<Buffers>,
    unit: Unit,
    capture: Option<KBox<dyn Sink + Send>>,
}

impl Coder {
    #[inline]
    fn context(&mut self, now: Instant) -> Context<'_> {
        Context {
            now: now.as_nanos(),
            unit: self.unit,
            buffers: &mut self.buffers,
            sink: (self.capture.as_deref_mut()).map(|sink| -> &mut dyn Sink { sink }),
        }
    }
}

/// What a port has besides its protocol state.
pub(crate) struct Transceiver {
    coder: Coder,
    plug: Option<Plug>,
    /// What the far end has been given to do in this turn.
    traffic: Option<Traffic>,
    bursts_sent: u32,
    /// When the latest bursts were sent, by their number in `bursts_ever`.
    sent_at: [Instant; SLOTS],
    bursts_ever: usize,
}

impl Transceiver {
    pub(super) fn new() -> Result<Self> {
        let coder = Coder {
            buffers: softib_os::heap::zeroed()?,
            unit: Unit::SCALAR,
            capture: None,
        };
        Ok(Self {
            coder,
            plug: None,
            traffic: None,
            bursts_sent: 0,
            sent_at: [Instant::default(); SLOTS],
            bursts_ever: 0,
        })
    }

    /// Chooses the instructions for line coding.
    pub(crate) fn set_unit(&mut self, unit: Unit) {
        self.coder.unit = unit;
    }

    /// Where the port's packets or lane bits are recorded.
    pub(crate) fn capture(&mut self) -> &mut Option<KBox<dyn Sink + Send>> {
        &mut self.coder.capture
    }

    /// Puts `plug` in the port of `link`, and returns the one that was there.
    pub(crate) fn replace_plug(&mut self, link: &mut Link, plug: Option<Plug>) -> Option<Plug> {
        let old = core::mem::replace(&mut self.plug, plug);
        self.follow_cable(link);
        old
    }

    /// The settings of the port's cable.
    pub(crate) fn settings(&self) -> Option<&Settings> {
        Some(self.plug.as_ref()?.cable.settings())
    }

    /// Changes them at this end.
    pub(crate) fn set_settings(&mut self, link: &mut Link, settings: &Settings) {
        if let Some(plug) = &mut self.plug {
            plug.cable.set_settings(settings);
            self.follow_cable(link);
        }
    }

    /// To the link, a cable is there only while its far end is.
    fn follow_cable(&mut self, link: &mut Link) {
        let cable = self.plug.as_ref().map(|plug| &plug.cable);
        match cable.and_then(|cable| Some((cable.settings(), cable.end()?))) {
            Some((settings, end)) => link.plug(softib_os::now().as_nanos(), settings, end),
            None => link.unplug(),
        }
    }

    /// Whether its cable leaves this machine.
    pub(super) fn is_remote(&self) -> bool {
        self.plug
            .as_ref()
            .is_some_and(|plug| plug.neighbour.is_none())
    }

    /// As [`Cable::poll`]. What has happened to the cable is for [`Self::handle`].
    #[inline]
    pub(super) fn poll(&mut self, now: Instant) -> Option<Event> {
        self.plug.as_mut()?.cable.poll(now)
    }

    #[cold]
    pub(super) fn handle(&mut self, link: &mut Link, event: Event) {
        if event == Event::Failed {
            link.count_cable_error();
        }
        self.follow_cable(link);
    }

    /// Lends `read` a turn's worth of the bursts that have arrived, and returns whether any are left.
    #[inline]
    pub(super) fn receive(
        &mut self,
        now: Instant,
        mut read: impl FnMut(Context<'_>, &[u8]),
    ) -> bool {
        let Some(plug) = &mut self.plug else {
            return false;
        };
        let mut bursts = 0;
        let received = plug.cable.receive(&mut |burst| {
            read(self.coder.context(now), burst);
            bursts += 1;
            bursts < BURSTS_PER_TURN && !Traffic::of(burst.len(), is_coded(burst)).ends_turn()
        });
        self.note_received(received)
    }

    #[inline]
    fn note_received(&mut self, received: Received) -> bool {
        self.traffic = self
            .traffic
            .max(received.unblocks.then_some(Traffic::Light));
        received.has_more
    }

    /// Offers `cut` the bursts that have arrived, and passes those that it forwards to one of the
    /// `others`, slot and all. Returns whether any may be left.
    #[inline]
    pub(super) fn hand_over(
        &mut self,
        now: Instant,
        others: &mut Others<'_>,
        mut cut: impl FnMut(Context<'_>, (&mut [u8], usize), &mut Others<'_>) -> Cut,
    ) -> bool {
        let Some(plug) = &mut self.plug else {
            return false;
        };
        let received = plug.cable.hand_over(&mut |slot| {
            let outcome = cut(
                self.coder.context(now),
                (&mut *slot.bytes, slot.len),
                others,
            );
            if let Cut::Forward { port, len } = outcome {
                slot.len = len;
                if let Some(output) = others.get(port) {
                    output.plug.iter_mut().for_each(|it| it.cable.adopt(slot));
                    output.note_sent(now, Traffic::of(len, false));
                }
            }
            outcome != Cut::Declined
        });
        self.note_received(received)
    }

    /// Whether another port may [hand it](Self::hand_over) a burst.
    #[inline]
    pub(super) fn can_adopt(&self) -> bool {
        self.coder.capture.is_none() && self.plug.as_ref().is_some_and(|it| it.cable.can_adopt())
    }

    /// Lets `write` fill a slot, and returns whether it did. With no cable, or a full one, the slot is
    /// empty: a port still has packets to loop back or to discard.
    #[inline]
    pub(super) fn transmit(
        &mut self,
        now: Instant,
        mut write: impl FnMut(Context<'_>, &mut [u8]) -> usize,
    ) -> bool {
        let mut traffic = Traffic::Light;
        let write: &mut dyn FnMut(&mut [u8]) -> usize = &mut |slot| {
            let len = write(self.coder.context(now), slot);
            traffic = Traffic::of(len, is_coded(slot));
            len
        };
        let len = match &mut self.plug {
            Some(plug) => plug.cable.transmit(now, write),
            None => write(&mut []),
        };
        if len > 0 {
            self.note_sent(now, traffic);
        }
        len > 0
    }

    #[inline]
    fn note_sent(&mut self, now: Instant, traffic: Traffic) {
        self.traffic = self.traffic.max(Some(traffic));
        self.bursts_sent += 1;
        self.sent_at[self.bursts_ever % SLOTS] = now;
        self.bursts_ever = self.bursts_ever.wrapping_add(1);
    }

    /// Whether the port has sent all that it should in one turn.
    #[inline]
    pub(super) fn has_sent_enough(&self) -> bool {
        self.bursts_sent >= BURSTS_PER_TURN || self.traffic.is_some_and(Traffic::ends_turn)
    }

    /// Whether nothing can be sent until the far end has read something, and asked for a turn.
    #[inline]
    pub(super) fn is_blocked(&self) -> bool {
        self.plug.as_ref().is_some_and(|plug| plug.cable.is_full())
    }

    /// Ends a turn. Returns the far end, if it is in this machine and has been given work.
    #[inline]
    pub(super) fn end_turn(&mut self) -> Option<(&Neighbour, Traffic)> {
        self.bursts_sent = 0;
        let traffic = self.traffic.take()?;
        Some((self.plug.as_ref()?.neighbour.as_ref()?, traffic))
    }

    /// As [`Cable::is_asked_to_drain`].
    #[inline]
    pub(super) fn is_asked_to_drain(&self) -> bool {
        self.plug
            .as_ref()
            .is_some_and(|it| it.cable.is_asked_to_drain())
    }

    /// Adds the port and its cable to a node's `backlog`, and tells another machine of `notice`.
    pub(super) fn survey(&mut self, link: &Link, notice: &Notice, backlog: &mut Backlog) {
        let Some(Plug { cable, .. }) = &mut self.plug else {
            return;
        };
        let unread = cable.unread();
        let oldest =
            (unread > 0).then(|| self.sent_at[self.bursts_ever.wrapping_sub(unread) % SLOTS]);
        let blocked = link.blocked_since().map(Instant::from_nanos);
        backlog.unread = Instant::earlier(backlog.unread, oldest);
        backlog.blocked = Instant::earlier(backlog.blocked, blocked);
        backlog.sent = backlog.sent.wrapping_add(link.packets_sent());
        if let Some(remote) = cable.exchange(notice) {
            remote.merge_into(&mut backlog.remote);
            backlog.is_busy |= blocked.is_some();
        }
    }

    /// As [`Cable::sleep`].
    #[inline]
    pub(super) fn sleep(&mut self, now: Instant) -> Option<Instant> {
        self.plug.as_mut()?.cable.sleep(now)
    }
}
