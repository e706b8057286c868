// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The completion ring, and arming it for events.

use crate::ring::Header;
use crate::word::{join, join_bytes, join_halves, split, split_bytes, split_halves, Word};
use crate::{Memory, Ring, TooSmall, WcFlags, WcOpcode, WcStatus};
use core::sync::atomic::{fence, AtomicU64, Ordering::SeqCst};

/// The words of an entry: one cache line, of which the last word is unused.
pub(crate) const WORDS: usize = 8;

/// In place of an entry's control word: nobody wants this completion any more.
const VOID: u64 = u64::MAX;

/// A work completion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Completion {
    /// The client's name for the request.
    pub wr_id: u64,
    /// How it ended.
    pub status: WcStatus,
    /// What it was.
    pub opcode: WcOpcode,
    /// Which optional fields are valid.
    pub flags: WcFlags,
    /// Whether the message asked for a solicited event.
    pub solicited: bool,
    /// The local QP.
    pub qpn: u32,
    /// The bytes transferred.
    pub byte_len: u32,
    /// The immediate data, as a number, or the key that was invalidated.
    pub imm_or_key: u32,
    /// The remote QP.
    pub src_qp: u32,
    /// The remote LID.
    pub slid: u16,
    /// The index of the packet's P_Key.
    pub pkey_index: u16,
    /// The packet's service level.
    pub sl: u8,
    /// The low bits of the packet's destination LID.
    pub dlid_path_bits: u8,
    /// The local port.
    pub port: u8,
    /// The engine's own reason for an error.
    pub vendor_err: u32,
    /// When it completed, in `CLOCK_MONOTONIC` nanoseconds.
    pub timestamp: u64,
    /// How a kernel client's poll finds `ib_wc.qp`. Zero for a user's QP.
    pub qp_cookie: u64,
}

impl Completion {
    #[inline]
    fn write(&self, slot: &[AtomicU64]) {
        let [control, wr_id, data, source, path, timestamp, cookie, ..] = slot else {
            return;
        };
        let bytes = [
            self.status as u8,
            self.opcode as u8,
            self.flags.0,
            self.solicited.into(),
        ];
        control.write(join_bytes(bytes, self.qpn));
        wr_id.write(self.wr_id);
        data.write(join(self.byte_len, self.imm_or_key));
        source.write(join(self.src_qp, join_halves(self.slid, self.pkey_index)));
        path.write(join_bytes(
            [self.sl, self.dlid_path_bits, self.port, 0],
            self.vendor_err,
        ));
        timestamp.write(self.timestamp);
        cookie.write(self.qp_cookie);
    }

    /// Gives `None` for an entry that is void or makes no sense.
    #[inline(always)]
    fn read(slot: &[AtomicU64]) -> Option<Self> {
        let [control, wr_id, data, source, path, timestamp, cookie] = slot.first_chunk()?;
        let ([status, opcode, flags, solicited], qpn) = split_bytes(control.read());
        let (byte_len, imm_or_key) = split(data.read());
        let (src_qp, halves) = split(source.read());
        let (slid, pkey_index) = split_halves(halves);
        let ([sl, dlid_path_bits, port, _], vendor_err) = split_bytes(path.read());
        Some(Self {
            wr_id: wr_id.read(),
            status: WcStatus::from_raw(status.into())?,
            opcode: WcOpcode::from_raw(opcode.into())?,
            flags: WcFlags(flags),
            solicited: solicited != 0,
            qpn,
            byte_len,
            imm_or_key,
            src_qp,
            slid,
            pkey_index,
            sl,
            dlid_path_bits,
            port,
            vendor_err,
            timestamp: timestamp.read(),
            qp_cookie: cookie.read(),
        })
    }
}

/// Which completion raises the next event. The values are bits, so that a
/// request for solicited events never narrows one for any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arm {
    /// The next that is solicited or failed.
    Solicited = 1,
    /// The next.
    Next = 2,
}

/// The CQ was full. The completion is lost, and no entry was overwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overrun;

/// The engine's end of a completion ring.
pub struct CqProducer<M> {
    ring: Ring<M>,
    next: u64,
    /// The consumer's position, when last read.
    polled: u64,
}

