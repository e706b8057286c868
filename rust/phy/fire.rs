// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The (2112,2080) Fire code of IEEE 802.3 clause 74, on one lane.
//!
//! The generator is (x^21 + 1)(x^11 + x^2 + 1). Both factors have sparse multiples, so the two
//! residues cost a few shifts a word and no table. Bit 0 of word 0 is the highest power.

use crate::bits::{lookup, set, unroll};
use crate::{burst::Word, Scrambler};
use core::ops::Range;
use softib_simd::{pin, pin_four, pin_slices};

/// The 64b/66b blocks in a FEC block.
pub const BLOCKS: usize = 32;

/// The 64-bit words in a FEC block.
pub const WORDS: usize = 33;

/// The longest error burst that the code corrects, in bits.
pub const MAX_BURST: u32 = 11;

const BITS: u32 = 2112;

/// The mask over every FEC block: what the scrambler makes of zeros, from alternating bits.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
pub const PN_2112: [u64; WORDS] = {
    let (mut mask, mut history, mut bit) = ([0; WORDS], 0x5555_5555_5555_5555u64, 0);
    while bit < BITS as usize {
        history = (history >> 1) | (((history >> (64 - 39)) ^ (history >> (64 - 58))) << 63);
        mask[bit / 64] = history;
        bit += 1;
    }
    mask
};

/// A running division by a multiple of each factor.
#[derive(Clone, Copy)]
pub(crate) struct Residues {
    /// Modulo x^21 + 1, x^64 is x. These are the sum by that rule modulo x^64 + 1 and modulo x^64,
    /// which differ by what overflowed.
    rotated: u64,
    shifted: u64,
    /// What division by x^88 + x^16 + 1, the other factor's eighth power, owes the next two words.
    next: u64,
    after: u64,
}

impl Residues {
    const ZERO: Self = Self::new([0; 4]);

    #[inline(always)]
    pub(crate) const fn new([rotated, shifted, next, after]: [u64; 4]) -> Self {
        Self {
            rotated,
            shifted,
            next,
            after,
        }
    }

    /// Those of a block that is zero but for its last word.
    const fn of_last(word: u64) -> Self {
        let (next, after) = ((word << 8) ^ (word << 24), (word >> 56) ^ (word >> 40));
        Self::new([word, word, next, after])
    }

    /// Adds a word. Without the pins, the compiler saves the words up and spills them.
    #[inline(always)]
    fn push(&mut self, word: u64) {
        self.rotated = pin(self.rotated.rotate_right(1) ^ word);
        self.shifted = pin((self.shifted >> 1) ^ word);
        let quotient = word ^ self.next;
        self.next = pin(self.after ^ (pin(quotient ^ (quotient << 16)) << 8));
        self.after = pin(pin(quotient ^ (quotient >> 16)) >> 40);
    }

    #[inline(always)]
    pub(crate) const fn syndrome(self) -> Syndrome {
        let sum = self.shifted ^ ((self.rotated ^ self.shifted) >> 1);
        let cyclic = (sum ^ (sum << 21) ^ (sum << 42) ^ (sum << 63)) >> 43;
        let rest = divide::<24, 4>(self.next) ^ (self.after << 40);
        let rest = divide::<18, 2>(divide::<20, 4>(rest));
        let locator = divide::<6, 1>(divide::<9, 1>(rest));
        Syndrome((cyclic | (locator << 21)) as u32)
    }
}

/// Divides out the first `N` bits of `value` by the `POWER`th power of x^11 + x^2 + 1.
#[inline(always)]
const fn divide<const N: u32, const POWER: u32>(value: u64) -> u64 {
    let first = value & !(u64::MAX << N);
    (value >> N) ^ (first << const { 9 * POWER - N }) ^ (first << const { 11 * POWER - N })
}

/// A block modulo x^21 + 1 in bits 0 to 20, and x^88 times it modulo x^11 + x^2 + 1 above them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syndrome(u32);

