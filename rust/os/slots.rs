// SPDX-License-Identifier: GPL-2.0

//! A lock-free queue of byte buffers between one producer and one consumer, used in place.

use core::{
    cell::UnsafeCell,
    sync::atomic::{
        AtomicUsize,
        Ordering::{Relaxed, SeqCst},
    },
};
use kernel::{prelude::*, sync::Arc};

#[repr(C, align(64))]
struct Slot<const BYTES: usize> {
    bytes: UnsafeCell<[u8; BYTES]>,
    len: AtomicUsize,
}

/// # Invariants
///
/// Counted modulo `SLOTS`, the slots from `consumed` up to `produced` belong to the one
/// [`Consumer`] and the others to the one [`Producer`]. Each advances only its own counter.
struct Queue<const SLOTS: usize, const BYTES: usize> {
    slots: VBox<[Slot<BYTES>; SLOTS]>,
    produced: AtomicUsize,
    consumed: AtomicUsize,
}

// SAFETY: By the invariant only one side at a time touches a slot.
unsafe impl<const SLOTS: usize, const BYTES: usize> Sync for Queue<SLOTS, BYTES> {}

/// The side that fills slots.
pub struct Producer<const SLOTS: usize, const BYTES: usize>(Arc<Queue<SLOTS, BYTES>>);

/// The side that empties slots.
pub struct Consumer<const SLOTS: usize, const BYTES: usize>(Arc<Queue<SLOTS, BYTES>>);

/// Creates an empty queue of `SLOTS` buffers of `BYTES` each.
pub fn queue<const SLOTS: usize, const BYTES: usize>(
) -> Result<(Producer<SLOTS, BYTES>, Consumer<SLOTS, BYTES>)> {
    const { assert!(SLOTS.is_power_of_two()) };
    // SAFETY: The memory is zeroed, and zeroes are valid bytes and a valid length.
    let slots = unsafe { VBox::new_uninit(GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN)?.assume_init() };
    // INVARIANT: Every slot starts with the producer, and neither side can be cloned.
    let queue = Queue {
        slots,
        produced: AtomicUsize::new(0),
        consumed: AtomicUsize::new(0),
    };
    let queue = Arc::new(queue, GFP_KERNEL)?;
    Ok((Producer(queue.clone()), Consumer(queue)))
}

impl<const SLOTS: usize, const BYTES: usize> Queue<SLOTS, BYTES> {
    #[inline]
    fn occupied(&self) -> usize {
        let consumed = self.consumed.load(SeqCst);
        self.produced.load(SeqCst).wrapping_sub(consumed)
    }
}

impl<const SLOTS: usize, const BYTES: usize> Producer<SLOTS, BYTES> {
    /// Whether every slot waits for the consumer.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.0.occupied() >= SLOTS
    }

    /// Lends a free slot, if there is one, to `fill`, which returns how many bytes it wrote. Returns
    /// that number, and queues the slot unless it is zero.
    #[inline]
    pub fn produce(&mut self, fill: impl FnOnce(&mut [u8; BYTES]) -> usize) -> usize {
        if self.is_full() {
            return 0;
        }
        let position = self.0.produced.load(Relaxed);
        let slot = &self.0.slots[position % SLOTS];
        // SAFETY: The queue is not full, so by the invariant this slot is the producer's.
        let len = fill(unsafe { &mut *slot.bytes.get() }).min(BYTES);
        if len > 0 {
            slot.len.store(len, Relaxed);
            // INVARIANT: The borrow has ended, and the slot passes to the consumer.
            self.0.produced.store(position.wrapping_add(1), SeqCst);
        }
        len
    }
}

impl<const SLOTS: usize, const BYTES: usize> Consumer<SLOTS, BYTES> {
    /// Whether no slot waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.occupied() == 0
    }

    /// Whether the producer may have found the queue full before the last slot was freed.
    #[inline]
    pub fn was_full(&self) -> bool {
        self.0.occupied() >= SLOTS - 1
    }

    /// Lends the oldest queued bytes to `read` and frees their slot. Returns its result, if there
    /// were any.
    #[inline]
    pub fn consume<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        if self.is_empty() {
            return None;
        }
        let position = self.0.consumed.load(Relaxed);
        let slot = &self.0.slots[position % SLOTS];
        // SAFETY: The queue is not empty, so by the invariant this slot is the consumer's.
        let bytes = unsafe { &*slot.bytes.get() };
        let result = read(&bytes[..slot.len.load(Relaxed).min(BYTES)]);
        // INVARIANT: The borrow has ended, and the slot passes to the producer.
        self.0.consumed.store(position.wrapping_add(1), SeqCst);
        Some(result)
    }
}
