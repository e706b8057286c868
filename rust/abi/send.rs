// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The send ring, and its doorbell protocol.
//!
//! A doorbell is a system call, so the engine says in the header how much
//! [`Attention`] it is paying, and the producer rings only when it must.

mod consumer;
mod producer;

pub use consumer::{SendConsumer, SendEntry};
pub use producer::SendProducer;

use crate::request::Operands;
use core::sync::atomic::AtomicU64;

/// The words of an entry before its payload.
pub(crate) const FIXED_WORDS: usize = 9;

/// When the engine will next look at a send ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attention {
    /// Not before a doorbell.
    Idle = 0,
    /// Certainly, and at once.
    Busy = 1,
}

/// The words of one entry.
#[derive(Clone, Copy)]
struct Slot<'a> {
    stamp: &'a AtomicU64,
    wr_id: &'a AtomicU64,
    /// The opcode, the flags and one operand.
    control: &'a AtomicU64,
    /// The number of SGEs or bytes, and whether they are inline.
    count: &'a AtomicU64,
    operands: &'a Operands,
    payload: &'a [AtomicU64],
}

impl<'a> Slot<'a> {
    #[inline]
    fn new(words: &'a [AtomicU64]) -> Option<Self> {
        let (fixed, payload) = words.split_first_chunk::<FIXED_WORDS>()?;
        let [stamp, wr_id, control, count, operands @ ..] = fixed;
        Some(Self {
            stamp,
            wr_id,
            control,
            count,
            operands,
            payload,
        })
    }

    #[inline]
    fn remote_srq(&self) -> &'a AtomicU64 {
        let [.., word] = self.operands;
        word
    }
}
