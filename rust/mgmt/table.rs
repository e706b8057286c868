// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A port's P_Key table, and the map from service levels to lanes.

use softib_wire::{Pkey, Sl, Vl};
use zerocopy_derive::FromZeros;

/// The length of every P_Key table.
pub const PKEYS: usize = 64;

/// The partitions that a port belongs to, or that a switch lets through one.
#[derive(Clone, Debug)]
pub struct PkeyTable(pub(crate) [Pkey; PKEYS]);

impl PkeyTable {
    /// Full membership of the default partition, and nothing else.
    pub(crate) fn new() -> Self {
        let mut keys = [Pkey(0); PKEYS];
        keys[0] = Pkey::DEFAULT;
        Self(keys)
    }

    /// The entry at `index`, or `None` past the end. An unused entry is 0.
    #[inline]
    pub fn get(&self, index: u16) -> Option<Pkey> {
        self.0.get(usize::from(index)).copied()
    }

    /// The first entry whose holder may receive a packet that carries `pkey`.
    #[inline]
    pub fn matching(&self, pkey: Pkey) -> Option<Pkey> {
        self.0.iter().copied().find(|entry| entry.matches(pkey))
    }

    /// Whether the table's holder may send `pkey`: a limited member cannot pose as a full one.
    #[inline]
    pub(crate) fn grants(&self, pkey: Pkey) -> bool {
        let grants = |entry: &Pkey| {
            entry.partition() == pkey.partition()
                && (entry.is_full_member() || !pkey.is_full_member())
        };
        pkey.partition() != 0 && self.0.iter().any(grants)
    }
}

/// SLtoVLMappingTable: a nibble for each service level, the first in the high bits.
#[derive(Clone, Copy, Debug, Default, FromZeros)]
pub(crate) struct SlToVl(pub(crate) u64);

impl SlToVl {
    #[inline]
    pub(crate) fn vl(self, sl: Sl) -> Vl {
        Vl::new(((self.0 << (sl.index() << 2)) >> 60) as u8)
    }
}
