// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Training bursts: what one port tells the other, and how it is put on the lanes.
//!
//! Each lane carries one TS1 and five TS3 ordered sets, always in 8b/10b. Once a mode is agreed
//! they are followed by an alignment marker and idles in that mode's coding.

use crate::bits::{lookup, Writer};
use crate::burst::{LaneBits, Slot, Word};
use crate::code8b10b::{Disparity, Symbol};
use crate::coding::{Layout, Scramblers};
use crate::lock::{marker, Alignment, MAX_OFFSET};
use crate::receive::{Receiver, Sink};
use crate::{Burst, Counters, Enabled, Lanes, Mode, Scratch, Set, Transmitter};
use softib_simd::Unit;

/// D10.2 and D13.2, which identify the ordered sets.
const TS1: u8 = 0x4a;
const TS3: u8 = 0x4d;

/// Any 64 bits within TS1 are these or their inverse.
const TS1_WORD: u64 = 0xaaaa_aaaa_aaaa_aaaa;

/// The symbols of an ordered set that follow its COM and its lane number.
type Body = [u8; 14];

const COPIES: usize = 5;
/// The copies of TS3 that must arrive intact for a lane to count as working.
const GOOD_COPIES: usize = 3;
const SET_BITS: usize = 160;
const SETS_WORDS: usize = (1 + COPIES) * SET_BITS / 64;

/// The groups of idles after the marker, and how bad a lane may be in them and still lock.
const LOCK_GROUPS: usize = 6;
const LOCK_BAD_BLOCKS: u64 = 2;
const LOCK_ERRORS: u64 = 8;

/// How far a port has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// It is turning its transmitter off.
    Off,
    /// It has heard nothing.
    Polling,
    /// It has heard its peer.
    Heard,
    /// It knows the mode and the lanes.
    Agreed,
    /// Its receiver has locked in that mode.
    Locked,
    /// Both receivers have.
    Up,
}

/// What a TS3 says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Message {
    pub(crate) stage: Stage,
    /// Whether the layers above still take the link to be up.
    pub(crate) in_service: bool,
    /// Changes each time that the sender starts over, so that old answers can be told from new.
    pub(crate) attempt: u8,
    /// The last `attempt` that the sender heard.
    pub(crate) echo: u8,
    pub(crate) enabled: Enabled,
    /// The lanes on which the sender hears its peer.
    pub(crate) heard: Lanes,
}

/// The mode that two ports have agreed on, and the lanes that carry it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Agreement {
    pub(crate) mode: Mode,
    pub(crate) lanes: Lanes,
}

/// Fletcher's checksum, modulo 256.
fn checksum(bytes: &[u8]) -> [u8; 2] {
    bytes.iter().fold([0, 0], |[sum, sums], &byte| {
        let sum = sum.wrapping_add(byte);
        [sum, sums.wrapping_add(sum)]
    })
}

impl Message {
    fn body(&self) -> Body {
        let Enabled {
            speeds,
            widths,
            fecs,
        } = self.enabled;
        let [low, high] = self.heard.bits().to_le_bytes();
        #[rustfmt::skip]
        let mut body = [
            TS3, TS3, TS3, self.stage as u8, self.in_service.into(), self.attempt, self.echo,
            speeds.bits(), widths.bits(), fecs.bits(), low, high, 0, 0,
        ];
        let [fields @ .., first, second] = &mut body;
        [*first, *second] = checksum(fields);
        body
    }

    fn parse(body: Body) -> Option<Self> {
        use Stage::*;
        let [_, _, _, stage, in_service, attempt, echo, speeds, widths, fecs, low, high, ..] = body;
        let message = Self {
            stage: *[Off, Polling, Heard, Agreed, Locked, Up].get(usize::from(stage))?,
            in_service: in_service != 0,
            attempt,
            echo,
            enabled: Enabled {
                speeds: Set::from_bits(speeds),
                widths: Set::from_bits(widths),
                fecs: Set::from_bits(fecs),
            },
            heard: Lanes::from_bits(u16::from_le_bytes([low, high])),
        };
        (message.body() == body).then_some(message)
    }

    /// Writes a training burst, and returns its length in bytes: 0 if the slot is too small.
    pub(crate) fn write(
        &self,
        agreement: Option<Agreement>,
        unit: Unit,
        scramblers: &mut Scramblers,
        scratch: &mut Scratch,
        slot: Slot<'_>,
    ) -> usize {
        let widest = self.enabled.widths.iter().next_back();
        let offered = Lanes::ALL.lowest(widest.map_or(1, |width| width.lanes()));
        let lanes = agreement.map_or(offered, |it| it.lanes);
        if slot.capacity(lanes.count()) <= SETS_WORDS {
            return 0;
        }
        for (column, lane) in lanes.iter().enumerate() {
            let words = slot.words.iter_mut().skip(column).step_by(lanes.count());
            for (word, [value]) in words.zip(self.preamble(lane)) {
                *word = value;
            }
        }
        let Some(Agreement { mode, .. }) = agreement else {
            return slot.seal(lanes, SETS_WORDS);
        };
        let link = (&Layout::new(mode), lanes);
        let mut idles = Transmitter::new(unit, link, scramblers, scratch, slot, SETS_WORDS + 1);
        match (0..LOCK_GROUPS).all(|_| idles.push_idle_group()) {
            true => idles.finish(),
            false => 0,
        }
    }

