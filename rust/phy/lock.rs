// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Finds where each lane's blocks start, and notices when that no longer holds.

use crate::{Burst, Lanes, Scrambler, MAX_LANES};

/// How far into a burst a receiver looks for what the transmitter put at its start, in bits.
pub const MAX_OFFSET: usize = 8191;

/// The 64 bits that precede a lane's first block in a training burst.
pub(crate) fn marker(lane: usize) -> u64 {
    0x9e37_79b9_7f4a_7c15u64.wrapping_mul(((lane as u64) << 1) | 1)
}

/// The wrong bits that a marker may have. Random bits pass about once in 4 billion tries.
const MARKER_TOLERANCE: u32 = 8;

/// The rows over which a lane without FEC counts its errors: a whole number of groups.
const WINDOW_ROWS: u64 = 1024;

/// How late each of the link's lanes is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Alignment {
    pub(crate) lanes: Lanes,
    /// In bits, for each of `lanes` in turn.
    pub(crate) offsets: [u16; MAX_LANES],
    pub(crate) latest: u16,
}

impl Alignment {
    /// Slips each lane a bit at a time until it shows the marker that was sent at `position`.
    pub(crate) fn find(burst: &Burst<'_>, position: usize) -> Option<Self> {
        let mut offsets = [0; MAX_LANES];
        for (offset, lane) in offsets.iter_mut().zip(burst.lanes.iter()) {
            let bits = burst.lane_bits(lane);
            let wrong = |slip: usize| bits.at(position.wrapping_add(slip)) ^ marker(lane);
            let found = |&slip: &usize| wrong(slip).count_ones() <= MARKER_TOLERANCE;
            *offset = (0..=MAX_OFFSET).find(found)? as u16;
        }
        Some(Self {
            lanes: burst.lanes,
            offsets,
            latest: offsets.into_iter().max()?,
        })
    }
}

/// What a receiver keeps for one lane.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LaneLock {
    pub(crate) descrambler: Scrambler,
    seen: u16,
    bad: u16,
    pub(crate) lost: bool,
}

impl LaneLock {
    /// Without FEC, lock is lost at 65 bad sync headers or symbols in a window.
    #[inline]
    pub(crate) fn count_rows(&mut self, rows: u16, bad: u16) {
        self.seen = self.seen.wrapping_add(rows);
        self.bad = self.bad.wrapping_add(bad);
        self.lost |= self.bad >= 65;
        if u64::from(self.seen) >= WINDOW_ROWS {
            (self.seen, self.bad) = (0, 0);
        }
    }

    /// The same for many groups that have no bad row.
    #[inline]
    pub(crate) fn count_good_rows(&mut self, rows: u64) {
        let seen = rows.wrapping_add(self.seen.into());
        self.seen = (seen % WINDOW_ROWS) as u16;
        if seen >= WINDOW_ROWS {
            self.bad = 0;
        }
    }

    /// With FEC, lock is lost at `limit` bad blocks in a row.
    #[inline]
    pub(crate) fn count_block(&mut self, good: bool, limit: u16) {
        self.bad = if good { 0 } else { self.bad.wrapping_add(1) };
        self.lost |= self.bad >= limit;
    }

    /// Whether the last FEC block was bad, which spoils the descrambling of the next row.
    #[inline]
    pub(crate) fn follows_bad_block(&self) -> bool {
        self.bad != 0
    }
}
