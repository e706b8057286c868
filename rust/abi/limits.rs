// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The limits that both sides enforce and `ibv_devinfo` reports.

/// Scatter or gather entries in one request.
pub const MAX_SGE: u32 = 32;
/// Inline bytes in one send request.
pub const MAX_INLINE: u32 = 512;
/// Requests in one send, receive or shared receive queue.
pub const MAX_WR: u32 = 1 << 14;
/// Entries in one completion queue.
pub const MAX_CQE: u32 = 1 << 20;
/// Reads and atomics outstanding on one QP, in each direction.
pub const MAX_RD_ATOMIC: u8 = 16;
/// Bytes in one message.
pub const MAX_MESSAGE: u32 = 1 << 31;
/// Bytes in one allocation of device memory.
pub const MAX_DEVICE_MEMORY: u64 = 1 << 20;
/// The clock of completion timestamps, which are `CLOCK_MONOTONIC` nanoseconds.
pub const CORE_CLOCK_KHZ: u64 = 1_000_000;
