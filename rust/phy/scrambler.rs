// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The self-synchronising scrambler of 64b/66b, 1 + x^39 + x^58, a word at a time.

use softib_simd::pin;

/// The last 64 scrambled bits, which are all the state that either direction has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scrambler(pub u64);

impl Scrambler {
    /// Scrambles a block's payload.
    #[inline(always)]
    pub fn scramble(&mut self, plain: u64) -> u64 {
        let mixed = plain ^ self.history();
        self.0 = with_taps(mixed);
        self.0
    }

    /// Descrambles a block's payload.
    #[inline(always)]
    pub fn descramble(&mut self, scrambled: u64) -> u64 {
        let plain = with_taps(scrambled) ^ self.history();
        self.0 = scrambled;
        plain
    }

    /// What the taps read from the word before.
    #[inline(always)]
    fn history(self) -> u64 {
        pin(self.0 ^ (self.0 >> 19)) >> 6
    }
}

/// A word, and what the taps read from it. They lie 19 bits apart.
#[inline(always)]
fn with_taps(word: u64) -> u64 {
    word ^ (pin(word ^ (word << 19)) << 39)
}
