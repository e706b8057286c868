// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What a port's receiver has seen. Every count is a lifetime total that wraps.

use crate::MAX_LANES;

/// The FEC counts of one lane.
///
/// A Reed-Solomon codeword spans the lanes and counts as a block of lane 0, but each corrected
/// symbol counts on the lane that carried it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaneCounters {
    /// FEC blocks that had errors and were corrected.
    pub corrected_blocks: u64,
    /// FEC blocks with more errors than the code corrects.
    pub uncorrectable_blocks: u64,
    /// Reed-Solomon symbols corrected.
    pub corrected_symbols: u64,
    /// Invalid 8b/10b symbols and, without FEC, invalid sync headers.
    pub errors: u64,
}

/// The counts of one port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Bits received while the link was up.
    pub bits: u64,
    /// FEC blocks or codewords received, on all lanes together.
    pub blocks: u64,
    /// Bits that FEC corrected.
    pub corrected_bits: u64,
    /// 64b/66b sync headers that were 00 or 11.
    pub sync_header_errors: u64,
    /// Control blocks of no known type or content, or that differed between lanes.
    pub unknown_blocks: u64,
    /// 8b/10b symbols that were not in the code or had the wrong disparity.
    pub symbol_errors: u64,
    /// Frames that began but were dropped because of an error within them.
    pub bad_frames: u64,
    /// Times that the link lost lock and regained it without going down.
    pub recoveries: u64,
    /// Times that the link went down.
    pub link_downs: u64,
    /// The counts for each lane of the active width.
    pub lanes: [LaneCounters; MAX_LANES],
}

impl Counters {
    /// The sums over the lanes.
    pub fn total(&self) -> LaneCounters {
        let mut total = LaneCounters::default();
        for lane in &self.lanes {
            add(&mut total.corrected_blocks, lane.corrected_blocks);
            add(&mut total.uncorrectable_blocks, lane.uncorrectable_blocks);
            add(&mut total.corrected_symbols, lane.corrected_symbols);
            add(&mut total.errors, lane.errors);
        }
        total
    }
}

#[inline(always)]
pub(crate) fn add(counter: &mut u64, amount: u64) {
    *counter = counter.wrapping_add(amount);
}
