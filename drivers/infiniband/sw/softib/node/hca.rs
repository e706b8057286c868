// SPDX-License-Identifier: GPL-2.0

//! A channel adapter as a node: the transport engine, wired to its ports' links and agents.

use super::Engine;
use crate::{
    socket::{Load, Socket},
    verbs::{self, Doorbells, Kernel},
};
use kernel::{prelude::*, sync::Arc};
use softib_link::{Disposition, Link, Transmitter, MAX_BLOCKS};
use softib_mgmt::{Datagram, Identity, Mad, ManagedPort, GUIDS, PKEYS};
use softib_rdma::event::{DeviceHandle, PortEvent};
use softib_transport::{Adapter, Config, PortNumber, Sink};
use softib_wire::{Gid, Lid, Mtu, Pkey, PortState, Sl, Vl};

/// The most bursts that a port sends in one step.
const BURSTS_PER_STEP: u32 = 4;

pub(crate) struct Port {
    pub(crate) number: PortNumber,
    pub(crate) managed: ManagedPort,
    pub(crate) link: Link,
    /// What consumers were last told.
    active: bool,
}

pub(crate) struct Hca {
    pub(crate) identity: Identity,
    pub(crate) adapter: KBox<Adapter<Kernel>>,
    pub(crate) ports: KVec<Port>,
    /// Present once the device is registered, which is before it gets a cable.
    pub(crate) events: Option<DeviceHandle>,
    doorbells: Arc<Doorbells>,
}

/// The shape of an adapter with so many `ports`.
pub(crate) const fn config(ports: u8) -> Config {
    Config {
        ports,
        pkeys: PKEYS as u16,
        gids: GUIDS as u8,
    }
}

impl Hca {
    /// Never inlined: its frame must be gone before registration, which runs deep.
    #[inline(never)]
    pub(crate) fn new(identity: Identity, doorbells: Arc<Doorbells>) -> Result<Self> {
        let adapter = Adapter::new(config(identity.ports())).map_err(verbs::errno)?;
        let mut ports = KVec::new();
        for number in 1..=identity.ports() {
            let port = Port {
                number: PortNumber::new(number.into()).ok_or(EINVAL)?,
                managed: ManagedPort::new(&identity, number),
                link: Link::new(MAX_BLOCKS),
                active: false,
            };
            ports.push(port, GFP_KERNEL)?;
        }
        Ok(Self {
            identity,
            adapter: KBox::new(adapter, GFP_KERNEL)?,
            ports,
            events: None,
            doorbells,
        })
    }

    /// The port that the verbs call `number`.
    pub(crate) fn port(&mut self, number: u32) -> Result<&mut Port> {
        self.ports
            .get_mut((number as usize).wrapping_sub(1))
            .ok_or(EINVAL)
    }
}

impl Port {
    /// Returns whether more could be received at once.
    #[inline]
    fn receive(&mut self, now: u64, socket: &mut Socket, adapter: &mut Adapter<Kernel>) -> bool {
        socket.receive(now, |context, burst| {
            let mut view = View {
                number: self.number,
                state: self.link.state(),
                managed: &mut self.managed,
            };
            self.link.receive(context, burst, |packet| {
                adapter.receive(now, &mut view, packet.bytes);
                Disposition::Consumed
            });
        })
    }

    #[inline]
    fn wants_to_transmit(&self, now: u64, adapter: &Adapter<Kernel>) -> bool {
        adapter.has_work(self.number)
            || self.link.wants_to_transmit(now)
            || self.managed.has_trap(now)
    }

