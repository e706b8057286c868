// SPDX-License-Identifier: GPL-2.0

//! Jobs that run in process context, at once or at a set time, and that can be stopped for good.

use crate::{bindings, context::has_cpu_to_itself};
use core::{
    ops::Deref,
    ptr::NonNull,
    sync::atomic::{
        AtomicU64,
        Ordering::{Relaxed, SeqCst},
    },
};
use kernel::{container_of, prelude::*, sync::Arc, types::Opaque};

/// # Invariants
///
/// The pointer is a work queue that this owns.
struct Workqueue(NonNull<bindings::workqueue_struct>);

// SAFETY: A work queue may be destroyed by any task.
unsafe impl Send for Workqueue {}
// SAFETY: A work queue does its own locking.
unsafe impl Sync for Workqueue {}

impl Workqueue {
    fn new(name: &CStr, flags: u32) -> Result<Self> {
        // SAFETY: `name` is a C string, which the kernel copies.
        let queue = unsafe { bindings::softib_alloc_workqueue(name.as_char_ptr(), flags) };
        // INVARIANT: Just allocated.
        Ok(Self(NonNull::new(queue).ok_or(ENOMEM)?))
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        // SAFETY: This owns the queue, and no worker is left, as each holds a reference to it.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) }
    }
}

/// How far ahead of their share urgent jobs may get, in nanoseconds.
const ADVANCE: u64 = 20_000_000;

/// What each urgent run counts for besides its own time. A job that preempts whoever gives it work
/// never finds a batch, so frequent ones are better run as equals.
const PREEMPTION: u64 = 1_000_000;

/// How long no job looks for a spare CPU after one has found none, in nanoseconds.
const CROWDED: u64 = 10_000_000;

/// Where jobs run.
pub struct Queue {
    first: Workqueue,
    /// Takes the jobs of an urgent queue that has had its share, at ordinary priority.
    overflow: Option<Workqueue>,
    /// When `first` will have rested for as long as it has run.
    rested: AtomicU64,
    /// Until when every CPU is taken to be in use.
    crowded: AtomicU64,
}

impl Queue {
    /// A queue for I/O: it makes progress without free memory, and its jobs preempt ordinary tasks
    /// on the CPU that woke them, so processes that poll on every CPU cannot hold them up.
    ///
    /// They do so for at most half of one CPU's time and a thousand times a second, and then
    /// compete as equals. Otherwise any user who kept them busy would starve every process.
    pub fn urgent(name: &CStr) -> Result<Arc<Self>> {
        use bindings::{WQ_CPU_INTENSIVE, WQ_HIGHPRI, WQ_MEM_RECLAIM, WQ_PERCPU, WQ_UNBOUND};
        let flags = WQ_PERCPU | WQ_HIGHPRI | WQ_CPU_INTENSIVE | WQ_MEM_RECLAIM;
        let overflow = Workqueue::new(name, WQ_UNBOUND | WQ_MEM_RECLAIM)?;
        Self::new(Workqueue::new(name, flags)?, Some(overflow))
    }

    /// A queue for jobs that may sleep for long. It never runs a job twice at once.
    pub fn background(name: &CStr) -> Result<Arc<Self>> {
        Self::new(Workqueue::new(name, bindings::WQ_UNBOUND)?, None)
    }

    fn new(first: Workqueue, overflow: Option<Workqueue>) -> Result<Arc<Self>> {
        let queue = Self {
            first,
            overflow,
            rested: AtomicU64::new(0),
            crowded: AtomicU64::new(0),
        };
        Ok(Arc::new(queue, GFP_KERNEL)?)
    }

    /// Where a job must go at `now`, if it may not run on `first`.
    fn overflow_at(&self, now: u64) -> Option<&Workqueue> {
        let tired = self.rested.load(Relaxed) > now + ADVANCE;
        self.overflow.as_ref().filter(|_| tired)
    }

    fn charge(&self, start: u64, end: u64) {
        self.rested.fetch_max(start, Relaxed);
        self.rested
            .fetch_add(2 * (end - start) + PREEMPTION, Relaxed);
    }
}

/// What a [`Worker`] runs.
pub trait Job: Send + Sync + Sized + 'static {
    /// Does the job.
    fn run(worker: &Worker<Self>);

    /// Does what only a CPU with nothing else to do is worth: see [`Worker::wake_spare`].
    fn run_spare(_worker: &Worker<Self>) {}

    /// Leaves the job to a thread that is at work on it, if there is one. Called in any context.
    #[inline]
    fn delegate(&self) -> bool {
        false
    }
}

const NEVER: u64 = u64::MAX;

/// A job with its work item and timer.
///
/// Dropping it waits for the job. If another job might drop the last reference, call
/// [`Worker::stop`] first, so that two jobs never wait for each other.
///
/// # Invariants
///
/// The work items and `timer` are initialised with this type's callbacks. Unless `due` is `NEVER`,
/// the job runs, without a further wake, no later than soon after `due`.
#[pin_data(PinnedDrop)]
pub struct Worker<T: Job> {
    #[pin]
    job: T,
    queue: Arc<Queue>,
    due: AtomicU64,
    #[pin]
    work: Opaque<bindings::work_struct>,
    #[pin]
    overflow: Opaque<bindings::work_struct>,
    #[pin]
    spare: Opaque<bindings::work_struct>,
    #[pin]
    timer: Opaque<bindings::hrtimer>,
}

