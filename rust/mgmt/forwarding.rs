// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What a subnet manager has set on a switch as a whole.

use softib_wire::{Lid, Sl, Vl};
use zerocopy_derive::FromZeros;

use crate::{
    lifetime_ns, table::SlToVl, trap::Event, Identity, ManagedPort, PortSet, MAX_SWITCH_PORTS,
    UNLIMITED_LIFE,
};

/// The linear table covers every unicast LID.
pub(crate) const LINEAR_CAP: u16 = Lid::FIRST_MULTICAST.0;
/// How many multicast LIDs have an entry.
pub(crate) const MULTICAST_CAP: u16 = 1024;
/// The port number that means "discard".
pub(crate) const NO_PORT: u8 = u8::MAX;

const PORTS: usize = MAX_SWITCH_PORTS as usize + 1;

/// A port number, stored inverted so that zeroed memory holds [`NO_PORT`].
#[derive(Clone, Copy, FromZeros)]
pub(crate) struct Egress(u8);

impl Egress {
    pub(crate) fn new(port: u8) -> Self {
        Self(!port)
    }

    #[inline]
    pub(crate) fn port(self) -> u8 {
        !self.0
    }
}

/// A switch's tables, about 67 KiB. Zeroed, they route nothing and map every SL to VL0.
#[derive(FromZeros)]
pub struct Forwarding {
    pub(crate) linear: [Egress; LINEAR_CAP as usize],
    pub(crate) linear_top: u16,
    pub(crate) multicast: [PortSet; MULTICAST_CAP as usize],
    /// Where a multicast LID beyond the table goes, and where it goes if it came from there.
    pub(crate) default_multicast: [Egress; 2],
    /// By output port, then by input port.
    pub(crate) sl_to_vl: [[SlToVl; PORTS]; PORTS],
}

impl Forwarding {
    /// The ports by which a packet for `dlid` that came in by `input` leaves: never that one. They
    /// need not exist.
    #[inline]
    pub fn outputs(&self, input: u8, dlid: Lid) -> PortSet {
        let mut outputs = if dlid.is_multicast() {
            self.group(input, dlid)
        } else {
            let entry = self.linear.get(usize::from(dlid.0));
            let entry = entry.filter(|_| (1..=self.linear_top).contains(&dlid.0));
            PortSet::only(entry.map_or(NO_PORT, |it| it.port()))
        };
        outputs.set(input, false);
        outputs
    }

    fn group(&self, input: u8, dlid: Lid) -> PortSet {
        let index = dlid.0.wrapping_sub(Lid::FIRST_MULTICAST.0);
        let [primary, other] = self.default_multicast.map(Egress::port);
        let default = PortSet::only(if input == primary { other } else { primary });
        *self.multicast.get(usize::from(index)).unwrap_or(&default)
    }

    /// The lane for service level `sl` between two ports. VL15 means that the packet is discarded.
    #[inline]
    pub fn vl(&self, input: u8, output: u8, sl: Sl) -> Vl {
        let map = self.sl_map(input, output);
        map.map_or(Vl::MANAGEMENT, |map| map.vl(sl))
    }

    #[inline]
    pub(crate) fn sl_map(&self, input: u8, output: u8) -> Option<SlToVl> {
        let maps = self.sl_to_vl.get(usize::from(output))?;
        maps.get(usize::from(input)).copied()
    }
}

/// A switch's port 0, and the parts of SwitchInfo that are not about routes.
pub struct SwitchState {
    /// The switch's own end port. It is a base port 0: it has no link and is always Active.
    pub port: ManagedPort,
    pub(crate) life_time: u8,
    pub(crate) port_state_change: bool,
}

impl SwitchState {
    /// The state at power-on.
    pub fn new(identity: &Identity) -> Self {
        Self {
            port: ManagedPort::new(identity, 0),
            life_time: UNLIMITED_LIFE,
            port_state_change: false,
        }
    }

    /// How long a packet may stay in the switch.
    #[inline]
    pub fn lifetime_ns(&self) -> Option<u64> {
        lifetime_ns(self.life_time)
    }

    /// Notes that a link has come up or gone down: sets PortStateChange and raises trap 128.
    pub fn link_changed(&mut self, now: u64) {
        self.port_state_change = true;
        self.port.raise(now, Event::LinkState);
    }
}
