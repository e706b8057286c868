// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The shape of a ring: a header, then a power of two of equal slots.

use crate::limits::{MAX_CQE, MAX_INLINE, MAX_SGE, MAX_WR};
use crate::word::Word;
use crate::{completion, recv, send};
use core::ops::Deref;
use core::sync::atomic::{AtomicU64, Ordering};

/// A handle on the words of a ring, which the other end may change at any time.
pub trait Memory: Deref<Target = [AtomicU64]> {}

impl<M: Deref<Target = [AtomicU64]>> Memory for M {}

/// The header's words. The two positions and the rarely written words have a
/// cache line each.
#[derive(Clone, Copy)]
pub(crate) enum Header {
    Producer = 0,
    Consumer = 8,
    State = 16,
    Attention = 17,
    Arm = 18,
}

const HEADER_WORDS: usize = 24;

/// The size of a ring and of its entries, within the [limits](crate::limits).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    depth: u32,
    mask: u32,
    stride: u16,
    max_sge: u16,
    max_inline: u16,
}

impl Geometry {
    /// A send ring, or `None` past a limit.
    pub fn send(depth: u32, max_sge: u32, max_inline: u32) -> Option<Self> {
        Self::new(depth, send::FIXED_WORDS, max_sge, max_inline).filter(|_| depth <= MAX_WR)
    }

    /// The receive ring of a QP or an SRQ, or `None` past a limit.
    pub fn recv(depth: u32, max_sge: u32) -> Option<Self> {
        Self::new(depth, recv::FIXED_WORDS, max_sge, 0).filter(|_| depth <= MAX_WR)
    }

    /// A completion ring, or `None` if empty or past the limit.
    pub fn completion(depth: u32) -> Option<Self> {
        Self::new(depth, completion::WORDS, 0, 0).filter(|_| (1..=MAX_CQE).contains(&depth))
    }

    fn new(depth: u32, fixed_words: usize, max_sge: u32, max_inline: u32) -> Option<Self> {
        if max_sge > MAX_SGE || max_inline > MAX_INLINE {
            return None;
        }
        let payload_words = max_sge.checked_mul(2)?.max(max_inline.div_ceil(8));
        Some(Self {
            depth,
            mask: depth.checked_next_power_of_two()?.checked_sub(1)?,
            stride: (fixed_words as u16).checked_add(payload_words as u16)?,
            max_sge: max_sge as u16,
            max_inline: max_inline as u16,
        })
    }

    /// Exactly how many entries the ring holds.
    #[inline]
    pub fn depth(self) -> u32 {
        self.depth
    }

    /// The most SGEs in an entry.
    #[inline]
    pub fn max_sge(self) -> u32 {
        self.max_sge.into()
    }

    /// The most inline bytes in an entry.
    #[inline]
    pub fn max_inline(self) -> u32 {
        self.max_inline.into()
    }

    /// The words of memory that the ring needs.
    pub fn words(self) -> usize {
        self.start_of((self.mask as usize).wrapping_add(1))
    }

    /// The bytes of memory that the ring needs.
    pub fn bytes(self) -> usize {
        self.words().wrapping_mul(8)
    }

    #[inline]
    fn start_of(self, slot: usize) -> usize {
        slot.wrapping_mul(self.stride.into())
            .wrapping_add(HEADER_WORDS)
    }
}

/// The ring or memory offered cannot hold what it must.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooSmall;

/// Memory that is large enough for a geometry. Each end is made from one.
#[derive(Clone)]
pub struct Ring<M> {
    memory: M,
    pub(crate) geometry: Geometry,
}

impl<M: Memory> Ring<M> {
    /// Lays `geometry` over `memory`, which it does not write.
    pub fn new(memory: M, geometry: Geometry) -> Result<Self, TooSmall> {
        if memory.len() < geometry.words() {
            return Err(TooSmall);
        }
        Ok(Self { memory, geometry })
    }

    /// The ring's shape.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    #[inline]
    pub(crate) fn depth(&self) -> u64 {
        self.geometry.depth.into()
    }

    #[inline]
    pub(crate) fn header(&self, word: Header) -> Option<&AtomicU64> {
        self.memory.get(word as usize)
    }

    #[inline]
    pub(crate) fn load(&self, word: Header) -> u64 {
        self.header(word)
            .map_or(0, |word| word.load(Ordering::Acquire))
    }

    #[inline]
    pub(crate) fn store(&self, word: Header, value: u64) {
        if let Some(word) = self.header(word) {
            word.store(value, Ordering::Release);
        }
    }

    /// The other end's position, if it lies within `span` entries from `least`.
    #[inline]
    pub(crate) fn position(&self, word: Header, least: u64, span: u64) -> Option<u64> {
        Some(self.load(word)).filter(|position| position.wrapping_sub(least) <= span)
    }

    #[inline]
    pub(crate) fn slot(&self, position: u64) -> &[AtomicU64] {
        let start = self
            .geometry
            .start_of((position as u32 & self.geometry.mask) as usize);
        let end = start.wrapping_add(self.geometry.stride.into());
        self.memory.get(start..end).unwrap_or_default()
    }

    /// Replaces this ring by `new`, with the header and the entries from
    /// `first` up to `end` at their old positions. Returns the old ring.
    pub(crate) fn migrate(&mut self, new: Self, first: u64, end: u64) -> Result<Self, TooSmall> {
        if end.wrapping_sub(first) > new.depth() || new.geometry.stride < self.geometry.stride {
            return Err(TooSmall);
        }
        copy(
            new.memory.get(..HEADER_WORDS).unwrap_or_default(),
            &self.memory,
        );
        for position in first..end {
            copy(new.slot(position), self.slot(position));
        }
        Ok(core::mem::replace(self, new))
    }
}

fn copy(to: &[AtomicU64], from: &[AtomicU64]) {
    for (to, from) in to.iter().zip(from) {
        to.write(from.read());
    }
}
