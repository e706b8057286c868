// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The inner loops of a 4X link, with one lane in each quarter of an AVX2 register.
//!
//! A row is 32 bytes: a little-endian word for each lane. The physical layer has the scalar form
//! of each loop, and uses it when these decline.

mod x86;

use crate::{Level, Vector};

/// Runs `$call` if `$vector` permits AVX2, and says whether it did.
macro_rules! if_avx2 {
    ($vector:expr, $call:expr) => {{
        let permitted = $vector.level() >= Level::Avx2;
        if permitted {
            $call
        }
        permitted
    }};
}

/// Deals the bytes of each whole row of `serial` to the lanes in turn, for as many rows as both
/// slices hold. Returns false, and does nothing, without AVX2.
#[inline]
pub fn stripe(vector: Vector<'_>, serial: &[u8], rows: &mut [u8]) -> bool {
    // SAFETY: The macro has checked for AVX2.
    if_avx2!(vector, unsafe { x86::shuffle::<true>(serial, rows) })
}

/// The inverse of [`stripe`].
#[inline]
pub fn unstripe(vector: Vector<'_>, rows: &[u8], serial: &mut [u8]) -> bool {
    // SAFETY: The macro has checked for AVX2.
    if_avx2!(vector, unsafe { x86::shuffle::<false>(rows, serial) })
}

/// What a pass over a Fire block leaves of one lane.
#[derive(Clone, Copy, Debug)]
pub struct Lane {
    /// The last scrambled payload.
    pub history: u64,
    /// A bit for each data block.
    pub data: u32,
    /// The block's sum with x^64 taken as x, modulo x^64 + 1 and modulo x^64; then the two words
    /// that its division by x^88 + x^16 + 1 carries out.
    pub residues: [u64; 4],
}

/// The registers that the Fire loops load and store, one lane in each word.
#[derive(Default)]
#[repr(C)]
struct Registers {
    history: [u64; 4],
    data: [u64; 4],
    residues: [[u64; 4]; 4],
}

impl Registers {
    #[inline(always)]
    fn lanes(&self) -> [Lane; 4] {
        let of = |register: &[u64; 4], lane: usize| register.get(lane).copied().unwrap_or(0);
        core::array::from_fn(|lane| Lane {
            history: of(&self.history, lane),
            data: of(&self.data, lane) as u32,
            residues: self.residues.each_ref().map(|it| of(it, lane)),
        })
    }
}

/// Scrambling, 65-bit transcoding, division and masking of the (2112,2080) code, in one pass.
///
/// Both directions do nothing to slices that are shorter than their 32 and 33 rows.
#[derive(Clone, Copy)]
pub struct Fire<'a> {
    vector: Vector<'a>,
    mask: &'a [u64; 33],
}

impl<'a> Fire<'a> {
    /// A coder that masks each block with `mask`, if `vector` permits AVX2.
    #[inline]
    pub fn new(vector: Vector<'a>, mask: &'a [u64; 33]) -> Option<Self> {
        (vector.level() >= Level::Avx2).then_some(Self { vector, mask })
    }

    /// Encodes 32 rows of payloads into 33 on the wire, with zeros for the parity.
    #[inline]
    pub fn encode(self, rows: &[u8], data: u32, history: [u64; 4], wire: &mut [u8]) -> [Lane; 4] {
        let mut registers = Registers {
            history,
            data: [data.into(); 4],
            ..Registers::default()
        };
        if let (Some(rows), Some(wire)) = (rows.first_chunk(), wire.first_chunk_mut()) {
            x86::encode(self, rows, &mut registers, wire);
        }
        registers.lanes()
    }

    /// Decodes 33 rows on the wire into 32 of payloads, without correction.
    #[inline]
    pub fn decode(self, wire: &[u8], history: [u64; 4], rows: &mut [u8]) -> [Lane; 4] {
        let mut registers = Registers {
            history,
            ..Registers::default()
        };
        if let (Some(wire), Some(rows)) = (wire.first_chunk(), rows.first_chunk_mut()) {
            x86::decode(self, wire, &mut registers, rows);
        }
        registers.lanes()
    }
}
