// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A row of three switches, configured only through their agents by a manager on host 0.
//!
//! ```text
//!  host 0 -1[ switch 0 ]35--36[ switch 1 ]35--36[ switch 2 ]1- host 2
//!  host 1 -2[          ]      [          ]      [          ]2- host 3
//! ```
//!
//! Host N has LID N + 1, and switch N has LID N + 10.

use crate::harness::{Fabric, Socket, MILLISECOND, SECOND};
use crate::manager::*;
use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_link::Counters;
use softib_mgmt::{Datagram, Mad};
use softib_wire::{
    Bth, Lid, Opcode, PacketWriter, Pkey, PortState, Psn, Qpn, Route, MAX_PACKET_BYTES,
};

pub(crate) const EAST: u8 = 35;
pub(crate) const WEST: u8 = 36;
pub(crate) const PERMISSIVE: u16 = 0xffff;

pub(crate) const HOP_POINTER: Field = (48, 8);
pub(crate) const DR_SLID: Field = (256, 16);
pub(crate) const DR_DLID: Field = (272, 16);
pub(crate) const SWITCH_INFO: u64 = 0x12;
pub(crate) const LINEAR_TABLE: u64 = 0x19;
pub(crate) const MULTICAST_TABLE: u64 = 0x1b;
pub(crate) const LINEAR_TOP: Field = data(48, 16);
pub(crate) const LIFE_TIME: Field = data(88, 5);
pub(crate) const STATE_CHANGE: Field = data(93, 1);

/// `mad` as it leaves a host on the directed route that goes out of the ports in `path`.
pub(crate) fn directed(mut mad: Mad, path: &[u8]) -> Mad {
    mad[129..][..path.len()].copy_from_slice(path);
    mad.with(&[
        (CLASS, 0x81),
        (HOP_POINTER, 1),
        ((56, 8), path.len() as u64),
        (DR_SLID, PERMISSIVE.into()),
        (DR_DLID, PERMISSIVE.into()),
    ])
}

pub(crate) fn route(slid: u16, dlid: u16) -> Route {
    Route {
        slid: Lid(slid),
        dlid: Lid(dlid),
        ..Route::default()
    }
}

/// An RC send whose payload depends on `number`.
pub(crate) fn packet(route: Route, pkey: u16, number: u32, len: usize) -> Vec<u8> {
    let bth = Bth {
        opcode: Opcode(4),
        solicited: false,
        migrated: true,
        pad: 0,
        pkey: Pkey(pkey),
        dest_qp: Qpn::new(2),
        ack_request: false,
        psn: Psn::new(number),
    };
    let mut bytes = vec![0; MAX_PACKET_BYTES];
    let mut writer = PacketWriter::new(&mut bytes, &route, bth, len).unwrap();
    SmallRng::seed_from_u64(number.into()).fill(writer.payload());
    let len = writer.finish();
    bytes[..len].to_vec()
}

pub(crate) fn gsi(dlid: u16, mad: Mad) -> Datagram {
    Datagram {
        route: route(1, dlid),
        pkey: Pkey::DEFAULT,
        source_qp: Qpn::GSI,
        dest_qp: Qpn::GSI,
        mad,
    }
}

impl Fabric {
    /// The row, trained to Init. Coded and ideal cables alternate.
    pub(crate) fn row() -> Self {
        let mut fabric = Self::new(4, 3, 36);
        for host in 0..4 {
            let socket = Socket::Switch(host & 2, host as u8 % 2 + 1);
            fabric.connect(Socket::Host(host), socket, ["", "coding=off"][host % 2]);
        }
        for (west, cable) in [(0, "speed=edr"), (1, "coding=off")] {
            let (a, b) = (Socket::Switch(west, EAST), Socket::Switch(west + 1, WEST));
            fabric.connect(a, b, cable);
        }
        fabric.run(100 * MILLISECOND);
        fabric
    }

