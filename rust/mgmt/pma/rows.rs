// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Which counters each attribute shows, and where.

use softib_link::{phy::MAX_LANES, Link};

use crate::field::Field;

const LANES: u8 = MAX_LANES as u8;

/// Places in [`Totals`]. Counters that lie side by side in an attribute do so here too.
const SYMBOL_ERRORS: u8 = 0;
const LINK_RECOVERIES: u8 = 1;
const RCV_ERRORS: u8 = 3;
const XMIT_CONSTRAINT_ERRORS: u8 = 7;
const LINK_INTEGRITY_ERRORS: u8 = 9;
const VL15_DROPPED: u8 = 11;
const XMIT_WAIT: u8 = 12;
const XMIT_DATA: u8 = 13;
const SYNC_HEADER_ERRORS: u8 = 21;
const LANE_ERRORS: u8 = 23;
const CORRECTED_BLOCKS: u8 = LANE_ERRORS + LANES;
const UNCORRECTABLE_BLOCKS: u8 = CORRECTED_BLOCKS + LANES;
const CORRECTED_SYMBOLS: u8 = UNCORRECTABLE_BLOCKS + LANES;
pub(super) const COUNTERS: usize = (CORRECTED_SYMBOLS + LANES) as usize;

/// A value for each of a port's counters.
pub(super) type Totals = [u64; COUNTERS];

/// The lifetime totals of `link`.
pub(super) fn totals(link: &Link) -> Totals {
    let (port, phy) = (link.counters(), link.phy_counters());
    let whole: [u64; LANE_ERRORS as usize] = [
        port.symbol_errors,
        port.link_recoveries,
        port.link_downs,
        port.rcv_errors,
        // PortRcvRemotePhysicalErrors: switches store and forward, so no packet is marked bad.
        0,
        port.switch_relay_errors,
        port.xmit_discards,
        port.xmit_constraint_errors,
        port.rcv_constraint_errors,
        // LocalLinkIntegrityErrors: no threshold of errors takes a link down.
        0,
        port.buffer_overruns,
        port.vl15_dropped,
        port.xmit_wait,
        port.xmit_data,
        port.rcv_data,
        port.xmit_packets,
        port.rcv_packets,
        port.unicast_xmit_packets,
        port.unicast_rcv_packets,
        port.multicast_xmit_packets,
        port.multicast_rcv_packets,
        phy.sync_header_errors,
        phy.unknown_blocks,
    ];
    let lanes = || phy.lanes.iter();
    let values = (whole.iter().copied())
        .chain(lanes().map(|lane| lane.errors))
        .chain(lanes().map(|lane| lane.corrected_blocks))
        .chain(lanes().map(|lane| lane.uncorrectable_blocks))
        .chain(lanes().map(|lane| lane.corrected_symbols));
    let mut totals = [0; COUNTERS];
    for (total, value) in totals.iter_mut().zip(values) {
        *total = value;
    }
    totals
}

/// A run of equal fields that show consecutive counters, and that consecutive select bits clear.
pub(super) struct Row {
    first: Cell,
    fields: u8,
}

/// One field of an attribute.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    /// The first of the counters whose sum it shows, and how many they are.
    counter: u8,
    summed: u8,
    select_bit: u8,
    offset: u32,
    bits: u32,
}

const fn row(counter: u8, fields: u8, select_bit: u8, offset: u32, bits: u32) -> Row {
    let first = Cell {
        counter,
        summed: 1,
        select_bit,
        offset,
        bits,
    };
    Row { first, fields }
}

/// One 32-bit field with the sum over all lanes.
const fn lane_sum(counter: u8, select_bit: u8, offset: u32) -> Row {
    let mut row = row(counter, 1, select_bit, offset, 32);
    row.first.summed = LANES;
    row
}

/// PortCounters.
pub(super) const BASIC: &[Row] = &[
    row(SYMBOL_ERRORS, 1, 0, 32, 16),
    row(LINK_RECOVERIES, 2, 1, 48, 8),
    row(RCV_ERRORS, 4, 3, 64, 16),
    row(XMIT_CONSTRAINT_ERRORS, 2, 7, 128, 8),
    row(LINK_INTEGRITY_ERRORS, 2, 9, 152, 4),
    row(VL15_DROPPED, 1, 11, 176, 16),
    row(XMIT_DATA, 4, 12, 192, 32),
    row(XMIT_WAIT, 1, 16, 320, 32),
];

/// PortCountersExtended.
pub(super) const EXTENDED: &[Row] = &[
    row(XMIT_DATA, 8, 0, 64, 64),
    row(SYMBOL_ERRORS, 13, 16, 576, 64),
];

/// PortExtendedSpeedsCounters.
pub(super) const SPEEDS: &[Row] = &[
    row(SYNC_HEADER_ERRORS, 2, 0, 128, 16),
    row(LANE_ERRORS, LANES, 2, 160, 16),
    row(CORRECTED_BLOCKS, LANES, 14, 352, 32),
    row(UNCORRECTABLE_BLOCKS, LANES, 26, 736, 32),
];

/// PortExtendedSpeedsCounters while RS-FEC is active.
pub(super) const RS_FEC: &[Row] = &[
    row(SYNC_HEADER_ERRORS, 2, 0, 128, 16),
    row(CORRECTED_SYMBOLS, LANES, 14, 352, 32),
    lane_sum(CORRECTED_BLOCKS, 38, 1120),
    lane_sum(UNCORRECTABLE_BLOCKS, 39, 1152),
    lane_sum(CORRECTED_SYMBOLS, 40, 1184),
];

impl Row {
    pub(super) fn cells(&self) -> impl Iterator<Item = Cell> {
        let next = |cell: &Cell| {
            Some(Cell {
                counter: cell.counter.checked_add(1)?,
                select_bit: cell.select_bit.checked_add(1)?,
                offset: cell.offset.checked_add(cell.bits)?,
                ..*cell
            })
        };
        core::iter::successors(Some(self.first), next).take(self.fields.into())
    }
}

impl Cell {
    fn among<T>(self, counters: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        counters.skip(self.counter.into()).take(self.summed.into())
    }

    /// Clears the field's counters if `select` has its bit.
    pub(super) fn clear(self, select: u64, totals: &Totals, baselines: &mut Totals) {
        if (select >> self.select_bit) & 1 != 0 {
            for (total, baseline) in self.among(totals.iter().zip(baselines)) {
                *baseline = *total;
            }
        }
    }

    /// Adds to the field in `out` what its counters have gained since they were cleared.
    pub(super) fn add(self, totals: &Totals, baselines: &Totals, out: &mut [u8]) {
        let field = Field::<u64>::at(self.offset, self.bits);
        let gains = self.among(totals.iter().zip(baselines));
        let gains = gains.map(|(total, baseline)| total.wrapping_sub(*baseline));
        field.set(out, gains.fold(field.get(out), u64::saturating_add));
    }
}
