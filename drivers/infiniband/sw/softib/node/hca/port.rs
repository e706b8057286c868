// SPDX-License-Identifier: GPL-2.0

//! An HCA's port: its link and its management agent, as the transport engine uses them.

use super::Kernel;
use crate::node::{Transceiver, Transceivers};
use kernel::prelude::*;
use softib_link::{Disposition, Link, Transmitter, MAX_BLOCKS};
use softib_mgmt::{Identity, Mad, ManagedPort};
use softib_rdma::event::{DeviceHandle, PortEvent};
use softib_time::Instant;
use softib_transport::{Adapter, PortNumber, Sink};
use softib_wire::{Gid, Lid, Mtu, Pkey, PortState, Sl, Vl};

pub(crate) struct HcaPort {
    pub(crate) number: PortNumber,
    pub(crate) managed: ManagedPort,
    pub(crate) link: Link,
    /// What consumers were last told.
    is_active: bool,
}

impl HcaPort {
    /// A port takes several KiB, so it is built in place, and in a frame that is soon gone.
    #[inline(never)]
    pub(super) fn new(identity: &Identity, number: u8) -> Result<KBox<Self>> {
        let port = try_init!(Self {
            managed: ManagedPort::new(identity, number),
            link: Link::new(MAX_BLOCKS),
            is_active: false,
            number: PortNumber::new(number.into()).ok_or(EINVAL)?,
        });
        KBox::init(port, GFP_KERNEL)
    }

    /// The link, and the rest of the port as the transport engine sees it meanwhile.
    #[inline]
    fn split(&mut self) -> (&mut Link, View<'_>) {
        let view = View {
            number: self.number,
            state: self.link.state(),
            managed: &mut self.managed,
        };
        (&mut self.link, view)
    }

    #[inline]
    pub(super) fn receive(
        &mut self,
        now: Instant,
        transceivers: &mut Transceivers,
        adapter: &mut Adapter<Kernel>,
    ) {
        transceivers.receive(now, self.number.get(), |context, burst| {
            let (link, mut view) = self.split();
            link.receive(context, burst, |packet| {
                adapter.receive(now.as_nanos(), &mut view, packet.bytes);
                Disposition::Consumed
            });
        });
        self.link.expire(now.as_nanos());
    }

    /// Returns whether more could be sent at once.
    #[inline]
    pub(super) fn transmit(
        &mut self,
        now: Instant,
        transceiver: &mut Transceiver,
        adapter: &mut Adapter<Kernel>,
    ) -> bool {
        let nanos = now.as_nanos();
        while adapter.has_work(self.number)
            || self.link.wants_to_transmit(nanos)
            || self.managed.has_trap(nanos)
        {
            if transceiver.has_sent_enough() {
                return true;
            }
            let ((link, mut view), mut more) = (self.split(), false);
            let sent = transceiver.transmit(now, |context, slot| {
                link.transmit(context, slot, |burst| {
                    if view.managed.has_trap(nanos) {
                        view.send_trap(now, burst, adapter);
                    }
                    more = adapter.transmit(nanos, &mut view, &mut Burst(burst));
                })
            });
            if !sent {
                return more;
            }
        }
        false
    }

    /// Does what the subnet manager has asked of the link, and reports the link's changes. Returns
    /// whether that has left something to send.
    #[inline]
    pub(super) fn manage(&mut self, now: Instant, events: Option<&DeviceHandle>) -> bool {
        let now = now.as_nanos();
        let is_due = self.managed.deadline().is_some_and(|due| due <= now);
        if is_due {
            self.managed.expire(now, &mut self.link);
        }
        while let Some(state) = self.link.take_state_change() {
            if state == PortState::Init {
                self.managed.announce_link(now);
            }
            self.report(state == PortState::Active, events);
        }
        is_due && self.link.wants_to_transmit(now)
    }

    fn report(&mut self, is_active: bool, events: Option<&DeviceHandle>) {
        let has_changed = core::mem::replace(&mut self.is_active, is_active) != is_active;
        if let Some(events) = events.filter(|_| has_changed) {
            let event = if is_active {
                PortEvent::Active
            } else {
                PortEvent::Error
            };
            events.report(self.number.get().into(), event);
        }
    }

    /// A link whose cable is full can do nothing at its deadline, and gets a turn when there is room.
    #[inline]
    pub(super) fn deadline(&self, transceivers: &Transceivers) -> Option<Instant> {
        let link = self
            .link
            .deadline()
            .filter(|_| transceivers.has_room(self.number.get()));
        let agent = self.managed.deadline();
        Instant::earlier(
            link.map(Instant::from_nanos),
            agent.map(Instant::from_nanos),
        )
    }
}

/// A port as the transport engine sees it, while its link is busy with a burst.
struct View<'a> {
    number: PortNumber,
    state: PortState,
    managed: &'a mut ManagedPort,
}

impl View<'_> {
    /// A trap for a subnet manager on the port itself never reaches the link.
    #[cold]
    fn send_trap(
        &mut self,
        now: Instant,
        burst: &mut Transmitter<'_>,
        adapter: &mut Adapter<Kernel>,
    ) {
        let Some(trap) = self.managed.take_trap(now.as_nanos()) else {
            return;
        };
        if !self.managed.answers_to(trap.route.dlid) {
            return trap.send(burst);
        }
        let mut packet = [0; 2 * size_of::<Mad>()];
        if let Some(len) = trap.write(&mut packet) {
            adapter.receive(now.as_nanos(), self, &packet[..len]);
        }
    }
}

impl softib_transport::Port for View<'_> {
    fn number(&self) -> PortNumber {
        self.number
    }

    fn state(&self) -> PortState {
        self.state
    }

    fn lid(&self) -> Lid {
        self.managed.lid()
    }

    fn lmc(&self) -> u8 {
        self.managed.lmc()
    }

    fn mtu(&self) -> Mtu {
        self.managed.mtu()
    }

    fn pkey(&self, index: u16) -> Option<Pkey> {
        self.managed.pkeys().get(index)
    }

    fn gid(&self, index: u8) -> Option<Gid> {
        self.managed.gid(index)
    }

    fn vl(&self, sl: Sl) -> Vl {
        self.managed.vl(sl)
    }

    fn pkey_violation(&mut self) {
        self.managed.count_pkey_violation();
    }

    fn qkey_violation(&mut self) {
        self.managed.count_qkey_violation();
    }
}

struct Burst<'a, 'b>(&'a mut Transmitter<'b>);

impl Sink for Burst<'_, '_> {
    #[inline(always)]
    fn buffer(&mut self, vl: Vl) -> Option<&mut [u8]> {
        self.0.buffer(vl)
    }

    #[inline(always)]
    fn commit(&mut self, len: usize) {
        self.0.commit(len);
    }
}
