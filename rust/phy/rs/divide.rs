// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Division by the generator, six symbols at a step.

use super::field::{const_mul, EXP};
use super::{Codeword, PARITY};
use crate::bits::{lookup, ones};
use crate::burst::Word;
use softib_simd::pin;
use zerocopy::{FromBytes, IntoBytes};

/// The symbols that fit in a word, which division takes in one step.
pub(super) const STEP: usize = 6;

/// 14 symbols, highest power first, packed six to a word.
pub(super) type Remainder = [u64; 3];

/// For each symbol of a step and each of its values, the remainder that it leaves.
type Division = [[Remainder; 1024]; STEP];

/// The generator without its leading 1, highest power first.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
pub(super) const fn generator() -> [u16; PARITY] {
    let (mut coefficients, mut root) = ([0; PARITY], 0);
    while root < PARITY {
        let mut i = root + 1;
        while i > 0 {
            i -= 1;
            let higher = if i == 0 { 1 } else { coefficients[i - 1] };
            coefficients[i] ^= const_mul(higher, EXP[root]);
        }
        root += 1;
    }
    coefficients
}

/// Packs `symbols` times `factor`.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
pub(super) const fn pack(symbols: &[u16; PARITY], factor: u16) -> Remainder {
    let (mut packed, mut i) = ([0; 3], 0);
    while i < PARITY {
        packed[i / STEP] |= (const_mul(symbols[i], factor) as u64) << (i % STEP * 10);
        i += 1;
    }
    packed
}

#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
static DIVISION: Division = {
    let mut table = [[[0; 3]; 1024]; STEP];
    let generator = generator();
    // x^14 for the step's last symbol, and x times more for each before it.
    let (mut power, mut place) = (generator, STEP);
    while place > 0 {
        place -= 1;
        let mut value = 1usize;
        while value < 1024 {
            let (rest, lowest) = (value & (value - 1), value & value.wrapping_neg());
            let ([a, b, c], [d, e, f]) = (table[place][rest], table[place][lowest]);
            table[place][value] = match rest {
                0 => pack(&power, value as u16),
                _ => [a ^ d, b ^ e, c ^ f],
            };
            value += 1;
        }
        let (overflow, mut i) = (power[0], 0);
        while i < PARITY {
            let lower = if i + 1 < PARITY { power[i + 1] } else { 0 };
            power[i] = lower ^ const_mul(overflow, generator[i]);
            i += 1;
        }
    }
    table
};

/// Adds what a step's `quotient` leaves to the part of the remainder that the step did not reach.
#[inline(always)]
fn reduce(mut quotient: u64, mut rest: Remainder) -> Remainder {
    for table in &DIVISION {
        let [a, b, c] = lookup(table, quotient as usize % 1024);
        rest = [rest[0] ^ a, rest[1] ^ b, rest[2] ^ c].map(pin);
        quotient >>= 10;
    }
    rest
}

/// The first `symbols` symbols of `word`, times x^14, modulo the generator.
pub(super) fn remainder(word: &Codeword, symbols: usize) -> Remainder {
    let mut remainder = [0; 3];
    // Two steps are 15 bytes.
    let pairs = word
        .0
        .as_bytes()
        .chunks_exact(15)
        .take(symbols / (2 * STEP));
    for bytes in pairs {
        let first = Word::read_from_prefix(bytes).map_or(0, |(it, _)| it.get());
        let second = Word::read_from_suffix(bytes).map_or(0, |(_, it)| it.get() >> 4);
        remainder = reduce(remainder[0] ^ first, [remainder[1], remainder[2], 0]);
        remainder = reduce(remainder[0] ^ second, [remainder[1], remainder[2], 0]);
    }
    let done = symbols.wrapping_sub(symbols % (2 * STEP));
    for index in (done..symbols).step_by(STEP) {
        let count = symbols.wrapping_sub(index).min(STEP) as u32;
        let (taken, kept) = (
            count.wrapping_mul(10),
            60u32.wrapping_sub(count.wrapping_mul(10)),
        );
        let [a, b, c] = remainder;
        let rest = [(a, b), (b, c), (c, 0)].map(|(x, y)| ((x >> taken) | (y << kept)) & ones(60));
        remainder = reduce((a ^ word.symbols(index, count)) << kept, rest);
    }
    remainder
}
