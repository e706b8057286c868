// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What the fuzz targets share.
//!
//! Each target starts from a fixture of its crate's tests, such as a trained link or connected QPs.
//! Its input is a list of steps, which mostly damage what a correct peer would have sent.

use arbitrary::Arbitrary;

/// One change to valid bytes. Positions wrap round.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Edit {
    /// Adds to one of the first bytes, where the headers are.
    Header(u8, u8),
    /// Flips bits of any byte.
    Flip(u16, u8),
    /// Overwrites four bytes, as a field in network order.
    Field(u8, u32),
    /// Overwrites a run of bytes with one value.
    Fill(u16, u8, u8),
    /// Cuts the end off, or adds zeros.
    Resize(u16),
}

impl Edit {
    /// Makes each change in turn. The bytes do not grow past `most`.
    pub fn apply(edits: &[Self], bytes: &mut Vec<u8>, most: usize) {
        for &edit in edits {
            match edit {
                Self::Header(at, add) => change(bytes, at.into(), [add], u8::wrapping_add),
                Self::Flip(at, bits) => change(bytes, at, [bits], |old, bits| old ^ bits),
                Self::Field(at, new) => change(bytes, at.into(), new.to_be_bytes(), |_, new| new),
                Self::Fill(at, len, new) => change(bytes, at, (0..len).map(|_| new), |_, new| new),
                Self::Resize(len) => bytes.resize(usize::from(len) % (most + 1), 0),
            }
        }
    }
}

fn change(bytes: &mut [u8], at: u16, new: impl IntoIterator<Item = u8>, mix: fn(u8, u8) -> u8) {
    let start = usize::from(at) % bytes.len().max(1);
    for (byte, new) in bytes[start..].iter_mut().zip(new) {
        *byte = mix(*byte, new);
    }
}

/// The item that `index` picks, wrapping round.
pub fn pick<T>(items: &[T], index: u8) -> &T {
    &items[usize::from(index) % items.len()]
}

/// Makes a packet whole words, and its LRH agree, so that it gets past the length checks.
pub fn mend_length(packet: &mut Vec<u8>) {
    packet.resize(packet.len().max(softib_wire::MIN_PACKET_BYTES) & !3, 0);
    let words = (packet.len() + softib_wire::ICRC_BYTES) as u16 / 4;
    packet[4..6].copy_from_slice(&words.to_be_bytes());
}
