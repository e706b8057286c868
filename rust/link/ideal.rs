// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The bursts of an ideal cable, which hold plain frames.
//!
//! After [`MAGIC`], each frame is a little-endian 64-bit length and then its bytes, padded to a
//! multiple of 8. A frame whose length is a multiple of 4 is a packet without its CRCs. Training
//! uses coded bursts on every cable.

/// No coded burst starts like this, because it would have no lit lane.
const MAGIC: [u8; WORD] = *b"\0\0ideal1";
const WORD: usize = 8;

/// The bytes that a frame of `len` takes.
#[inline]
fn footprint(len: usize) -> usize {
    len.saturating_add(2 * WORD - 1) & !(WORD - 1)
}

/// Fills a slot.
pub(crate) struct Writer<'a> {
    rest: &'a mut [u8],
    len: usize,
}

impl<'a> Writer<'a> {
    #[inline]
    pub(crate) fn new(slot: &'a mut [u8]) -> Option<Self> {
        let (magic, rest) = slot.split_first_chunk_mut()?;
        *magic = MAGIC;
        Some(Self { rest, len: WORD })
    }

    #[inline]
    pub(crate) fn fits(&self, len: usize) -> bool {
        footprint(len) <= self.rest.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len == WORD
    }

    /// Where the next frame's bytes go.
    #[inline]
    pub(crate) fn next_frame(&mut self) -> &mut [u8] {
        self.rest.get_mut(WORD..).unwrap_or_default()
    }

    /// Ends the frame that was written in place.
    #[inline]
    pub(crate) fn advance(&mut self, len: usize) {
        let slot = core::mem::take(&mut self.rest);
        let (frame, rest) = slot
            .split_at_mut_checked(footprint(len))
            .unwrap_or_default();
        if let Some(header) = frame.first_chunk_mut() {
            *header = (len as u64).to_le_bytes();
        }
        self.len = self.len.wrapping_add(frame.len());
        self.rest = rest;
    }

    /// The burst's length: 0 if it has no frame.
    #[inline]
    pub(crate) fn finish(self) -> usize {
        if self.is_empty() {
            0
        } else {
            self.len
        }
    }
}

/// The frames of `burst`, if it is an ideal one. A bad length gives one last, empty frame.
#[inline]
pub(crate) fn frames(burst: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let (_, mut rest) = burst
        .split_first_chunk()
        .filter(|(magic, _)| **magic == MAGIC)?;
    Some(core::iter::from_fn(move || {
        let (header, body) = rest.split_first_chunk()?;
        let len = usize::try_from(u64::from_le_bytes(*header)).unwrap_or(usize::MAX);
        rest = rest.get(footprint(len)..).unwrap_or_default();
        Some(body.get(..len).unwrap_or_default())
    }))
}
