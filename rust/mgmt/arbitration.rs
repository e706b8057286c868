// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! VL arbitration: two tables of weighted turns, one of high priority and one of low.

use softib_link::{blocks, BLOCK_BYTES, DATA_VLS};
use softib_wire::Vl;

/// The length of each table.
pub(crate) const ENTRIES: usize = 8;

/// The VLHighLimit that lets the high table starve the low one.
const UNLIMITED: u8 = u8::MAX;
/// VLHighLimit's unit, in blocks.
const LIMIT_BLOCKS: u32 = (4096 / BLOCK_BYTES) as u32;
/// The weight that each lane has until the subnet manager sets the tables.
const DEFAULT_WEIGHT: u8 = 64;

/// A lane's turn, which lasts for `weight` blocks and the rest of the packet that exceeds them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Entry {
    pub(crate) vl: Vl,
    pub(crate) weight: u8,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    pub(crate) entries: [Entry; ENTRIES],
    /// Whose turn it is, and how much of it has been used.
    turn: usize,
    used: u16,
}

impl Table {
    #[inline]
    fn next(&self, ready: u16, high: bool) -> Option<Grant> {
        (0..ENTRIES).find_map(|step| {
            let turn = self.turn.wrapping_add(step) % ENTRIES;
            let Entry { vl, weight } = *self.entries.get(turn)?;
            (weight != 0 && (ready >> vl.get()) & 1 != 0).then_some(Grant {
                vl,
                high,
                turn,
                weight,
            })
        })
    }

    #[inline]
    fn charge(&mut self, grant: Grant, blocks: u16) {
        let before = if grant.turn == self.turn {
            self.used
        } else {
            0
        };
        (self.turn, self.used) = match before.saturating_add(blocks) {
            used if used < grant.weight.into() => (grant.turn, used),
            _ => (grant.turn.wrapping_add(1) % ENTRIES, 0),
        };
    }
}

/// The right to send one packet.
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    /// The lane that has it.
    pub vl: Vl,
    high: bool,
    turn: usize,
    weight: u8,
}

/// Decides which data VL of a port sends next.
#[derive(Clone, Debug)]
pub struct VlArbitration {
    pub(crate) high: Table,
    pub(crate) low: Table,
    pub(crate) high_limit: u8,
    /// The blocks sent at high priority since the last packet at low priority.
    high_run: u32,
}

impl VlArbitration {
    /// Equal turns for all data VLs.
    pub(crate) fn new() -> Self {
        let mut low = Table::default();
        for (entry, vl) in low.entries.iter_mut().zip(0..DATA_VLS as u8) {
            (entry.vl, entry.weight) = (Vl::new(vl), DEFAULT_WEIGHT);
        }
        Self {
            high: Table::default(),
            low,
            high_limit: 0,
            high_run: 0,
        }
    }

    /// Chooses among the lanes that have a bit in `ready`. A lane in neither table never wins.
    #[inline]
    pub fn next(&self, ready: u16) -> Option<Grant> {
        let limit = u32::from(self.high_limit).saturating_mul(LIMIT_BLOCKS);
        let (high, low) = (
            || self.high.next(ready, true),
            || self.low.next(ready, false),
        );
        if self.high_limit == UNLIMITED || self.high_run <= limit {
            high().or_else(low)
        } else {
            low().or_else(high)
        }
    }

    /// Records that `grant` was used for a packet of `packet_bytes`.
    #[inline]
    pub fn charge(&mut self, grant: Grant, packet_bytes: usize) {
        let blocks = blocks(packet_bytes);
        if grant.high {
            self.high.charge(grant, blocks);
            self.high_run = self.high_run.saturating_add(blocks.into());
        } else {
            self.low.charge(grant, blocks);
            self.high_run = 0;
        }
    }
}
