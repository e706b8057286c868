// SPDX-License-Identifier: GPL-2.0

//! The requests that a kernel consumer has posted, and that have not yet completed.
//!
//! Such a request lends the device kernel memory, and has an id that `ib_core` calls through. Both
//! stay here. The driver gets a *tag* for the request, and offsets into [`WorkQueue::buffers`] for
//! its memory, and whatever integers it presents are looked up again. So it can reach a buffer only
//! from its post until its completion, and can complete a request only once.
//!
//! # Examples
//!
//! ```no_run
//! use softib_rdma::{memory::Fault, request::{Buffer, Receive}, work_queue::WorkQueue};
//!
//! fn fill_first_buffer(queue: &WorkQueue, request: &Receive<'_>) -> Result<(), Fault> {
//!     match request.buffers.clone().next() {
//!         Some(Buffer::Kernel { offset, length: 5.. }) => queue.buffers().write(offset, b"hello"),
//!         _ => Err(Fault::Denied),
//!     }
//! }
//! ```
//!
//! No memory takes a kernel address, and the driver cannot make a kind of its own:
//!
//! ```compile_fail,E0603
//! fn poke(address: u64) {
//!     let _ = softib_rdma::memory::Memory(todo!()).write(address, &[0]);
//! }
//! ```

#[cfg(CONFIG_RDMA_SOFTIB_KUNIT_TEST)]
mod tests;

use crate::{
    memory::{Backing, Memory, Span},
    request::Sge,
    Refusal, Verdict,
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};

/// An offset holds, from its top, a slot, the number of an SGE in it, and a byte in that.
const SLOT_SHIFT: u32 = 40;
const SGE_SHIFT: u32 = 32;
const MAX_DEPTH: u32 = 1 << (u64::BITS - SLOT_SHIFT);
const MAX_SGE: u32 = 1 << (SLOT_SHIFT - SGE_SHIFT);

/// The offset of the first byte of an SGE in [`WorkQueue::buffers`].
pub(crate) fn offset_of(slot: u32, sge: usize) -> u64 {
    (u64::from(slot) << SLOT_SHIFT) | ((sge as u64) << SGE_SHIFT)
}

/// A request, as its consumer posted it.
#[derive(Clone, Copy)]
pub(crate) struct Posted {
    pub(crate) id: u64,
    /// Whether the consumer expects a completion even if the request succeeds.
    pub(crate) is_signaled: bool,
    /// Whether the device may write to its buffers.
    pub(crate) is_writable: bool,
}

#[derive(Clone, Copy)]
struct Slot {
    request: Option<Posted>,
    sges: u32,
    /// The next free slot, or else the request that was posted after this one.
    next: Option<u32>,
}

/// A buffer that its consumer named by its kernel address. Any other has no length here.
#[derive(Clone, Copy, Default)]
struct Loan {
    address: u64,
    length: u32,
}

/// # Invariants
///
/// While slot N has a request, its consumer lends the first `sges` buffers from `N * max_sge`.
#[derive(Default)]
struct Table {
    slots: KVVec<Slot>,
    loans: KVVec<Loan>,
    max_sge: usize,
    free: Option<u32>,
    /// The oldest and the newest request of a send queue.
    ends: Option<(u32, u32)>,
}

impl Table {
    fn slot(&mut self, index: u32) -> Option<&mut Slot> {
        self.slots.get_mut(index as usize)
    }

    fn release(&mut self, index: u32) -> Option<Posted> {
        let free = self.free;
        let slot = self.slot(index)?;
        let request = slot.request.take()?;
        slot.next = free;
        self.free = Some(index);
        Some(request)
    }

    /// Releases every request up to the one in slot `last`, and returns that.
    fn release_through(&mut self, last: u32) -> Option<Posted> {
        self.slot(last)?.request?;
        loop {
            let (oldest, newest) = self.ends?;
            self.ends = self.slot(oldest)?.next.map(|next| (next, newest));
            let request = self.release(oldest);
            if oldest == last {
                return request;
            }
        }
    }

    fn append(&mut self, index: u32) {
        let (oldest, newest) = self.ends.unwrap_or((index, index));
        if let Some(previous) = self.slot(newest).filter(|_| newest != index) {
            previous.next = Some(index);
        }
        self.ends = Some((oldest, index));
    }

    fn clear(&mut self) {
        (self.free, self.ends) = (None, None);
        for (index, slot) in (0..).zip(&mut *self.slots) {
            (slot.request, slot.next) = (None, self.free.replace(index));
        }
    }
}