/// For each byte of a syndrome, the parity bits that cancel it.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
static PARITY: [[u32; 256]; 4] = {
    // Gauss-Jordan elimination on pairs of a parity word (high half) and its syndrome (low half).
    let mut pairs = [0u64; 32];
    let mut i = 0;
    while i < 32 {
        let parity = 1 << (32 + i);
        pairs[i] = parity | Residues::of_last(parity).syndrome().0 as u64;
        i += 1;
    }
    let mut bit = 0;
    while bit < 32 {
        let mut i = bit;
        while (pairs[i] >> bit) & 1 == 0 {
            i += 1;
        }
        let pivot = pairs[i];
        pairs[i] = pairs[bit];
        let mut i = 0;
        while i < 32 {
            pairs[i] ^= pivot * ((pairs[i] >> bit) & 1);
            i += 1;
        }
        pairs[bit] = pivot;
        bit += 1;
    }
    let mut tables = [[0; 256]; 4];
    let mut i = 0usize;
    while i < 4 * 256 {
        let (table, byte) = (i / 256, i % 256);
        if byte != 0 {
            let lowest = pairs[8 * table + byte.trailing_zeros() as usize];
            tables[table][byte] = tables[table][byte & (byte - 1)] ^ (lowest >> 32) as u32;
        }
        i += 1;
    }
    tables
};

/// The order of x modulo x^11 + x^2 + 1.
const PERIOD: u32 = 2047;

/// Logarithms modulo x^11 + x^2 + 1, with x^0 in bit 0.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
static LOG: [u16; 2048] = {
    let (mut log, mut value, mut power) = ([0; 2048], 1, 0);
    while power < PERIOD {
        log[value] = power as u16;
        value = (value << 1) ^ ((value >> 10) * 0x805);
        power += 1;
    }
    log
};

/// One burst of errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorBurst {
    /// The first wrong bit of the block.
    pub position: u32,
    /// The wrong bits from there on, the first in bit 0.
    pub pattern: u16,
}

impl ErrorBurst {
    /// Flips the burst's bits in a block.
    pub fn flip(self, block: &mut [u64; WORDS]) {
        let placed = u128::from(self.pattern) << (self.position % 64);
        let words = block.iter_mut().skip(self.position as usize / 64);
        for (word, part) in words.zip([placed as u64, (placed >> 64) as u64]) {
            *word ^= part;
        }
    }
}

impl Syndrome {
    /// Whether the block is a codeword.
    #[inline(always)]
    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// What to XOR into a block's last word to make it a codeword.
    #[inline(always)]
    pub(crate) fn parity(self) -> u64 {
        let parts = PARITY.iter().zip(self.0.to_le_bytes());
        let parity = parts.fold(0, |sum, (table, byte)| sum ^ lookup(table, byte.into()));
        u64::from(parity) << 32
    }

    /// The one burst of up to [`MAX_BURST`] bits with this syndrome, if there is one.
    pub fn locate(self) -> Option<ErrorBurst> {
        // From here on bit 0 is x^0, the last bit of the block.
        let reversed = self.0.reverse_bits();
        let (cyclic, locator) = (u64::from(reversed >> 11), reversed & 0x7ff);
        // The first residue is the pattern, rotated by its power of x.
        let rotate = |by: u32| (by, (((cyclic << 21) | cyclic) >> by) as u32 & 0x1f_ffff);
        let trapped = |&(_, pattern): &(u32, u32)| pattern & 1 == 1 && pattern >> MAX_BURST == 0;
        let (rotation, pattern) = (0..21).map(rotate).find(trapped).filter(|_| locator != 0)?;
        // The second gives that power modulo the period.
        let log = |value: u32| u32::from(lookup(&LOG, value as usize));
        let power =
            (log(locator).wrapping_add(2 * PERIOD - 88)).wrapping_sub(log(pattern)) % PERIOD;
        let powers = [power, power.wrapping_add(PERIOD)];
        let power = powers.into_iter().find(|it| it % 21 == rotation)?;
        Some(ErrorBurst {
            position: (BITS - 1).checked_sub(power.wrapping_add(pattern.checked_ilog2()?))?,
            pattern: (pattern.reverse_bits() >> pattern.leading_zeros()) as u16,
        })
    }
}

/// Hides or reveals the transcode bit of `block`, which is that bit of `word`, by bit 8 of the
/// payload that follows it.
#[inline(always)]
const fn cover(bits: u64, word: u64, block: usize) -> u64 {
    (bits ^ (word >> 9)) & (1 << block)
}

/// The words from a lane's first to its last, among `rows`.
#[inline(always)]
fn column<const L: usize>(rows: usize, lane: usize) -> Range<usize> {
    let last_row = rows.wrapping_sub(1).wrapping_mul(L);
    let lane = lane.min(L.wrapping_sub(1));
    lane..last_row.wrapping_add(lane).wrapping_add(1)
}

