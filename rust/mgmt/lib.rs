// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Management of HCAs and switches: what a subnet manager can set, and the agents that answer it.
//!
//! The crate owns a node's [`Identity`], each port's [`ManagedPort`] and a switch's [`Forwarding`]
//! tables. [`process`] serves one MAD from them and from the ports' links, which it reaches through
//! [`Node`]. It sends nothing itself, and time is an argument.

// Kbuild passes `no_std` itself.
#![cfg_attr(not(any(test, kernel)), no_std)]
#![forbid(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(
        clippy::arithmetic_side_effects,
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

mod agent;
mod arbitration;
mod attribute;
mod datagram;
pub mod directed;
mod field;
mod forwarding;
mod identity;
mod m_key;
mod mad;
mod pma;
mod port;
mod port_set;
mod sma;
mod table;
mod trap;

pub use agent::{process, Change, Changes, Node, Verdict};
pub use arbitration::{Grant, VlArbitration};
pub use datagram::Datagram;
pub use forwarding::{Forwarding, SwitchState};
pub use identity::{
    Guids, Identity, InvalidIdentity, Kind, DESCRIPTION_BYTES, MAX_NODES, REVISION, VENDOR_ID,
};
pub use mad::{Mad, MAD_BYTES};
pub use port::{ManagedPort, GUIDS, MTU_CAP};
pub use port_set::PortSet;
pub use table::{PkeyTable, PKEYS};

/// The most ports that a switch has, besides port 0.
pub const MAX_SWITCH_PORTS: u8 = 36;

/// The time that a 5-bit timeout `code` stands for: 4.096 us, doubled that often.
const fn timeout_ns(code: u8) -> u64 {
    4096 << (code & 0x1f)
}

/// The same for a limit on a packet's stay in a switch, where the long ones mean no limit.
fn lifetime_ns(code: u8) -> Option<u64> {
    (code < UNLIMITED_LIFE).then(|| timeout_ns(code))
}

/// The lowest lifetime code that sets no limit.
const UNLIMITED_LIFE: u8 = 20;
