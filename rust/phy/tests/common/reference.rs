// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The line codes a bit at a time, sharing nothing with the code under test.

use std::collections::VecDeque;

pub const FIRE_BITS: usize = 2112;

pub fn bits(bytes: &[u8]) -> Vec<bool> {
    let of = |&byte: &u8| (0..8).map(move |i| (byte >> i) & 1 == 1);
    bytes.iter().flat_map(of).collect()
}

/// Up to 64 bits as a number, the first lowest.
pub fn number(bits: &[bool]) -> u64 {
    bits.iter()
        .rfold(0, |sum, &bit| (sum << 1) | u64::from(bit))
}

/// A shift register of the last 64 scrambled bits, the newest at the front.
pub struct Scrambler(VecDeque<bool>);

impl Scrambler {
    pub fn new(history: u64) -> Self {
        Self(bits(&history.to_le_bytes()).into_iter().rev().collect())
    }

    fn step(&mut self, bit: bool, descramble: bool) -> bool {
        let result = bit ^ self.0[38] ^ self.0[57];
        self.0.pop_back();
        self.0.push_front(if descramble { bit } else { result });
        result
    }

    pub fn scramble(&mut self, bits: &[bool]) -> Vec<bool> {
        bits.iter().map(|&bit| self.step(bit, false)).collect()
    }

    pub fn descramble(&mut self, bits: &[bool]) -> Vec<bool> {
        bits.iter().map(|&bit| self.step(bit, true)).collect()
    }
}

/// A 64b/66b block.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// The second sync bit.
    pub data: bool,
    pub payload: Vec<bool>,
}

fn pn_2112() -> &'static [bool] {
    static MASK: std::sync::OnceLock<Vec<bool>> = std::sync::OnceLock::new();
    MASK.get_or_init(|| Scrambler::new(0x5555_5555_5555_5555).scramble(&[false; FIRE_BITS]))
}

fn mask(bits: &[bool]) -> Vec<bool> {
    bits.iter().zip(pn_2112()).map(|(a, b)| a ^ b).collect()
}

/// The remainder by x^32 + x^23 + x^21 + x^11 + x^2 + 1, the first bit being the highest power.
fn fire_remainder(bits: &[bool]) -> u32 {
    let taps = [23, 21, 11, 2, 0]
        .iter()
        .fold(0, |sum, tap| sum | (1u32 << tap));
    bits.iter().fold(0, |register, &bit| {
        (register << 1) ^ u32::from(bit) ^ (taps * (register >> 31))
    })
}

/// Encodes 32 scrambled blocks.
pub fn fire_encode(blocks: &[Block]) -> Vec<bool> {
    let mut bits = Vec::new();
    for block in blocks {
        bits.push(block.data ^ block.payload[8]);
        bits.extend(&block.payload);
    }
    let parity = fire_remainder(&[&bits[..], &[false; 32]].concat());
    bits.extend((0..32).rev().map(|i| (parity >> i) & 1 == 1));
    mask(&bits)
}

/// The 32 scrambled blocks in 2112 bits, if their parity holds.
fn fire_decode(wire: &[bool]) -> Option<Vec<Block>> {
    let bits = mask(wire);
    let block = |bits: &[bool]| Block {
        data: bits[0] ^ bits[9],
        payload: bits[1..].to_vec(),
    };
    (fire_remainder(&bits) == 0).then(|| bits.chunks_exact(65).map(block).collect())
}

/// The 32 scrambled blocks in 2112 bits without FEC, if all their sync headers are valid.
fn plain_decode(wire: &[bool]) -> Option<Vec<Block>> {
    let block = |bits: &[bool]| {
        let (data, payload) = (bits[1], bits[2..].to_vec());
        (bits[0] != bits[1]).then_some(Block { data, payload })
    };
    wire.chunks_exact(66).map(block).collect()
}

/// The descrambled blocks in a lane that starts at any bit, with the Fire code or with no FEC.
/// It slips a bit at a time wherever neither fits, and corrects nothing.
pub fn lane_blocks(mut bits: &[bool]) -> Vec<Block> {
    let (mut blocks, mut descrambler) = (Vec::new(), Scrambler::new(0));
    while let Some(wire) = bits.get(..FIRE_BITS) {
        let found = plain_decode(wire).or_else(|| fire_decode(wire));
        bits = &bits[if found.is_some() { FIRE_BITS } else { 1 }..];
        for Block { data, payload } in found.into_iter().flatten() {
            let payload = descrambler.descramble(&payload);
            blocks.push(Block { data, payload });
        }
    }
    blocks
}

/// The frames in the blocks of these lanes.
pub fn frames(lanes: &[Vec<Block>]) -> Vec<Vec<u8>> {
    let byte = |block: &Block, i: usize| number(&block.payload[8 * i..][..8]) as u8;
    let (mut frames, mut open) = (Vec::new(), None::<(usize, Vec<u8>)>);
    for (row, first) in lanes[0].iter().enumerate() {
        if !first.data {
            open = None;
            match byte(first, 0) {
                0x78 => open = Some((number(&first.payload[8..24]) as usize, Vec::new())),
                0x4b => frames.push((1..7).map(|i| byte(first, i)).collect()),
                _ => {}
            }
        } else if let Some((length, bytes)) = &mut open {
            bytes.extend((0..8).flat_map(|i| lanes.iter().map(move |lane| byte(&lane[row], i))));
            if bytes.len() >= *length {
                frames.push(bytes[..*length].to_vec());
                open = None;
            }
        }
    }
    frames
}

/// The frames in a 1X lane.
pub fn decode_lane(bits: &[bool]) -> Vec<Vec<u8>> {
    frames(&[lane_blocks(bits)])
}

/// 256b/257b of four scrambled blocks.
pub fn transcode(blocks: &[Block]) -> Vec<bool> {
    let first_control = blocks.iter().position(|block| !block.data);
    let mut bits = vec![first_control.is_none()];
    if first_control.is_some() {
        bits.extend(blocks.iter().map(|block| block.data));
    }
    for (i, block) in blocks.iter().enumerate() {
        let kept = |&bit: &usize| first_control != Some(i) || !(4..8).contains(&bit);
        bits.extend((0..64).filter(kept).map(|bit| block.payload[bit]));
    }
    for i in 0..5 {
        bits[i] ^= bits[i + 8];
    }
    bits
}

/// Whether a word is zero at α^0 to α^13.
pub fn is_rs_codeword(symbols: &[u16]) -> bool {
    let times_alpha = |value: u16, _| (value << 1) ^ (0x409 * (value >> 9));
    (0..14).all(|root| {
        let step = |sum, symbol| (0..root).fold(sum, times_alpha) ^ symbol;
        symbols.iter().copied().fold(0, step) == 0
    })
}