// SAFETY: Work items and timers may be stopped by any task, and `T` is `Send`.
unsafe impl<T: Job> Send for Worker<T> {}
// SAFETY: Work items and timers do their own locking, and `T` is `Sync`.
unsafe impl<T: Job> Sync for Worker<T> {}

impl<T: Job> Worker<T> {
    /// Creates an idle worker on `queue`.
    pub fn new(queue: &Arc<Queue>, job: impl PinInit<T, Error>) -> Result<Arc<Self>> {
        let worker = try_pin_init!(Self {
            job <- job,
            queue: queue.clone(),
            due: AtomicU64::new(NEVER),
            // SAFETY: The slot is valid for writing.
            work <- Opaque::ffi_init(|slot| unsafe {
                bindings::softib_init_work(slot, Some(Self::run))
            }),
            // SAFETY: The slot is valid for writing.
            overflow <- Opaque::ffi_init(|slot| unsafe {
                bindings::softib_init_work(slot, Some(Self::run_overflow))
            }),
            // SAFETY: The slot is valid for writing.
            spare <- Opaque::ffi_init(|slot| unsafe {
                bindings::softib_init_work(slot, Some(Self::run_spare))
            }),
            // SAFETY: The slot is valid for writing.
            timer <- Opaque::ffi_init(|slot| unsafe {
                let clock = kernel::bindings::CLOCK_MONOTONIC as c_int;
                bindings::hrtimer_setup(slot, Some(Self::ring), clock, bindings::HRTIMER_MODE_ABS)
            }),
        });
        Arc::pin_init(worker, GFP_KERNEL)
    }

    /// Runs the job soon. Callable in any context.
    #[inline]
    pub fn wake(&self) {
        if self.job.delegate() {
            return;
        }
        let (queue, work) = match self.queue.overflow_at(crate::now()) {
            Some(overflow) => (overflow, &self.overflow),
            None => (&self.queue.first, &self.work),
        };
        // SAFETY: The queue is alive, and `drop` waits for the work item.
        unsafe { bindings::softib_queue_work(queue.0.as_ptr(), work.get()) };
    }

    /// Calls [`Job::run_spare`] soon if the queue is urgent and the scheduler finds an idle CPU.
    pub fn wake_spare(&self, now: u64) {
        let Queue {
            overflow, crowded, ..
        } = &*self.queue;
        if let Some(queue) = overflow.as_ref().filter(|_| now > crowded.load(Relaxed)) {
            // SAFETY: The queue is alive, and `drop` waits for the work item.
            unsafe { bindings::softib_queue_work(queue.0.as_ptr(), self.spare.get()) };
        }
    }

    /// Whether the timer is set for `time` or before.
    #[inline]
    pub fn is_due_by(&self, time: u64) -> bool {
        self.due.load(SeqCst) <= time
    }

    /// Runs the job at `time`, in [`crate::now`]'s terms, or before.
    ///
    /// The timer is only ever moved forward in time by expiring, since programming it is costly: a
    /// job that runs early asks again. Calls for one worker must not overlap.
    #[inline]
    pub fn wake_by(&self, time: u64) {
        if time < self.due.load(SeqCst) {
            self.due.store(time, SeqCst);
            let time = i64::try_from(time).unwrap_or(i64::MAX);
            // SAFETY: The timer is initialised, and `drop` cancels it.
            unsafe {
                bindings::hrtimer_start_range_ns(
                    self.timer.get(),
                    time,
                    0,
                    bindings::HRTIMER_MODE_ABS,
                )
            };
        }
    }

    /// Waits for the job, which then never runs again. The job itself must not call this.
    pub fn stop(&self) {
        // SAFETY: All are initialised. The work items go first, as the job may start the timer.
        unsafe {
            bindings::disable_work_sync(self.work.get());
            bindings::disable_work_sync(self.overflow.get());
            bindings::disable_work_sync(self.spare.get());
            bindings::hrtimer_cancel(self.timer.get());
        }
    }

    /// # Safety
    ///
    /// `work` must be the work item of a live `Self`.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: By the contract of this function.
        let worker = unsafe { &*container_of!(Opaque::cast_from(work), Self, work) };
        let start = crate::now();
        T::run(worker);
        worker.queue.charge(start, crate::now());
    }

    /// # Safety
    ///
    /// `work` must be the overflow work item of a live `Self`.
    unsafe extern "C" fn run_overflow(work: *mut bindings::work_struct) {
        // SAFETY: By the contract of this function.
        T::run(unsafe { &*container_of!(Opaque::cast_from(work), Self, overflow) });
    }

    /// # Safety
    ///
    /// `work` must be the spare work item of a live `Self`.
    unsafe extern "C" fn run_spare(work: *mut bindings::work_struct) {
        // SAFETY: By the contract of this function.
        let worker = unsafe { &*container_of!(Opaque::cast_from(work), Self, spare) };
        if has_cpu_to_itself() {
            T::run_spare(worker);
        } else {
            worker.queue.crowded.store(crate::now() + CROWDED, Relaxed);
        }
    }

    /// # Safety
    ///
    /// `timer` must be the timer of a live `Self`.
    unsafe extern "C" fn ring(timer: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: By the contract of this function.
        let worker = unsafe { &*container_of!(Opaque::cast_from(timer), Self, timer) };
        worker.due.store(NEVER, SeqCst);
        worker.wake();
        bindings::HRTIMER_NORESTART
    }
}

impl<T: Job> Deref for Worker<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.job
    }
}

#[pinned_drop]
impl<T: Job> PinnedDrop for Worker<T> {
    fn drop(self: Pin<&mut Self>) {
        self.stop();
    }
}
