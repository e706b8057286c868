// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The switch's parts, and how it follows its links.

use core::{mem, ops::DerefMut};

use softib_link::{Discard, Link};
use softib_mgmt::{Forwarding, Identity, ManagedPort, PortSet, SwitchState, MAX_SWITCH_PORTS};
use softib_wire::{Lid, Vl, MAX_HEADER_BYTES};
use zerocopy::FromZeros;

use crate::{
    egress::Unreported,
    queue::{Input, Line, Queues, SmpRing, Source, CREDIT_BLOCKS},
};

/// Where a switch gets its memory. It asks only while it is being made.
pub trait Allocator {
    /// An object on the heap.
    type Box<T>: DerefMut<Target = T>;
    /// The lack of memory.
    type Error;

    /// Moves a small `value` to the heap.
    fn boxed<T>(value: T) -> Result<Self::Box<T>, Self::Error>;

    /// Makes a zeroed object of up to 256 KiB, without building it on the stack.
    fn zeroed<T: FromZeros>() -> Result<Self::Box<T>, Self::Error>;
}

/// A physical port.
pub(crate) struct Port<A: Allocator> {
    /// Taken out while it fills a burst, which involves the rest of the switch.
    pub(crate) link: Option<A::Box<Link>>,
    pub(crate) managed: A::Box<ManagedPort>,
    pub(crate) queues: A::Box<Queues>,
}

impl<A: Allocator> Port<A> {
    fn new(identity: &Identity, number: u8) -> Result<Self, A::Error> {
        Ok(Self {
            link: Some(A::boxed(Link::new(CREDIT_BLOCKS))?),
            managed: A::boxed(ManagedPort::new(identity, number))?,
            queues: A::zeroed()?,
        })
    }

    /// The longest packet that may leave by it.
    #[inline]
    pub(crate) fn longest_packet(&self) -> usize {
        (self.managed.mtu().bytes() as usize).saturating_add(MAX_HEADER_BYTES)
    }
}

/// The physical ports, by their numbers.
pub(crate) struct Ports<A: Allocator>([Option<Port<A>>; MAX_SWITCH_PORTS as usize]);

impl<A: Allocator> Ports<A> {
    #[inline]
    pub(crate) fn get(&self, number: u8) -> Option<&Port<A>> {
        self.0.get(usize::from(number.wrapping_sub(1)))?.as_ref()
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, number: u8) -> Option<&mut Port<A>> {
        self.0
            .get_mut(usize::from(number.wrapping_sub(1)))?
            .as_mut()
    }

    #[inline]
    pub(crate) fn link_mut(&mut self, number: u8) -> Option<&mut Link> {
        self.get_mut(number)?.link.as_deref_mut()
    }
}

/// Port 0's queues.
#[derive(zerocopy_derive::FromZeros)]
pub(crate) struct OwnQueues {
    /// The data packets for the switch's agents.
    pub(crate) requests: Line,
    /// Their replies.
    pub(crate) replies: Input,
    /// The subnet management packets of the burst that is being received.
    pub(crate) arrivals: SmpRing,
}

/// A switch. Its physical ports are numbered from 1, and calls for other numbers do nothing.
pub struct Switch<A: Allocator> {
    pub(crate) identity: Identity,
    pub(crate) ports: Ports<A>,
    pub(crate) state: A::Box<SwitchState>,
    pub(crate) forwarding: A::Box<Forwarding>,
    pub(crate) own: A::Box<OwnQueues>,
    pub(crate) ready: PortSet,
    /// The ports that may have a deadline.
    pub(crate) timed: PortSet,
    /// The ports that have freed buffer space during this call.
    pub(crate) freed: PortSet,
    /// The two times of the last call to [`Self::expire`].
    pub(crate) expired: u64,
    pub(crate) drained: u64,
    pub(crate) unreported: Unreported,
}

impl<A: Allocator> Switch<A> {
    /// A switch with no cables and no routes. `identity` must be that of a switch.
    pub fn new(identity: Identity) -> Result<Self, A::Error> {
        let mut switch = Self {
            ports: Ports([const { None }; MAX_SWITCH_PORTS as usize]),
            state: A::boxed(SwitchState::new(&identity))?,
            forwarding: A::zeroed()?,
            own: A::zeroed()?,
            ready: PortSet::default(),
            timed: PortSet::default(),
            freed: PortSet::default(),
            expired: 0,
            drained: 0,
            unreported: Unreported::default(),
            identity,
        };
        for (port, number) in switch.ports.0.iter_mut().zip(1..=switch.identity.ports()) {
            *port = Some(Port::new(&switch.identity, number)?);
        }
        Ok(switch)
    }

    /// Who the switch is.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The LID of port 0.
    pub fn lid(&self) -> Lid {
        self.state.port.lid()
    }

    /// A port's link.
    pub fn link(&self, port: u8) -> Option<&Link> {
        self.ports.get(port)?.link.as_deref()
    }

    /// Lets `change` plug, unplug or otherwise change a port's link, and takes in the result.
    pub fn change_link<R>(
        &mut self,
        now: u64,
        port: u8,
        change: impl FnOnce(&mut Link) -> R,
    ) -> Option<R> {
        let result = change(self.ports.link_mut(port)?);
        self.follow_link(now, port);
        self.settle(now);
        Some(result)
    }

    /// The ports that have something to send. Every call that takes a time can add to them.
    #[inline]
    pub fn ready(&self) -> PortSet {
        self.ready
    }

    #[inline]
    pub(crate) fn input(&self, source: Source) -> Option<&Input> {
        match source.port {
            0 => Some(&self.own.replies),
            port => (self.ports.get(port)?.queues.inputs).get(usize::from(source.vl)),
        }
    }

    #[inline]
    pub(crate) fn input_mut(&mut self, source: Source) -> Option<&mut Input> {
        match source.port {
            0 => Some(&mut self.own.replies),
            port => (self.ports.get_mut(port)?.queues.inputs).get_mut(usize::from(source.vl)),
        }
    }

    /// Acts on whatever has happened to the link of port `number`.
    pub(crate) fn follow_link(&mut self, now: u64, number: u8) -> Option<()> {
        let Port { link, queues, .. } = self.ports.get_mut(number)?;
        let link = link.as_deref_mut()?;
        let changes = link.ups_and_downs();
        if mem::replace(&mut queues.ups_and_downs, changes) != changes {
            self.state.link_changed(now);
        }
        while !link.can_send(Vl::MANAGEMENT) && queues.smps.pop().is_some() {
            link.count(Discard::Transmit);
        }
        for vl in queues.busy() {
            while !self.link(number)?.can_send(vl) && self.drop_first(now, number, vl).is_some() {}
        }

        let port = self.ports.get(number)?;
        let link = port.link.as_deref()?;
        let waiting = port.queues.has_output();
        let timed = waiting || link.deadline().is_some() || port.managed.deadline().is_some();
        self.ready
            .set(number, waiting || link.wants_to_transmit(now));
        self.timed.set(number, timed);
        Some(())
    }

    /// Ends a call: does the work that had to wait until every link was at hand.
    pub(crate) fn settle(&mut self, now: u64) {
        while let Some(source) = self.own.requests.pop() {
            self.serve_request(now, source);
        }
        if self.state.port.has_trap(now) {
            self.send_trap(now);
        }
        for port in mem::take(&mut self.freed).iter() {
            if self.link(port).is_some_and(|it| it.wants_to_transmit(now)) {
                self.ready.set(port, true);
            }
        }
    }
}
