// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Copies of what a port sends and receives, as a byte stream of records.
//!
//! A record is a [`Header`] and then [`Header::len`] bytes.

use core::{fmt, str::FromStr};

use softib_phy::Burst;

use crate::{
    counters::add,
    text::{self, TextError},
};

/// What a capture wants, written as `packets` or `lane 0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tap {
    /// Packets in both directions, but not flow control, which Wireshark takes for malformed data.
    Packets,
    /// The bits that the port transmits on one lane, before the cable's noise.
    Lane(u8),
}

impl FromStr for Tap {
    type Err = TextError;

    fn from_str(words: &str) -> Result<Self, TextError> {
        match words.trim().strip_prefix("lane ") {
            Some(lane) => text::number("lane", lane.trim(), 0..=11, "0 to 11").map(Self::Lane),
            None if words.trim() == "packets" => Ok(Self::Packets),
            None => Err(TextError::new("capture", words, "packets or lane NUMBER")),
        }
    }
}

impl fmt::Display for Tap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Packets => f.write_str("packets"),
            Self::Lane(lane) => write!(f, "lane {lane}"),
        }
    }
}

/// Where records go: a byte FIFO.
pub trait Sink {
    /// What to record.
    fn tap(&self) -> Tap;

    /// How many bytes fit. A record that does not fit whole is lost.
    fn room(&self) -> usize;

    /// Appends part of a record.
    fn append(&mut self, bytes: &[u8]);
}

/// What a record holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// A packet from the LRH through the VCRC.
    Packet = 1,
    /// A lane's next bits, the first in bit 0 of byte 0.
    LaneBits,
}

/// Which way the recorded bytes went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Direction {
    /// Out of the port.
    Sent,
    /// Into the port.
    Received,
}

/// The start of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Nanoseconds on the monotonic clock.
    pub time: u64,
    /// How many records this port has ever failed to fit into a sink.
    pub lost: u64,
    /// How many bytes follow.
    pub len: u32,
    /// What they are.
    pub kind: Kind,
    /// Which way they went.
    pub direction: Direction,
}

impl Header {
    /// The size in the stream: the fields in order, little-endian, and two zero bytes.
    pub const BYTES: usize = 24;

    /// Reads a header, unless its kind or direction is unknown.
    pub fn parse(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let (time, rest) = bytes.split_first_chunk()?;
        let (lost, rest) = rest.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let &[kind, direction] = rest.first_chunk()?;
        let kinds = [Kind::Packet, Kind::LaneBits];
        let directions = [Direction::Sent, Direction::Received];
        Some(Self {
            time: u64::from_le_bytes(*time),
            lost: u64::from_le_bytes(*lost),
            len: u32::from_le_bytes(*len),
            kind: kinds.into_iter().find(|&it| it as u8 == kind)?,
            direction: directions.into_iter().find(|&it| it as u8 == direction)?,
        })
    }

    /// The header as it is in the stream.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..8].copy_from_slice(&self.time.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.lost.to_le_bytes());
        bytes[16..20].copy_from_slice(&self.len.to_le_bytes());
        bytes[20] = self.kind as u8;
        bytes[21] = self.direction as u8;
        bytes
    }
}

/// Writes one call's records in one direction, if the sink wants them.
pub(crate) struct Recorder<'a> {
    sink: &'a mut dyn Sink,
    time: u64,
    direction: Direction,
}

impl<'a> Recorder<'a> {
    /// A recorder for a sink that wants packets.
    #[inline]
    pub(crate) fn for_packets(
        sink: &'a mut Option<&mut dyn Sink>,
        time: u64,
        direction: Direction,
    ) -> Option<Self> {
        let sink = sink
            .as_deref_mut()
            .filter(|sink| sink.tap() == Tap::Packets)?;
        Some(Self {
            sink,
            time,
            direction,
        })
    }

    /// Records a packet, given in two parts.
    pub(crate) fn packet(&mut self, lost: &mut u64, head: &[u8], tail: &[u8]) {
        if self.begin(lost, Kind::Packet, head.len().saturating_add(tail.len())) {
            self.sink.append(head);
            self.sink.append(tail);
        }
    }

    /// Records a lane of a burst that is leaving, for a sink that wants one.
    pub(crate) fn lane(sink: &'a mut dyn Sink, time: u64, lost: &mut u64, burst: &[u8]) {
        let Tap::Lane(lane) = sink.tap() else { return };
        let Some(words) = Burst::parse(burst).and_then(|it| it.lane(lane.into())) else {
            return;
        };
        let direction = Direction::Sent;
        let mut recorder = Self {
            sink,
            time,
            direction,
        };
        if recorder.begin(lost, Kind::LaneBits, words.len().saturating_mul(8)) {
            words.for_each(|word| recorder.sink.append(&word.to_le_bytes()));
        }
    }

    fn begin(&mut self, lost: &mut u64, kind: Kind, len: usize) -> bool {
        if self.sink.room() < len.saturating_add(Header::BYTES) {
            add(lost, 1);
            return false;
        }
        let header = Header {
            time: self.time,
            lost: *lost,
            len: len as u32,
            kind,
            direction: self.direction,
        };
        self.sink.append(&header.to_bytes());
        true
    }
}