    /// One lane's ordered sets and marker.
    fn preamble(&self, lane: usize) -> [[Word; 1]; SETS_WORDS + 1] {
        let mut words = [[Word::ZERO]; SETS_WORDS + 1];
        let (mut writer, mut disparity) = (Writer::new(&mut words, 0), Disparity::Negative);
        for body in [[TS1; 14]].into_iter().chain([self.body(); COPIES]) {
            let start = [Symbol::COM, Symbol::data(lane as u8)];
            for symbol in start.into_iter().chain(body.map(Symbol::data)) {
                writer.push([disparity.encode(symbol).into()], 10);
            }
        }
        writer.push([marker(lane)], 64);
        words
    }

    /// The message in a burst, and the lanes that carried it well.
    pub(crate) fn read(burst: &Burst<'_>) -> Option<(Self, Lanes)> {
        let end = (burst.rows.wrapping_mul(64)).min(MAX_OFFSET + SETS_WORDS * 64);
        let (mut message, mut heard) = (None, 0u16);
        for lane in burst.lanes.iter() {
            let bits = burst.lane_bits(lane);
            let mut copies = (0..end).filter_map(|position| Self::read_set(bits, lane, position));
            if let Some(copy) = copies.nth(GOOD_COPIES - 1) {
                message = Some(copy);
                heard |= 1u16 << lane;
            }
        }
        Some((message?, Lanes::from_bits(heard)))
    }

    /// The TS3 that starts exactly at `position`.
    fn read_set(bits: LaneBits<'_>, lane: usize, position: usize) -> Option<Self> {
        let group = |i: usize| bits.at(position.wrapping_add(i.wrapping_mul(10))) as u16;
        let comma = group(0);
        let after_comma = |mut it: Disparity| (it.decode(comma)? == Symbol::COM).then_some(it);
        let mut disparity = [Disparity::Negative, Disparity::Positive]
            .into_iter()
            .find_map(after_comma)?;
        let mut bytes = [0; 15];
        for (i, byte) in (1..16).zip(&mut bytes) {
            *byte = disparity.decode(group(i))?.byte()?;
        }
        let [number, body @ ..] = bytes;
        Self::parse(body).filter(|_| usize::from(number) == lane)
    }
}

#[inline]
fn resembles_ts1(word: u64) -> bool {
    (word ^ TS1_WORD).count_ones().abs_diff(32) >= 26
}

/// Whether any lane seems to start with TS1, however late.
pub(crate) fn has_ts1(burst: &Burst<'_>) -> bool {
    let start = burst
        .lanes
        .count()
        .wrapping_mul((MAX_OFFSET + SET_BITS).div_ceil(64));
    burst
        .words
        .iter()
        .take(start)
        .any(|it| resembles_ts1(it.get()))
}

/// A quick test for a receiver that is up, which looks only where TS1 was last time.
#[inline]
pub(crate) fn may_be_training(burst: &Burst<'_>, alignment: &Alignment) -> bool {
    let first_lane = LaneBits::new(burst.words, burst.lanes.count());
    let word = first_lane.at(usize::from(lookup(&alignment.offsets, 0)).wrapping_add(64));
    burst.lanes != alignment.lanes || resembles_ts1(word)
}

/// Finds the lanes' boundaries in a training burst, and checks them by decoding its idles.
pub(crate) fn lock(
    mode: Mode,
    burst: &Burst<'_>,
    unit: Unit,
    scratch: &mut Scratch,
) -> Option<Alignment> {
    let alignment = Alignment::find(burst, SETS_WORDS * 64)?;
    let mut receiver = Receiver::new(mode, alignment);
    let needed = (receiver.layout.lane_bits.wrapping_mul(LOCK_GROUPS))
        .wrapping_add((SETS_WORDS + 1) * 64)
        .wrapping_add(alignment.latest.into());
    let mut counters = Counters::default();
    let mut sink = Sink {
        unit,
        scratch,
        counters: &mut counters,
        deliver: &mut |_| {},
    };
    let locked = needed.div_ceil(64) <= burst.rows
        && receiver.decode(burst, SETS_WORDS + 1, &mut sink)
        && (counters.lanes.iter())
            .all(|it| it.uncorrectable_blocks <= LOCK_BAD_BLOCKS && it.errors <= LOCK_ERRORS);
    locked.then_some(alignment)
}
