// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Sets of a node's ports.

use core::iter;

use zerocopy_derive::FromZeros;

/// A set of port numbers below 64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromZeros)]
pub struct PortSet(pub(crate) u64);

impl PortSet {
    /// The set of one `port`, or the empty set if the number is too high.
    #[inline]
    pub fn only(port: u8) -> Self {
        Self(1u64.checked_shl(port.into()).unwrap_or(0))
    }

    /// The ports whose bits are set.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The ports that are in either set.
    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Adds or removes `port`.
    #[inline]
    pub fn set(&mut self, port: u8, member: bool) {
        let bit = Self::only(port).0;
        self.0 = if member { self.0 | bit } else { self.0 & !bit };
    }

    /// Whether `port` is in the set.
    #[inline]
    pub fn contains(self, port: u8) -> bool {
        self.0 & Self::only(port).0 != 0
    }

    /// Whether no port is.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The members, lowest first.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = u8> {
        iter::from_fn(move || {
            let lowest = (!self.is_empty()).then_some(self.0.trailing_zeros() as u8);
            self.0 &= self.0.wrapping_sub(1);
            lowest
        })
    }
}
