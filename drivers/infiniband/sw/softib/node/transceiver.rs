// SPDX-License-Identifier: GPL-2.0

//! Where a port meets its cable: the bursts that come and go, and who captures them.

use super::NodeRef;
use crate::cable::{Cable, Event};
use kernel::prelude::*;
use softib_link::{capture::Sink, Buffers, Context, Link, Settings};
use softib_sched::{Traffic, BURSTS_PER_TURN};
use softib_simd::Unit;
use softib_time::Instant;

/// A cable, as it is plugged into a port. Dropping it may sleep.
pub(crate) struct Plug {
    pub(crate) cable: KBox<dyn Cable>,
    /// The node at the far end, if that is in this machine.
    pub(crate) neighbour: Option<NodeRef>,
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
    is_coded: bool,
    /// What the far end has been given to do in this turn.
    traffic: Option<Traffic>,
    bursts_sent: u32,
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
            is_coded: false,
            traffic: None,
            bursts_sent: 0,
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
            Some((settings, end)) => {
                link.plug(softib_os::now().as_nanos(), settings, end);
                self.is_coded = settings.coding();
            }
            None => link.unplug(),
        }
    }

    /// The cable, if it leaves this machine.
    #[inline]
    fn remote_cable(&mut self) -> Option<&mut KBox<dyn Cable>> {
        let plug = self.plug.as_mut()?;
        plug.neighbour.is_none().then_some(&mut plug.cable)
    }

    /// Starts a turn. What has happened to the cable is for [`Self::handle`].
    #[inline]
    pub(super) fn begin_turn(&mut self, now: Instant) -> Option<Event> {
        (self.traffic, self.bursts_sent) = (None, 0);
        self.remote_cable()?.poll(now)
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
            bursts < BURSTS_PER_TURN && !Traffic::of(burst.len(), self.is_coded).ends_turn()
        });
        self.traffic = self
            .traffic
            .max(received.unblocks.then_some(Traffic::Light));
        received.has_more
    }

    /// Lets `write` fill a slot, and returns whether it did. With no cable, or a full one, the slot is
    /// empty: a port still has packets to loop back or to discard.
    #[inline]
    pub(super) fn transmit(
        &mut self,
        now: Instant,
        mut write: impl FnMut(Context<'_>, &mut [u8]) -> usize,
    ) -> bool {
        let write: &mut dyn FnMut(&mut [u8]) -> usize =
            &mut |slot| write(self.coder.context(now), slot);
        let len = match &mut self.plug {
            Some(plug) => plug.cable.transmit(now, write),
            None => write(&mut []),
        };
        if len > 0 {
            self.traffic = self.traffic.max(Some(Traffic::of(len, self.is_coded)));
            self.bursts_sent += 1;
        }
        len > 0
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

    /// The node at the far end, if this turn has given it work.
    #[inline]
    pub(super) fn neighbours_work(&self) -> Option<(&NodeRef, Traffic)> {
        let traffic = self.traffic?;
        Some((self.plug.as_ref()?.neighbour.as_ref()?, traffic))
    }

    /// As [`Cable::sleep`].
    #[inline]
    pub(super) fn sleep(&mut self, now: Instant) -> Option<Instant> {
        self.remote_cable()?.sleep(now)
    }
}
