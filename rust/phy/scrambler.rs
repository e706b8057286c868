// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The self-synchronising scrambler of 64b/66b, 1 + x^39 + x^58, a word at a time.

/// The last 64 scrambled bits, which are all the state that either direction has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scrambler(pub u64);

impl Scrambler {
    /// Scrambles a block's payload.
    #[inline(always)]
    pub const fn scramble(&mut self, plain: u64) -> u64 {
        let mixed = plain ^ self.history();
        self.0 = mixed ^ (mixed << 39) ^ (mixed << 58);
        self.0
    }

    /// Descrambles a block's payload.
    #[inline(always)]
    pub const fn descramble(&mut self, scrambled: u64) -> u64 {
        let plain = scrambled ^ (scrambled << 39) ^ (scrambled << 58) ^ self.history();
        self.0 = scrambled;
        plain
    }

    /// What the taps read from the word before.
    #[inline(always)]
    const fn history(self) -> u64 {
        (self.0 >> 25) ^ (self.0 >> 6)
    }
}
