// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A word's values at the generator's roots, which the vector path finds instead of dividing it.

use super::divide::{generator, pack, Remainder};
use super::field::{const_mul, scale, EXP, ORDER};
use super::{Code, Codeword, PARITY};
use crate::bits::lookup;
use softib_simd::{Evaluator, Vector};
use zerocopy::IntoBytes;

/// The field's polynomial, x^10 + x^3 + 1.
static EVALUATOR: Evaluator = Evaluator::new(0x409);

/// For each root and each half of a value there, the remainder that has that value at that root
/// and is zero at the others.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
static LAGRANGE: [[[Remainder; 32]; 2]; PARITY] = {
    let (mut tables, generator) = ([[[[0; 3]; 32]; 2]; PARITY], generator(0));
    let mut root = 0;
    while root < PARITY {
        // The generator without this root's factor, and its value at the root.
        let (mut basis, mut value, mut i) = ([1; PARITY], 1, 1);
        while i < PARITY {
            basis[i] = generator[i - 1] ^ const_mul(basis[i - 1], EXP[root]);
            value = basis[i] ^ const_mul(value, EXP[root]);
            i += 1;
        }
        let mut inverse = 1;
        while const_mul(inverse, value) != 1 {
            inverse += 1;
        }
        let mut i = 0;
        while i < 64 {
            let part = (i as u16 % 32) << (i / 32 * 5);
            tables[root][i / 32][i % 32] = pack(&basis, const_mul(part, inverse));
            i += 1;
        }
        root += 1;
    }
    tables
};

/// The values at the roots of a word of `code` that is zero after its first `symbols` symbols.
/// `None` if `vector` has no loop for that.
#[inline]
pub(super) fn evaluate(
    vector: Vector<'_>,
    code: Code,
    word: &Codeword,
    symbols: usize,
) -> Option<[u16; PARITY]> {
    let mut values = EVALUATOR.evaluate(vector, word.0.as_bytes(), symbols)?;
    let excess = (symbols.div_ceil(32).wrapping_mul(32)).wrapping_sub(code.symbols());
    for (root, value) in values.iter_mut().enumerate() {
        *value = scale(*value, ORDER.wrapping_sub(root.wrapping_mul(excess)));
    }
    Some(values)
}

/// The remainder that has these values at the first roots, and is zero at the others.
#[inline]
pub(super) fn interpolate(values: &[u16]) -> Remainder {
    let mut sum = [0; 3];
    for ([low, high], value) in LAGRANGE.iter().zip(values.iter().copied().map(usize::from)) {
        for [a, b, c] in [lookup(low, value % 32), lookup(high, value / 32 % 32)] {
            sum = [sum[0] ^ a, sum[1] ^ b, sum[2] ^ c];
        }
    }
    sum
}