/// Maps the first 32 rows of one [`column()`] to another, four words at a time.
macro_rules! map_column {
    ($from:expr, $to:expr, |$j:ident, $word:ident| $body:block) => {
        unroll!(ROW in [0 4 8 12 16 20 24 28] {
            let mut words = [0; 4];
            unroll!(STEP in [0 1 2 3] {
                words[STEP] = lookup($from, L.wrapping_mul(ROW + STEP)).get();
            });
            words = pin_four(words);
            unroll!(STEP in [0 1 2 3] {
                const $j: usize = ROW + STEP;
                let $word = words[STEP];
                words[STEP] = $body;
            });
            words = pin_four(words);
            unroll!(STEP in [0 1 2 3] {
                set($to, L.wrapping_mul(ROW + STEP), words[STEP]);
            });
        })
    };
}

/// Scrambles, transcodes, protects and masks one lane of `rows` in a single pass. `data` has a bit
/// set for each data block.
#[inline(always)]
pub(crate) fn encode_lane<const L: usize>(
    rows: &[[Word; L]; BLOCKS],
    data: u32,
    state: &mut Scrambler,
    lane: usize,
    wire: &mut [[Word; L]; WORDS],
) {
    let (Some(from), Some(to)) = (
        rows.as_flattened().get(column::<L>(BLOCKS, lane)),
        wire.as_flattened_mut().get_mut(column::<L>(WORDS, lane)),
    ) else {
        return;
    };
    let (from, to) = pin_slices(from, to);
    let (mut scrambler, mut residues, mut carry) = (*state, Residues::ZERO, 0);
    map_column!(from, to, |J, plain| {
        let payload = scrambler.scramble(pin(plain));
        let word = carry | (payload << (J + 1));
        let word = word | cover(data.into(), word, J);
        carry = payload >> (63 - J);
        residues.push(word);
        pin(word ^ PN_2112[J])
    });
    residues.push(carry);
    let last = carry | residues.syndrome().parity();
    set(to, L.wrapping_mul(BLOCKS), last ^ PN_2112[BLOCKS]);
    *state = scrambler;
}

/// The inverse of [`encode_lane`], without correction. Returns the data blocks and the syndrome.
#[inline(always)]
pub(crate) fn decode_lane<const L: usize>(
    wire: &[[Word; L]; WORDS],
    state: &mut Scrambler,
    lane: usize,
    rows: &mut [[Word; L]; BLOCKS],
) -> (u32, Syndrome) {
    let (Some(from), Some(to)) = (
        wire.as_flattened().get(column::<L>(WORDS, lane)),
        rows.as_flattened_mut().get_mut(column::<L>(BLOCKS, lane)),
    ) else {
        return (0, Syndrome(0));
    };
    let (from, to) = pin_slices(from, to);
    let (mut scrambler, mut residues, mut data) = (*state, Residues::ZERO, 0);
    let mut next = lookup(from, 0).get() ^ PN_2112[0];
    residues.push(next);
    let rest = from.get(L..).unwrap_or_default();
    map_column!(rest, to, |J, masked| {
        data = pin(data | cover(next, next, J));
        let word = core::mem::replace(&mut next, pin(pin(masked) ^ PN_2112[J + 1]));
        let payload = pin((word >> (J + 1)) | (next << (63 - J)));
        residues.push(next);
        pin(scrambler.descramble(payload))
    });
    *state = scrambler;
    (data as u32, residues.syndrome())
}

/// The 64b/66b blocks of one FEC block, before scrambling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// The payloads.
    pub payloads: [u64; BLOCKS],
    /// A bit set for each data block, and clear for each control block.
    pub data: u32,
}

/// Scrambles and encodes one FEC block.
pub fn encode(scrambler: &mut Scrambler, blocks: &Blocks) -> [u64; WORDS] {
    let mut wire = [[Word::ZERO]; WORDS];
    let rows = blocks.payloads.map(|payload| [payload.into()]);
    encode_lane(&rows, blocks.data, scrambler, 0, &mut wire);
    wire.map(|[word]| word.get())
}

/// Decodes and descrambles one FEC block as it is. If the syndrome is not zero,
/// [locate](Syndrome::locate) the burst, [flip](ErrorBurst::flip) it and decode again.
pub fn decode(scrambler: &mut Scrambler, wire: &[u64; WORDS]) -> (Blocks, Syndrome) {
    let mut rows = [[Word::ZERO]; BLOCKS];
    let (data, syndrome) = decode_lane(&wire.map(|it| [it.into()]), scrambler, 0, &mut rows);
    let payloads = rows.map(|[payload]| payload.get());
    (Blocks { payloads, data }, syndrome)
}
