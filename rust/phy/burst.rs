// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A burst: the bits that a port's lanes carry between two silences.
//!
//! Eight bytes say which lanes are lit (16 bits, then 16 unused) and how many 64-bit words each
//! carries (32 bits). Rows follow, each with one word for each lit lane. All is little-endian, and
//! bit 0 is first on the wire.

use crate::MAX_LANES;
use zerocopy::{little_endian::U64, FromBytes};

/// 64 bits of one lane.
pub(crate) type Word = U64;

const HEADER_BYTES: usize = 8;

/// The longest that a [`Channel`](crate::Channel) can delay a lane, in bits.
pub const MAX_SKEW: u16 = 1023;

/// The rows that a transmitter leaves free for the channel's skew.
const SKEW_ROWS: usize = (MAX_SKEW as usize).div_ceil(64);

/// A set of a cable's lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lanes(u16);

impl Lanes {
    /// No lane.
    pub const NONE: Self = Self(0);
    /// Every lane.
    pub const ALL: Self = Self((1 << MAX_LANES) - 1);

    /// The lanes whose bits are set. Bits that name no lane are ignored.
    pub const fn from_bits(bits: u16) -> Self {
        Self(bits & Self::ALL.0)
    }

    /// One lane, if it exists.
    pub fn only(lane: usize) -> Result<Self, crate::Error> {
        let exists = lane < MAX_LANES;
        exists.then(|| Self(1 << lane)).ok_or(crate::Error::Lane)
    }

    /// A bit for each lane.
    pub const fn bits(self) -> u16 {
        self.0
    }

    /// The number of lanes.
    pub const fn count(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether `lane` is in the set.
    pub const fn contains(self, lane: usize) -> bool {
        lane < MAX_LANES && (self.0 >> lane) & 1 == 1
    }

    /// The lanes' numbers, lowest first.
    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..MAX_LANES).filter(move |&lane| self.contains(lane))
    }

    /// The lowest `count` lanes of the set.
    pub(crate) fn lowest(self, count: usize) -> Self {
        let add = |bits: u16, lane: usize| bits | (1u16 << lane);
        Self(self.iter().take(count).fold(0, add))
    }

    /// Where `lane` is in a row of these lanes.
    #[inline]
    pub(crate) fn column(self, lane: usize) -> Option<usize> {
        let below = || Self(self.0 & !(u16::MAX << lane)).count();
        self.contains(lane).then(below)
    }
}

/// A burst whose header agrees with its length.
#[derive(Clone, Copy)]
pub struct Burst<'a> {
    pub(crate) lanes: Lanes,
    pub(crate) rows: usize,
    pub(crate) words: &'a [Word],
}

impl<'a> Burst<'a> {
    /// Finds the burst at the start of `bytes`, which may be anything.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, body) = Word::read_from_prefix(bytes).ok()?;
        let lanes = Lanes::from_bits(header.get() as u16);
        let rows = (header.get() >> 32) as usize;
        let count = rows.checked_mul(lanes.count()).filter(|&it| it != 0)?;
        let (words, _) = <[Word]>::ref_from_prefix_with_elems(body, count).ok()?;
        Some(Self { lanes, rows, words })
    }

    /// The bits of one lane, 64 at a time, the first in bit 0. `None` if the lane is dark.
    pub fn lane(&self, lane: usize) -> Option<impl ExactSizeIterator<Item = u64> + 'a> {
        let words = self.words.get(self.lanes.column(lane)?..)?;
        Some(words.iter().step_by(self.lanes.count()).map(|it| it.get()))
    }

    /// A view of one lane that can start at any bit. A dark lane reads as zeros.
    #[inline]
    pub(crate) fn lane_bits(&self, lane: usize) -> LaneBits<'a> {
        let column = self.lanes.column(lane);
        let words = column.and_then(|it| self.words.get(it..));
        LaneBits::new(words.unwrap_or_default(), self.lanes.count())
    }
}

/// One lane of a burst.
#[derive(Clone, Copy)]
pub(crate) struct LaneBits<'a> {
    words: &'a [Word],
    stride: usize,
}

impl<'a> LaneBits<'a> {
    /// The first of `words` and every `stride`th after it.
    #[inline]
    pub(crate) fn new(words: &'a [Word], stride: usize) -> Self {
        Self { words, stride }
    }

    /// The 64 bits from `position` on, with zeros past the end.
    #[inline]
    pub(crate) fn at(&self, position: usize) -> u64 {
        let first = (position / 64).wrapping_mul(self.stride);
        let word = |index: usize| self.words.get(index).map_or(0, |it| it.get());
        funnel(word(first), word(first.wrapping_add(self.stride)), position)
    }
}

/// The 64 bits that start `position % 64` bits into `low` and go on into `high`.
#[inline(always)]
pub(crate) fn funnel(low: u64, high: u64, position: usize) -> u64 {
    (((u128::from(high) << 64) | u128::from(low)) >> (position % 64)) as u64
}

/// A slot that a burst is being written to or changed in.
pub(crate) struct Slot<'a> {
    header: &'a mut Word,
    /// All the room after the header.
    pub(crate) words: &'a mut [Word],
}

impl<'a> Slot<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a mut [u8]) -> Option<Self> {
        let (words, _) = <[Word]>::mut_from_prefix(bytes).ok()?;
        let (header, words) = words.split_first_mut()?;
        Some(Self { header, words })
    }

    /// The rows of `lanes` words that a transmitter may fill.
    #[inline]
    pub(crate) fn capacity(&self, lanes: usize) -> usize {
        let rows = self.words.len().checked_div(lanes).unwrap_or(0);
        rows.saturating_sub(SKEW_ROWS)
    }

    /// Writes the header, and returns the burst's length in bytes.
    #[inline]
    pub(crate) fn seal(self, lanes: Lanes, rows: usize) -> usize {
        self.header.set(u64::from(lanes.0) | ((rows as u64) << 32));
        let words = rows.wrapping_mul(lanes.count());
        words.wrapping_mul(8).wrapping_add(HEADER_BYTES)
    }
}
