// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Decodes a burst into frames.

use crate::bits::{rows, rows_mut};
use crate::block::{Control, Kinds};
use crate::burst::Word;
use crate::coding::{
    burst_bits, deal, fire, plain, rs, symbols, with_lanes, Coding, Layout, WAKE_ROWS,
};
use crate::counters::{add, Counters};
use crate::lock::{Alignment, LaneLock};
use crate::{stripe::unstripe, Burst, Mode, Scratch, MAX_LANES};
use softib_simd::{Registers, Unit};
use zerocopy::IntoBytes;

/// Where a receiver works, and where its results go.
pub(crate) struct Sink<'a> {
    pub(crate) unit: Unit,
    pub(crate) scratch: &'a mut Scratch,
    pub(crate) counters: &'a mut Counters,
    pub(crate) deliver: &'a mut dyn FnMut(&[u8]),
}

/// A receiver that has found its lanes' boundaries.
#[derive(Clone, Debug)]
pub(crate) struct Receiver {
    pub(crate) layout: Layout,
    pub(crate) alignment: Alignment,
    locks: [LaneLock; MAX_LANES],
}

impl Receiver {
    pub(crate) fn new(mode: Mode, alignment: Alignment) -> Self {
        Self {
            layout: Layout::new(mode),
            alignment,
            locks: Default::default(),
        }
    }

    /// Decodes all but the first `start` words of each lane. Returns false if it lost lock.
    pub(crate) fn decode(&mut self, burst: &Burst<'_>, start: usize, sink: &mut Sink<'_>) -> bool {
        with_lanes!(self.layout.lanes, |L| self.groups::<L>(burst, start, sink))
    }

    /// Does all that decoding so many `groups` without an error would, but for finding their frames.
    #[inline]
    pub(crate) fn count_intact(&mut self, groups: u32, counters: &mut Counters) {
        let (layout, count) = (&self.layout, u64::from(groups));
        let bits = burst_bits(groups, layout.lane_bits);
        add(&mut counters.bits, bits.wrapping_mul(layout.lanes as u64));
        let locks = self.locks.iter_mut().take(layout.lanes);
        let blocks = match layout.coding {
            Coding::Symbols | Coding::Plain => {
                let rows = count.wrapping_mul(layout.rows as u64);
                return locks.for_each(|lock| lock.count_good_rows(rows));
            }
            Coding::Fire => count.wrapping_mul(layout.lanes as u64),
            Coding::Rs(_) => count,
        };
        locks.for_each(|lock| lock.count_block(true, u16::MAX));
        add(&mut counters.blocks, blocks);
    }

    fn groups<const L: usize>(
        &mut self,
        burst: &Burst<'_>,
        start: usize,
        sink: &mut Sink<'_>,
    ) -> bool {
        let Layout {
            coding, lane_bits, ..
        } = self.layout;
        if let Coding::Rs(_) = coding {
            self.locks[0].descrambler = rs::FIRST_STATE;
        }
        let registers = &mut sink.unit.registers();
        let Scratch {
            rows: payloads,
            frame,
            window,
            codeword,
            planes,
            ..
        } = &mut *sink.scratch;
        let (counters, deliver) = (&mut *sink.counters, &mut *sink.deliver);
        let (mut blocks, mut symbols) = (Deframer::new(self.layout), symbols::Deframer::default());
        let bits = burst.rows.wrapping_mul(64);
        let bits = bits.saturating_sub(self.alignment.latest.into());
        let (mut position, mut locked) = (start.wrapping_mul(64), true);
        while locked && position.wrapping_add(lane_bits) <= bits {
            let end = position.wrapping_add(lane_bits);
            let wire = deskew::<L>(
                &self.alignment,
                burst,
                position / 64..end.div_ceil(64),
                window,
            );
            let locks = &mut self.locks;
            match coding {
                Coding::Symbols => {
                    symbols.decode(wire, locks, counters, frame.as_mut_bytes(), deliver);
                }
                Coding::Rs(code) => {
                    deal::gather(code, wire, position % 64, planes, codeword);
                    let [lock, ..] = locks;
                    let vector = registers.vector();
                    let kinds = rs::decode(vector, (code, L), codeword, lock, counters, payloads);
                    blocks.accept::<1>(registers, (payloads, kinds), frame, counters, deliver);
                }
                Coding::Fire | Coding::Plain => {
                    let kinds = match coding {
                        Coding::Fire => fire::decode(
                            registers.vector(),
                            wire,
                            locks,
                            counters,
                            rows_mut(payloads),
                        ),
                        _ => plain::decode(wire, locks, counters, rows_mut(payloads)),
                    };
                    blocks.accept::<L>(registers, (payloads, kinds), frame, counters, deliver);
                }
            }
            locked = !self.locks.iter().take(L).any(|lock| lock.lost);
            position = end;
        }
        let unfinished = blocks.in_frame() || symbols.in_frame();
        add(&mut counters.bad_frames, unfinished.into());
        locked
    }
}