/// A kernel consumer's send queue, receive queue or SRQ. Every method works in any context.
#[derive(Clone)]
pub struct WorkQueue {
    table: Arc<SpinLockIrq<Table>>,
    /// Whether a completion also ends the requests before its own, as on a send queue.
    is_ordered: bool,
}

impl WorkQueue {
    /// The buffers of the requests that are outstanding, at the offsets that each was given.
    pub fn buffers(&self) -> Memory {
        Memory(Backing::Posted(self.clone()))
    }

    /// Lends `access` the rest of the buffer in which `offset` lies.
    pub(crate) fn with_span<R>(
        &self,
        offset: u64,
        write: bool,
        access: impl FnOnce(Span) -> R,
    ) -> Option<R> {
        let index = (offset >> SLOT_SHIFT) as usize;
        let (sge, skip) = ((offset >> SGE_SHIFT) as u32 % MAX_SGE, offset as u32);
        let table = self.table.lock();
        let slot = table.slots.get(index).filter(|slot| sge < slot.sges)?;
        slot.request.filter(|it| it.is_writable || !write)?;
        let loan = table.loans.get(index * table.max_sge + sge as usize)?;
        let (address, left) = (
            loan.address.checked_add(skip.into())?,
            loan.length.checked_sub(skip)?,
        );
        // The buffer stays lent, as its completion waits for the lock.
        Span::at_dma_address(address, left as usize).map(access)
    }

    /// Offers the driver a slot for `request`, and fills it if the driver accepts. Buffers with
    /// `kernel_key` are lent by their address.
    ///
    /// # Safety
    ///
    /// A kernel consumer must be posting the request to this queue.
    pub(crate) unsafe fn post(
        &self,
        request: Posted,
        (sges, kernel_key): (&[Sge], u32),
        accept: impl FnOnce(u32) -> Verdict,
    ) -> Verdict {
        let mut table = self.table.lock();
        let (count, max_sge) = (u32::try_from(sges.len()).unwrap_or(u32::MAX), table.max_sge);
        Refusal::at_most("num_sge", count, max_sge as u32)?;
        let index = (table.free).ok_or(Refusal::new(ENOMEM, "the queue is full"))?;
        accept(index)?;

        let loans = table.loans.iter_mut().skip(index as usize * max_sge);
        for (loan, sge) in loans.zip(sges) {
            loan.address = sge.address();
            loan.length = if sge.lkey() == kernel_key {
                sge.length()
            } else {
                0
            };
        }
        // INVARIANT: The consumer lends these buffers until the request completes.
        let filled = Slot {
            request: Some(request),
            sges: count,
            next: None,
        };
        table.free = (table.slot(index)).and_then(|slot| core::mem::replace(slot, filled).next);
        if self.is_ordered {
            table.append(index);
        }
        Ok(())
    }

    /// Ends the request in `slot`, if there is one, and returns it.
    pub(crate) fn complete(&self, slot: u32) -> Option<Posted> {
        let mut table = self.table.lock();
        match self.is_ordered {
            true => table.release_through(slot),
            false => table.release(slot),
        }
    }

    /// Ends every request, without completions.
    pub(crate) fn clear(&self) {
        self.table.lock().clear();
    }
}

/// The verbs object's hold on its queue. When that is destroyed, every loan ends.
pub(crate) struct OwnedQueue(pub(crate) WorkQueue);

impl OwnedQueue {
    /// A queue that has no room until [`Self::reserve`].
    pub(crate) fn new(is_ordered: bool) -> Verdict<Self> {
        let table = Arc::pin_init(new_spinlock_irq!(Table::default()), GFP_KERNEL)?;
        Ok(Self(WorkQueue { table, is_ordered }))
    }

    /// Makes room for `depth` requests, once the driver has accepted that size.
    pub(crate) fn reserve(&self, depth: u32, max_sge: u32) -> Verdict {
        Refusal::at_most("max_wr", depth, MAX_DEPTH)?;
        Refusal::at_most("max_sge", max_sge, MAX_SGE)?;
        let (depth, max_sge) = (depth as usize, max_sge as usize);
        let empty = Slot {
            request: None,
            sges: 0,
            next: None,
        };
        let mut table = Table {
            slots: KVVec::from_elem(empty, depth, GFP_KERNEL)?,
            loans: KVVec::from_elem(Loan::default(), depth * max_sge, GFP_KERNEL)?,
            max_sge,
            ..Table::default()
        };
        table.clear();
        core::mem::swap(&mut *self.0.table.lock(), &mut table);
        Ok(())
    }
}

impl Drop for OwnedQueue {
    fn drop(&mut self) {
        let table = core::mem::take(&mut *self.0.table.lock());
        // Outside the lock, as freeing may sleep.
        drop(table);
    }
}