    /// The row with LIDs and routes, and every link Active.
    pub(crate) fn active() -> Self {
        let mut fabric = Self::row();
        let tables = [
            ([1, 2, EAST, EAST], [0, EAST, EAST], vec![1, 2, EAST]),
            ([WEST, WEST, EAST, EAST], [WEST, 0, EAST], vec![EAST, WEST]),
            ([WEST, WEST, 1, 2], [WEST, WEST, 0], vec![1, 2, WEST]),
        ];
        for (switch, (hosts, switches, ports)) in tables.into_iter().enumerate() {
            fabric.set_port(switch, 0, &[(LID, 10 + switch as u64), (SM_LID, 1)]);
            let mut table = smp(SET, LINEAR_TABLE, 0);
            table[64..128].fill(0xff);
            table[65..69].copy_from_slice(&hosts);
            table[74..77].copy_from_slice(&switches);
            fabric.manage(switch, table);
            fabric.set_switch(switch, &[(LINEAR_TOP, 12), (STATE_CHANGE, 1)]);
            for port in ports {
                fabric.set_port(switch, port, &[(STATE, 3)]);
                fabric.set_port(switch, port, &[(STATE, 4)]);
            }
        }
        for host in &mut fabric.hosts {
            host.link.set_state(0, PortState::Armed).unwrap();
            host.link.set_state(0, PortState::Active).unwrap();
        }
        fabric
    }

    pub(crate) fn post(&mut self, host: usize, datagram: &Datagram) {
        let mut packet = vec![0; MAX_PACKET_BYTES];
        let len = datagram.write(&mut packet).unwrap();
        self.hosts[host].outbox.push_back(packet[..len].to_vec());
        self.run(0);
    }

    pub(crate) fn take_mads(&mut self, host: usize) -> Vec<Datagram> {
        let packets = self.hosts[host].inbox.drain(..);
        packets.map(|it| Datagram::parse(&it).unwrap()).collect()
    }

    /// Sends `request` from host 0, and returns the one packet that comes back, if any does.
    pub(crate) fn exchange(&mut self, request: &Datagram) -> Option<Datagram> {
        self.post(0, request);
        let mut replies = self.take_mads(0);
        assert!(replies.len() <= 1);
        replies.pop()
    }

    pub(crate) fn ask(&mut self, dlid: u16, mad: Mad) -> Option<Mad> {
        let reply = self.exchange(&Datagram::smp(route(1, dlid), mad));
        reply.map(|it| it.mad)
    }

    /// Asks a switch by directed route.
    pub(crate) fn try_manage(&mut self, switch: usize, mad: Mad) -> Mad {
        let path = &[1, EAST, EAST][..=switch];
        self.ask(PERMISSIVE, directed(mad, path)).unwrap()
    }

    #[track_caller]
    pub(crate) fn manage(&mut self, switch: usize, mad: Mad) -> Mad {
        let reply = self.try_manage(switch, mad);
        reply.expect(&[(STATUS, 0)]);
        reply
    }

    pub(crate) fn set_port(&mut self, switch: usize, port: u8, changes: &[(Field, u64)]) -> Mad {
        let info = self.manage(switch, smp(GET, PORT_INFO, port.into()));
        self.manage(switch, port_info_set(&info, changes))
    }

    pub(crate) fn set_switch(&mut self, switch: usize, changes: &[(Field, u64)]) -> Mad {
        let info = self.manage(switch, smp(GET, SWITCH_INFO, 0));
        let set = info.with(&[(METHOD, SET), (RETURNING, 0), (STATE_CHANGE, 0)]);
        self.manage(switch, set.with(changes))
    }

    pub(crate) fn counters(&self, switch: usize, port: u8) -> Counters {
        self.switches[switch].link(port).unwrap().counters()
    }

    /// Rubbish may leave a lane out of its arbitration tables, with no limit on waiting.
    pub(crate) fn assert_idle_without_cables(&mut self) {
        for host in 0..4 {
            self.set_cable(Socket::Host(host), "plugged=off");
        }
        for switch in 0..self.switches.len() - 1 {
            self.set_cable(Socket::Switch(switch, EAST), "plugged=off");
        }
        self.run(60 * SECOND);
        self.assert_idle();
    }
}
