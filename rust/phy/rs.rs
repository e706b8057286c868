// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The Reed-Solomon code of IEEE 802.3 clause 91, at two lengths.
//!
//! The generator's roots are α^0 to α^13. The first symbol is the highest power, and parity is last.

mod field;
mod locate;

use crate::bits::{lookup, ones};
use crate::burst::Word;
use field::{const_mul, log, EXP};
use softib_simd::Vector;
use zerocopy::{FromBytes, IntoBytes};
use zerocopy_derive::FromZeros;

/// The parity symbols in a codeword.
pub const PARITY: usize = 14;

/// The most wrong symbols that are corrected.
pub const CORRECTABLE: usize = PARITY / 2;

/// The symbols of a word, 10 bits each, packed with the first in the lowest bits.
#[derive(Clone, Debug, PartialEq, Eq, FromZeros)]
pub struct Codeword(pub(crate) [Word; 88]);

impl Default for Codeword {
    fn default() -> Self {
        zerocopy::FromZeros::new_zeroed()
    }
}

impl Codeword {
    /// Symbol `index`.
    #[inline]
    pub fn symbol(&self, index: usize) -> u16 {
        self.symbols(index, 1) as u16
    }

    /// Replaces symbol `index` with the low 10 bits of `value`.
    pub fn set_symbol(&mut self, index: usize, value: u16) {
        self.set_symbols(index, 1, value.into());
    }

    /// Up to six symbols from `index` on.
    #[inline(always)]
    pub(crate) fn symbols(&self, index: usize, count: u32) -> u64 {
        let bit = index.wrapping_mul(10);
        let bytes = self.0.as_bytes().get(bit / 8..).unwrap_or_default();
        let window = bytes.first_chunk().map_or(0, |it| u128::from_le_bytes(*it));
        (window >> (bit % 8)) as u64 & ones(count.wrapping_mul(10))
    }

    #[inline]
    fn set_symbols(&mut self, index: usize, count: u32, value: u64) {
        let bit = index.wrapping_mul(10);
        let bytes = self.0.as_mut_bytes().get_mut(bit / 8..).unwrap_or_default();
        if let Ok((window, _)) = zerocopy::little_endian::U128::mut_from_prefix(bytes) {
            let mask = u128::from(ones(count.wrapping_mul(10))) << (bit % 8);
            window.set((window.get() & !mask) | ((u128::from(value) << (bit % 8)) & mask));
        }
    }
}

/// One symbol that was wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Correction {
    /// Its index in the word.
    pub symbol: u16,
    /// The bits that were wrong.
    pub error: u16,
}

/// The symbols that a decoder corrected. It dereferences to a slice of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Corrections {
    list: [Correction; CORRECTABLE],
    count: usize,
}

impl core::ops::Deref for Corrections {
    type Target = [Correction];

    fn deref(&self) -> &[Correction] {
        self.list.get(..self.count).unwrap_or_default()
    }
}

/// The symbols that fit in a word, which division takes in one step.
const STEP: usize = 6;

/// 14 symbols, highest power first, packed six to a word.
type Remainder = [u64; 3];

/// For each symbol of a step and each of its values, the remainder that it leaves.
struct Division {
    words: [[[u64; 2]; 1024]; STEP],
    tails: [[u32; 1024]; STEP],
}

