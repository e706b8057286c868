// SPDX-License-Identifier: GPL-2.0

//! A channel adapter as a node: the transport engine, wired to its ports' links and agents.

mod doorbell;
mod pager;
mod platform;
mod port;

pub(crate) use doorbell::{Doorbell, DoorbellPage, RungDoorbells};
pub(crate) use pager::Pager;
pub(crate) use platform::{CqObserver, Kernel, Memory, QpObserver, SrqObserver};
pub(crate) use port::HcaPort;

use super::{Engine, Step, Transceivers};
use doorbell::Doorbells;
use kernel::{prelude::*, sync::Arc};
use softib_link::Link;
use softib_mgmt::{Identity, ManagedPort, GUIDS, PKEYS};
use softib_rdma::event::DeviceHandle;
use softib_sched::{Backlog, Notice};
use softib_time::Instant;
use softib_transport::{Adapter, Config, QpId};
use softib_wire::Lid;

pub(crate) struct Hca {
    pub(crate) identity: Identity,
    pub(crate) adapter: KBox<Adapter<Kernel>>,
    pub(crate) ports: KVec<KBox<HcaPort>>,
    /// Present once the device is registered, which is before it gets a cable.
    pub(crate) events: Option<DeviceHandle>,
    doorbells: Doorbells,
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
    pub(crate) fn new(identity: Identity, rung: Arc<RungDoorbells>) -> Result<Self> {
        let adapter = Adapter::new(config(identity.ports()));
        let adapter = adapter.map_err(|error| Error::from_errno(-error.errno()))?;
        let adapter = KBox::new(adapter, GFP_KERNEL)?;
        let mut ports = KVec::new();
        for number in 1..=identity.ports() {
            ports.push(HcaPort::new(&identity, number)?, GFP_KERNEL)?;
        }
        Ok(Self {
            identity,
            adapter,
            ports,
            events: None,
            doorbells: Doorbells::new(rung),
        })
    }

    /// The port that the verbs call `number`.
    pub(crate) fn port(&mut self, number: u32) -> Option<&mut HcaPort> {
        Some(self.ports.get_mut((number as usize).wrapping_sub(1))?)
    }

    /// Answers a doorbell at once, and returns whether it found any new request.
    #[inline]
    pub(crate) fn answer(&mut self, doorbell: &Doorbell) -> bool {
        self.doorbells.answer_now(doorbell, &mut self.adapter)
    }

    /// Removes a QP. Its doorbell is then in no list, so no turn is left to free it.
    pub(crate) fn destroy_qp(&mut self, id: QpId) -> impl Sized {
        self.doorbells.answer_rung(&mut self.adapter);
        self.adapter.destroy_qp(id)
    }

    /// Stops watching a context that is being closed.
    pub(crate) fn forget(&mut self, page: &DoorbellPage) {
        self.doorbells.forget(page);
    }
}

impl Engine for Hca {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn with_link(&mut self, port: u8, f: impl FnOnce(&mut Link)) {
        if let Some(port) = self.port(port.into()) {
            f(&mut port.link);
        }
    }

    fn lid(&self, port: u8) -> Lid {
        let port = self.ports.iter().find(|it| it.number.get() == port);
        port.map_or(Lid::UNASSIGNED, |port| port.managed.lid())
    }

    #[inline]
    fn step(&mut self, now: Instant, drained: Instant, transceivers: &mut Transceivers) -> Step {
        self.doorbells.answer_rung(&mut self.adapter);
        self.doorbells.expire(now, &mut self.adapter);
        for port in &mut self.ports {
            port.receive(now, transceivers, &mut self.adapter);
        }
        let awaits_drain = self.adapter.expire(now.as_nanos(), drained.as_nanos());
        let mut more = false;
        for port in &mut self.ports {
            if let Some(transceiver) = transceivers.get_mut(port.number.get()) {
                more |= port.transmit(now, transceiver, &mut self.adapter);
            }
            more |= port.manage(now, self.events.as_ref());
        }
        Step { more, awaits_drain }
    }

    fn survey(&self, transceivers: &mut Transceivers, notice: &Notice) -> Backlog {
        // A response that waits for a page may only lack a CPU, or may wait for ever.
        let paging = self.adapter.paging_since().map(Instant::from_nanos);
        let mut backlog = Backlog {
            queued: paging,
            blocked: paging,
            is_busy: paging.is_some(),
            ..Backlog::default()
        };
        for port in &self.ports {
            let queued = self
                .adapter
                .queued_since(port.number)
                .map(Instant::from_nanos);
            backlog.queued = Instant::earlier(backlog.queued, queued);
            if let Some(transceiver) = transceivers.get_mut(port.number.get()) {
                transceiver.survey(&port.link, notice, &mut backlog);
            }
        }
        backlog
    }

    #[inline]
    fn deadline(&self, transceivers: &Transceivers) -> Option<Instant> {
        let transport = self.adapter.deadline().map(Instant::from_nanos);
        self.ports.iter().fold(
            Instant::earlier(transport, self.doorbells.deadline()),
            |earliest, port| Instant::earlier(earliest, port.deadline(transceivers)),
        )
    }

    fn completions(&self) -> u64 {
        self.adapter.completions()
    }
}

impl softib_mgmt::Node for Hca {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn port(&mut self, number: u8) -> Option<(&mut ManagedPort, &mut Link)> {
        let port = Hca::port(self, number.into())?;
        Some((&mut port.managed, &mut port.link))
    }
}
