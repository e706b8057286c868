// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What the adapter needs of the system that it runs on.

use crate::{Error, Failure};
use core::ops::{Deref, DerefMut};
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The types that an [`Adapter`](crate::Adapter) is built from.
pub trait Platform: Sized {
    /// An object on the heap.
    type Box<T>: DerefMut<Target = T>;
    /// An array on the heap, of up to 16 MiB.
    type Array<T>: DerefMut<Target = [T]>;
    /// The words of a ring.
    type Ring: Deref<Target = [AtomicU64]>;
    /// The memory of a region.
    type Memory: Memory;
    /// Who hears of a CQ's events.
    type CqObserver: CqObserver;
    /// Who hears of a QP's events.
    type QpObserver: QpObserver;
    /// Who hears of an SRQ's events.
    type SrqObserver: SrqObserver;

    /// Moves `value` to the heap, or fails with [`Error::NoMemory`].
    fn boxed<T>(value: T) -> Result<Self::Box<T>, Error>;

    /// Makes an array of exactly `len` results of `fill`, or fails with [`Error::NoMemory`].
    fn array<T>(len: usize, fill: impl FnMut() -> T) -> Result<Self::Array<T>, Error>;
}

/// Why memory could not be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It never can be.
    Failed,
    /// It is being paged in. The platform calls [`Adapter::resume`](crate::Adapter::resume) when
    /// that has ended.
    Absent {
        /// Whether the last attempt to page it in has failed, for whichever request that was.
        failed: bool,
    },
}

/// An indivisible operation on a word in the host's byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// Stores `swap` if the word equals `compare`.
    CompareSwap {
        /// What the word must hold.
        compare: u64,
        /// What it then becomes.
        swap: u64,
    },
    /// Adds this, wrapping.
    FetchAdd(u64),
    /// Stores this.
    Write(u64),
}

impl Atomic {
    /// Carries out the operation, and returns what `word` held before.
    #[inline]
    pub fn apply(self, word: &AtomicU64) -> u64 {
        match self {
            Self::CompareSwap { compare, swap } => word
                .compare_exchange(compare, swap, SeqCst, SeqCst)
                .unwrap_or_else(|held| held),
            Self::FetchAdd(addend) => word.fetch_add(addend, SeqCst),
            Self::Write(value) => word.swap(value, SeqCst),
        }
    }
}

/// The memory of a region. Offsets count from the region's first byte.
///
/// The adapter has checked each access against the region's length and permissions, and makes none
/// of no bytes. An access that fails may have been made in part.
pub trait Memory {
    /// Fills all of `bytes` from `offset`.
    fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Fault>;

    /// Stores `bytes` at `offset`, the last of them last: clients poll on the end of a message.
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Fault>;

    /// [Applies](Atomic::apply) `operation` to the word at `offset`. Fails if it is not aligned.
    fn atomic(&self, offset: u64, operation: Atomic) -> Result<u64, Fault>;

    /// Takes up the pages that the client has prepared for a fast registration. Returns whether
    /// they hold `length` bytes from `iova`.
    fn map(&mut self, iova: u64, length: u64) -> bool;
}

/// Hears of a CQ's events.
pub trait CqObserver {
    /// A completion has arrived for which the CQ was armed.
    fn completed(&self);
    /// The CQ has overrun, and takes no more completions.
    fn overrun(&self);
}

/// An asynchronous event of a QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QpEvent {
    /// The QP has gone to Error, and no completion can say why.
    Fatal,
    /// The QP has gone to Error on an invalid request.
    RequestError,
    /// The QP has gone to Error on a request that its key did not allow.
    AccessError,
    /// The first packet has arrived in RTR.
    CommunicationEstablished,
    /// In SQD, every request that was under way has completed.
    SqDrained,
    /// The alternate path has become the primary.
    PathMigrated,
    /// The peer asked for migration from somewhere other than the alternate path.
    PathMigrationError,
    /// In Error, the QP has completed the last request that it took from an SRQ.
    LastWqeReached,
}

/// Hears of a QP's events.
pub trait QpObserver {
    /// An event for the client.
    fn event(&self, event: QpEvent);
    /// The engine has moved the QP to Error or SQE. This is for the log.
    fn failed(&self, why: Failure);
}

/// An asynchronous event of an SRQ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SrqEvent {
    /// Fewer requests are left than the limit, which is now disarmed.
    LimitReached,
    /// The ring is corrupt, and the SRQ gives out no more requests.
    Error,
}

/// Hears of an SRQ's events.
pub trait SrqObserver {
    /// An event for the client.
    fn event(&self, event: SrqEvent);
}
