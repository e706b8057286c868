// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! GF(2^10) on x^10 + x^3 + 1.

use crate::bits::lookup;

/// The order of α.
pub(super) const ORDER: usize = 1023;

/// Stands for the logarithm of zero: any sum with it is past the powers, and so gives zero.
const LOG_ZERO: u16 = 5 * ORDER as u16;

/// Multiplies at compile time.
#[allow(clippy::arithmetic_side_effects)] // Evaluated at compile time.
pub(super) const fn const_mul(mut a: u16, mut b: u16) -> u16 {
    let mut product = 0;
    while b != 0 {
        product ^= a * (b & 1);
        a = (a << 1) ^ ((a >> 9) * 0x409);
        b >>= 1;
    }
    product
}

/// Five periods of α's powers, so that the decoder's sums of logarithms need no reduction.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
pub(super) static EXP: [u16; LOG_ZERO as usize] = {
    let (mut exp, mut i) = ([1; LOG_ZERO as usize], 1);
    while i < exp.len() {
        exp[i] = const_mul(exp[i - 1], 2);
        i += 1;
    }
    exp
};

#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
static LOG: [u16; ORDER + 1] = {
    let (mut log, mut i) = ([LOG_ZERO; ORDER + 1], 0);
    while i < ORDER {
        log[EXP[i] as usize] = i as u16;
        i += 1;
    }
    log
};

#[inline(always)]
pub(super) fn exp(power: usize) -> u16 {
    lookup(&EXP, power)
}

#[inline(always)]
pub(super) fn log(value: u16) -> usize {
    lookup(&LOG, usize::from(value) & ORDER).into()
}

/// `value` times α^`power`, for a power of up to four periods.
#[inline(always)]
pub(super) fn scale(value: u16, power: usize) -> u16 {
    exp(log(value).wrapping_add(power))
}

#[inline(always)]
pub(super) fn mul(a: u16, b: u16) -> u16 {
    scale(a, log(b))
}

/// `b` must not be zero.
#[inline(always)]
pub(super) fn div(a: u16, b: u16) -> u16 {
    scale(a, ORDER.wrapping_sub(log(b)))
}

/// The value at α^`power` of a polynomial whose highest coefficient comes first.
#[inline]
pub(super) fn evaluate<'a>(coefficients: impl Iterator<Item = &'a u16>, power: usize) -> u16 {
    coefficients.fold(0, |sum, coefficient| scale(sum, power) ^ coefficient)
}