/// The generator without its leading 1, highest power first.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
const fn generator() -> [u16; PARITY] {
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
const fn pack(symbols: &[u16; PARITY], factor: u16) -> Remainder {
    let (mut packed, mut i) = ([0; 3], 0);
    while i < PARITY {
        packed[i / STEP] |= (const_mul(symbols[i], factor) as u64) << (i % STEP * 10);
        i += 1;
    }
    packed
}

#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
static DIVISION: Division = {
    let (mut words, mut tails) = ([[[0; 2]; 1024]; STEP], [[0; 1024]; STEP]);
    let generator = generator();
    // x^14 for the step's last symbol, and x times more for each before it.
    let (mut power, mut place) = (generator, STEP);
    while place > 0 {
        place -= 1;
        let mut value = 1usize;
        while value < 1024 {
            let (rest, lowest) = (value & (value - 1), value & value.wrapping_neg());
            let ([a, b], [c, d]) = (words[place][rest], words[place][lowest]);
            let [first, second, tail] = match rest {
                0 => pack(&power, value as u16),
                _ => [
                    a ^ c,
                    b ^ d,
                    (tails[place][rest] ^ tails[place][lowest]) as u64,
                ],
            };
            (words[place][value], tails[place][value]) = ([first, second], tail as u32);
            value += 1;
        }
        let (overflow, mut i) = (power[0], 0);
        while i < PARITY {
            let lower = if i + 1 < PARITY { power[i + 1] } else { 0 };
            power[i] = lower ^ const_mul(overflow, generator[i]);
            i += 1;
        }
    }
    Division { words, tails }
};

#[inline(always)]
fn divide([first, second, tail]: Remainder, symbols: u64) -> Remainder {
    let (mut quotient, mut next) = (first ^ symbols, [second, tail, 0]);
    for (words, tails) in DIVISION.words.iter().zip(&DIVISION.tails) {
        let symbol = quotient as usize % 1024;
        let ([a, b], c) = (lookup(words, symbol), lookup(tails, symbol));
        next = [next[0] ^ a, next[1] ^ b, next[2] ^ u64::from(c)];
        quotient >>= 10;
    }
    next
}

/// A length of the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// RS(528,514).
    Rs528,
    /// RS(271,257).
    Rs271,
}

impl Code {
    /// The symbols of the message.
    pub const fn message(self) -> usize {
        match self {
            Self::Rs528 => 514,
            Self::Rs271 => 257,
        }
    }

    /// The symbols of a codeword.
    pub const fn symbols(self) -> usize {
        self.message().wrapping_add(PARITY)
    }

    /// Where each word of a [`Remainder`] lies in a codeword, and how many symbols it has.
    fn parity_fields(self) -> [(usize, u32); 3] {
        [(0, 6), (6, 6), (12, 2)].map(|(at, count)| (self.message().wrapping_add(at), count))
    }

    fn parity(self, word: &Codeword) -> Remainder {
        // Leading zeros change nothing, so the first step is the short one.
        let short = self.message() % STEP;
        let first = word.symbols(0, short as u32) << STEP.wrapping_sub(short).wrapping_mul(10);
        let steps = (short..self.message()).step_by(STEP);
        steps.fold(divide([0; 3], first), |remainder, index| {
            divide(remainder, word.symbols(index, STEP as u32))
        })
    }

    /// Writes the parity after the message.
    pub fn encode(self, vector: Vector<'_>, word: &mut Codeword) {
        let _ = vector;
        for ((index, count), parity) in self.parity_fields().into_iter().zip(self.parity(word)) {
            word.set_symbols(index, count, parity);
        }
    }

    /// The word's values at the generator's roots, or `None` if they are all zero.
    fn syndromes(self, vector: Vector<'_>, word: &Codeword) -> Option<[u16; PARITY]> {
        let _ = vector;
        let mut remainder = self.parity(word);
        for (part, (index, count)) in remainder.iter_mut().zip(self.parity_fields()) {
            *part ^= word.symbols(index, count);
        }
        if remainder.iter().all(|&part| part == 0) {
            return None;
        }
        let mut syndromes = [0; PARITY];
        for (i, power) in (0..PARITY).rev().enumerate() {
            let symbol = lookup(&remainder, i / STEP) >> (i % STEP).wrapping_mul(10);
            let log = log(symbol as u16);
            for (root, syndrome) in syndromes.iter_mut().enumerate() {
                *syndrome ^= field::exp(log.wrapping_add(root.wrapping_mul(power)));
            }
        }
        Some(syndromes)
    }

    /// Corrects `word` to the codeword within [`CORRECTABLE`] symbols of it. If there is none,
    /// returns `None` and leaves the word alone.
    pub fn decode(self, vector: Vector<'_>, word: &mut Codeword) -> Option<Corrections> {
        let Some(syndromes) = self.syndromes(vector, word) else {
            return Some(Corrections::default());
        };
        let corrections = locate::locate(&syndromes, self.symbols())?;
        for &Correction { symbol, error } in corrections.iter() {
            word.set_symbol(symbol.into(), word.symbol(symbol.into()) ^ error);
        }
        Some(corrections)
    }
}