    /// Returns whether more could be sent at once.
    #[inline]
    fn transmit(&mut self, now: u64, socket: &mut Socket, adapter: &mut Adapter<Kernel>) -> bool {
        let mut bursts = 0;
        while self.wants_to_transmit(now, adapter) {
            if bursts == BURSTS_PER_STEP || socket.load() == Load::CodedStream {
                return true;
            }
            let mut view = View {
                number: self.number,
                state: self.link.state(),
                managed: &mut self.managed,
            };
            let mut more = false;
            let sent = socket.transmit(now, |context, slot| {
                self.link.transmit(context, slot, |burst| {
                    if let Some(trap) = view.managed.take_trap(now) {
                        match view.managed.answers_to(trap.route.dlid) {
                            true => loop_back(now, &trap, &mut view, adapter),
                            false => trap.send(burst),
                        }
                    }
                    more = adapter.transmit(now, &mut view, &mut Burst(burst));
                })
            });
            if !sent {
                return more;
            }
            bursts += 1;
        }
        false
    }

    fn report_state(&mut self, now: u64, events: Option<&DeviceHandle>) {
        while let Some(state) = self.link.take_state_change() {
            if state == PortState::Init {
                self.managed.announce_link(now);
            }
            let active = state == PortState::Active;
            if let (true, Some(events)) = (
                core::mem::replace(&mut self.active, active) != active,
                events,
            ) {
                let event = if active {
                    PortEvent::Active
                } else {
                    PortEvent::Error
                };
                events.report(self.number.get().into(), event);
            }
        }
    }
}

/// Gives a trap to the subnet manager that runs on the port itself.
#[cold]
fn loop_back(now: u64, trap: &Datagram, port: &mut View<'_>, adapter: &mut Adapter<Kernel>) {
    let mut packet = [0; 2 * size_of::<Mad>()];
    if let Some(len) = trap.write(&mut packet) {
        adapter.receive(now, port, &packet[..len]);
    }
}

impl Engine for Hca {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn with_link(&mut self, port: u8, f: impl FnOnce(&mut Link)) {
        if let Ok(port) = self.port(port.into()) {
            f(&mut port.link);
        }
    }

    fn lid(&self, port: u8) -> Lid {
        let port = self.ports.iter().find(|it| it.number.get() == port);
        port.map_or(Lid::UNASSIGNED, |port| port.managed.lid())
    }

    #[inline(always)]
    fn step(&mut self, now: u64, sockets: &mut [Socket]) -> bool {
        self.doorbells.take(|qp| _ = self.adapter.doorbell(qp));
        let mut more = false;
        for (port, socket) in self.ports.iter_mut().zip(&mut *sockets) {
            more |= port.receive(now, socket, &mut self.adapter);
            port.link.expire(now);
        }
        self.adapter.expire(now);
        for (port, socket) in self.ports.iter_mut().zip(sockets) {
            more |= port.transmit(now, socket, &mut self.adapter);
            if port
                .managed
                .deadline()
                .is_some_and(|deadline| deadline <= now)
            {
                port.managed.expire(now, &mut port.link);
                more |= port.link.wants_to_transmit(now);
            }
            port.report_state(now, self.events.as_ref());
        }
        more
    }

    #[inline(always)]
    fn deadline(&self, sockets: &[Socket]) -> Option<u64> {
        let mut deadline = self.adapter.deadline();
        for (port, socket) in self.ports.iter().zip(sockets) {
            let link = port.link.deadline().filter(|_| !socket.is_blocked());
            deadline = earlier(deadline, earlier(link, port.managed.deadline()));
        }
        deadline
    }

    fn set_busy(&mut self, busy: bool) {
        self.adapter.set_busy(busy);
    }

    fn completions(&self) -> u64 {
        self.adapter.completions()
    }
}

#[inline]
fn earlier(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.zip(other)
        .map(|(one, other)| one.min(other))
        .or(one)
        .or(other)
}

impl softib_mgmt::Node for Hca {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn port(&mut self, number: u8) -> Option<(&mut ManagedPort, &mut Link)> {
        let port = Hca::port(self, number.into()).ok()?;
        Some((&mut port.managed, &mut port.link))
    }
}

/// A port as the transport engine sees it, while its link is busy with a burst.
struct View<'a> {
    number: PortNumber,
    state: PortState,
    managed: &'a mut ManagedPort,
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
