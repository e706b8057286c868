// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The control blocks of 64b/66b. Their layouts are softib's own.

use crate::{LINK_PACKET_BYTES, MAX_FRAME_BYTES};

// 256b/257b keeps only the low nibble of a type, so each type has its own.
const IDLE: u8 = 0x1e;
const START: u8 = 0x78;
const LINK: u8 = 0x4b;

/// The payload of a control block. Every lane of a row carries the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    Idle,
    /// The next rows are data, and hold a frame of this many bytes.
    Start(u16),
    Link([u8; LINK_PACKET_BYTES]),
}

impl Control {
    #[inline(always)]
    pub(crate) const fn payload(self) -> u64 {
        u64::from_le_bytes(match self {
            Self::Idle => [IDLE, 0, 0, 0, 0, 0, 0, 0],
            Self::Start(bytes) => {
                let [low, high] = bytes.to_le_bytes();
                [START, low, high, 0, 0, 0, 0, 0]
            }
            Self::Link([a, b, c, d, e, f]) => [LINK, a, b, c, d, e, f, 0],
        })
    }

    #[inline(always)]
    pub(crate) fn parse(payload: u64) -> Option<Self> {
        let [kind, packet @ .., _] = payload.to_le_bytes();
        let bytes = (payload >> 8) as u16;
        let control = match kind {
            START if (1..=MAX_FRAME_BYTES).contains(&bytes.into()) => Self::Start(bytes),
            LINK => Self::Link(packet),
            _ => Self::Idle,
        };
        (control.payload() == payload).then_some(control)
    }

    /// The type whose low nibble is that of `payload`.
    #[inline]
    pub(crate) fn complete_type(payload: u64) -> Option<u8> {
        let matches = |kind: &u8| (kind ^ payload as u8) & 0xf == 0;
        [IDLE, START, LINK].into_iter().find(matches)
    }
}

/// What a decoder found in each row of a group, a bit for each. A damaged row is in neither set.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Kinds {
    pub(crate) data: u128,
    pub(crate) control: u128,
}