/// Some rows of a burst as they were sent: in place if no lane is late, and else in `window`.
#[inline(always)]
fn deskew<'a, const L: usize>(
    alignment: &Alignment,
    burst: &Burst<'a>,
    range: core::ops::Range<usize>,
    window: &'a mut [Word],
) -> &'a [[Word; L]] {
    if alignment.latest == 0 && burst.lanes == alignment.lanes {
        return rows(burst.words).get(range).unwrap_or_default();
    }
    let window = rows_mut::<L>(window);
    for (column, (lane, &offset)) in alignment.lanes.iter().zip(&alignment.offsets).enumerate() {
        let bits = burst.lane_bits(lane);
        let words = window.iter_mut().filter_map(|row| row.get_mut(column));
        for (row, word) in range.clone().zip(words) {
            word.set(bits.at(row.wrapping_mul(64).wrapping_add(offset.into())));
        }
    }
    window
}

/// Finds the frames in the 64b/66b blocks of one burst.
struct Deframer {
    /// The rows in a group.
    group: usize,
    /// The rows to ignore at the start of the next group.
    skip: usize,
    /// The length of the frame in progress, or 0.
    bytes: usize,
    /// The rows of that frame so far.
    received: usize,
}

impl Deframer {
    fn new(layout: Layout) -> Self {
        Self {
            group: layout.rows,
            skip: WAKE_ROWS,
            bytes: 0,
            received: 0,
        }
    }

    fn in_frame(&self) -> bool {
        self.bytes != 0
    }

    #[inline(always)]
    fn accept<const L: usize>(
        &mut self,
        registers: &mut Registers,
        (payloads, kinds): (&[Word], Kinds),
        frame: &mut [Word],
        counters: &mut Counters,
        deliver: &mut dyn FnMut(&[u8]),
    ) {
        let group = rows::<L>(payloads).get(..self.group).unwrap_or_default();
        let mut at = core::mem::take(&mut self.skip);
        while let Some(rest @ [row, ..]) = group.get(at..) {
            if self.in_frame() {
                let total = self.bytes.div_ceil(size_of::<[Word; L]>());
                let wanted = total.wrapping_sub(self.received).min(rest.len());
                let good = (kinds.data >> (at % 128)).trailing_ones() as usize;
                at = at.wrapping_add(wanted.min(good));
                let to = rows_mut(frame).get_mut(self.received..);
                let Some((from, to)) = rest.get(..wanted).zip(to).filter(|_| good >= wanted) else {
                    self.bytes = 0;
                    add(&mut counters.bad_frames, 1);
                    continue;
                };
                unstripe(registers.vector(), from, to);
                self.received = self.received.wrapping_add(wanted);
                if self.received == total {
                    let bytes = core::mem::take(&mut self.bytes);
                    registers.release();
                    deliver(frame.as_bytes().get(..bytes).unwrap_or_default());
                }
                continue;
            }
            if all_are(row, Control::Idle.payload()) {
                let idle = |row: &&[Word; L]| all_are(row, Control::Idle.payload());
                at = at.wrapping_add(rest.iter().take_while(idle).count());
                continue;
            }
            if (kinds.control >> (at % 128)) & 1 == 1 {
                let payload = row.first().map_or(0, |word| word.get());
                match Control::parse(payload).filter(|_| all_are(row, payload)) {
                    Some(Control::Start(bytes)) => (self.bytes, self.received) = (bytes.into(), 0),
                    Some(Control::Link(packet)) => {
                        registers.release();
                        deliver(&packet);
                    }
                    Some(Control::Idle) | None => add(&mut counters.unknown_blocks, 1),
                }
            }
            at = at.wrapping_add(1);
        }
    }
}

#[inline(always)]
fn all_are<const L: usize>(row: &[Word; L], payload: u64) -> bool {
    row.iter().fold(0, |sum, word| sum | (word.get() ^ payload)) == 0
}
