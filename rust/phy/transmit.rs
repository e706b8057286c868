// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Encodes frames into one burst.

use crate::bits::{rows, rows_mut};
use crate::block::Control;
use crate::burst::{Slot, Word};
use crate::code8b10b::Symbol;
use crate::coding::symbols::{self, Disparities};
use crate::coding::{deal, fire, plain, rs, with_lanes, Coding, Layout, Scramblers, WAKE_ROWS};
use crate::{stripe::stripe, Extent, Lanes, Scratch};
use softib_simd::{Registers, Unit};

/// A burst that is being written. Each group of rows is encoded as soon as it is full.
pub struct Transmitter<'a> {
    /// Held only within each call.
    registers: Registers,
    layout: &'a Layout,
    extent: Extent,
    scramblers: &'a mut Scramblers,
    disparities: Disparities,
    scratch: &'a mut Scratch,
    slot: Slot<'a>,
    /// The bits written to each lane.
    position: usize,
    /// The blocks of each lane, or the symbols of all lanes, that wait in `scratch`.
    staged: usize,
    /// A bit for each staged row of data blocks.
    data: u128,
    empty: bool,
}

impl<'a> Transmitter<'a> {
    /// Starts after the first `start` words of each lane.
    #[inline]
    pub(crate) fn new(
        unit: Unit,
        (layout, lanes): (&'a Layout, Lanes),
        scramblers: &'a mut Scramblers,
        scratch: &'a mut Scratch,
        slot: Slot<'a>,
        start: usize,
    ) -> Self {
        if let Coding::Rs(_) = layout.coding {
            scramblers[0] = rs::FIRST_STATE;
        }
        let words = slot.capacity(layout.lanes).saturating_sub(start);
        Self {
            registers: unit.registers(),
            layout,
            extent: Extent::new(layout, lanes, words),
            scramblers,
            disparities: Disparities::default(),
            scratch,
            slot,
            position: start.wrapping_mul(64),
            staged: 0,
            data: 0,
            empty: true,
        }
    }

    /// Whether a frame of this length, from 1 to [`crate::MAX_FRAME_BYTES`], still fits.
    #[inline]
    pub fn fits(&self, bytes: usize) -> bool {
        self.extent.fits(bytes)
    }

    /// Whether no frame has been pushed.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.empty
    }

    /// Encodes a frame. Returns false, and writes nothing, unless it [fits](Self::fits).
    pub fn push(&mut self, frame: &[u8]) -> bool {
        let Some(rows) = self.extent.add(frame.len()) else {
            return false;
        };
        match self.layout.coding {
            Coding::Symbols => self.push_symbols(frame, rows),
            _ => with_lanes!(self.layout.row_bytes / 8, |L| self.push_blocks::<L>(frame)),
        }
        self.registers.release();
        self.empty = false;
        true
    }

    /// Fills the last group with idles, and returns the burst's length in bytes: 0 if no frame was
    /// pushed.
    pub fn finish(mut self) -> usize {
        if self.staged != 0 {
            self.fill_group();
        }
        if self.empty {
            return 0;
        }
        self.slot
            .seal(self.extent.lanes, self.position.div_ceil(64))
    }

    /// Fills the group with idles and encodes it. Returns false if the slot has no room for it.
    pub(crate) fn push_idle_group(&mut self) -> bool {
        let fits = self.extent.add_idle_group();
        if fits {
            self.empty = false;
            self.fill_group();
            self.registers.release();
        }
        fits
    }

    #[inline]
    fn fill_group(&mut self) {
        let Layout {
            rows, row_bytes, ..
        } = *self.layout;
        if self.layout.coding == Coding::Symbols {
            let end = rows.wrapping_mul(row_bytes);
            let rest = self.scratch.symbols.get_mut(self.staged..end);
            rest.unwrap_or_default().fill(symbols::IDLE);
        } else {
            with_lanes!(row_bytes / 8, |L| {
                let rest = rows_mut(&mut self.scratch.rows).get_mut(self.staged..rows);
                rest.unwrap_or_default()
                    .fill([Word::new(Control::Idle.payload()); L]);
            });
        }
        self.encode_group();
    }

