// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Shortens a packet with shifts alone, for CPUs on which carry-less multiplication is absent or,
//! as under emulation, slow.
//!
//! The product of the two CRC polynomials has a multiple with only eight terms. Subtracting it
//! clears one bit and flips seven later ones, and changes neither CRC.

use super::tables::{is_multiple, FOLD};
use softib_simd::pin;
use zerocopy::{little_endian::U64, FromBytes};

/// How many bits after its first term each other term of the multiple lies. A search of all that
/// fit in the registers found none that is cheaper.
const TAPS: [usize; 7] = [228, 379, 384, 413, 438, 455, 478];

/// The words that the taps span.
const SPAN: usize = 8;

/// The latest words that were cleared, newest first.
struct Cleared([u64; SPAN]);

impl Cleared {
    /// What they flip in the next word.
    #[inline(always)]
    fn flips(&self) -> u64 {
        let word = |age: usize| self.0.get(age).copied().unwrap_or(0);
        let tap = |index: usize| {
            let distance = TAPS.get(index).copied().unwrap_or(0);
            let (words, bits) = (distance / 64, distance % 64);
            let pair = (u128::from(word(words.wrapping_sub(1))) << 64) | u128::from(word(words));
            ((pair << bits) >> 64) as u64
        };
        tap(0) ^ tap(1) ^ tap(2) ^ tap(3) ^ tap(4) ^ tap(5) ^ tap(6)
    }

    #[inline(always)]
    fn push(&mut self, word: u64) {
        let [a, b, c, d, e, f, g, _] = self.0;
        self.0 = [word, a, b, c, d, e, f, g];
    }

    #[inline(always)]
    fn clear(&mut self, word: U64) {
        self.push(pin(word.get() ^ self.flips()));
    }
}

/// Takes what it can of `data`, which follows `head`. Returns a head that can stand in for both,
/// as [`softib_simd::Fold::fold`] does, and the bytes that remain.
#[inline]
pub(super) fn shorten(head: u64, data: &[u8]) -> (u64, &[u8]) {
    match <[[U64; SPAN]]>::ref_from_prefix(data) {
        Ok(([spans @ .., last], rest)) if !spans.is_empty() => (fold(head, spans, last), rest),
        _ => (head, data),
    }
}

#[inline(never)]
fn fold(head: u64, spans: &[[U64; SPAN]], last: &[U64; SPAN]) -> u64 {
    const { assert!(is_multiple(&TAPS)) };
    let mut cleared = Cleared([0; SPAN]);
    cleared.push(head);
    for [a, b, c, d, e, f, g, h] in spans {
        cleared.clear(*a);
        cleared.clear(*b);
        cleared.clear(*c);
        cleared.clear(*d);
        cleared.clear(*e);
        cleared.clear(*f);
        cleared.clear(*g);
        cleared.clear(*h);
    }
    last.iter().fold(0, |sum, word| {
        let word = word.get() ^ cleared.flips();
        cleared.push(0);
        FOLD.advance(sum) ^ word
    })
}
