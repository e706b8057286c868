// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Deals a codeword's symbols to the lanes in turn, and gathers them again.
//!
//! Every codeword starts on the first lane: zero symbols fill its last turn. `start` is the bit of
//! the first row at which it begins.

use crate::bits::{lookup, ones, rows_mut, Reader, Writer};
use crate::burst::Word;
use crate::rs::{Code, Codeword};
use crate::stripe::exchange;
use core::array::from_fn;
use zerocopy::{FromBytes, IntoBytes};

/// Each lane's share of a codeword on a 4X link, where four turns are five whole bytes of a lane.
pub(crate) type Planes = [[Word; PLANE_WORDS]; 4];

/// Room for 1320 bits from any byte of a word, and a last store.
const PLANE_WORDS: usize = 23;

/// The most steps of four turns in a codeword.
const MAX_STEPS: usize = 33;

/// Transposes a 4 by 4 matrix of symbols, and leaves alone the bits above them.
#[inline(always)]
fn transpose([a, b, c, d]: [u64; 4]) -> [u64; 4] {
    const PAIR: u64 = ones(20);
    const EVEN: u64 = ones(10) | (ones(10) << 20);
    let ((a, c), (b, d)) = (exchange(a, c, 20, PAIR), exchange(b, d, 20, PAIR));
    let ((a, b), (c, d)) = (exchange(a, b, 10, EVEN), exchange(c, d, 10, EVEN));
    [a, b, c, d]
}

#[inline(always)]
fn load(words: &[Word], byte: usize) -> u64 {
    let bytes = words.as_bytes().get(byte..).unwrap_or_default();
    Word::read_from_prefix(bytes).map_or(0, |(word, _)| word.get())
}

/// Only five of the bytes matter: the next store covers the others.
#[inline(always)]
fn store(words: &mut [Word], byte: usize, value: u64) {
    let bytes = words.as_mut_bytes().get_mut(byte..).unwrap_or_default();
    if let Ok((word, _)) = Word::mut_from_prefix(bytes) {
        word.set(value);
    }
}

/// For each step on a 4X link, the first byte of each of its turns, and its first byte in a plane.
#[inline(always)]
fn steps(code: Code, start: usize) -> impl Iterator<Item = ([usize; 4], usize)> {
    (0..code.symbols().div_ceil(16).min(MAX_STEPS)).map(move |step| {
        let turns = [0, 5, 10, 15].map(|at| step.wrapping_mul(20).wrapping_add(at));
        (turns, step.wrapping_mul(5).wrapping_add(start / 8 % 8))
    })
}

/// The symbols that a lane takes from the codeword at once on the other widths.
const fn run(lanes: usize) -> usize {
    if lanes == 1 {
        6
    } else {
        1
    }
}

#[inline(never)]
pub(crate) fn deal<const L: usize>(
    code: Code,
    word: &Codeword,
    planes: &mut Planes,
    wire: &mut [[Word; L]],
    start: usize,
) {
    let turns = code.symbols().div_ceil(L);
    if L != 4 {
        let mut wire = Writer::new(wire, start);
        for turn in (0..turns).step_by(run(L)) {
            let count = run(L).min(turns.wrapping_sub(turn)) as u32;
            let field = |lane| word.symbols(turn.wrapping_mul(L).wrapping_add(lane), count);
            wire.push(from_fn(field), count.wrapping_mul(10));
        }
        return wire.finish();
    }
    for (plane, &earlier) in planes.iter_mut().zip(wire.iter().flatten()) {
        plane[0] = earlier;
    }
    for (turns, byte) in steps(code, start) {
        let lanes = transpose(turns.map(|turn| load(&word.0, turn)));
        for (plane, lane) in planes.iter_mut().zip(lanes) {
            store(plane, byte, lane);
        }
    }
    let end = turns.wrapping_mul(10).wrapping_add(start);
    planes.iter_mut().for_each(|plane| store(plane, end / 8, 0));
    for (i, row) in wire
        .iter_mut()
        .take(end.div_ceil(64).min(PLANE_WORDS))
        .enumerate()
    {
        for (word, plane) in row.iter_mut().zip(&*planes) {
            *word = lookup(plane, i);
        }
    }
}

#[inline(never)]
pub(crate) fn gather<const L: usize>(
    code: Code,
    wire: &[[Word; L]],
    start: usize,
    planes: &mut Planes,
    word: &mut Codeword,
) {
    if L != 4 {
        let bits = (run(L) as u32).wrapping_mul(10);
        let mut wire = Reader::new(wire, start);
        let mut serial = Writer::new(rows_mut(&mut word.0), 0);
        for _ in (0..code.symbols().div_ceil(L)).step_by(run(L)) {
            for field in wire.take(bits) {
                serial.push([field], bits);
            }
        }
        return serial.finish();
    }
    for (i, row) in wire.iter().take(PLANE_WORDS).enumerate() {
        for (plane, &word) in planes.iter_mut().zip(row) {
            if let Some(place) = plane.get_mut(i) {
                *place = word;
            }
        }
    }
    for (turns, byte) in steps(code, start) {
        let symbols = transpose(planes.each_ref().map(|plane| load(plane, byte)));
        for (turn, symbols) in turns.into_iter().zip(symbols) {
            store(&mut word.0, turn, symbols);
        }
    }
}
