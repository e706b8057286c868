// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The CRCs' constants, worked out by the compiler.
//!
//! The arithmetic here is modulo the product of the two polynomials, with bit n for x^n. Results
//! are reflected into message words, whose bit 0 is x^63.

#![allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.

use softib_simd::Fold;

const ICRC: u64 = 0xedb8_8320;
const VCRC: u64 = 0xd008;
const PRODUCT: u64 = Fold::product((ICRC, 32), (VCRC, 16));
const MODULUS: u64 = polynomial(PRODUCT, 48);

/// One modulo the ICRC's polynomial, which is irreducible, and zero modulo the VCRC's. A multiple
/// of this changes the ICRC alone.
const ICRC_ONLY: u64 = power(polynomial(VCRC, 16), (1 << 32) - 1);

pub(super) static FOLD: Fold = Fold::new(PRODUCT);

/// Starts both CRCs from all ones.
pub(super) const START: u64 = ones(ICRC_ONLY, 32) ^ ones(ICRC_ONLY ^ 1, 16);

/// A header byte with bits that the ICRC reads as ones.
pub(super) struct Variant {
    pub(super) offset: usize,
    /// For each value of the byte, the change to the first word that has that effect.
    pub(super) masking: [u64; 256],
}

/// The VL, and the BTH's reserved byte.
pub(super) static LOCAL: [Variant; 2] = [variant(0, 0xf0), variant(12, 0xff)];

/// The LRH, the GRH's class, flow and hop limit, and the BTH's reserved byte.
pub(super) static GLOBAL: [Variant; 14] = [
    variant(0, 0xff),
    variant(1, 0xff),
    variant(2, 0xff),
    variant(3, 0xff),
    variant(4, 0xff),
    variant(5, 0xff),
    variant(6, 0xff),
    variant(7, 0xff),
    variant(8, 0x0f),
    variant(9, 0xff),
    variant(10, 0xff),
    variant(11, 0xff),
    variant(15, 0xff),
    variant(52, 0xff),
];

/// The trailer of a packet that folds to zero.
pub(super) const TRAILER_OF_ZERO: u64 = trailer(0);

/// For each byte of a folded packet, its part of the trailer.
pub(super) static FINISH: [[u64; 256]; 8] = {
    let mut tables = [[0; 256]; 8];
    let mut byte = 0;
    while byte < 8 {
        let mut bits = [0; 8];
        let mut bit = 0;
        while bit < 8 {
            bits[bit] = trailer(1 << (8 * byte + bit)) ^ TRAILER_OF_ZERO;
            bit += 1;
        }
        tables[byte] = sums(bits, 0);
        byte += 1;
    }
    tables
};

pub(super) static VCRC_STEP: [u16; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = shift(VCRC, byte as u64, 8) as u16;
        byte += 1;
    }
    table
};

/// Whether one bit, and the bits at these distances after it, are a multiple of the product.
pub(super) const fn is_multiple(distances: &[usize]) -> bool {
    let (mut sum, mut i) = (flip(1, 0), 0);
    while i < distances.len() {
        sum ^= flip(1, distances[i]);
        i += 1;
    }
    sum == 0
}

const fn trailer(folded: u64) -> u64 {
    let icrc = shift(ICRC, folded, 64) ^ 0xffff_ffff;
    let vcrc = shift(VCRC, shift(VCRC, folded, 64) ^ icrc, 32) ^ 0xffff;
    icrc | (vcrc << 32)
}

/// Clocks a reflected CRC register.
const fn shift(reflected: u64, mut register: u64, mut bits: u32) -> u64 {
    while bits > 0 {
        register = (register >> 1) ^ (reflected * (register & 1));
        bits -= 1;
    }
    register
}

const fn variant(offset: usize, mask: u8) -> Variant {
    let mut bits = [0; 8];
    let mut bit = 0;
    while bit < 8 {
        if (mask >> bit) & 1 == 1 {
            bits[bit] = flip(ICRC_ONLY, 8 * offset + bit);
        }
        bit += 1;
    }
    let masking = sums(bits, u8::MAX);
    Variant { offset, masking }
}

/// For each byte, the sum of those `bits` in which it differs from `origin`.
const fn sums(bits: [u64; 8], origin: u8) -> [u64; 256] {
    let origin = origin as usize;
    let mut table = [0; 256];
    let mut i = 1usize;
    while i < 256 {
        table[i ^ origin] = table[(i & (i - 1)) ^ origin] ^ bits[i.trailing_zeros() as usize];
        i += 1;
    }
    table
}

/// [`flip`] for each of the first `count` bits.
const fn ones(scale: u64, count: usize) -> u64 {
    match count {
        0 => 0,
        _ => flip(scale, count - 1) ^ ones(scale, count - 1),
    }
}

/// The change to a packet's first word that stands for flipping its `bit`, times `scale`.
const fn flip(scale: u64, bit: usize) -> u64 {
    let (x, inverse_of_x) = (2, MODULUS >> 1);
    let weight = multiply(power(x, 63), power(inverse_of_x, bit as u64));
    multiply(weight, scale).reverse_bits()
}

const fn polynomial(reflected: u64, degree: u32) -> u64 {
    (1 << degree) | (reflected.reverse_bits() >> (64 - degree))
}

const fn multiply(mut a: u64, mut b: u64) -> u64 {
    let mut product = 0;
    while b != 0 {
        product ^= a * (b & 1);
        a = (a << 1) ^ (MODULUS * (a >> 47));
        b >>= 1;
    }
    product
}

const fn power(mut base: u64, mut exponent: u64) -> u64 {
    let mut result = 1;
    while exponent != 0 {
        if exponent & 1 == 1 {
            result = multiply(result, base);
        }
        base = multiply(base, base);
        exponent >>= 1;
    }
    result
}
