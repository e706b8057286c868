// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A queue of packets that keeps each in one piece.

use softib_link::{Icrc, BLOCK_BYTES};
use softib_wire::MAX_PACKET_BYTES;
use zerocopy_derive::FromZeros;

/// Each packet follows two words: the time of its arrival, then its ICRC and length.
const WORD_BYTES: usize = size_of::<u64>();
const HEADER_BYTES: usize = 2 * WORD_BYTES;
const HAS_ICRC: u64 = 1 << 16;

const MAX_ENTRY_BYTES: usize = entry_bytes(MAX_PACKET_BYTES);

#[inline]
const fn entry_bytes(packet_bytes: usize) -> usize {
    HEADER_BYTES.wrapping_add(packet_bytes.next_multiple_of(WORD_BYTES))
}

/// The size of a ring that holds any packets that take `blocks` of credit between them.
///
/// Credit also covers the CRCs, so an entry is at most a word longer than its blocks.
pub(crate) const fn ring_bytes(blocks: u16) -> usize {
    (BLOCK_BYTES + WORD_BYTES)
        .saturating_mul(blocks as usize)
        .saturating_add(MAX_ENTRY_BYTES)
}

/// A packet in a ring.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) icrc: Option<Icrc>,
    pub(crate) arrival: u64,
}

/// Offsets wrap at [`Self::SPAN`], and the entry that crosses it runs on into the bytes beyond.
#[derive(FromZeros)]
pub(crate) struct Ring<const BYTES: usize> {
    head: usize,
    used: usize,
    bytes: [u8; BYTES],
}

impl<const BYTES: usize> Ring<BYTES> {
    const SPAN: usize = BYTES - MAX_ENTRY_BYTES;

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.used == 0
    }

    /// Adds a copy of `packet`, if there is room.
    #[inline]
    pub(crate) fn push(&mut self, packet: Stored<'_>) -> Option<()> {
        let used = self.used.wrapping_add(entry_bytes(packet.bytes.len()));
        let tail = self.offset(self.used);
        let entry = self.bytes.get_mut(tail..).filter(|_| used <= Self::SPAN)?;
        let (arrival, rest) = entry.split_first_chunk_mut()?;
        let (details, rest) = rest.split_first_chunk_mut()?;
        softib_simd::copy(rest.get_mut(..packet.bytes.len())?, packet.bytes);
        let icrc = (packet.icrc).map_or(0, |icrc| (u64::from(icrc.0) << 32) | HAS_ICRC);
        *arrival = packet.arrival.to_ne_bytes();
        *details = (icrc | packet.bytes.len() as u64).to_ne_bytes();
        self.used = used;
        Some(())
    }

    /// The oldest packet.
    #[inline]
    pub(crate) fn front(&self) -> Option<Stored<'_>> {
        let entry = self.bytes.get(self.head..).filter(|_| !self.is_empty())?;
        let (arrival, rest) = entry.split_first_chunk()?;
        let (details, rest) = rest.split_first_chunk()?;
        let details = u64::from_ne_bytes(*details);
        Some(Stored {
            bytes: rest.get(..usize::from(details as u16))?,
            icrc: (details & HAS_ICRC != 0).then_some(Icrc((details >> 32) as u32)),
            arrival: u64::from_ne_bytes(*arrival),
        })
    }

    /// Removes the oldest packet, and returns its length.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<usize> {
        let len = self.front()?.bytes.len();
        self.used = self.used.saturating_sub(entry_bytes(len));
        // Starting over keeps a lightly used ring within a few cache lines.
        self.head = match self.used {
            0 => 0,
            _ => self.offset(entry_bytes(len)),
        };
        Some(len)
    }

    /// The offset that lies `distance` past the head.
    #[inline]
    fn offset(&self, distance: usize) -> usize {
        let offset = self.head.wrapping_add(distance);
        offset.checked_sub(Self::SPAN).unwrap_or(offset)
    }
}
