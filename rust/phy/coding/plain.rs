// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! 64b/66b without FEC.

use super::{Scramblers, ROWS};
use crate::bits::{Reader, Writer};
use crate::block::Kinds;
use crate::burst::Word;
use crate::counters::{add, Counters};
use crate::lock::LaneLock;

/// The sync headers, with the first bit on the wire lowest.
const DATA: u64 = 0b10;
const CONTROL: u64 = 0b01;

pub(crate) fn encode<const L: usize>(
    rows: &[[Word; L]],
    data: u32,
    scramblers: &mut Scramblers,
    wire: &mut [[Word; L]],
) {
    let mut wire = Writer::new(wire, 0);
    for (i, row) in (0..ROWS).zip(rows) {
        let mut payloads = row.map(Word::get);
        for (payload, scrambler) in payloads.iter_mut().zip(scramblers.iter_mut()) {
            *payload = scrambler.scramble(*payload);
        }
        wire.push([if (data >> i) & 1 == 1 { DATA } else { CONTROL }; L], 2);
        wire.push(payloads, 64);
    }
}

pub(crate) fn decode<const L: usize>(
    wire: &[[Word; L]],
    locks: &mut [LaneLock],
    counters: &mut Counters,
    rows: &mut [[Word; L]],
) -> Kinds {
    let mut wire = Reader::new(wire, 0);
    // For each lane, the first and the second bit of every header.
    let mut headers = [(0u32, 0u32); L];
    for (i, row) in (0..ROWS).zip(rows) {
        for ((first, second), header) in headers.iter_mut().zip(wire.take(2)) {
            *first |= (header as u32 & 1) << i;
            *second |= (header as u32 >> 1) << i;
        }
        for ((word, payload), lock) in row.iter_mut().zip(wire.take(64)).zip(locks.iter_mut()) {
            word.set(lock.descrambler.descramble(payload));
        }
    }
    let (mut data, mut control) = (u32::MAX, u32::MAX);
    let lanes = locks.iter_mut().zip(&mut counters.lanes);
    for ((lock, lane), (first, second)) in lanes.zip(headers) {
        data &= !first & second;
        control &= first & !second;
        let bad = (first ^ second).count_zeros();
        add(&mut lane.errors, bad.into());
        add(&mut counters.sync_header_errors, bad.into());
        lock.count_rows(ROWS as u16, bad as u16);
    }
    Kinds {
        data: data.into(),
        control: control.into(),
    }
}
