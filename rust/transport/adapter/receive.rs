// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Finding the QPs that an arriving packet is for.

use crate::qp::Arrival;
use crate::{Adapter, Counter, Platform, Port};
use softib_wire::{Gid, Grh, Lid, Packet, PortState, Qpn, Transport, Vl};

impl<P: Platform> Adapter<P> {
    /// Takes a packet that has arrived at `port`, from its LRH through its pad.
    ///
    /// Responses wait for [`Self::transmit`], so one acknowledgement serves a batch of requests.
    pub fn receive(&mut self, now: u64, port: &mut impl Port, bytes: &[u8]) {
        self.advance_clock(now);
        if let Err(reason) = self.dispatch(port, bytes) {
            port.number().of_mut(&mut self.shared.counters).bump(reason);
        }
    }

    #[inline]
    fn dispatch(&mut self, port: &mut impl Port, bytes: &[u8]) -> Result<(), Counter> {
        let packet = Packet::parse(bytes).map_err(|_| Counter::DropMalformed)?;
        let (dlid, qpn) = (packet.lrh.dlid, packet.bth.dest_qp);
        let management = packet.lrh.vl == Vl::MANAGEMENT;
        if management != (qpn == Qpn::SMI) {
            return Err(Counter::DropMalformed);
        }
        if port.state()
            < if management {
                PortState::Init
            } else {
                PortState::Armed
            }
        {
            return Err(Counter::DropPort);
        }
        let dgid = packet
            .grh
            .and_then(|grh| Grh::parse(grh))
            .map(|grh| grh.dgid);
        if dlid.is_multicast() {
            return self.multicast(port, &packet, dgid);
        }
        let addressed =
            port.lid().covers(dlid, port.lmc()) || (management && dlid == Lid::PERMISSIVE);
        if !addressed || dgid.is_some_and(|dgid| !self.owns(port, dgid)) {
            return Err(Counter::DropAddress);
        }
        let qp = match port.number().of(&self.special).get(qpn.get() as usize) {
            Some(special) => special.ok_or(Counter::DropNoQp)?.0,
            // A special QP does not answer to its place in the table.
            None if self
                .qps
                .get(qpn.get())
                .is_some_and(|qp| qp.context.qpn == qpn) =>
            {
                qpn.get()
            }
            None => return Err(Counter::DropNoQp),
        };
        self.deliver(qp, port, &packet)
    }

    /// Whether `gid` is in the port's table, or is its first under the link-local prefix.
    fn owns(&self, port: &impl Port, gid: Gid) -> bool {
        (0..self.config.gids).any(|index| port.gid(index) == Some(gid))
            || port
                .gid(0)
                .is_some_and(|own| Gid::new(Gid::DEFAULT_PREFIX, own.guid()) == gid)
    }

    #[inline(never)]
    fn multicast(
        &mut self,
        port: &mut impl Port,
        packet: &Packet<'_>,
        dgid: Option<Gid>,
    ) -> Result<(), Counter> {
        let (Some(dgid), Qpn::MULTICAST, Transport::Ud) =
            (dgid, packet.bth.dest_qp, packet.layout.transport)
        else {
            return Err(Counter::DropMalformed);
        };
        let members = self.groups.members((dgid, packet.lrh.dlid));
        if members.is_empty() {
            return Err(Counter::DropNoQp);
        }
        for place in members {
            let qp = self.groups.member(place).ok_or(Counter::DropNoQp)?;
            if let Err(reason) = self.deliver(qp, port, packet) {
                port.number().of_mut(&mut self.shared.counters).bump(reason);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn deliver(
        &mut self,
        id: u32,
        port: &mut impl Port,
        packet: &Packet<'_>,
    ) -> Result<(), Counter> {
        let qp = self.qps.get_mut(id).ok_or(Counter::DropNoQp)?;
        let result = match qp
            .context
            .admit(&mut self.shared, &self.config, port, packet)
        {
            Ok(pkey_index) => {
                let arrival = Arrival {
                    packet,
                    pkey_index,
                    path_bits: packet.lrh.dlid.path_bits(port.lmc()),
                };
                qp.receive(&mut self.shared, arrival)
            }
            Err(reason) => Err(reason),
        };
        self.settle(id);
        result
    }
}
