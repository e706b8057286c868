// SPDX-License-Identifier: GPL-2.0

//! Two links and their cable on their own, for timing and testing the line coding.

use kernel::prelude::*;
use softib_link::{
    Buffers, Context, Disposition, End, Link, Settings, Transmitter, BURST_BYTES, MAX_BLOCKS,
};
use softib_os::heap;
use softib_simd::Unit;
use softib_wire::{Bth, Lid, Opcode, PacketWriter, Pkey, PortState, Psn, Qpn, Route, Sl, Vl};

/// The exchanges of bursts within which a link trains.
const TRAINING_ROUNDS: u32 = 64;

/// The time that an exchange is taken to last.
const ROUND_NANOSECONDS: u64 = 1_000_000;

const RC_SEND_ONLY: Opcode = Opcode(0x04);

struct Side {
    link: KBox<Link>,
    buffers: KVBox<Buffers>,
}

impl Side {
    fn new(settings: &Settings, end: End) -> Result<Self> {
        let mut link = KBox::new(Link::new(MAX_BLOCKS), GFP_KERNEL)?;
        link.plug(0, settings, end);
        Ok(Self {
            link,
            buffers: heap::zeroed()?,
        })
    }
}

/// What became of the packets of one burst.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) sent: u32,
    /// Those that arrived as they were sent.
    pub(crate) intact: u32,
    /// Those that the link let through although they differ.
    pub(crate) damaged: u32,
}

pub(crate) struct Loopback {
    sides: [Side; 2],
    slot: KVBox<[u8; BURST_BYTES]>,
    packet: KVec<u8>,
    now: u64,
}

impl Loopback {
    pub(crate) const MAX_PAYLOAD: usize = 4096;

    /// Makes a cable, and brings both its ports to Active.
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let mut cable = Self {
            sides: [Side::new(settings, End::A)?, Side::new(settings, End::B)?],
            slot: heap::zeroed()?,
            packet: KVec::zeroed(softib_wire::MAX_PACKET_BYTES, GFP_KERNEL)?,
            now: 0,
        };
        for _ in 0..TRAINING_ROUNDS {
            cable.exchange(Unit::SCALAR, 0);
        }
        for side in &mut cable.sides {
            for state in [PortState::Armed, PortState::Active] {
                side.link.set_state(cable.now, state).map_err(|_| ENOLINK)?;
            }
        }
        cable.exchange(Unit::SCALAR, 0);
        Ok(cable)
    }

    /// The port that receives the packets.
    #[cfg(CONFIG_RDMA_SOFTIB_KUNIT_TEST)]
    pub(crate) fn receiver(&self) -> &Link {
        &self.sides[1].link
    }

    /// Sends one burst of packets with `payload` bytes each, and the answer to it.
    pub(crate) fn carry(&mut self, unit: Unit, payload: usize) -> Tally {
        let route = Route {
            vl: Vl::new(0),
            sl: Sl::new(0),
            dlid: Lid(2),
            slid: Lid(1),
            global: None,
        };
        let bth = Bth {
            opcode: RC_SEND_ONLY,
            solicited: false,
            migrated: false,
            pad: 0,
            pkey: Pkey::DEFAULT,
            dest_qp: Qpn::new(2),
            ack_request: false,
            psn: Psn::new(0),
        };
        let len =
            PacketWriter::new(&mut self.packet, &route, bth, payload).map_or(0, |mut packet| {
                let stamp = (self.now / ROUND_NANOSECONDS) as u8;
                packet
                    .payload()
                    .iter_mut()
                    .step_by(61)
                    .for_each(|byte| *byte = byte.wrapping_add(stamp));
                packet.finish()
            });
        self.exchange(unit, len)
    }

    /// Lets each side send a burst: the first with as many copies of `len` bytes of the packet as fit.
    fn exchange(&mut self, unit: Unit, len: usize) -> Tally {
        self.now += ROUND_NANOSECONDS;
        let (now, packet) = (self.now, &self.packet[..len]);
        let mut tally = Tally::default();
        let [a, b] = &mut self.sides;
        let mut send = |from: &mut Side, to: &mut Side, packet: &[u8]| {
            from.link.expire(now);
            let context = Context {
                now,
                unit,
                buffers: &mut from.buffers,
                sink: None,
            };
            let len = from.link.transmit(context, &mut *self.slot, |burst| {
                tally.sent += fill(burst, packet)
            });
            let context = Context {
                now,
                unit,
                buffers: &mut to.buffers,
                sink: None,
            };
            to.link.receive(context, &self.slot[..len], |received| {
                *(if received.bytes == packet {
                    &mut tally.intact
                } else {
                    &mut tally.damaged
                }) += 1;
                Disposition::Consumed
            });
        };
        send(a, b, packet);
        send(b, a, &[]);
        tally
    }
}

fn fill(burst: &mut Transmitter<'_>, packet: &[u8]) -> u32 {
    let mut copies = 0;
    while let (1.., Some(buffer)) = (packet.len(), burst.buffer(Vl::new(0))) {
        softib_simd::copy(buffer, packet);
        burst.commit(packet.len());
        copies += 1;
    }
    copies
}
