// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The 8b/10b code, with running disparity. Bit 0 of a code group is `a`, the first on the wire.

use crate::bits::lookup;
use zerocopy_derive::FromZeros;

/// A data byte or one of the twelve control symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromZeros)]
pub struct Symbol(u16);

const CONTROL: u16 = 0x100;

impl Symbol {
    /// K28.5, the comma that starts an ordered set.
    pub const COM: Self = Self(CONTROL | 0xbc);
    /// K27.7, the start of a data packet.
    pub const SDP: Self = Self(CONTROL | 0xfb);
    /// K28.2, the start of a link packet.
    pub const SLP: Self = Self(CONTROL | 0x5c);
    /// K29.7, the end of a good packet.
    pub const EGP: Self = Self(CONTROL | 0xfd);
    /// K23.7, which fills a packet's last row.
    pub const PAD: Self = Self(CONTROL | 0xf7);

    /// A data symbol.
    #[inline]
    pub const fn data(byte: u8) -> Self {
        Self(byte as u16)
    }

    /// The control symbol for `byte`, if there is one: K28.0 to K28.7, K23.7, K27.7, K29.7, K30.7.
    pub const fn control(byte: u8) -> Option<Self> {
        match (byte & 31, byte >> 5) {
            (28, _) | (23 | 27 | 29 | 30, 7) => Some(Self(CONTROL | byte as u16)),
            _ => None,
        }
    }

    /// The byte of a data symbol.
    #[inline]
    pub fn byte(self) -> Option<u8> {
        self.0.try_into().ok()
    }
}

/// A lane's running disparity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Disparity {
    /// One more zero than ones so far. A lane starts here.
    #[default]
    Negative,
    /// One more one than zeros so far.
    Positive,
}

/// In both tables, set if the disparity is positive afterwards.
const POSITIVE: u16 = 1 << 15;
const INVALID: u16 = 1 << 14;

/// `abcdei` at negative disparity, with `a` the highest bit.
const SIX: [u16; 32] = [
    0o47, 0o35, 0o55, 0o61, 0o65, 0o51, 0o31, 0o70, 0o71, 0o45, 0o25, 0o64, 0o15, 0o54, 0o34, 0o27,
    0o33, 0o43, 0o23, 0o62, 0o13, 0o52, 0o32, 0o72, 0o63, 0o46, 0o26, 0o66, 0o16, 0o56, 0o36, 0o53,
];
const SIX_K28: u16 = 0o17;

/// `fghj` at negative disparity, with `f` the highest bit.
const FOUR: [u16; 8] = [0xb, 0x9, 0x5, 0xc, 0xd, 0xa, 0x6, 0xe];
const FOUR_ALTERNATE_7: u16 = 0x7;

/// An entry of [`ENCODE`].
#[allow(clippy::indexing_slicing)] // Evaluated at compile time.
const fn build(symbol: Symbol, mut positive: bool) -> u16 {
    let (x, y) = (symbol.0 as usize & 31, (symbol.0 as usize >> 5) & 7);
    let control = symbol.0 & CONTROL != 0;
    let mut six = if control && x == 28 { SIX_K28 } else { SIX[x] };
    let unbalanced = six.count_ones() != 3;
    if positive && (unbalanced || x == 7) {
        six ^= 0o77;
    }
    positive ^= unbalanced;
    // The alternate 7 avoids a run of five in data, and marks the control symbols.
    let run = six & 3 == if positive { 0 } else { 3 };
    let alternate = y == 7 && (control || run);
    let mut four = if alternate { FOUR_ALTERNATE_7 } else { FOUR[y] };
    let unbalanced = four.count_ones() != 2;
    let invert = if unbalanced || y == 3 {
        positive
    } else {
        control && !positive
    };
    if invert {
        four ^= 0xf;
    }
    let group = ((six << 4) | four).reverse_bits() >> 6;
    group | if positive ^ unbalanced { POSITIVE } else { 0 }
}

/// For each disparity, the code group of each symbol and the symbol of each code group.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
const TABLES: ([u16; 2 * 512], [u16; 2 * 1024]) = {
    let (mut encode, mut decode) = ([0; 2 * 512], [0; 2 * 1024]);
    // After an error, a receiver takes the disparity from the bits that it got.
    let mut i = 0;
    while i < decode.len() {
        let weight = (i % 1024).count_ones();
        let positive = weight > 5 || (weight == 5 && i >= 1024);
        decode[i] = INVALID | if positive { POSITIVE } else { 0 };
        i += 1;
    }
    let mut i = 0;
    while i < encode.len() {
        let (symbol, side) = (i as u16 % 512, i / 512);
        if symbol < CONTROL || Symbol::control(symbol as u8).is_some() {
            encode[i] = build(Symbol(symbol), side == 1);
            decode[side * 1024 + encode[i] as usize % 1024] = symbol | (encode[i] & POSITIVE);
        }
        i += 1;
    }
    (encode, decode)
};
static ENCODE: [u16; 2 * 512] = TABLES.0;
static DECODE: [u16; 2 * 1024] = TABLES.1;

impl Disparity {
    #[inline(always)]
    fn follow(&mut self, entry: u16) {
        *self = match entry & POSITIVE {
            0 => Self::Negative,
            _ => Self::Positive,
        };
    }

    /// Returns the 10 bits for `symbol`.
    #[inline(always)]
    pub fn encode(&mut self, symbol: Symbol) -> u16 {
        let entry = lookup(
            &ENCODE,
            ((*self as usize) << 9) | usize::from(symbol.0 % 512),
        );
        self.follow(entry);
        entry % 1024
    }

    /// Returns the symbol for the low 10 bits of `group`, unless they are wrong at this disparity.
    #[inline(always)]
    pub fn decode(&mut self, group: u16) -> Option<Symbol> {
        let entry = lookup(
            &DECODE,
            ((*self as usize) << 10) | usize::from(group % 1024),
        );
        self.follow(entry);
        (entry & INVALID == 0).then_some(Symbol(entry % 512))
    }
}
