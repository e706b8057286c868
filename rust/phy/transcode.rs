// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! 256b/257b: four 64b/66b blocks in 257 bits, as in IEEE 802.3 clause 91.

use crate::{block::Control, Scrambler};

const ALL_DATA: u8 = 0b1111;

/// 257 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transcoded {
    /// The first bit, as 0 or 1.
    pub first: u64,
    /// The other 256.
    pub body: [u64; 4],
}

impl Transcoded {
    /// Scrambles and transcodes four payloads. `data` has a bit set for each data block.
    #[inline(always)]
    pub fn encode(scrambler: &mut Scrambler, payloads: [u64; 4], data: u8) -> Self {
        let data = data & ALL_DATA;
        let mut body = payloads.map(|payload| scrambler.scramble(payload));
        if data != ALL_DATA {
            body = squeeze(body, data);
        }
        let first = (data == ALL_DATA).into();
        Self { first, body }.cover()
    }

    /// XORs the first five bits with bits 8 to 12, which are scrambled. It is its own inverse.
    #[inline(always)]
    fn cover(mut self) -> Self {
        self.first ^= (self.body[0] >> 7) & 1;
        self.body[0] ^= (self.body[0] >> 8) & 0xf;
        self
    }

    /// Returns the descrambled payloads, a bit for each data block and a bit for each control
    /// block. A block that makes no sense has neither.
    #[inline(always)]
    pub fn decode(self, scrambler: &mut Scrambler) -> ([u64; 4], u8, u8) {
        let Self { first, mut body } = self.cover();
        let (mut data, mut control) = (ALL_DATA, 0);
        if first == 0 {
            (body, data, control) = expand(body, *scrambler);
        }
        (body.map(|word| scrambler.descramble(word)), data, control)
    }
}

/// Puts the four flags first. They push the payloads along as far as the first control block, which
/// makes room by dropping the high nibble of its type.
#[inline(never)]
fn squeeze(mut body: [u64; 4], data: u8) -> [u64; 4] {
    let mut carry = u64::from(data);
    for (i, word) in body.iter_mut().enumerate() {
        if (data >> i) & 1 == 0 {
            *word = carry | ((*word & 0xf) << 4) | (*word & !0xff);
            break;
        }
        (*word, carry) = (carry | (*word << 4), *word >> 60);
    }
    body
}

/// The inverse of [`squeeze`]. It descrambles the nibble that was kept to find the other.
#[inline(never)]
fn expand(mut body: [u64; 4], mut descrambler: Scrambler) -> ([u64; 4], u8, u8) {
    let data = body[0] as u8 & ALL_DATA;
    let following = [body[1], body[2], body[3], 0];
    for (i, (word, next)) in body.iter_mut().zip(following).enumerate() {
        if (data >> i) & 1 == 0 {
            *word = ((*word >> 4) & 0xf) | (*word & !0xff);
            let plain = descrambler.descramble(*word);
            let kind = Control::complete_type(plain);
            *word |= kind.map_or(0, |kind| (plain ^ u64::from(kind)) & 0xf0);
            return (
                body,
                data,
                data ^ ALL_DATA ^ (u8::from(kind.is_none()) << i),
            );
        }
        *word = (*word >> 4) | (next << 60);
        descrambler = Scrambler(*word);
    }
    (body, 0, 0)
}
