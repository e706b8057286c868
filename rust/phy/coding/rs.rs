// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! 64b/66b, transcoded, with a Reed-Solomon codeword dealt across the lanes.
//!
//! Every codeword starts on the first lane: zero symbols fill its last turn.

use crate::bits::{ones, rows, rows_mut, Reader, Writer};
use crate::block::Kinds;
use crate::burst::Word;
use crate::counters::{add, Counters};
use crate::lock::LaneLock;
use crate::rs::{Code, Codeword};
use crate::stripe::exchange;
use crate::transcode::Transcoded;
use crate::Scrambler;
use core::array::from_fn;
use softib_simd::Vector;
use zerocopy::{FromBytes, IntoBytes};

/// The bad codewords in a row at which the port loses lock.
const LOCK_LIMIT: u16 = 3;

/// The 64b/66b blocks in a codeword.
pub(crate) const fn blocks(code: Code) -> usize {
    (code.message() / 257).wrapping_mul(40)
}

pub(crate) fn encode(
    vector: Vector<'_>,
    code: Code,
    payloads: &[Word],
    mut data: u128,
    state: &mut Scrambler,
    word: &mut Codeword,
) {
    let (mut message, mut scrambler) = (Writer::new(rows_mut(&mut word.0), 0), *state);
    for four in rows::<4>(payloads).iter().take(blocks(code) / 4) {
        let group = Transcoded::encode(&mut scrambler, four.map(Word::get), data as u8);
        data >>= 4;
        message.push([group.first], 1);
        for part in group.body {
            message.push([part], 64);
        }
    }
    // Room for the parity, and the symbols that fill the last turn.
    for _ in 0..3 {
        message.push([0], 64);
    }
    message.finish();
    *state = scrambler;
    code.encode(vector, word);
}

pub(crate) fn decode(
    vector: Vector<'_>,
    (code, lanes): (Code, usize),
    word: &mut Codeword,
    lock: &mut LaneLock,
    counters: &mut Counters,
    payloads: &mut [Word],
) -> Kinds {
    add(&mut counters.blocks, 1);
    let Some(corrections) = code.decode(vector, word) else {
        add(&mut counters.lanes[0].uncorrectable_blocks, 1);
        lock.count_block(false, LOCK_LIMIT);
        return Kinds::default();
    };
    let corrected = !corrections.is_empty();
    add(&mut counters.lanes[0].corrected_blocks, corrected.into());
    for correction in corrections.iter() {
        let lane = usize::from(correction.symbol).checked_rem(lanes);
        if let Some(lane) = lane.and_then(|lane| counters.lanes.get_mut(lane)) {
            add(&mut lane.corrected_symbols, 1);
        }
        add(
            &mut counters.corrected_bits,
            correction.error.count_ones().into(),
        );
    }

    let (mut message, mut descrambler) = (Reader::new(rows(&word.0), 0), lock.descrambler);
    let mut kinds = Kinds::default();
    for (first_row, four) in (0..blocks(code)).step_by(4).zip(rows_mut::<4>(payloads)) {
        let [first] = message.take(1);
        let body = from_fn(|_| message.take(64)[0]);
        let (plain, data, control) = Transcoded { first, body }.decode(&mut descrambler);
        *four = plain.map(Word::new);
        kinds.data |= u128::from(data) << (first_row % 128);
        kinds.control |= u128::from(control) << (first_row % 128);
    }
    lock.descrambler = descrambler;
    // Silence is a codeword too, but then every fourth block makes no sense.
    let sensible = (kinds.data | kinds.control).count_ones() as usize;
    if lock.follows_bad_block() {
        kinds.data &= !0b1111;
        kinds.control &= !0b1111;
    }
    lock.count_block(blocks(code).wrapping_sub(sensible) < 8, LOCK_LIMIT);
    kinds
}

/// Transposes a 4 by 4 matrix of symbols, and drops whatever lies above them.
#[inline(always)]
fn transpose([a, b, c, d]: [u64; 4]) -> [u64; 4] {
    const PAIR: u64 = ones(20);
    const EVEN: u64 = ones(10) | (ones(10) << 20);
    let ((a, c), (b, d)) = (exchange(a, c, 20, PAIR), exchange(b, d, 20, PAIR));
    let ((a, b), (c, d)) = (exchange(a, b, 10, EVEN), exchange(c, d, 10, EVEN));
    [a, b, c, d].map(|it| it & ones(40))
}

/// Deals a codeword's symbols to the lanes in turn.
pub(crate) fn deal<const L: usize>(code: Code, word: &Codeword, mut wire: Writer<'_, L>) {
    let turns = code.symbols().div_ceil(L);
    if L == 4 {
        // Four turns at a time: 20 bytes of the codeword, and 40 bits of each lane.
        for start in (0..turns).step_by(4) {
            let bytes = word.0.as_bytes().get(start.wrapping_mul(5)..);
            let Some(bytes) = bytes.and_then(|it| it.first_chunk::<23>()) else {
                break;
            };
            let turn = |at: usize| Word::read_from_prefix(bytes.get(at..)?).ok();
            let lanes = transpose([0, 5, 10, 15].map(|at| turn(at).map_or(0, |it| it.0.get())));
            wire.push(from_fn(|lane| crate::bits::lookup(&lanes, lane)), 40);
        }
    } else {
        let (step, _) = field::<L>();
        for turn in (0..turns).step_by(step) {
            let count = step.min(turns.wrapping_sub(turn)) as u32;
            let index = |lane| turn.wrapping_mul(L).wrapping_add(lane);
            let fields = from_fn(|lane| word.symbols(index(lane), count));
            wire.push(fields, count.wrapping_mul(10));
        }
    }
    wire.finish();
}

/// The symbols that a lane takes from the codeword at once, and their bits.
const fn field<const L: usize>() -> (usize, u32) {
    if L == 1 {
        (6, 60)
    } else {
        (1, 10)
    }
}

/// The inverse of [`deal`].
pub(crate) fn gather<const L: usize>(code: Code, mut wire: Reader<'_, L>, word: &mut Codeword) {
    let turns = code.symbols().div_ceil(L);
    if L == 4 {
        for start in (0..turns).step_by(4) {
            let bytes = word.0.as_mut_bytes().get_mut(start.wrapping_mul(5)..);
            let Some(bytes) = bytes.and_then(|it| it.first_chunk_mut::<24>()) else {
                break;
            };
            let lanes = wire.take(40);
            let [a, b, c, d] = transpose(from_fn(|lane| crate::bits::lookup(&lanes, lane)));
            let packed = [a | (b << 40), (b >> 24) | (c << 16) | (d << 56), d >> 8];
            *bytes = zerocopy::transmute!(packed.map(Word::new));
        }
    } else {
        let (step, bits) = field::<L>();
        let mut serial = Writer::new(rows_mut(&mut word.0), 0);
        for _ in (0..turns).step_by(step) {
            for field in wire.take(bits) {
                serial.push([field], bits);
            }
        }
        serial.finish();
    }
}
