// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Where everything lies in the shared memory: a page for the header, and an area for each side.
//!
//! `docs/guests.md` has the same as a table. Any change here needs a new [`VERSION`].

use core::{fmt, sync::atomic::AtomicU64, sync::atomic::Ordering::Relaxed};

use softib_link::{End, BURST_BYTES};
use softib_sched::REACH;

/// The version of the layout, and of the bursts that it carries.
pub const VERSION: u64 = 2;
/// The size of the shared memory. That of a BAR is a power of two.
pub const MEMORY_BYTES: usize = 1 << 20;
/// The bursts that each direction holds.
pub const SLOTS: u64 = 8;

const MAGIC: u64 = u64::from_le_bytes(*b"softibSM");

pub(crate) const WORD: usize = size_of::<u64>();
pub(crate) const BURST_WORDS: usize = BURST_BYTES / WORD;
pub(crate) const TEXT_WORDS: usize = 64;
/// Words that change at different times lie in different cache lines.
const LINE: usize = 64 / WORD;
const PAGE: usize = 4096 / WORD;
const SLOT_WORDS: usize = LINE + BURST_WORDS;
const AREA_WORDS: usize = 96 * PAGE;

const _: () = assert!(3 + 2 * REACH <= LINE);
const _: () = assert!(PAGE + SLOTS as usize * SLOT_WORDS <= AREA_WORDS);
const _: () = assert!(PAGE + 2 * AREA_WORDS <= MEMORY_BYTES / WORD);

/// What the server writes at the start of the memory, before any machine sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Tells this cable from the others of its fabric.
    pub cable: u64,
}

/// Why some memory is of no use as a cable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderError {
    /// It belongs to other software.
    Foreign,
    /// It has softib's header, with this other version.
    Version(u64),
    /// It has only this many bytes.
    Size(usize),
}

impl fmt::Display for HeaderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Foreign => write!(f, "the shared memory is not softib's"),
            Self::Version(found) => write!(
                f,
                "the shared memory has layout version {found}, but this softib has {VERSION}"
            ),
            Self::Size(found) => write!(
                f,
                "the shared memory has {found} bytes, but needs {MEMORY_BYTES}"
            ),
        }
    }
}

impl core::error::Error for HeaderError {}

impl Header {
    /// Reads the header of any device's memory.
    pub fn read(words: &[AtomicU64]) -> Result<Self, HeaderError> {
        let header = words.first_chunk().ok_or(HeaderError::Foreign)?;
        match header.each_ref().map(|word| word.load(Relaxed)) {
            [MAGIC, VERSION, cable] => Memory::new(words)
                .map(|_| Self { cable })
                .ok_or(HeaderError::Size(size_of_val(words))),
            [MAGIC, version, _] => Err(HeaderError::Version(version)),
            _ => Err(HeaderError::Foreign),
        }
    }

    /// The first words of the memory.
    pub fn to_words(self) -> [u64; 3] {
        [MAGIC, VERSION, self.cable]
    }
}

/// One of the two machines. `as u32` gives its ivshmem peer ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Peer 0.
    A,
    /// Peer 1.
    B,
}

impl Side {
    /// The side of an ivshmem peer ID.
    pub fn new(id: u32) -> Option<Self> {
        [Self::A, Self::B].into_iter().find(|&it| it as u32 == id)
    }

    /// The far side.
    #[inline]
    pub fn other(self) -> Self {
        match self {
            Self::A => Self::B,
            Self::B => Self::A,
        }
    }

    /// The end of the cable that this side has.
    pub fn end(self) -> End {
        match self {
            Self::A => End::A,
            Self::B => End::B,
        }
    }

    /// The byte offset of the word that the server zeroes when this side's machine has gone.
    pub fn generation_offset(self) -> usize {
        match self {
            Self::A => PAGE * WORD,
            Self::B => (PAGE + AREA_WORDS) * WORD,
        }
    }
}

/// The shared memory of a cable.
#[derive(Clone, Copy)]
pub struct Memory<'a>(Area<'a>, Area<'a>);

impl<'a> Memory<'a> {
    /// Views `words`, if there are enough.
    #[inline]
    pub fn new(words: &'a [AtomicU64]) -> Option<Self> {
        let (a, rest) = words.get(PAGE..MEMORY_BYTES / WORD)?.split_first_chunk()?;
        Some(Self(Area(a), Area(rest.first_chunk()?)))
    }

    /// The area that `side` writes, and the one that it reads.
    #[inline]
    pub(crate) fn areas(self, side: Side) -> (Area<'a>, Area<'a>) {
        match side {
            Side::A => (self.0, self.1),
            Side::B => (self.1, self.0),
        }
    }
}

/// What one side writes.
#[derive(Clone, Copy)]
pub(crate) struct Area<'a>(&'a [AtomicU64; AREA_WORDS]);

macro_rules! words {
    ($($(#[$doc:meta])* $name:ident = $index:expr;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub(crate) fn $name(self) -> &'a AtomicU64 {
            &self.0[$index]
        }
    )*};
}

impl<'a> Area<'a> {
    words! {
        /// New each time that the side starts over, and 0 while it is absent.
        generation = 0;
        /// The other side's generation, as this side last saw it.
        echo = 1;
        /// The number of the settings in [`Self::text`], or 0 if there are none.
        revision = 2;
        /// How many bursts this side has sent.
        produced = LINE;
        /// How many it has received.
        consumed = 2 * LINE;
        /// New each time that the side waits for an interrupt, and 0 while it is at work.
        ticket = 3 * LINE;
    }

    /// For each reach, new each time that the side asks the other to drain.
    #[inline]
    pub(crate) fn asked(self) -> impl Iterator<Item = &'a AtomicU64> {
        self.0.iter().skip(3).take(REACH)
    }

    /// For each reach, the other side's latest question that this one has answered.
    pub(crate) fn answered(self) -> impl Iterator<Item = &'a AtomicU64> {
        self.0.iter().skip(const { 3 + REACH }).take(REACH)
    }

    /// The cable's settings, padded with zeroes.
    pub(crate) fn text(self) -> impl Iterator<Item = &'a AtomicU64> {
        self.0.iter().skip(4 * LINE).take(TEXT_WORDS)
    }

    /// The length in bytes and the words of the burst at `position`.
    #[inline]
    pub(crate) fn slot(self, position: u64) -> Option<(&'a AtomicU64, &'a [AtomicU64])> {
        let mut slots = self.0.get(PAGE..)?.chunks_exact(SLOT_WORDS);
        let (head, burst) = slots
            .nth((position % SLOTS) as usize)?
            .split_at_checked(LINE)?;
        Some((head.first()?, burst))
    }
}
