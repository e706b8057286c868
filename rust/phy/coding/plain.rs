// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! 64b/66b without FEC.

use super::{Scramblers, ROWS};
use crate::bits::{for_each_block, lookup, set, Writer};
use crate::block::Kinds;
use crate::burst::{funnel, Word};
use crate::counters::{add, Counters};
use crate::lock::LaneLock;
use crate::Scrambler;
use softib_simd::pin;

/// The sync headers, with the first bit on the wire lowest.
const DATA: u64 = 0b10;
const CONTROL: u64 = 0b01;

#[inline(never)]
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

/// Descrambles one lane, and returns its sync headers. Block `J` starts at bit 2`J` of word `J`.
#[inline(always)]
fn decode_lane<const L: usize>(
    wire: &[[Word; L]; ROWS + 1],
    state: &mut Scrambler,
    lane: usize,
    rows: &mut [[Word; L]; ROWS],
) -> u64 {
    let (mut descrambler, mut headers) = (*state, 0);
    let mut next = lookup(&wire[0], lane).get();
    for_each_block!(|J| {
        let word = core::mem::replace(&mut next, lookup(&wire[J + 1], lane).get());
        headers = pin(headers | (word & (0b11 << (2 * J))));
        let payload = if J == ROWS - 1 {
            next
        } else {
            funnel(word, next, 2 * J + 2)
        };
        set(&mut rows[J], lane, descrambler.descramble(payload));
    });
    *state = descrambler;
    headers
}

/// Bits 0, 2, 4 and so on.
fn even_bits(word: u64) -> u32 {
    let steps = [
        (0x5555_5555_5555_5555, 1),
        (0x3333_3333_3333_3333, 2),
        (0x0f0f_0f0f_0f0f_0f0f, 4),
        (0x00ff_00ff_00ff_00ff, 8),
        (0x0000_ffff_0000_ffff, 16),
    ];
    let close_up = |bits: u64, (mask, gap): (u64, u32)| (bits & mask) | ((bits & mask) >> gap);
    steps.into_iter().fold(word, close_up) as u32
}

#[inline(never)]
pub(crate) fn decode<const L: usize>(
    wire: &[[Word; L]],
    locks: &mut [LaneLock],
    counters: &mut Counters,
    rows: &mut [[Word; L]],
) -> Kinds {
    let (Some(wire), Some(rows)) = (wire.first_chunk(), rows.first_chunk_mut()) else {
        return Kinds::default();
    };
    let (mut data, mut control) = (u32::MAX, u32::MAX);
    for (lane, (lock, counts)) in (0..L).zip(locks.iter_mut().zip(&mut counters.lanes)) {
        let headers = decode_lane(wire, &mut lock.descrambler, lane, rows);
        let (first, second) = (even_bits(headers), even_bits(headers >> 1));
        data &= !first & second;
        control &= first & !second;
        let bad = (first ^ second).count_zeros();
        add(&mut counts.errors, bad.into());
        add(&mut counters.sync_header_errors, bad.into());
        lock.count_rows(ROWS as u16, bad as u16);
    }
    Kinds {
        data: data.into(),
        control: control.into(),
    }
}
