// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What the adapter needs of a port and of its link.

use softib_wire::{Gid, Lid, Mtu, Pkey, PortState, Sl, Vl};

/// One of an adapter's ports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PortNumber {
    /// The first.
    #[default]
    One,
    /// The second.
    Two,
}

impl PortNumber {
    /// The port that the verbs call `number`.
    pub const fn new(number: u32) -> Option<Self> {
        match number {
            1 => Some(Self::One),
            2 => Some(Self::Two),
            _ => None,
        }
    }

    /// The number, counted from 1.
    pub const fn get(self) -> u8 {
        match self {
            Self::One => 1,
            Self::Two => 2,
        }
    }

    #[inline]
    pub(crate) fn of<T>(self, [one, two]: &[T; 2]) -> &T {
        match self {
            Self::One => one,
            Self::Two => two,
        }
    }

    #[inline]
    pub(crate) fn of_mut<T>(self, [one, two]: &mut [T; 2]) -> &mut T {
        match self {
            Self::One => one,
            Self::Two => two,
        }
    }
}

/// A port's state, as the subnet manager has set it. The adapter asks anew for each packet.
pub trait Port {
    /// Which port this is.
    fn number(&self) -> PortNumber;
    /// The logical state.
    fn state(&self) -> PortState;
    /// The base LID.
    fn lid(&self) -> Lid;
    /// How many low bits of the LID choose a path.
    fn lmc(&self) -> u8;
    /// The most payload that the link carries.
    fn mtu(&self) -> Mtu;
    /// An entry of the P_Key table, or `None` past its end.
    fn pkey(&self, index: u16) -> Option<Pkey>;
    /// An entry of the GID table, or `None` if it is unassigned or past the end.
    fn gid(&self, index: u8) -> Option<Gid>;
    /// The lane for a service level. VL15 discards data packets.
    fn vl(&self, sl: Sl) -> Vl;
    /// Counts a packet that was dropped for its P_Key.
    fn pkey_violation(&mut self);
    /// Counts a datagram that was dropped for its Q_Key.
    fn qkey_violation(&mut self);
}

/// Where a port's packets go.
pub trait Sink {
    /// Lends at least [`softib_wire::MAX_PACKET_BYTES`], if the link has room and credit for a
    /// packet that long on `vl`. The adapter may ask again without having used the buffer.
    fn buffer(&mut self, vl: Vl) -> Option<&mut [u8]>;

    /// Sends the first `len` bytes of the buffer that was lent last.
    fn commit(&mut self, len: usize);
}
