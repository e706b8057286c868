// SPDX-License-Identifier: GPL-2.0

//! A lock-free queue between one producer and one consumer, whose slots are used in place.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::prelude::*;
//! fn pass_a_byte() -> Result<u8> {
//!     let (mut producer, mut consumer) = softib_os::slots::queue::<u8, 4>(|| Ok(0))?;
//!     *producer.free_slot().ok_or(ENOSPC)? = 7;
//!     producer.push();
//!     let byte = *consumer.front().ok_or(ENODATA)?;
//!     consumer.pop();
//!     Ok(byte)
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

/// # Invariants
///
/// There are `SLOTS` slots. Counted modulo that, the slots from `consumed` up to `produced` belong to the one
/// [`Consumer`] and the others to the one [`Producer`]. Each advances only its own counter.
struct Queue<T, const SLOTS: usize> {
    slots: KVec<UnsafeCell<T>>,
    produced: Atomic<usize>,
    consumed: Atomic<usize>,
}

// SAFETY: By the invariant only one side at a time touches a slot, and `T` is `Send`.
unsafe impl<T: Send, const SLOTS: usize> Sync for Queue<T, SLOTS> {}

/// One side's view of the queue.
///
/// # Invariants
///
/// `own` is this side's counter, and `other` a value that the other side's has had.
struct Side<T, const SLOTS: usize> {
    queue: Arc<Queue<T, SLOTS>>,
    own: usize,
    other: Cell<usize>,
}

/// The side that fills slots.
pub struct Producer<T, const SLOTS: usize>(Side<T, SLOTS>);

/// The side that empties slots.
pub struct Consumer<T, const SLOTS: usize>(Side<T, SLOTS>);

/// Creates an empty queue of `SLOTS` slots, which `make` makes.
pub fn queue<T, const SLOTS: usize>(
    make: impl Fn() -> Result<T>,
) -> Result<(Producer<T, SLOTS>, Consumer<T, SLOTS>)> {
    const { assert!(SLOTS.is_power_of_two()) };
    let mut slots = KVec::with_capacity(SLOTS, GFP_KERNEL)?;
    for _ in 0..SLOTS {
        slots.push_within_capacity(UnsafeCell::new(make()?))?;
    }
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

impl<T, const SLOTS: usize> Producer<T, SLOTS> {
    /// Whether every slot waits for the consumer. If so, the consumer will see
    /// [`was_full`](Consumer::was_full).
    #[inline]
    pub fn is_full(&self) -> bool {
        let Side { queue, own, other } = &self.0;
        if own.wrapping_sub(other.get()) == SLOTS {
            // Pairs with the exchange in `pop`.
            smp_mb(Full);
            other.set(queue.consumed.load(Acquire));
        }
        own.wrapping_sub(other.get()) == SLOTS
    }

    /// How many slots wait for the consumer.
    pub fn backlog(&self) -> usize {
        self.0.own.wrapping_sub(self.0.queue.consumed.load(Acquire))
    }

    /// The slot to fill next, unless the queue is full.
    #[inline]
    pub fn free_slot(&mut self) -> Option<&mut T> {
        let slot = self
            .0
            .queue
            .slots
            .get(self.0.own % SLOTS)
            .filter(|_| !self.is_full())?;
        // SAFETY: The queue is not full, so by its invariant this slot is the producer's. It stays so
        // until `push`, which needs the borrow to have ended.
        Some(unsafe { &mut *slot.get() })
    }

    /// Passes the [free slot](Self::free_slot), if there is one, to the consumer.
    #[inline]
    pub fn push(&mut self) {
        if !self.is_full() {
            let Side { queue, own, .. } = &mut self.0;
            *own = own.wrapping_add(1);
            // INVARIANT: The slot was the producer's.
            queue.produced.store(*own, Release);
        }
    }
}

impl<T, const SLOTS: usize> Consumer<T, SLOTS> {
    /// How many slots were waiting at the last [`Self::pop`].
    #[inline]
    pub fn backlog(&self) -> usize {
        self.0.other.get().wrapping_sub(self.0.own)
    }

    /// Whether the producer may have found the queue full before the last slot was freed.
    #[inline]
    pub fn was_full(&self) -> bool {
        self.backlog() >= SLOTS - 1
    }

    /// The oldest slot that has been pushed.
    #[inline]
    pub fn front(&mut self) -> Option<&mut T> {
        let Side { queue, own, other } = &self.0;
        if other.get() == *own {
            other.set(queue.produced.load(Acquire));
        }
        let slot = queue
            .slots
            .get(*own % SLOTS)
            .filter(|_| other.get() != *own)?;
        // SAFETY: The queue is not empty, so by its invariant this slot is the consumer's. It stays so
        // until `pop`, which needs the borrow to have ended.
        Some(unsafe { &mut *slot.get() })
    }

    /// Frees the slot that [`Self::front`] has found, if it found one.
    #[inline]
    pub fn pop(&mut self) {
        let Side { queue, own, other } = &mut self.0;
        if other.get() != *own {
            *own = own.wrapping_add(1);
            // INVARIANT: The slot was the consumer's.
            queue.consumed.xchg(*own, Full);
            other.set(queue.produced.load(Acquire));
        }
    }
}
