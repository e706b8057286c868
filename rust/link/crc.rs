// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The ICRC, the VCRC and the CRC of flow control packets.
//!
//! One fold by the product of the two polynomials serves both packet CRCs. They start from
//! different values, and the ICRC reads the variant header bits as ones, so the fold begins from a
//! word that looks like the masked header to one polynomial and like the true header to the other.

mod sparse;
mod tables;

use softib_simd::{Level, Unit};
use softib_wire::{Lrh, NextHeader, ICRC_BYTES, VCRC_BYTES};

use tables::{FINISH, FOLD, GLOBAL, LOCAL, START, TRAILER_OF_ZERO, VCRC_STEP};

/// The size of both CRCs.
pub const TRAILER_BYTES: usize = ICRC_BYTES + VCRC_BYTES;

/// A packet's invariant CRC, which a switch carries from one cable to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Icrc(pub u32);

/// The two CRCs that end a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trailer(u64);

impl Trailer {
    /// Computes the CRCs of `packet`, which runs from the LRH through the pad.
    #[inline]
    pub fn of(unit: Unit, packet: &[u8]) -> Self {
        let (first, rest) = packet
            .split_first_chunk()
            .unwrap_or((&[0; Lrh::BYTES], &[]));
        let [_, next, ..] = *first;
        let masking = if next & 3 == NextHeader::Grh as u8 {
            masking(&GLOBAL, packet)
        } else {
            masking(&LOCAL, packet)
        };
        let head = u64::from_le_bytes(*first) ^ START ^ masking;
        let (head, rest) = match unit.level() {
            Level::Scalar => sparse::shorten(head, rest),
            _ => (head, rest),
        };
        let folded = (unit.with(|vector| FOLD.fold(vector, head, rest))).to_le_bytes();
        let parts = FINISH.iter().zip(folded);
        Self(parts.fold(TRAILER_OF_ZERO, |sum, (table, byte)| {
            sum ^ lookup(table, byte)
        }))
    }

    /// The trailer of the same packet if it is sent with `icrc`, right or wrong.
    #[inline]
    pub fn carrying(self, icrc: Icrc) -> Self {
        match self.icrc().0 ^ icrc.0 {
            0 => self,
            change => {
                let vcrc = crc16(0, change.to_le_bytes());
                Self(self.0 ^ u64::from(change) ^ (u64::from(vcrc) << 32))
            }
        }
    }

    /// The invariant CRC.
    #[inline]
    pub fn icrc(self) -> Icrc {
        Icrc(self.0 as u32)
    }

    /// The CRCs as they are sent.
    #[inline]
    pub fn to_bytes(self) -> [u8; TRAILER_BYTES] {
        let [bytes @ .., _, _] = self.0.to_le_bytes();
        bytes
    }
}

/// The CRC of a flow control packet's four bytes, as it is sent.
pub(crate) fn lpcrc(bytes: [u8; 4]) -> [u8; 2] {
    (!crc16(u16::MAX, bytes)).to_le_bytes()
}

fn crc16(start: u16, bytes: [u8; 4]) -> u16 {
    let step = |crc: u16, byte: u8| (crc >> 8) ^ lookup(&VCRC_STEP, crc as u8 ^ byte);
    bytes.into_iter().fold(start, step)
}

#[inline(always)]
fn masking(variants: &[tables::Variant], packet: &[u8]) -> u64 {
    variants.iter().fold(0, |sum, variant| {
        let byte = packet.get(variant.offset).copied().unwrap_or(u8::MAX);
        sum ^ lookup(&variant.masking, byte)
    })
}

#[inline(always)]
fn lookup<T: Copy + Default>(table: &[T; 256], byte: u8) -> T {
    table.get(usize::from(byte)).copied().unwrap_or_default()
}
