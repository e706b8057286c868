// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The driver's parts of uverbs commands.
//!
//! Only a request to resize a CQ or an SRQ has one: a [`ResizeStep`]. Creating
//! such a queue, or preparing its resize, answers with a [`RingResponse`].
//! Creating a QP answers with a [`QpResponse`], unless it is an XRC target.
//! The doorbell is `POST_SEND` with no requests.

use crate::{limits::MAX_DEVICE_MEMORY, Geometry};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// The device's `uverbs_abi_ver`. It covers the rings too.
pub const ABI_VERSION: u32 = 2;

/// Where to map a ring, and its shape. All zero for a ring that is absent.
#[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct RingResponse {
    /// The offset for `mmap` on the context's file.
    pub offset: u64,
    /// The length for `mmap`, which rounds it up to whole pages.
    pub bytes: u32,
    /// [`Geometry::depth`].
    pub depth: u32,
    /// [`Geometry::max_sge`].
    pub max_sge: u32,
    /// [`Geometry::max_inline`].
    pub max_inline: u32,
}

impl RingResponse {
    /// Describes a ring that can be mapped at `offset`.
    pub fn new(offset: u64, geometry: Geometry) -> Self {
        Self {
            offset,
            // The limits keep every ring far below 4 GiB.
            bytes: geometry.bytes() as u32,
            depth: geometry.depth(),
            max_sge: geometry.max_sge(),
            max_inline: geometry.max_inline(),
        }
    }
}

/// A resize is two commands with the same depth. The process maps the new ring
/// between them, so the queue never moves to a ring that the process cannot reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum ResizeStep {
    /// Makes the new ring, and changes nothing else.
    Prepare = 1,
    /// Moves the queue to the new ring, or else fails and frees that ring.
    Commit = 2,
    /// Frees the new ring.
    Abandon = 3,
}

impl ResizeStep {
    /// The step with this number, if there is one.
    pub fn from_raw(raw: u64) -> Option<Self> {
        [Self::Prepare, Self::Commit, Self::Abandon]
            .into_iter()
            .find(|&step| step as u64 == raw)
    }
}

/// The rings of a new QP.
#[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct QpResponse {
    /// The send ring.
    pub send: RingResponse,
    /// The receive ring, absent with an SRQ and on an XRC initiator.
    pub recv: RingResponse,
}

/// The `mmap` offset of the device memory with this uverbs handle.
///
/// `ALLOC_DM` has no room for a driver's answer, and an importer knows only
/// the handle, so both sides derive the offset. In `alloc_dm` the handle is the
/// `id` of the uobject of `UVERBS_ATTR_ALLOC_DM_HANDLE`. Ring offsets are
/// handed out from zero and stay below these. The kernel gives the contents no
/// meaning. It must let any prefix be mapped: an importer reads the length there.
pub fn device_memory_offset(handle: u32) -> u64 {
    const BASE: u64 = 1 << 43;
    BASE.wrapping_add(u64::from(handle).wrapping_mul(MAX_DEVICE_MEMORY))
}

/// The `mmap` offset of the HCA's [`PollHint`](crate::PollHint), which is read-only.
pub const POLL_HINT_OFFSET: u64 = 0;

/// The `mmap` offset of the context's [`DeferredDoorbells`](crate::DeferredDoorbells). It is a
/// multiple of every size of page.
pub const DEFERRED_DOORBELLS_OFFSET: u64 = 1 << 16;
