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
            let lanes = disparities.iter_mut().zip(&mut errors);
            for (group, (disparity, errors)) in wire.take(10).into_iter().zip(lanes) {
                let symbol = disparity.decode(group as u16);
                match (symbol.and_then(Symbol::byte), frame.get_mut(self.bytes)) {
                    (Some(_), _) if self.open.is_none() => {}
                    (Some(byte), Some(place)) => {
                        *place = byte;
                        self.bytes = self.bytes.wrapping_add(1);
                    }
                    _ => {
                        *errors = errors.wrapping_add(symbol.is_none().into());
                        self.delimit(symbol, counters, frame, deliver);
                    }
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
