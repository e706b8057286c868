// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! 64b/66b with a Fire code on each lane.

use super::Scramblers;
use crate::bits::lookup;
use crate::block::Kinds;
use crate::burst::Word;
use crate::counters::{add, Counters};
use crate::fire::{self, ErrorBurst, Residues, BLOCKS, PN_2112, WORDS};
use crate::lock::LaneLock;
use crate::Scrambler;
use core::array::from_fn;
use softib_simd::{lanes, Vector};
use zerocopy::IntoBytes;

/// The bad blocks in a row at which a lane loses lock.
const LOCK_LIMIT: u16 = 8;

#[inline(never)]
pub(crate) fn encode<const L: usize>(
    vector: Vector<'_>,
    rows: &[[Word; L]],
    data: u32,
    scramblers: &mut Scramblers,
    wire: &mut [[Word; L]],
) {
    let (Some(rows), Some(wire)) = (rows.first_chunk(), wire.first_chunk_mut()) else {
        return;
    };
    let Some(coder) = lanes::Fire::new(vector, &PN_2112).filter(|_| L == 4) else {
        for (lane, scrambler) in scramblers.iter_mut().enumerate().take(L) {
            fire::encode_lane(rows, data, scrambler, lane, wire);
        }
        return;
    };
    let history = from_fn(|lane| lookup(scramblers, lane).0);
    let done = coder.encode(rows.as_bytes(), data, history, wire.as_mut_bytes());
    for ((last, scrambler), lane) in wire[BLOCKS].iter_mut().zip(scramblers).zip(done) {
        last.set(last.get() ^ Residues::new(lane.residues).syndrome().parity());
        *scrambler = Scrambler(lane.history);
    }
}

#[inline(never)]
pub(crate) fn decode<const L: usize>(
    vector: Vector<'_>,
    wire: &[[Word; L]],
    locks: &mut [LaneLock],
    counters: &mut Counters,
    rows: &mut [[Word; L]],
) -> Kinds {
    let (Some(wire), Some(rows)) = (wire.first_chunk(), rows.first_chunk_mut()) else {
        return Kinds::default();
    };
    let coder = lanes::Fire::new(vector, &PN_2112).filter(|_| L == 4);
    let done = coder.map(|coder| {
        let history = from_fn(|lane| lookup(locks, lane).descrambler.0);
        coder.decode(wire.as_bytes(), history, rows.as_mut_bytes())
    });
    let (mut all_data, mut all_control) = (u32::MAX, u32::MAX);
    for (lane, (lock, counts)) in (0..L).zip(locks.iter_mut().zip(&mut counters.lanes)) {
        let before = lock.descrambler;
        let (mut data, syndrome) = match done.as_ref().and_then(|done| done.get(lane)) {
            Some(done) => {
                lock.descrambler = Scrambler(done.history);
                (done.data, Residues::new(done.residues).syndrome())
            }
            None => fire::decode_lane(wire, &mut lock.descrambler, lane, rows),
        };
        let mut good = !u32::from(lock.follows_bad_block());
        if !syndrome.is_zero() {
            if let Some(error) = syndrome.locate() {
                lock.descrambler = before;
                data = correct(wire, error, &mut lock.descrambler, lane, rows);
                add(&mut counts.corrected_blocks, 1);
                add(
                    &mut counters.corrected_bits,
                    error.pattern.count_ones().into(),
                );
            } else {
                good = 0;
                add(&mut counts.uncorrectable_blocks, 1);
            }
        }
        lock.count_block(good != 0, LOCK_LIMIT);
        all_data &= data & good;
        all_control &= !data & good;
    }
    add(&mut counters.blocks, L as u64);
    Kinds {
        data: all_data.into(),
        control: all_control.into(),
    }
}

/// Decodes one lane again without its error, and returns its data blocks.
#[cold]
fn correct<const L: usize>(
    wire: &[[Word; L]; WORDS],
    error: ErrorBurst,
    descrambler: &mut Scrambler,
    lane: usize,
    rows: &mut [[Word; L]; BLOCKS],
) -> u32 {
    let mut block = wire.each_ref().map(|row| lookup(row, lane).get());
    error.flip(&mut block);
    let (blocks, _) = fire::decode(descrambler, &block);
    let words = rows.iter_mut().filter_map(|row| row.get_mut(lane));
    for (word, &payload) in words.zip(&blocks.payloads) {
        word.set(payload);
    }
    blocks.data
}
