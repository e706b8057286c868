// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What one adapter holds at most. The limits of a single queue are in [`softib_abi::limits`].

/// QPs, those of management included.
pub const MAX_QP: u32 = 1 << 17;
/// Completion queues.
pub const MAX_CQ: u32 = 1 << 17;
/// Shared receive queues.
pub const MAX_SRQ: u32 = 1 << 16;
/// Protection domains.
pub const MAX_PD: u32 = 1 << 16;
/// XRC domains.
pub const MAX_XRCD: u32 = 1 << 16;
/// Memory regions of all kinds.
pub const MAX_MR: u32 = 1 << 18;
/// Memory windows.
pub const MAX_MW: u32 = 1 << 16;
/// Multicast groups with a QP attached.
pub const MAX_MULTICAST_GROUPS: u32 = 1 << 10;
/// QPs attached to one multicast group.
pub const MAX_GROUP_QPS: u32 = 64;
/// Attachments to all multicast groups together.
pub const MAX_ATTACHMENTS: u32 = MAX_MULTICAST_GROUPS * MAX_GROUP_QPS;
/// The code of the shortest local ACK timeout, 67 ms. Shorter ones are raised to it, since a peer
/// is software that may have to wait for a CPU.
pub const MIN_ACK_TIMEOUT: u8 = 14;
