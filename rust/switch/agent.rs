// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Port 0: the packets that the switch itself receives and sends, and the routing of VL15.

use softib_link::{Discard, Link};
use softib_mgmt::{
    directed::{self, Hop},
    Datagram, Forwarding, Identity, ManagedPort, Node, SwitchState, Verdict, MAD_BYTES,
};
use softib_wire::{Lid, Lrh, Qpn, Route, Vl, MAX_HEADER_BYTES};

use crate::{queue::Source, ring::Stored, switch::Ports, Allocator, Switch};

/// Room for any packet that holds a MAD.
const BUFFER_BYTES: usize = MAX_HEADER_BYTES + MAD_BYTES;

/// A switch as its agents see it. The owner must not reach the links this way, unnoticed.
struct Managed<'a, A: Allocator>(&'a mut Switch<A>);

impl<A: Allocator> Node for Managed<'_, A> {
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    fn port(&mut self, number: u8) -> Option<(&mut ManagedPort, &mut Link)> {
        let port = self.0.ports.get_mut(number)?;
        Some((&mut port.managed, port.link.as_deref_mut()?))
    }

    fn switch(&mut self) -> Option<(&mut SwitchState, &mut Forwarding)> {
        Some((&mut self.0.state, &mut self.0.forwarding))
    }
}

impl<A: Allocator> Ports<A> {
    /// Queues `packet` on VL15 of `port`, or counts why not.
    fn queue_smp(&mut self, port: u8, packet: Stored<'_>) -> Option<()> {
        let port = self.get_mut(port)?;
        let link = port.link.as_deref_mut()?;
        let refusal = if !link.can_send(Vl::MANAGEMENT) {
            Discard::Transmit
        } else if port.queues.smps.push(packet).is_none() {
            Discard::Vl15
        } else {
            return Some(());
        };
        link.count(refusal);
        None
    }
}

impl<A: Allocator> Switch<A> {
    /// Forwards or serves the first of the SMPs that have just come in by `arrival`.
    pub(crate) fn relay_smp(&mut self, now: u64, arrival: u8) -> Option<()> {
        let packet = self.own.arrivals.front()?;
        let output = match Lrh::parse(packet.bytes)?.dlid {
            Lid::PERMISSIVE => Some(0),
            dlid => self.smp_output(arrival, dlid),
        };
        match output {
            None => self.count(arrival, Discard::Relay),
            Some(0) => self.receive_smp(now, arrival, Datagram::parse(packet.bytes)?)?,
            Some(port) => {
                self.ports.queue_smp(port, packet)?;
                self.ready.set(port, true);
            }
        }
        Some(())
    }

    /// Answers the data packet for the switch that is first in the queue of `source`.
    pub(crate) fn serve_request(&mut self, now: u64, source: Source) -> Option<()> {
        let request = Datagram::parse(self.input(source)?.ring.front()?.bytes);
        self.release(now, source);
        let mut datagram = request.filter(|it| it.dest_qp == Qpn::GSI)?;
        let Some(pkey) = self.state.port.pkeys().matching(datagram.pkey) else {
            self.state.port.count_pkey_violation();
            return None;
        };
        datagram.pkey = pkey;
        self.answer(now, source.port, &mut datagram)?;
        let mut buffer = [0; BUFFER_BYTES];
        (self.own.replies.ring).push(encode(now, &datagram, &mut buffer)?)?;
        self.advance(now, Source::OWN)
    }

    #[cold]
    pub(crate) fn send_trap(&mut self, now: u64) -> Option<()> {
        let mut trap = self.state.port.take_trap(now)?;
        let manager = Hop::Lid(trap.route.dlid);
        self.send_smp(now, manager, &mut trap)
    }

    fn smp_output(&self, input: u8, dlid: Lid) -> Option<u8> {
        let output = self.outputs(input, dlid).iter().next();
        output.filter(|&port| dlid.is_unicast() && port <= self.identity.ports())
    }

    fn receive_smp(&mut self, now: u64, arrival: u8, mut smp: Datagram) -> Option<()> {
        let step = match directed::is_directed(&smp.mad) {
            true => directed::step(&mut smp.mad, arrival)?,
            false => Hop::Agent,
        };
        let ends_here = match step {
            Hop::Agent => true,
            Hop::Lid(lid) => self.state.port.answers_to(lid),
            Hop::Port(_) => false,
        };
        if !ends_here {
            return self.send_smp(now, step, &mut smp);
        }
        self.answer(now, arrival, &mut smp)?;
        // A request that came the last part of its way by LID is answered the same way.
        let retraces = step != Hop::Agent || directed::ends_directed(&smp.mad);
        let back = match smp.route.dlid {
            _ if retraces => directed::step_back(&mut smp.mad)?,
            Lid::PERMISSIVE => Hop::Port(arrival),
            sender => Hop::Lid(sender),
        };
        self.send_smp(now, back, &mut smp)
    }

    /// Turns `request` into its reply, if it gets one.
    fn answer(&mut self, now: u64, arrival: u8, request: &mut Datagram) -> Option<()> {
        match softib_mgmt::process(now, &mut Managed(self), arrival, &mut request.mad) {
            Verdict::Reply(changes) => _ = self.follow_link(now, changes.port),
            Verdict::PassOn | Verdict::Drop => return None,
        }
        request.reverse();
        Some(())
    }

    /// Sends `smp` on from port 0, with the LIDs that `hop` calls for.
    fn send_smp(&mut self, now: u64, hop: Hop, smp: &mut Datagram) -> Option<()> {
        let (port, dlid, slid) = match hop {
            Hop::Agent => return None,
            Hop::Port(port) => (port, Lid::PERMISSIVE, Lid::PERMISSIVE),
            Hop::Lid(lid) => (self.smp_output(0, lid)?, lid, self.lid()),
        };
        smp.route = Route {
            dlid,
            slid,
            ..smp.route
        };
        let mut buffer = [0; BUFFER_BYTES];
        self.ports.queue_smp(port, encode(now, smp, &mut buffer)?)?;
        self.ready.set(port, true);
        Some(())
    }
}

fn encode<'a>(now: u64, datagram: &Datagram, buffer: &'a mut [u8]) -> Option<Stored<'a>> {
    let len = datagram.write(buffer)?;
    Some(Stored {
        bytes: buffer.get(..len)?,
        icrc: None,
        arrival: now,
    })
}