    fn push_symbols(&mut self, frame: &[u8], rows: usize) {
        let Layout { lanes, .. } = *self.layout;
        let group = self.layout.rows.wrapping_mul(lanes);
        let padding = (rows.wrapping_mul(lanes)).wrapping_sub(frame.len().wrapping_add(2));
        self.stage(&[symbols::start(frame.len())], group, |it| it);
        self.stage(frame, group, Symbol::data);
        self.stage(&[Symbol::EGP], group, |it| it);
        (0..padding).for_each(|_| self.stage(&[Symbol::PAD], group, |it| it));
    }

    fn stage<T: Copy>(&mut self, mut items: &[T], group: usize, symbol: impl Fn(T) -> Symbol) {
        while let Some(free @ [_, ..]) = self.scratch.symbols.get_mut(self.staged..group) {
            let count = free.len().min(items.len());
            for (place, &item) in free.iter_mut().zip(items) {
                *place = symbol(item);
            }
            self.advance(count, group);
            match items.get(count..) {
                Some(rest @ [_, ..]) => items = rest,
                _ => break,
            }
        }
    }

    fn push_blocks<const L: usize>(&mut self, mut frame: &[u8]) {
        if self.empty {
            (0..WAKE_ROWS).for_each(|_| self.push_control::<L>(Control::Idle));
        }
        if let Ok(packet) = frame.try_into() {
            return self.push_control::<L>(Control::Link(packet));
        }
        self.push_control::<L>(Control::Start(frame.len() as u16));
        let row_bytes = size_of::<[Word; L]>();
        while !frame.is_empty() {
            let free = rows_mut::<L>(&mut self.scratch.rows).get_mut(self.staged..self.layout.rows);
            let Some(free) = free else {
                return;
            };
            let split = frame.split_at_checked(size_of_val(free));
            let (now, later) = split.unwrap_or((frame, &[]));
            stripe(self.registers.vector(), now, free);
            let rows = now.len().div_ceil(row_bytes);
            self.data |= !(u128::MAX << (rows % 128)) << (self.staged % 128);
            self.advance(rows, self.layout.rows);
            frame = later;
        }
    }

    #[inline(always)]
    fn push_control<const L: usize>(&mut self, control: Control) {
        if let Some(row) = rows_mut(&mut self.scratch.rows).get_mut(self.staged) {
            *row = [Word::new(control.payload()); L];
        }
        self.advance(1, self.layout.rows);
    }

    #[inline(always)]
    fn advance(&mut self, count: usize, full: usize) {
        self.staged = self.staged.wrapping_add(count);
        if self.staged >= full {
            self.encode_group();
        }
    }

    #[inline(never)]
    fn encode_group(&mut self) {
        with_lanes!(self.layout.lanes, |L| self.encode::<L>());
        self.position = self.position.wrapping_add(self.layout.lane_bits);
        (self.staged, self.data) = (0, 0);
    }

    #[inline(always)]
    fn encode<const L: usize>(&mut self) {
        let wire = rows_mut::<L>(self.slot.words).get_mut(self.position / 64..);
        let (wire, scratch) = (wire.unwrap_or_default(), &mut *self.scratch);
        let (data, scramblers) = (self.data, &mut *self.scramblers);
        let vector = self.registers.vector();
        match self.layout.coding {
            Coding::Fire => {
                fire::encode(vector, rows(&scratch.rows), data as u32, scramblers, wire)
            }
            Coding::Plain => plain::encode(rows(&scratch.rows), data as u32, scramblers, wire),
            Coding::Symbols => symbols::encode(&scratch.symbols, &mut self.disparities, wire),
            Coding::Rs(code) => {
                let word = &mut scratch.codeword;
                rs::encode(vector, code, &scratch.rows, data, &mut scramblers[0], word);
                deal::deal(code, word, &mut scratch.planes, wire, self.position % 64);
            }
        }
    }
}
