// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Packet sequence numbers.

crate::id::field!(
    /// A packet sequence number. It wraps at 2^24, so it has distances but no total order.
    Psn(u32), 0xff_ffff
);

impl Psn {
    /// Half the sequence space: the most packets that may be outstanding.
    pub const HALF: u32 = 1 << 23;

    /// The number `count` packets later.
    #[inline]
    pub const fn plus(self, count: u32) -> Self {
        Self::new(self.0.wrapping_add(count))
    }

    /// The number after this one.
    #[inline]
    pub const fn next(self) -> Self {
        self.plus(1)
    }

    /// The number before this one.
    #[inline]
    pub const fn previous(self) -> Self {
        self.plus(Self::MAX.0)
    }

    /// How many packets it takes to get here from `earlier`.
    #[inline]
    pub const fn since(self, earlier: Self) -> u32 {
        Self::new(self.0.wrapping_sub(earlier.0)).0
    }

    /// Whether this lies in the half of the space that precedes `other`.
    #[inline]
    pub const fn is_before(self, other: Self) -> bool {
        self.since(other) >= Self::HALF
    }
}
