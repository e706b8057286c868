// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Shrinks a message to 8 bytes with the same remainder, for any reflected CRC.
//!
//! Polynomials are reflected: bit 0 of byte 0 is the highest power.

mod x86;

use crate::Vector;

/// The constants for folding by one polynomial. They take 16 KiB: keep them in a `static`.
pub struct Fold {
    /// For each byte of a word, its value times x^64.
    tables: [[u64; 256]; 8],
    /// The multipliers that move 16 bytes forward by 16, 64 and 256 bytes.
    strides: [[u64; 2]; 3],
}

#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
impl Fold {
    /// Derives the constants for a polynomial of degree up to 64, written as reflected CRCs write
    /// it: CRC-32 is `0xedb8_8320`.
    pub const fn new(polynomial: u64) -> Self {
        let mut tables = [[0; 256]; 8];
        let mut i = 0;
        while i < 8 * 256 {
            let value = (i as u64 % 256) << (i / 256 * 8);
            tables[i / 256][i % 256] = Self::shift(polynomial, value, 64);
            i += 1;
        }
        Self {
            tables,
            strides: [
                Self::stride(polynomial, 16),
                Self::stride(polynomial, 64),
                Self::stride(polynomial, 256),
            ],
        }
    }

    /// Multiplies two reflected polynomials, each given with its degree, the sum of which is below
    /// 64. One fold by the product serves both CRCs.
    pub const fn product((a, a_degree): (u64, u32), (b, b_degree): (u64, u32)) -> u64 {
        assert!(a_degree + b_degree < 64);
        let (a, b) = ((a << 1) | 1, (b << 1) | 1);
        let (mut product, mut bit) = (0, 0);
        while bit <= b_degree {
            product ^= (a << bit) * ((b >> bit) & 1);
            bit += 1;
        }
        product >> 1
    }

    /// `value` times x^`bits`.
    const fn shift(polynomial: u64, mut value: u64, mut bits: u32) -> u64 {
        while bits > 0 {
            value = (value >> 1) ^ (polynomial * (value & 1));
            bits -= 1;
        }
        value
    }

    /// A carry-less product of reflected words gains a factor of x, so each power is one short.
    const fn stride(polynomial: u64, bytes: u32) -> [u64; 2] {
        let one = 1 << 63;
        [
            Self::shift(polynomial, one, 8 * bytes + 63),
            Self::shift(polynomial, one, 8 * bytes - 1),
        ]
    }
}

impl Fold {
    /// Returns 8 bytes that can stand in for the 8 bytes of `head` followed by `data`: every CRC
    /// whose polynomial divides this one, started from zero, is the same over both.
    ///
    /// Words are little-endian. A `head` of zero adds nothing, and a result can be the next
    /// call's `head`. To start a CRC from another value, XOR that into the message's first bytes.
    #[inline]
    pub fn fold(&self, vector: Vector<'_>, head: u64, data: &[u8]) -> u64 {
        let (mut state, mut rest) = self.fold_vector(vector, head, data);
        while let Some((word, after)) = rest.split_first_chunk() {
            state = self.advance(state) ^ u64::from_le_bytes(*word);
            rest = after;
        }
        let [.., last] = &self.tables;
        rest.iter().fold(state, |state, &byte| {
            lookup(last, state as u8) ^ (state >> 8) ^ (u64::from(byte) << 56)
        })
    }

    /// `word` times x^64: the CRC register, started from zero, after those 8 bytes.
    #[inline]
    pub fn advance(&self, word: u64) -> u64 {
        let parts = self.tables.iter().zip(word.to_le_bytes());
        parts.fold(0, |sum, (table, byte)| sum ^ lookup(table, byte))
    }
}

#[inline(always)]
fn lookup(table: &[u64; 256], byte: u8) -> u64 {
    table.get(usize::from(byte)).copied().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CRC32: u64 = 0xedb8_8320;
    const CRC16: u64 = 0xd008;
    const CRC64: u64 = 0xc96c_5795_d787_0f42;

    fn crc(polynomial: u64, bytes: &[u8]) -> u64 {
        let step = |crc, &byte| Fold::shift(polynomial, crc ^ u64::from(byte), 8);
        bytes.iter().fold(0, step)
    }

    fn check(fold: &Fold, factors: &[u64]) {
        let message: Vec<u8> = (0..1200u32).map(|i| ((i * i) >> 3) as u8 ^ 0x5a).collect();
        let head = u64::from_le_bytes(*message.first_chunk().unwrap());
        for vector in Vector::available() {
            for end in 8..message.len() {
                let short = fold.fold(vector, head, &message[8..end]).to_le_bytes();
                for &factor in factors {
                    let want = crc(factor, &message[..end]);
                    assert_eq!(crc(factor, &short), want, "{vector:?}, {end} bytes");
                }
            }
        }
    }

    #[test]
    fn a_product_serves_both_factors() {
        let product = Fold::product((CRC32, 32), (CRC16, 16));
        check(&Fold::new(product), &[CRC32, CRC16]);
    }

    #[test]
    fn folds_by_degree_64() {
        check(&Fold::new(CRC64), &[CRC64]);
    }

    #[test]
    fn gives_the_crc32_check_value() {
        let fold = Fold::new(CRC32);
        let head = u64::from_le_bytes(*b"12345678") ^ 0xffff_ffff;
        let crc = fold.advance(fold.fold(Vector::SCALAR, head, b"9"));
        assert_eq!(!(crc as u32), 0xcbf4_3926);
    }
}