impl<M: Memory> CqProducer<M> {
    /// The engine's end of a new ring.
    pub fn new(ring: Ring<M>) -> Self {
        Self {
            ring,
            next: 0,
            polled: 0,
        }
    }

    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.next
    }

    #[inline]
    fn unpolled(&self) -> u64 {
        self.next.wrapping_sub(self.polled)
    }

    #[inline]
    fn refresh(&mut self) {
        let polled = self
            .ring
            .position(Header::Consumer, self.polled, self.unpolled());
        self.polled = polled.unwrap_or(self.polled);
    }

    /// Adds a completion. Returns whether to raise an event, which disarms the CQ.
    #[inline]
    pub fn push(&mut self, completion: &Completion) -> Result<bool, Overrun> {
        if self.unpolled() >= self.ring.depth() {
            self.refresh();
            if self.unpolled() >= self.ring.depth() {
                return Err(Overrun);
            }
        }
        completion.write(self.ring.slot(self.next));
        self.next = self.next.wrapping_add(1);
        self.ring.store(Header::Producer, self.next);
        // Pairs with `arm`: either that sees the entry, or this sees the request.
        fence(SeqCst);
        let armed = self.ring.load(Header::Arm);
        let urgent = completion.solicited || completion.status != WcStatus::Success;
        let notify = armed != 0 && (urgent || armed & Arm::Next as u64 != 0);
        if notify {
            // A request that this wipes out is answered by the event to come.
            self.ring.store(Header::Arm, 0);
        }
        Ok(notify)
    }

    /// Moves the unpolled completions and the arming to `ring`, and returns the
    /// old ring. Positions do not change.
    pub fn resize(&mut self, ring: Ring<M>) -> Result<Ring<M>, TooSmall> {
        self.refresh();
        self.ring.migrate(ring, self.polled, self.next)
    }
}

/// The client's end of a completion ring.
pub struct CqConsumer<M> {
    ring: Ring<M>,
    next: u64,
}

impl<M: Memory> CqConsumer<M> {
    /// The client's end of a new ring.
    pub fn new(ring: Ring<M>) -> Self {
        Self { ring, next: 0 }
    }

    /// Follows the engine's [`resize`](CqProducer::resize), since which this end
    /// must not have been used. Returns the old ring.
    pub fn remap(&mut self, ring: Ring<M>) -> Ring<M> {
        core::mem::replace(&mut self.ring, ring)
    }

    /// How many entries have ever been polled.
    #[inline]
    pub fn position(&self) -> u64 {
        self.next
    }

    #[inline]
    fn end(&self) -> u64 {
        self.ring
            .position(Header::Producer, self.next, self.ring.depth())
            .unwrap_or(self.next)
    }

    #[inline]
    fn advance(&mut self) {
        self.next = self.next.wrapping_add(1);
        self.ring.store(Header::Consumer, self.next);
    }

    /// Whether the engine has added nothing that is still to be polled.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.end() == self.next
    }

    /// Takes the oldest completion.
    #[inline(always)]
    pub fn poll(&mut self) -> Option<Completion> {
        for position in self.next..self.end() {
            let completion = Completion::read(self.ring.slot(position));
            self.advance();
            if completion.is_some() {
                return completion;
            }
        }
        None
    }

    /// Asks for one event. Returns whether entries are waiting, which raise none.
    #[inline]
    pub fn arm(&mut self, arm: Arm) -> bool {
        if let Some(word) = self.ring.header(Header::Arm) {
            word.fetch_or(arm as u64, SeqCst);
        }
        fence(SeqCst);
        self.end() != self.next
    }

    /// Drops the completions of a QP that has been reset or destroyed. They stay
    /// in place, as stamps name positions, until those before them are polled.
    /// `dropped` is given each one's `wr_id`.
    pub fn void(&mut self, qpn: u32, mut dropped: impl FnMut(u64)) {
        for position in self.next..self.end() {
            let [control, wr_id, ..] = self.ring.slot(position) else {
                return;
            };
            if split(control.read()).1 == qpn {
                control.write(VOID);
                dropped(wr_id.read());
            }
            if position == self.next && control.read() == VOID {
                self.advance();
            }
        }
    }
}
