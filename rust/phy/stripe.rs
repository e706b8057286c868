// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Deals bytes to the lanes in turn, and gathers them again.

use crate::burst::Word;
use softib_simd::{copy, lanes, Vector};
use zerocopy::{FromBytes, IntoBytes};

/// Fills rows from `bytes`, and the rest of the last one with zeros.
#[inline]
pub(crate) fn stripe<const L: usize>(vector: Vector<'_>, bytes: &[u8], rows: &mut [[Word; L]]) {
    let Ok((whole, tail)) = <[[Word; L]]>::ref_from_prefix(bytes) else {
        return;
    };
    if L == 1 {
        copy(rows.as_mut_bytes(), whole.as_bytes());
    } else if L != 4 || !lanes::stripe(vector, whole.as_bytes(), rows.as_mut_bytes()) {
        for (row, serial) in rows.iter_mut().zip(whole) {
            deal(serial, row);
        }
    }
    if let Some(row) = rows.get_mut(whole.len()).filter(|_| !tail.is_empty()) {
        let mut serial = [Word::ZERO; L];
        copy(serial.as_mut_bytes(), tail);
        deal(&serial, row);
    }
}

/// Puts the bytes of `rows` back in order.
#[inline]
pub(crate) fn unstripe<const L: usize>(
    vector: Vector<'_>,
    rows: &[[Word; L]],
    serial: &mut [[Word; L]],
) {
    if L == 1 {
        copy(serial.as_mut_bytes(), rows.as_bytes());
    } else if L != 4 || !lanes::unstripe(vector, rows.as_bytes(), serial.as_mut_bytes()) {
        for (serial, row) in serial.iter_mut().zip(rows) {
            gather(row, serial);
        }
    }
}

/// Swaps the `mask` fields of `b` with the fields `shift` bits above them in `a`.
#[inline(always)]
pub(crate) fn exchange(a: u64, b: u64, shift: u32, mask: u64) -> (u64, u64) {
    let difference = ((a >> shift) ^ b) & mask;
    (a ^ (difference << shift), b ^ difference)
}

/// Transposes the 4 by 4 matrix of bytes in each half of four words.
#[inline(always)]
fn transpose([a, b, c, d]: [u64; 4]) -> [u64; 4] {
    const PAIRS: u64 = 0x0000_ffff_0000_ffff;
    const BYTES: u64 = 0x00ff_00ff_00ff_00ff;
    let ((a, c), (b, d)) = (exchange(a, c, 16, PAIRS), exchange(b, d, 16, PAIRS));
    let ((a, b), (c, d)) = (exchange(a, b, 8, BYTES), exchange(c, d, 8, BYTES));
    [a, b, c, d]
}

const HALF: u64 = 0xffff_ffff;

#[inline(always)]
fn deal<const L: usize>(serial: &[Word; L], row: &mut [Word; L]) {
    match (serial.as_slice(), row.as_mut_slice()) {
        ([a, b, c, d], [w, x, y, z]) => {
            let (first, second) = exchange(a.get(), c.get(), 32, HALF);
            let (third, fourth) = exchange(b.get(), d.get(), 32, HALF);
            [*w, *x, *y, *z] = transpose([first, second, third, fourth]).map(Word::new);
        }
        (_, lanes) => {
            for (place, bytes) in serial.as_bytes().chunks_exact(L).enumerate() {
                for (lane, &byte) in lanes.iter_mut().zip(bytes) {
                    if let Some(to) = lane.as_mut_bytes().get_mut(place) {
                        *to = byte;
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn gather<const L: usize>(row: &[Word; L], serial: &mut [Word; L]) {
    match (row.as_slice(), serial.as_mut_slice()) {
        ([w, x, y, z], [a, b, c, d]) => {
            let [first, second, third, fourth] = transpose([w, x, y, z].map(|it| it.get()));
            let (low, high) = (
                exchange(first, second, 32, HALF),
                exchange(third, fourth, 32, HALF),
            );
            [*a, *b, *c, *d] = [low.0, high.0, low.1, high.1].map(Word::new);
        }
        (_, words) => {
            for (place, bytes) in words.as_mut_bytes().chunks_exact_mut(L).enumerate() {
                for (byte, lane) in bytes.iter_mut().zip(row) {
                    *byte = lane.as_bytes().get(place).copied().unwrap_or(0);
                }
            }
        }
    }
}
