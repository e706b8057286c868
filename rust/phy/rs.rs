// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The Reed-Solomon code of IEEE 802.3 clause 91, at two lengths.
//!
//! The generator's roots are α^0 to α^13. The first symbol is the highest power, and parity is last.

mod divide;
mod field;
mod locate;
mod roots;

use crate::bits::{lookup, ones};
use crate::burst::Word;
use divide::STEP;
use field::log;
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

    /// Where each word of a remainder lies in a codeword, and how many symbols it has.
    fn parity_fields(self) -> [(usize, u32); 3] {
        [(0, 6), (6, 6), (12, 2)].map(|(at, count)| (self.message().wrapping_add(at), count))
    }

    /// Writes the parity after the message.
    pub fn encode(self, vector: Vector<'_>, word: &mut Codeword) {
        let remainder = match roots::evaluate(vector, self, word, self.message()) {
            Some(values) => roots::interpolate(&values),
            None => divide::remainder(word, self.message()),
        };
        for ((index, count), parity) in self.parity_fields().into_iter().zip(remainder) {
            word.set_symbols(index, count, parity);
        }
    }

    /// The word's values at the generator's roots, or `None` if they are all zero.
    fn syndromes(self, vector: Vector<'_>, word: &Codeword) -> Option<[u16; PARITY]> {
        if let Some(values) = roots::evaluate(vector, self, word, self.symbols()) {
            return values.iter().any(|&value| value != 0).then_some(values);
        }
        let mut remainder = divide::remainder(word, self.message());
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
