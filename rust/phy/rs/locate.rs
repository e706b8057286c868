// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Finds the errors in a word from its syndromes.

use super::field::{div, evaluate, exp, log, mul, scale, ORDER};
use super::{Correction, Corrections, CORRECTABLE, PARITY};
use crate::bits::lookup;

/// Coefficient `i` goes with x^i.
type Locator = [u16; CORRECTABLE + 1];

/// Coefficient `power` of the product of the locator and the syndromes.
fn convolve(locator: &Locator, syndromes: &[u16; PARITY], power: usize) -> u16 {
    let earlier = syndromes.get(..=power).unwrap_or_default().iter().rev();
    let terms = locator.iter().zip(earlier);
    terms.fold(0, |sum, (&a, &b)| sum ^ mul(a, b))
}

/// Berlekamp-Massey: the shortest recurrence that the syndromes obey, and its length.
fn find_locator(syndromes: &[u16; PARITY]) -> Option<(Locator, usize)> {
    let mut locator: Locator = core::array::from_fn(|i| (i == 0).into());
    let (mut previous, mut previous_discrepancy) = (locator, 1);
    let (mut length, mut gap) = (0usize, 0usize);
    for step in 0..PARITY {
        gap = gap.wrapping_add(1);
        let discrepancy = convolve(&locator, syndromes, step);
        if discrepancy == 0 {
            continue;
        }
        let (before, factor) = (locator, log(div(discrepancy, previous_discrepancy)));
        for (coefficient, &term) in locator.iter_mut().skip(gap).zip(&previous) {
            *coefficient ^= scale(term, factor);
        }
        if length <= step / 2 {
            length = step.wrapping_add(1).wrapping_sub(length);
            (previous, previous_discrepancy, gap) = (before, discrepancy, 0);
        }
        if length > CORRECTABLE {
            return None;
        }
    }
    Some((locator, length))
}

/// The errors in a word of `symbols` symbols, or `None` if no codeword is near enough.
pub(super) fn locate(syndromes: &[u16; PARITY], symbols: usize) -> Option<Corrections> {
    let (locator, errors) = find_locator(syndromes)?;
    let evaluator: [u16; CORRECTABLE] = core::array::from_fn(|i| convolve(&locator, syndromes, i));
    // Chien search, on the reversed locator, whose roots are the errors' powers of α.
    let logs = locator.map(log);
    let is_root = |&power: &usize| {
        let terms = logs.iter().rev().enumerate();
        let term = |(i, log): (usize, &usize)| exp(log.wrapping_add(i.wrapping_mul(power)));
        terms.map(term).fold(0, |sum, term| sum ^ term) == 0
    };
    let mut roots = (0..symbols).filter(is_root);
    let mut found = Corrections::default();
    for correction in found.list.iter_mut().take(errors) {
        let power = roots.next()?;
        // Forney: with the first root α^0, the error is the evaluator over the locator's odd part.
        let inverse = ORDER.wrapping_sub(power);
        let odd = [7, 5, 3, 1].map(|i| lookup(&locator, i));
        let odd = scale(evaluate(odd.iter(), inverse.wrapping_mul(2)), inverse);
        *correction = Correction {
            symbol: symbols.wrapping_sub(1).wrapping_sub(power) as u16,
            error: div(evaluate(evaluator.iter().rev(), inverse), odd),
        };
    }
    found.count = errors;
    Some(found)
}
