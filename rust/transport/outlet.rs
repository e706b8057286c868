// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Where a QP's packet goes: to the link, back into the adapter, or nowhere.

use crate::{Counter, Counters, Port, Sink};
use softib_abi::AddressVector;
use softib_wire::{Bth, Gid, GlobalRoute, Lid, PacketWriter, Pkey, PortState, Route, Sl, Vl};

/// Why a requester or a responder sends no more for now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    /// It has nothing to send until something wakes it.
    Idle,
    /// The link has no credit or room on this lane.
    Credit(Vl),
    /// Its memory is being paged in.
    Paging,
}

/// A packet to be sent.
pub(crate) struct Envelope<'a> {
    pub(crate) address: &'a AddressVector,
    /// The index of the P_Key, or `None` for a subnet management packet.
    pub(crate) pkey_index: Option<u16>,
    /// The BTH but for its P_Key.
    pub(crate) bth: Bth,
    pub(crate) payload_bytes: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Link,
    Loopback,
    /// A switch never sends a multicast back, so the port makes its own copy.
    Both,
    /// As on hardware, the sender does not learn that the port dropped its packet.
    Discard,
}

/// A port and its link, for the length of one call.
pub(crate) struct Outlet<'a, L, S> {
    pub(crate) port: &'a L,
    pub(crate) sink: &'a mut S,
    /// Holds a packet that the link does not take.
    pub(crate) scratch: &'a mut [u8],
    /// The length of a packet in `scratch` that the adapter is to receive.
    pub(crate) looped: Option<usize>,
}

impl<L: Port, S: Sink> Outlet<'_, L, S> {
    /// Sends a packet whose extension headers and payload `fill` writes, unless that fails.
    #[inline]
    pub(crate) fn send<E>(
        &mut self,
        counters: &mut Counters,
        envelope: Envelope<'_>,
        fill: impl FnOnce(&mut PacketWriter<'_>) -> Result<(), E>,
    ) -> Result<Result<(), E>, Stop> {
        let (route, pkey, way) =
            self.route(&envelope)
                .unwrap_or((Route::default(), Pkey(0), Way::Discard));
        let (buffer, copy) = match way {
            Way::Link | Way::Both => (
                self.sink.buffer(route.vl).ok_or(Stop::Credit(route.vl))?,
                (way == Way::Both).then_some(&mut *self.scratch),
            ),
            Way::Loopback | Way::Discard => (&mut *self.scratch, None),
        };
        let bth = Bth {
            pkey,
            ..envelope.bth
        };
        let mut writer = PacketWriter::new(buffer, &route, bth, envelope.payload_bytes as usize)
            .ok_or(Stop::Idle)?;
        if let Err(error) = fill(&mut writer) {
            return Ok(Err(error));
        }
        let len = writer.finish();
        if let Some(copy) = copy {
            softib_simd::copy(copy, buffer.get(..len).unwrap_or_default());
        }
        if matches!(way, Way::Link | Way::Both) {
            self.sink.commit(len);
        }
        if matches!(way, Way::Loopback | Way::Both) {
            self.looped = Some(len);
            counters.bump(Counter::Loopback);
        }
        counters.bump(match bth.opcode.layout() {
            Some(layout) if way != Way::Discard => Counter::sent(layout.transport),
            _ => Counter::DropPort,
        });
        Ok(Ok(()))
    }

    /// The headers and the way of a packet that the port lets out.
    #[inline]
    fn route(&self, envelope: &Envelope<'_>) -> Option<(Route, Pkey, Way)> {
        let (port, address) = (self.port, envelope.address);
        let (dlid, sl) = (Lid(address.dlid), Sl::new(address.sl));
        let (lid, lmc) = (port.lid(), port.lmc());
        let (vl, pkey, least) = match envelope.pkey_index {
            Some(index) => (port.vl(sl), port.pkey(index)?, PortState::Active),
            None => (Vl::MANAGEMENT, Pkey::DEFAULT, PortState::Init),
        };
        let data_on_vl15 = vl == Vl::MANAGEMENT && envelope.pkey_index.is_some();
        if port.state() < least || data_on_vl15 || envelope.payload_bytes > port.mtu().bytes() {
            return None;
        }
        let global = match &address.grh {
            None => None,
            Some(grh) => Some(GlobalRoute {
                traffic_class: grh.traffic_class,
                flow_label: grh.flow_label,
                hop_limit: grh.hop_limit,
                sgid: port.gid(grh.sgid_index)?,
                dgid: Gid(grh.dgid),
            }),
        };
        let slid = match (vl, dlid) {
            (Vl::MANAGEMENT, Lid::PERMISSIVE) => Lid::PERMISSIVE,
            _ => lid.with_path_bits(address.src_path_bits, lmc),
        };
        let way = if lid.covers(dlid, lmc) {
            Way::Loopback
        } else if dlid.is_multicast() {
            Way::Both
        } else {
            Way::Link
        };
        Some((
            Route {
                vl,
                sl,
                dlid,
                slid,
                global,
            },
            pkey,
            way,
        ))
    }
}
