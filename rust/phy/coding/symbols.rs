// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! 8b/10b, and its framing: a start symbol, the bytes, an end symbol, and padding to the row's end.

use super::ROWS;
use crate::bits::{Reader, Writer};
use crate::burst::Word;
use crate::code8b10b::{Disparity, Symbol};
use crate::counters::{add, Counters};
use crate::lock::LaneLock;
use crate::{LINK_PACKET_BYTES, MAX_LANES};

/// What the lanes carry between frames.
pub(crate) const IDLE: Symbol = Symbol::data(0);

/// The disparity of each lane. Every burst starts with all of them negative.
pub(crate) type Disparities = [Disparity; MAX_LANES];

/// The symbol that starts a frame of this length.
pub(crate) fn start(bytes: usize) -> Symbol {
    match bytes {
        LINK_PACKET_BYTES => Symbol::SLP,
        _ => Symbol::SDP,
    }
}

pub(crate) fn encode<const L: usize>(
    symbols: &[Symbol],
    disparities: &mut Disparities,
    wire: &mut [[Word; L]],
) {
    let mut wire = Writer::new(wire, 0);
    for row in symbols.chunks_exact(L).take(ROWS) {
        let mut groups = [0; L];
        for ((group, &symbol), disparity) in groups.iter_mut().zip(row).zip(&mut *disparities) {
            *group = disparity.encode(symbol).into();
        }
        wire.push(groups, 10);
    }
}

/// Finds the frames in one burst.
#[derive(Default)]
pub(crate) struct Deframer {
    disparities: Disparities,
    /// The start symbol of the frame in progress.
    open: Option<Symbol>,
    bytes: usize,
}

impl Deframer {
    /// Decodes one group.
    pub(crate) fn decode<const L: usize>(
        &mut self,
        wire: &[[Word; L]],
        locks: &mut [LaneLock],
        counters: &mut Counters,
        frame: &mut [u8],
        deliver: &mut dyn FnMut(&[u8]),
    ) {
        let mut wire = Reader::new(wire, 0);
        let (mut disparities, mut errors) = (self.disparities, [0u16; L]);
        for _ in 0..ROWS {
            let mut row = [None; L];
            for ((symbol, group), disparity) in
                row.iter_mut().zip(wire.take(10)).zip(&mut disparities)
            {
                *symbol = disparity.decode(group as u16);
            }
            let bytes = row.map(|symbol| symbol.and_then(Symbol::byte));
            let all_data = bytes.iter().fold(true, |all, byte| all & byte.is_some());
            if all_data && self.append(bytes.map(Option::unwrap_or_default), frame) {
                continue;
            }
            for ((symbol, byte), errors) in row.into_iter().zip(bytes).zip(&mut errors) {
                if !byte.is_some_and(|byte| self.append([byte], frame)) {
                    *errors = errors.wrapping_add(symbol.is_none().into());
                    self.delimit(symbol, counters, frame, deliver);
                }
            }
        }
        self.disparities = disparities;
        for ((lock, lane), errors) in locks.iter_mut().zip(&mut counters.lanes).zip(errors) {
            add(&mut lane.errors, errors.into());
            add(&mut counters.symbol_errors, errors.into());
            lock.count_rows(ROWS as u16, errors);
        }
    }

    /// Adds bytes to the frame in progress, if there is one. Returns false if they do not fit.
    #[inline(always)]
    fn append<const N: usize>(&mut self, bytes: [u8; N], frame: &mut [u8]) -> bool {
        let free = frame
            .get_mut(self.bytes..)
            .and_then(<[u8]>::first_chunk_mut);
        let Some(place) = free else {
            return false;
        };
        *place = bytes;
        self.bytes = self.bytes.wrapping_add(self.open.map_or(0, |_| N));
        true
    }

    /// Anything but one more byte ends the frame in progress, well or badly.
    fn delimit(
        &mut self,
        symbol: Option<Symbol>,
        counters: &mut Counters,
        frame: &[u8],
        deliver: &mut dyn FnMut(&[u8]),
    ) {
        if let Some(open) = self.open {
            let good = symbol == Some(Symbol::EGP) && self.bytes != 0 && open == start(self.bytes);
            match frame.get(..self.bytes).filter(|_| good) {
                Some(frame) => deliver(frame),
                None => add(&mut counters.bad_frames, 1),
            }
        }
        self.open = symbol.filter(|&it| it == Symbol::SDP || it == Symbol::SLP);
        self.bytes = 0;
    }

    pub(crate) fn in_frame(&self) -> bool {
        self.open.is_some()
    }
}
