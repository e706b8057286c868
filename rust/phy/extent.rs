// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! How much of the lanes a burst takes, which follows from its frames' lengths alone.

use crate::coding::{burst_bits, Coding, Layout, WAKE_ROWS};
use crate::{Lanes, LINK_PACKET_BYTES, MAX_FRAME_BYTES};

/// The length of a burst that is being filled, whether or not it is encoded.
///
/// Its fields are narrow, so that moving it takes no call of `memcpy`.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub(crate) lanes: Lanes,
    has_symbols: bool,
    /// As in [`Layout`].
    row_bytes: u8,
    group_rows: u8,
    lane_bits: u16,
    /// The rows that frames may still take, and those that they have taken.
    room: u32,
    taken: u32,
    /// The most bits that the burst can put on a lane.
    pub(crate) most_bits: u32,
}

impl Extent {
    /// For a slot with so many `words` for each lane.
    #[inline]
    pub(crate) fn new(layout: &Layout, lanes: Lanes, words: usize) -> Self {
        let most_bits = u32::try_from(words.saturating_mul(64)).unwrap_or(u32::MAX);
        let groups = most_bits.checked_div(layout.lane_bits as u32).unwrap_or(0);
        Self {
            lanes,
            has_symbols: layout.coding == Coding::Symbols,
            row_bytes: layout.row_bytes as u8,
            group_rows: layout.rows as u8,
            lane_bits: layout.lane_bits as u16,
            room: (groups.wrapping_mul(layout.rows as u32)).saturating_sub(WAKE_ROWS as u32),
            taken: 0,
            most_bits,
        }
    }

    /// The rows that a frame takes, if it fits.
    #[inline(always)]
    fn rows_for(&self, bytes: usize) -> Option<u32> {
        let with_framing = match bytes {
            0 => return None,
            _ if bytes > MAX_FRAME_BYTES => return None,
            _ if self.has_symbols => bytes.wrapping_add(2),
            LINK_PACKET_BYTES => 1,
            _ => bytes.wrapping_add(self.row_bytes.into()),
        };
        let rows = (with_framing as u32).div_ceil(self.row_bytes.max(1).into());
        (rows <= self.room).then_some(rows)
    }

    /// Whether a frame of this length, from 1 to [`MAX_FRAME_BYTES`], still fits.
    #[inline(always)]
    pub fn fits(&self, bytes: usize) -> bool {
        self.rows_for(bytes).is_some()
    }

    /// Adds a frame of this length and returns its rows, if it fits.
    #[inline(always)]
    pub fn add(&mut self, bytes: usize) -> Option<usize> {
        let rows = self.rows_for(bytes)?;
        self.room = self.room.wrapping_sub(rows);
        self.taken = self.taken.wrapping_add(rows);
        Some(rows as usize)
    }

    /// Adds a group of idles, and returns whether it fits.
    pub(crate) fn add_idle_group(&mut self) -> bool {
        let room = self.room.saturating_sub(self.group_rows.into());
        core::mem::replace(&mut self.room, room) != 0
    }

    /// The groups of rows, each a FEC block if there is FEC, that hold the frames so far.
    #[inline]
    pub fn groups(&self) -> u32 {
        let wake = if self.has_symbols {
            0
        } else {
            WAKE_ROWS as u32
        };
        (self.taken.wrapping_add(wake)).div_ceil(self.group_rows.max(1).into())
    }

    /// The bits that those put on each lane.
    #[inline]
    pub(crate) fn bits(&self) -> u64 {
        burst_bits(self.groups(), self.lane_bits.into())
    }
}
