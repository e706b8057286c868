// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Reads and writes fields of any length on all lanes in step.

use crate::burst::{funnel, Word};
use core::array::from_fn;
use zerocopy::{FromBytes, IntoBytes};

/// Repeats a block with `$j` a constant, so that the shifts and offsets in it are constants too.
macro_rules! unroll {
    ($j:ident in [$($value:literal)*] $body:block) => {
        $({
            const $j: usize = $value;
            $body
        })*
    };
}
pub(crate) use unroll;

/// Unrolls over the 32 blocks that fill 33 words.
macro_rules! for_each_block {
    (|$j:ident| $body:block) => {
        $crate::bits::unroll!($j in [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15
            16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31] $body)
    };
}
pub(crate) use for_each_block;

/// Sets word `index`, if there is one.
#[inline(always)]
pub(crate) fn set(words: &mut [Word], index: usize, value: u64) {
    if let Some(word) = words.get_mut(index) {
        word.set(value);
    }
}

/// Views words as rows of `L`.
#[inline(always)]
pub(crate) fn rows<const L: usize>(words: &[Word]) -> &[[Word; L]] {
    <[[Word; L]]>::ref_from_prefix(words.as_bytes()).map_or(&[], |(rows, _)| rows)
}

/// Views words as rows of `L`.
#[inline(always)]
pub(crate) fn rows_mut<const L: usize>(words: &mut [Word]) -> &mut [[Word; L]] {
    <[[Word; L]]>::mut_from_prefix(words.as_mut_bytes()).map_or(&mut [], |(rows, _)| rows)
}

/// A word whose low `bits` bits, from 1 to 64, are set.
#[inline(always)]
pub(crate) const fn ones(bits: u32) -> u64 {
    u64::MAX.wrapping_shr(bits.wrapping_neg())
}

/// Entry `index` of a table, or zero past its end.
#[inline(always)]
pub(crate) fn lookup<T: Copy + Default>(table: &[T], index: usize) -> T {
    table.get(index).copied().unwrap_or_default()
}

/// Appends bits to `L` lanes. Bits past the last row are lost.
pub(crate) struct Writer<'a, const L: usize> {
    rows: core::slice::IterMut<'a, [Word; L]>,
    partial: [u64; L],
    used: u32,
}

impl<'a, const L: usize> Writer<'a, L> {
    /// Keeps the first `position` bits of each lane.
    #[inline(always)]
    pub(crate) fn new(rows: &'a mut [[Word; L]], position: usize) -> Self {
        let rows = rows.get_mut(position / 64..).unwrap_or_default();
        let used = (position % 64) as u32;
        let keep = |row: &[Word; L]| row.map(|word| word.get() & !(u64::MAX << used));
        Self {
            partial: rows.first().map_or([0; L], keep),
            rows: rows.iter_mut(),
            used,
        }
    }

    /// Appends a field of 1 to 64 bits to each lane. Its higher bits must be zero.
    #[inline(always)]
    pub(crate) fn push(&mut self, fields: [u64; L], bits: u32) {
        let used = self.used % 64;
        for (partial, field) in self.partial.iter_mut().zip(fields) {
            *partial |= field << used;
        }
        self.used = used.wrapping_add(bits) % 64;
        if used.wrapping_add(bits) >= 64 {
            self.store();
            self.partial = fields.map(|field| (field >> 1) >> (used ^ 63));
        }
    }

    /// Fills the last row with zeros.
    #[inline(always)]
    pub(crate) fn finish(mut self) {
        if self.used != 0 {
            self.store();
        }
    }

    #[inline(always)]
    fn store(&mut self) {
        if let Some(row) = self.rows.next() {
            *row = self.partial.map(Word::new);
        }
    }
}

/// Takes bits from `L` lanes, and zeros past the last row.
pub(crate) struct Reader<'a, const L: usize> {
    rows: &'a [[Word; L]],
    position: usize,
}

impl<'a, const L: usize> Reader<'a, L> {
    #[inline(always)]
    pub(crate) fn new(rows: &'a [[Word; L]], position: usize) -> Self {
        Self { rows, position }
    }

    /// Takes a field of 1 to 64 bits from each lane.
    #[inline(always)]
    pub(crate) fn take(&mut self, bits: u32) -> [u64; L] {
        let position = self.position;
        self.position = position.wrapping_add(bits as usize);
        let (low, high) = match self.rows.get(position / 64..) {
            Some([low, high, ..]) => (low, high),
            Some([low]) => (low, &[Word::ZERO; L]),
            _ => return [0; L],
        };
        let word = |row: &[Word; L], lane| lookup(row, lane).get();
        from_fn(|lane| funnel(word(low, lane), word(high, lane), position) & ones(bits))
    }
}
