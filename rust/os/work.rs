// SPDX-License-Identifier: GPL-2.0

//! Jobs that run on work queues, at once or at a set time, and that can be stopped for good.
//!
//! The `kernel` crate's work items cannot be cancelled, and its timers cannot be moved.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::{prelude::*, sync::{atomic::{Atomic, Relaxed}, Arc}};
//! use softib_os::{now, work::{Job, Work}, workqueue::Workqueue};
//! use softib_time::Duration;
//!
//! struct Counter(Atomic<u32>);
//!
//! impl Job for Counter {
//!     fn run(work: &Work<Self>, _: usize) {
//!         work.0.add(1, Relaxed);
//!     }
//! }
//!
//! fn count_now_and_later(queue: Arc<Workqueue>) -> Result<Arc<Work<Counter>>> {
//!     let work = Work::new([queue], Ok(Counter(Atomic::new(0))))?;
//!     work.queue(0);
//!     work.expire_by(now().plus(Duration::from_millis(5)));
//!     Ok(work)
//! }
//! ```

use crate::{bindings, workqueue::Workqueue};
use core::ops::Deref;
use kernel::{
    container_of, new_spinlock,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc, SpinLock,
    },
    types::Opaque,
};
use softib_time::Instant;

/// What a [`Work`] with `N` work items does.
pub trait Job<const N: usize = 1>: Send + Sync + Sized + 'static {
    /// Runs in process context for work item number `item`. Different items may run at once.
    fn run(work: &Work<Self, N>, item: usize);

    /// The timer has expired. This runs in its interrupt, on `PREEMPT_RT` too.
    fn expire(work: &Work<Self, N>) {
        work.queue(0);
    }
}

#[pin_data]
struct Item {
    #[pin]
    work: Opaque<bindings::work_struct>,
    queue: Arc<Workqueue>,
    index: usize,
}

/// A job with its work items, each on a queue of its own choosing, and its timer.
///
/// Dropping it waits for the job. If another job might drop the last reference, call
/// [`Work::stop`] first, so that two jobs never wait for each other.
///
/// # Invariants
///
/// The items and `timer` are initialised with this type's callbacks, and each item has its own
/// `index`. Unless `due` is [`Instant::NEVER`], the timer is set for it.
#[pin_data(PinnedDrop)]
pub struct Work<T: Job<N>, const N: usize = 1> {
    #[pin]
    job: T,
    #[pin]
    items: [Item; N],
    due: Atomic<u64>,
    /// Held while the timer is set, so that it and `due` change in the same order.
    #[pin]
    setting: SpinLock<()>,
    #[pin]
    timer: Opaque<bindings::hrtimer>,
}

// SAFETY: Work items and timers may be stopped by any task, and `T` is `Send`.
unsafe impl<T: Job<N>, const N: usize> Send for Work<T, N> {}
// SAFETY: Work items and timers do their own locking, and `T` is `Sync`.
unsafe impl<T: Job<N>, const N: usize> Sync for Work<T, N> {}

/// On `PREEMPT_RT` an ordinary timer expires in a thread, which a real-time poller would starve.
const TIMER_MODE: bindings::hrtimer_mode = bindings::HRTIMER_MODE_ABS_HARD;

impl<T: Job<N>, const N: usize> Work<T, N> {
    /// Creates an idle job, with a work item on each of `queues`.
    pub fn new(queues: [Arc<Workqueue>; N], job: impl PinInit<T, Error>) -> Result<Arc<Self>> {
        let item = |index: usize| {
            let queue = queues[index].clone();
            pin_init!(Item {
                // SAFETY: The slot is valid for writing.
                work <- Opaque::ffi_init(|slot| unsafe {
                    bindings::softib_init_work(slot, Some(Self::run))
                }),
                queue,
                index,
            })
        };
        let work = try_pin_init!(Self {
            job <- job,
            items <- pin_init::pin_init_array_from_fn(item),
            due: Atomic::new(Instant::NEVER.as_nanos()),
            setting <- new_spinlock!(()),
            // SAFETY: The slot is valid for writing.
            timer <- Opaque::ffi_init(|slot| unsafe {
                let clock = kernel::bindings::CLOCK_MONOTONIC as c_int;
                bindings::hrtimer_setup(slot, Some(Self::expire), clock, TIMER_MODE)
            }),
        });
        Arc::pin_init(work, GFP_KERNEL)
    }

    /// Queues work item number `item`, if there is one. Callable in any context.
    #[inline]
    pub fn queue(&self, item: usize) {
        if let Some(Item { work, queue, .. }) = self.items.get(item) {
            // SAFETY: The item is initialised and holds its queue, and `drop` waits for it.
            unsafe { bindings::softib_queue_work(queue.as_raw(), work.get()) };
        }
    }

    /// Has the timer expire at `time`, or before. For process context.
    ///
    /// Only expiring moves the timer later, since programming it is costly: a job that runs early
    /// asks again.
    #[inline]
    pub fn expire_by(&self, time: Instant) {
        if time.as_nanos() < self.due.load(Relaxed) {
            self.start_timer(time.as_nanos());
        }
    }

    fn start_timer(&self, time: u64) {
        let _setting = self.setting.lock();
        if time < self.due.load(Relaxed) {
            self.due.store(time, Relaxed);
            let time = i64::try_from(time).unwrap_or(i64::MAX);
            // SAFETY: The timer is initialised, and `drop` cancels it.
            unsafe { bindings::hrtimer_start_range_ns(self.timer.get(), time, 0, TIMER_MODE) };
        }
    }

    /// Waits for the job, which then never runs again. The job itself must not call this.
    pub fn stop(&self) {
        for item in &self.items {
            // SAFETY: The item is initialised.
            unsafe { bindings::disable_work_sync(item.work.get()) };
        }
        // SAFETY: The timer is initialised. It goes after the items, as the job may start it.
        unsafe { bindings::hrtimer_cancel(self.timer.get()) };
    }

    /// # Safety
    ///
    /// `work` must be that of one of the items of a live `Self`.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: `work` lies in an `Item`, whose index says how far that lies into `items`.
        let (this, index) = unsafe {
            let item = container_of!(Opaque::cast_from(work), Item, work);
            let items = item.sub((*item).index).cast::<[Item; N]>();
            (&*container_of!(items, Self, items), (*item).index)
        };
        T::run(this, index);
    }

    /// # Safety
    ///
    /// `timer` must be the timer of a live `Self`.
    unsafe extern "C" fn expire(timer: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: `timer` lies in a `Self`, whose `drop` waits for this callback.
        let this = unsafe { &*container_of!(Opaque::cast_from(timer), Self, timer) };
        // Ordered before the job, so that it never finds the timer still set.
        this.due.xchg(Instant::NEVER.as_nanos(), Full);
        T::expire(this);
        bindings::HRTIMER_NORESTART
    }
}

impl<T: Job<N>, const N: usize> Deref for Work<T, N> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.job
    }
}

#[pinned_drop]
impl<T: Job<N>, const N: usize> PinnedDrop for Work<T, N> {
    fn drop(self: Pin<&mut Self>) {
        self.stop();
    }
}
