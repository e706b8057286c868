// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! MADs as whole packets, for an agent that has no queue pair to send and receive them.

use softib_link::Transmitter;
use softib_wire::{
    Bth, Deth, GlobalRoute, Grh, Opcode, Operation, Packet, PacketWriter, Pkey, Position, Psn,
    Qkey, Qpn, Route, Trailer, Transport, Vl,
};

use crate::mad::{self, Mad, MAD_BYTES};

/// A MAD and its addresses.
#[derive(Clone, Debug)]
pub struct Datagram {
    /// The routing headers.
    pub route: Route,
    /// The sender's partition key.
    pub pkey: Pkey,
    /// The sender's QP.
    pub source_qp: Qpn,
    /// The receiver's QP.
    pub dest_qp: Qpn,
    /// The payload.
    pub mad: Mad,
}

impl Datagram {
    /// A subnet management packet on `route`, whose lane is replaced by VL15.
    pub fn smp(route: Route, mad: Mad) -> Self {
        Self {
            route: Route {
                vl: Vl::MANAGEMENT,
                ..route
            },
            pkey: Pkey::DEFAULT,
            source_qp: Qpn::SMI,
            dest_qp: Qpn::SMI,
            mad,
        }
    }

    /// Reads a packet that holds an SMP on VL15, or another MAD on a data VL with QP1's Q_Key.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let packet = Packet::parse(bytes).ok()?;
        let (lrh, bth, deth) = (packet.lrh, packet.bth, packet.get::<Deth>()?);
        let mad = Mad::try_from(packet.payload).ok()?;
        let proper = match (mad::is_smp(&mad), lrh.vl == Vl::MANAGEMENT) {
            (true, true) => bth.dest_qp == Qpn::SMI,
            (false, false) => bth.dest_qp != Qpn::SMI && deth.qkey == Qkey::GSI,
            _ => false,
        };
        let grh = packet.grh.and_then(|grh| Grh::parse(grh));
        (proper && Some(bth.opcode) == send_only()).then_some(Self {
            route: Route {
                vl: lrh.vl,
                sl: lrh.sl,
                dlid: lrh.dlid,
                slid: lrh.slid,
                global: grh.map(|grh| GlobalRoute {
                    traffic_class: grh.traffic_class,
                    flow_label: grh.flow_label,
                    hop_limit: grh.hop_limit,
                    sgid: grh.sgid,
                    dgid: grh.dgid,
                }),
            },
            pkey: bth.pkey,
            source_qp: deth.source_qp,
            dest_qp: bth.dest_qp,
            mad,
        })
    }

    /// Swaps sender and receiver.
    pub fn reverse(&mut self) {
        core::mem::swap(&mut self.source_qp, &mut self.dest_qp);
        core::mem::swap(&mut self.route.slid, &mut self.route.dlid);
        if let Some(global) = &mut self.route.global {
            core::mem::swap(&mut global.sgid, &mut global.dgid);
        }
    }

    /// Writes the packet at the start of `buffer` and returns its length, if it fits.
    pub fn write(&self, buffer: &mut [u8]) -> Option<usize> {
        let bth = Bth {
            opcode: send_only()?,
            solicited: false,
            migrated: false,
            pad: 0,
            pkey: self.pkey,
            dest_qp: self.dest_qp,
            ack_request: false,
            psn: Psn::new(0),
        };
        let mut packet = PacketWriter::new(buffer, &self.route, bth, MAD_BYTES)?;
        packet.set(Deth {
            qkey: match self.dest_qp {
                Qpn::SMI => Qkey(0),
                _ => Qkey::GSI,
            },
            source_qp: self.source_qp,
        });
        softib_simd::copy(packet.payload(), &self.mad);
        Some(packet.finish())
    }

    /// Adds the packet to a burst. Like any datagram, it is lost if there is no room.
    pub fn send(&self, burst: &mut Transmitter<'_>) {
        if let Some(len) = burst.buffer(self.route.vl).and_then(|it| self.write(it)) {
            burst.commit(len);
        }
    }
}

fn send_only() -> Option<Opcode> {
    let only = Position::new(true, true);
    Opcode::new(Transport::Ud, Operation::Send, only, Trailer::None)
}
