// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Credit flow control for one data VL.
//!
//! Hardware repeats its flow control packets for ever. So that an idle link can be silent, ours go
//! out only when they have news, and a sender that stays short of credit asks again with the Init
//! operand, which is always answered. Every packet carries totals, so any one repairs all losses.

use softib_wire::{Vl, MAX_PACKET_BYTES};

use crate::{
    crc::{lpcrc, TRAILER_BYTES},
    DATA_VLS,
};

/// The unit of credit.
pub const BLOCK_BYTES: usize = 64;
/// The most credit that can be granted on a VL.
pub const MAX_BLOCKS: u16 = 2048;

/// How long a sender waits for credit before it asks, and between requests. A cable without noise
/// loses a grant only when it recovers, and in congestion every waiting port would ask in vain.
const NOISY_PATIENCE_NS: u64 = 2_000_000;
const CLEAN_PATIENCE_NS: u64 = 50_000_000;
/// Totals have 12 bits.
const TOTAL_MASK: u16 = 0xfff;

/// The credit that a packet takes, given its length from the LRH through the pad.
#[inline]
pub const fn blocks(packet_bytes: usize) -> u16 {
    packet_bytes
        .saturating_add(TRAILER_BYTES)
        .div_ceil(BLOCK_BYTES) as u16
}

#[inline]
fn distance(from: u16, to: u16) -> u16 {
    to.wrapping_sub(from) & TOTAL_MASK
}

/// The blocks left before `total` reaches `limit`.
#[inline]
fn remaining(total: u16, limit: u16) -> u16 {
    match distance(total, limit) {
        blocks @ ..=MAX_BLOCKS => blocks,
        _ => 0,
    }
}

/// A flow control packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowControl {
    /// Whether the operand is Init, which asks for an answer.
    pub init: bool,
    /// The lane that both totals belong to.
    pub vl: Vl,
    /// The total of blocks that the sender of this packet has sent.
    pub fctbs: u16,
    /// The total of blocks that the receiver of this packet may send.
    pub fccl: u16,
}

impl FlowControl {
    /// The size on the wire, with the CRC.
    pub const BYTES: usize = softib_phy::LINK_PACKET_BYTES;

    /// Reads a packet, unless its size, CRC or operand is wrong.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (fields, crc) = bytes.split_first_chunk()?;
        let bits = u32::from_be_bytes(*fields);
        (crc == lpcrc(*fields) && bits >> 28 <= 1).then_some(Self {
            init: bits >> 28 == 1,
            fctbs: (bits >> 16) as u16 & TOTAL_MASK,
            vl: Vl::new((bits >> 12) as u8),
            fccl: bits as u16 & TOTAL_MASK,
        })
    }

    /// The packet as it is sent.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let bits = (u32::from(self.init) << 28)
            | (u32::from(self.fctbs & TOTAL_MASK) << 16)
            | (u32::from(self.vl.get()) << 12)
            | u32::from(self.fccl & TOTAL_MASK);
        let [a, b, c, d] = bits.to_be_bytes();
        let [e, f] = lpcrc([a, b, c, d]);
        [a, b, c, d, e, f]
    }
}

/// A sender's wait for credit.
#[derive(Clone, Copy, Debug)]
struct Wait {
    blocks: u16,
    since: u64,
    ask_at: u64,
}

/// Both directions of one VL.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Credits {
    sent: u16,
    limit: u16,
    /// `sent` and the grant, as last told to the peer.
    told_sent: u16,
    told_limit: u16,
    received: u16,
    capacity: u16,
    held: u16,
    wait: Option<Wait>,
    patience: u64,
    must_ask: bool,
    must_answer: bool,
}

impl Credits {
    fn new(capacity: u16) -> Self {
        Self {
            capacity: capacity.min(MAX_BLOCKS),
            patience: CLEAN_PATIENCE_NS,
            ..Self::default()
        }
    }

    /// Starts afresh on a newly trained link. Packets from before still hold their space.
    fn restart(&mut self) {
        *self = Self {
            held: self.held,
            patience: self.patience,
            must_ask: true,
            ..Self::new(self.capacity)
        };
    }

    /// Whether `blocks` may be sent.
    #[inline]
    pub(crate) fn covers(&self, blocks: u16) -> bool {
        remaining(self.sent, self.limit) >= blocks
    }

    /// The same, but if not, the peer is asked until they may.
    #[inline]
    pub(crate) fn request(&mut self, now: u64, blocks: u16) -> bool {
        let covered = self.covers(blocks);
        if !covered && self.wait.is_none() {
            self.wait = Some(Wait {
                blocks,
                since: now,
                ask_at: now.saturating_add(self.patience),
            });
        }
        covered
    }

    #[inline]
    pub(crate) fn spend(&mut self, blocks: u16) {
        self.sent = self.sent.wrapping_add(blocks);
    }

    /// Counts a packet that arrived, and returns whether there is space for it.
    #[inline]
    pub(crate) fn admit(&mut self, blocks: u16) -> bool {
        self.received = self.received.wrapping_add(blocks);
        self.has_room(blocks)
    }

    #[inline]
    pub(crate) fn has_room(&self, blocks: u16) -> bool {
        blocks <= self.free()
    }

    #[inline]
    pub(crate) fn hold(&mut self, blocks: u16) {
        self.held = self.held.saturating_add(blocks);
    }

