// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Bursts that hold plain frames: all those of an ideal cable, and those that are spared their coding.
//!
//! [`MAGIC`] and 32 bits say how many [groups](Extent::groups) the coded burst would have had, or 0 on
//! an ideal cable. Then each frame is a 64-bit length and its bytes, padded to a multiple of 8. All
//! numbers are little-endian. A frame whose length is a multiple of 4 is a packet without its CRCs.
//! One whose length has [`VOID`] added is skipped. Training uses coded bursts on every cable.

use softib_phy::{Channel, Extent};

use crate::{FlowControl, TRAILER_BYTES};

/// No coded burst starts like this, because it would have no lit lane.
const MAGIC: [u8; 4] = *b"\0\0uc";
const WORD: usize = 8;
/// Marks a frame that was for an earlier link.
const VOID: u64 = 1 << 32;

/// Whether `burst` holds lane bits.
#[inline]
pub fn is_coded(burst: &[u8]) -> bool {
    burst.first_chunk() != Some(&MAGIC)
}

/// Whether a frame of `len` bytes ends in its CRCs.
#[inline(always)]
pub(crate) fn has_crcs(len: usize) -> bool {
    len % 4 != 0
}

/// The bytes that a frame of `len` takes.
#[inline]
fn footprint(len: usize) -> usize {
    len.saturating_add(2 * WORD - 1) & !(WORD - 1)
}

/// A frame's length, and whether it is void.
#[inline(always)]
fn parse_length(word: [u8; WORD]) -> (usize, bool) {
    let word = u64::from_le_bytes(word);
    (
        usize::try_from(word & !VOID).unwrap_or(usize::MAX),
        word & VOID != 0,
    )
}

/// Fills a slot.
pub(crate) struct Writer<'a> {
    header: &'a mut [u8; WORD],
    rest: &'a mut [u8],
    len: usize,
    /// That of the coded burst, so that this one ends where that would.
    extent: Option<Extent>,
}

impl<'a> Writer<'a> {
    #[inline]
    pub(crate) fn new(slot: &'a mut [u8], extent: Option<Extent>) -> Option<Self> {
        let (header, rest) = slot.split_first_chunk_mut()?;
        Some(Self {
            header,
            rest,
            len: WORD,
            extent,
        })
    }

    /// Goes on with the burst of `len` bytes in `slot`, whose frames stay if `keeps` says so. `extent`
    /// has those already.
    #[inline(always)]
    pub(crate) fn reopen(
        slot: &'a mut [u8],
        len: usize,
        extent: Option<Extent>,
        mut keeps: impl FnMut(&mut [u8]) -> bool,
    ) -> Option<Self> {
        let (burst, rest) = slot.split_at_mut_checked(len)?;
        let (header, mut frames) = burst.split_first_chunk_mut()?;
        while let Some(&length) = frames.first_chunk() {
            let (bytes, is_void) = parse_length(length);
            let (frame, later) = frames.split_at_mut_checked(footprint(bytes))?;
            let (length, body) = frame.split_first_chunk_mut()?;
            if !is_void && !keeps(body.get_mut(..bytes)?) {
                *length = (bytes as u64 | VOID).to_le_bytes();
            }
            frames = later;
        }
        Some(Self {
            header,
            rest,
            len,
            extent,
        })
    }

    /// Adds a copy of a frame that fits.
    #[inline]
    pub(crate) fn push(&mut self, frame: &[u8]) {
        softib_simd::copy(self.next_frame(), frame);
        self.advance(frame.len());
    }

    /// Whether a frame fits that has `len` bytes with its CRCs.
    #[inline(always)]
    pub(crate) fn fits(&self, len: usize) -> bool {
        footprint(len) <= self.rest.len() && self.extent.as_ref().is_none_or(|it| it.fits(len))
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
    #[inline(always)]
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
        if let Some(extent) = &mut self.extent {
            extent.add(len.wrapping_add(if has_crcs(len) { 0 } else { TRAILER_BYTES }));
        }
    }

    /// Passes the burst through `channel`, and returns its length: 0 if it has no frame.
    #[inline]
    pub(crate) fn finish(self, channel: &mut Channel) -> usize {
        if self.is_empty() {
            return 0;
        }
        let groups = self.extent.map_or(0, |extent| {
            channel.pass(&extent);
            extent.groups()
        });
        let header = u64::from(u32::from_le_bytes(MAGIC)) | (u64::from(groups) << 32);
        *self.header = header.to_le_bytes();
        self.len
    }
}

/// The groups and the frames of `burst`, if it is uncoded. A bad length gives one last, empty frame.
#[inline]
pub(crate) fn read(burst: &[u8]) -> Option<(u32, impl Iterator<Item = &[u8]>)> {
    let (header, mut rest) = burst.split_first_chunk().filter(|_| !is_coded(burst))?;
    let frames = core::iter::from_fn(move || loop {
        let (len, is_void) = parse_length(*rest.first_chunk()?);
        let Some((frame, later)) = core::mem::take(&mut rest).split_at_checked(footprint(len))
        else {
            return Some(&[][..]);
        };
        rest = later;
        if !is_void {
            return frame.get(WORD..)?.get(..len);
        }
    });
    Some(((u64::from_le_bytes(*header) >> 32) as u32, frames))
}

/// The first frame of an uncoded burst that is not flow control. Nothing about it has been checked.
#[inline]
pub fn first_packet(burst: &[u8]) -> Option<&[u8]> {
    read(burst)?.1.find(|it| it.len() != FlowControl::BYTES)
}
