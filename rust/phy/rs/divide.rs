// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Division by the generator, six symbols at a step.
//!
//! Tables divide by the factors of all roots but 1 and α, which leaves a remainder of two words. The
//! values at those two roots need only shifts, and make up the rest.

use super::field::{const_mul, scale, EXP, ORDER};
use super::{roots, Codeword, PARITY};
use crate::bits::{lookup, ones};
use crate::burst::Word;
use softib_simd::pin;
use zerocopy::{FromBytes, IntoBytes};

/// The symbols that fit in a word, which division takes in one step.
pub(super) const STEP: usize = 6;

/// 14 symbols, highest power first, packed six to a word.
pub(super) type Remainder = [u64; 3];

/// The first root that the tables serve.
const TABLED: usize = PARITY - 2 * STEP;

/// The product of the factors of the roots from α^`first` on, without its leading 1, highest power
/// first.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
pub(super) const fn generator(first: usize) -> [u16; PARITY] {
    let (mut coefficients, mut root) = ([0; PARITY], first);
    while root < PARITY {
        let mut i = root + 1 - first;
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

/// For each symbol of a step and each of its values, the remainder that it leaves.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
static DIVISION: [[[u64; 2]; 1024]; STEP] = {
    let mut table = [[[0; 2]; 1024]; STEP];
    let divisor = generator(TABLED);
    // x^12 for the step's last symbol, and x times more for each before it.
    let (mut power, mut place) = (divisor, STEP);
    while place > 0 {
        place -= 1;
        let mut value = 1usize;
        while value < 1024 {
            let (rest, lowest) = (value & (value - 1), value & value.wrapping_neg());
            let ([a, b], [c, d]) = (table[place][rest], table[place][lowest]);
            let [first, second, _] = match rest {
                0 => pack(&power, value as u16),
                _ => [a ^ c, b ^ d, 0],
            };
            table[place][value] = [first, second];
            value += 1;
        }
        let (overflow, mut i) = (power[0], 0);
        while i < 2 * STEP {
            power[i] = power[i + 1] ^ const_mul(overflow, divisor[i]);
            i += 1;
        }
    }
    table
};

/// Multiplies each symbol of `word` by α^`power`, for a power of up to 7.
#[inline(always)]
fn raise(word: u64, power: u32) -> u64 {
    const EACH: u64 = ones(60) / ones(10);
    let stays = 10u32.wrapping_sub(power);
    let overflow = (word >> stays) & EACH.wrapping_mul(ones(power));
    ((word & EACH.wrapping_mul(ones(stays))) << power) ^ overflow ^ (overflow << 3)
}

/// The value at α^`root` of the six symbols in `word`.
#[inline(always)]
fn value(word: u64, root: usize) -> u16 {
    let symbol = |shift: u32| (word >> shift) as u16 & ORDER as u16;
    ([0, 10, 20, 30, 40, 50].into_iter()).fold(0, |sum, shift| scale(sum, root) ^ symbol(shift))
}

/// A division under way.
#[derive(Default)]
struct Division {
    /// The symbols so far, times x^12, modulo the tables' divisor.
    remainder: [u64; 2],
    /// Six symbols that have the same value at 1 as those so far, and six for α.
    at_one: u64,
    at_alpha: u64,
}

impl Division {
    /// Takes `count` symbols, from 1 to 6. The bits above them must be zero.
    #[inline(always)]
    fn push(&mut self, symbols: u64, count: u32) {
        let taken = count.wrapping_mul(10);
        let kept = 60u32.wrapping_sub(taken);
        self.at_one ^= symbols;
        self.at_alpha = raise(self.at_alpha, count) ^ (symbols << kept);
        let [a, b] = self.remainder;
        let mut quotient = (a ^ symbols) << kept;
        self.remainder = [((a >> taken) | (b << kept)) & ones(60), b >> taken];
        for table in &DIVISION {
            let ([a, b], [c, d]) = (self.remainder, lookup(table, quotient as usize % 1024));
            self.remainder = [a ^ c, b ^ d].map(pin);
            quotient >>= 10;
        }
    }

    /// The symbols so far, times x^14, modulo the generator.
    #[inline(always)]
    fn finish(mut self) -> Remainder {
        self.push(0, TABLED as u32);
        let [a, b] = self.remainder;
        // What the tables' remainder lacks at the other two roots.
        let at_one = value(self.at_one ^ a ^ b, 0);
        let at_alpha = value(raise(raise(self.at_alpha, 6) ^ a, 6) ^ b, 1);
        let [x, y, z] = roots::interpolate(&[at_one, at_alpha]);
        let moved = [a << 20, (a >> 40) | (b << 20), b >> 40].map(|it| it & ones(60));
        [x ^ moved[0], y ^ moved[1], z ^ moved[2]]
    }
}

/// The first `symbols` symbols of `word`, times x^14, modulo the generator.
pub(super) fn remainder(word: &Codeword, symbols: usize) -> Remainder {
    let mut division = Division::default();
    // Two steps are 15 bytes.
    let pairs = word.0.as_bytes().chunks_exact(15);
    for bytes in pairs.take(symbols / (2 * STEP)) {
        let first = Word::read_from_prefix(bytes).map_or(0, |(it, _)| it.get() & ones(60));
        let second = Word::read_from_suffix(bytes).map_or(0, |(_, it)| it.get() >> 4);
        division.push(first, STEP as u32);
        division.push(second, STEP as u32);
    }
    let done = symbols.wrapping_sub(symbols % (2 * STEP));
    for index in (done..symbols).step_by(STEP) {
        let count = symbols.wrapping_sub(index).min(STEP) as u32;
        division.push(word.symbols(index, count), count);
    }
    division.finish()
}
