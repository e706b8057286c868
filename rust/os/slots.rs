// SPDX-License-Identifier: GPL-2.0

//! A lock-free queue of byte buffers between one producer and one consumer, used in place.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::prelude::*;
//! fn pass_a_byte() -> Result<Option<u8>> {
//!     let (mut producer, mut consumer) = softib_os::slots::queue::<4, 64>()?;
//!     producer.produce(|slot| {
//!         slot[0] = 7;
//!         1
//!     });
//!     Ok(consumer.consume(|bytes| bytes[0]))
//! }
//! ```

use core::cell::{Cell, UnsafeCell};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Release},
        barrier::smp_mb,
        Arc,
    },
};

#[repr(C, align(64))]
struct Slot<const BYTES: usize> {
    bytes: [u8; BYTES],
    len: usize,
}

/// # Invariants
///
/// Counted modulo `SLOTS`, the slots from `consumed` up to `produced` belong to the one
/// [`Consumer`] and the others to the one [`Producer`]. Each advances only its own counter.
struct Queue<const SLOTS: usize, const BYTES: usize> {
    slots: VBox<[UnsafeCell<Slot<BYTES>>; SLOTS]>,
    produced: Atomic<usize>,
    consumed: Atomic<usize>,
}

// SAFETY: By the invariant only one side at a time touches a slot.
unsafe impl<const SLOTS: usize, const BYTES: usize> Sync for Queue<SLOTS, BYTES> {}

/// One side's view of the queue.
///
/// # Invariants
///
/// `own` is this side's counter, and `other` a value that the other side's has had.
struct Side<const SLOTS: usize, const BYTES: usize> {
    queue: Arc<Queue<SLOTS, BYTES>>,
    own: usize,
    other: Cell<usize>,
}

/// The side that fills slots.
pub struct Producer<const SLOTS: usize, const BYTES: usize>(Side<SLOTS, BYTES>);

/// The side that empties slots.
pub struct Consumer<const SLOTS: usize, const BYTES: usize>(Side<SLOTS, BYTES>);

/// Creates an empty queue of `SLOTS` buffers of `BYTES` each.
pub fn queue<const SLOTS: usize, const BYTES: usize>(
) -> Result<(Producer<SLOTS, BYTES>, Consumer<SLOTS, BYTES>)> {
    const { assert!(SLOTS.is_power_of_two()) };
    // SAFETY: The memory is zeroed, and zeroes are valid bytes and a valid length.
    let slots = unsafe { VBox::new_uninit(GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN)?.assume_init() };
    // INVARIANT: Every slot starts with the producer, and neither side can be cloned.
    let queue = Queue {
        slots,
        produced: Atomic::new(0),
        consumed: Atomic::new(0),
    };
    let queue = Arc::new(queue, GFP_KERNEL)?;
    let side = |queue| Side {
        queue,
        own: 0,
        other: Cell::new(0),
    };
    Ok((Producer(side(queue.clone())), Consumer(side(queue))))
}

impl<const SLOTS: usize, const BYTES: usize> Producer<SLOTS, BYTES> {
    /// Whether every slot waits for the consumer. If so, the consumer will see
    /// [`was_full`](Consumer::was_full).
    #[inline]
    pub fn is_full(&self) -> bool {
        let Side { queue, own, other } = &self.0;
        if own.wrapping_sub(other.get()) == SLOTS {
            // Pairs with the exchange in `consume`.
            smp_mb(Full);
            other.set(queue.consumed.load(Acquire));
        }
        own.wrapping_sub(other.get()) == SLOTS
    }

    /// Lends a free slot, if there is one, to `fill`, which returns how many bytes it wrote. Returns
    /// that number, and queues the slot unless it is zero.
    #[inline]
    pub fn produce(&mut self, fill: impl FnOnce(&mut [u8; BYTES]) -> usize) -> usize {
        if self.is_full() {
            return 0;
        }
        let Side { queue, own, .. } = &mut self.0;
        // SAFETY: The queue is not full, so by its invariant this slot is the producer's.
        let slot = unsafe { &mut *queue.slots[*own % SLOTS].get() };
        let len = fill(&mut slot.bytes).min(BYTES);
        if len > 0 {
            (slot.len, *own) = (len, own.wrapping_add(1));
            // INVARIANT: The borrow has ended, and the slot passes to the consumer.
            queue.produced.store(*own, Release);
        }
        len
    }
}

impl<const SLOTS: usize, const BYTES: usize> Consumer<SLOTS, BYTES> {
    /// How many slots were waiting when [`Self::consume`] last returned.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.0.other.get().wrapping_sub(self.0.own)
    }

    /// Whether the producer may have found the queue full before the last slot was freed.
    #[inline]
    pub fn was_full(&self) -> bool {
        self.backlog() >= SLOTS - 1
    }

    /// Lends the oldest queued bytes to `read` and frees their slot. Returns its result, if there
    /// were any.
    #[inline]
    pub fn consume<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let Side { queue, own, other } = &mut self.0;
        if other.get() == *own {
            other.set(queue.produced.load(Acquire));
        }
        if other.get() == *own {
            return None;
        }
        // SAFETY: The queue is not empty, so by its invariant this slot is the consumer's.
        let slot = unsafe { &*queue.slots[*own % SLOTS].get() };
        let result = read(&slot.bytes[..slot.len.min(BYTES)]);
        *own = own.wrapping_add(1);
        // INVARIANT: The borrow has ended, and the slot passes to the producer.
        queue.consumed.xchg(*own, Full);
        other.set(queue.produced.load(Acquire));
        Some(result)
    }
}
