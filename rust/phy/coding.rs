// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The four line codings. Each turns one *group* of rows into lane bits, and back.
//!
//! A row is one 64b/66b block, or one 8b/10b symbol, for each lane. Under Reed-Solomon FEC the
//! port has a single stream of blocks, so a row is one block.

pub(crate) mod deal;
pub(crate) mod fire;
pub(crate) mod plain;
pub(crate) mod rs;
pub(crate) mod symbols;

use crate::burst::Word;
use crate::code8b10b::Symbol;
use crate::rs::{Code, Codeword};
use crate::{Fec, Mode, Scrambler, MAX_FRAME_BYTES, MAX_LANES};
use zerocopy_derive::FromZeros;

/// The rows in a group, except under Reed-Solomon FEC. They fill a whole number of words.
pub(crate) const ROWS: usize = 32;

/// The idle rows that start a 64b/66b burst and that its receiver ignores. They put the
/// descrambler in step, so that a burst never depends on the one before.
pub(crate) const WAKE_ROWS: usize = 2;

/// Working memory for encoding and decoding. It is too big for a kernel stack: allocate it zeroed.
///
/// It holds nothing between calls, so ports can share one.
#[derive(FromZeros)]
#[repr(C, align(64))]
pub struct Scratch {
    /// The payloads of one group.
    pub(crate) rows: [Word; ROWS * MAX_LANES],
    /// The frame that is being received.
    pub(crate) frame: [Word; MAX_FRAME_BYTES / 8],
    /// The lane bits of one group, deskewed.
    pub(crate) window: [Word; (ROWS + 2) * MAX_LANES],
    pub(crate) codeword: Codeword,
    pub(crate) planes: deal::Planes,
    pub(crate) symbols: [Symbol; ROWS * MAX_LANES],
}

/// A scrambler for each lane. Reed-Solomon FEC uses only the first.
pub(crate) type Scramblers = [Scrambler; MAX_LANES];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Symbols,
    Plain,
    Fire,
    Rs(Code),
}

/// The shape of a mode's groups.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(crate) coding: Coding,
    pub(crate) lanes: usize,
    /// The rows in a group.
    pub(crate) rows: usize,
    /// The bytes of a frame that a row holds.
    pub(crate) row_bytes: usize,
    /// The bits that a group puts on each lane.
    pub(crate) lane_bits: usize,
}

impl Layout {
    #[inline]
    pub(crate) fn new(mode: Mode) -> Self {
        let lanes = mode.width().lanes();
        let coding = match mode.fec() {
            Fec::None if mode.speed().is_extended() => Coding::Plain,
            Fec::None => Coding::Symbols,
            Fec::Fire => Coding::Fire,
            Fec::Rs528 => Coding::Rs(Code::Rs528),
            Fec::Rs271 => Coding::Rs(Code::Rs271),
        };
        let (rows, row_bytes, lane_bits) = match coding {
            Coding::Symbols => (ROWS, lanes, ROWS * 10),
            Coding::Plain | Coding::Fire => (ROWS, lanes.wrapping_mul(8), ROWS * 66),
            Coding::Rs(code) => {
                let symbols = code.symbols().div_ceil(lanes);
                (rs::blocks(code), 8, symbols.wrapping_mul(10))
            }
        };
        Self {
            coding,
            lanes,
            rows,
            row_bytes,
            lane_bits,
        }
    }
}

/// The bits that a burst of so many groups puts on each lane, with the zeros that end it.
#[inline]
pub(crate) fn burst_bits(groups: u32, lane_bits: usize) -> u64 {
    let bits = u64::from(groups).wrapping_mul(lane_bits as u64);
    bits.div_ceil(64).wrapping_mul(64)
}

/// Evaluates an expression with `$l` a constant equal to `$lanes`, a width's number of lanes.
macro_rules! with_lanes {
    ($lanes:expr, |$l:ident| $body:expr) => {
        with_lanes!($lanes, $l, $body, 4 => 4, 1 => 1, 8 => 8, _ => 12)
    };
    ($lanes:expr, $l:ident, $body:expr, $($pattern:pat => $value:literal),*) => {
        match $lanes {
            $($pattern => {
                const $l: usize = $value;
                $body
            })*
        }
    };
}
pub(crate) use with_lanes;