    #[inline]
    pub(crate) fn release(&mut self, blocks: u16) {
        self.held = self.held.saturating_sub(blocks);
    }

    /// Takes in the peer's totals, and returns the length of the wait that this ends.
    pub(crate) fn update(&mut self, now: u64, packet: FlowControl) -> u64 {
        self.received = packet.fctbs;
        self.limit = packet.fccl;
        self.must_answer |= packet.init;
        let credit = remaining(self.sent, self.limit);
        let ended = self.wait.take_if(|wait| wait.blocks <= credit);
        ended.map_or(0, |wait| now.saturating_sub(wait.since))
    }

    #[inline]
    fn deadline(&self) -> Option<u64> {
        self.wait.map(|wait| wait.ask_at)
    }

    /// Whether a flow control packet is worth a burst of its own.
    ///
    /// While packets are held, a small grant would only make the peer send a small burst, to wait
    /// behind them.
    #[inline]
    fn is_urgent(&self, now: u64) -> bool {
        let low_water = (self.capacity / 2).max(blocks(MAX_PACKET_BYTES));
        let peer_is_short = remaining(self.received, self.told_limit) <= low_water;
        let least = if self.held == 0 { 1 } else { self.capacity / 2 };
        self.must_answer || self.asks(now) || (peer_is_short && self.untold_grant() >= least)
    }

    #[inline]
    fn has_news(&self, now: u64, leaving: bool) -> bool {
        let news = self.untold_grant().max(distance(self.told_sent, self.sent));
        self.is_urgent(now) || (leaving && news > self.capacity / 8)
    }

    fn tell(&mut self, now: u64, vl: Vl) -> FlowControl {
        let init = self.asks(now);
        if let Some(wait) = self.wait.as_mut().filter(|_| init) {
            wait.ask_at = now.saturating_add(self.patience);
        }
        (self.must_ask, self.must_answer) = (false, false);
        (self.told_sent, self.told_limit) = (self.sent, self.grant());
        FlowControl {
            init,
            vl,
            fctbs: self.told_sent,
            fccl: self.told_limit,
        }
    }

    #[inline]
    fn asks(&self, now: u64) -> bool {
        self.must_ask || self.deadline().is_some_and(|at| at <= now)
    }

    #[inline]
    fn free(&self) -> u16 {
        self.capacity.saturating_sub(self.held)
    }

    #[inline]
    fn grant(&self) -> u16 {
        self.received.wrapping_add(self.free())
    }

    #[inline]
    fn untold_grant(&self) -> u16 {
        distance(self.told_limit, self.grant())
    }
}

/// The credits of all data VLs. Most links use one, so the others cost nothing until they are used.
#[derive(Debug)]
pub(crate) struct DataVls {
    credits: [Credits; DATA_VLS],
    /// A bit for each VL that may have news or be waiting.
    unsettled: u8,
}

impl DataVls {
    pub(crate) fn new(capacity: u16) -> Self {
        Self {
            credits: [Credits::new(capacity); DATA_VLS],
            unsettled: 0,
        }
    }

    pub(crate) fn restart(&mut self) {
        self.credits.iter_mut().for_each(Credits::restart);
        self.unsettled = (1 << DATA_VLS) - 1;
    }

    /// Says whether noise may take flow control packets.
    pub(crate) fn expect_losses(&mut self, is_noisy: bool) {
        let patience = if is_noisy {
            NOISY_PATIENCE_NS
        } else {
            CLEAN_PATIENCE_NS
        };
        self.credits
            .iter_mut()
            .for_each(|it| it.patience = patience);
    }

    /// The credits of `vl`, if it is a data VL.
    #[inline]
    pub(crate) fn get_mut(&mut self, vl: Vl) -> Option<&mut Credits> {
        let credits = self.credits.get_mut(vl.index())?;
        self.unsettled |= 1 << vl.index();
        Some(credits)
    }

    #[inline]
    fn unsettled(&self) -> impl Iterator<Item = (usize, &Credits)> {
        let mut bits = self.unsettled;
        core::iter::from_fn(move || {
            let index = bits.trailing_zeros() as usize;
            bits &= bits.wrapping_sub(1);
            Some((index, self.credits.get(index)?))
        })
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<u64> {
        self.unsettled().filter_map(|(_, it)| it.deadline()).min()
    }

    /// When the longest of the present waits for credit began.
    pub(crate) fn waiting_since(&self) -> Option<u64> {
        self.unsettled()
            .filter_map(|(_, it)| Some(it.wait?.since))
            .min()
    }

    /// A VL for which to send a flow control packet. Less news is enough when a burst is `leaving`
    /// anyway.
    #[inline]
    pub(crate) fn with_news(&self, now: u64, leaving: bool) -> Option<Vl> {
        let found = self.unsettled().find(|(_, it)| it.has_news(now, leaving));
        found.map(|(index, _)| Vl::new(index as u8))
    }

    /// The packet that tells the peer everything about `vl`.
    pub(crate) fn tell(&mut self, now: u64, vl: Vl) -> Option<FlowControl> {
        let credits = self.credits.get_mut(vl.index())?;
        if credits.wait.is_none() {
            self.unsettled &= !(1 << vl.index());
        }
        Some(credits.tell(now, vl))
    }
}
