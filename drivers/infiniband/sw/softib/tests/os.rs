// SPDX-License-Identifier: GPL-2.0

use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use kernel::{
    prelude::*,
    sync::Arc,
    time::{delay::fsleep, Delta},
};
use softib_os::{
    now,
    pages::SharedPages,
    slots,
    worker::{Job, Queue, Worker},
};
use softib_rdma::memory::{Fault, Memory};

/// Notes when it last ran.
struct Clock(AtomicU64);

impl Job for Clock {
    fn run(worker: &Worker<Self>) {
        worker.0.store(now(), SeqCst);
    }
}

fn clock() -> Result<Arc<Worker<Clock>>> {
    Worker::new(
        &Queue::urgent(c"softib_test")?,
        Ok(Clock(AtomicU64::new(0))),
    )
}

/// When the job ran, if it does within about `milliseconds`.
fn ran_within(worker: &Worker<Clock>, milliseconds: u32) -> Option<u64> {
    (0..milliseconds).find_map(|_| {
        fsleep(Delta::from_millis(1));
        Some(worker.0.swap(0, SeqCst)).filter(|&time| time != 0)
    })
}

#[kunit_tests(softib_os)]
mod suite {
    use super::*;

    #[test]
    fn worker_runs_at_its_earliest_deadline() -> Result {
        let (worker, soon) = (clock()?, now() + 5_000_000);
        worker.wake_by(u64::MAX - 1);
        worker.wake_by(soon);
        worker.wake_by(u64::MAX - 1);
        assert!(ran_within(&worker, 20_000).is_some_and(|time| time >= soon));
        Ok(())
    }

    #[test]
    fn stopped_worker_never_runs() -> Result {
        let worker = clock()?;
        worker.stop();
        worker.wake();
        worker.wake_by(now());
        assert_eq!(ran_within(&worker, 20), None);
        Ok(())
    }

    #[test]
    fn slots_keep_their_order_and_their_bound() -> Result {
        let (mut producer, mut consumer) = slots::queue::<4, 16>()?;
        for round in 0..3 {
            for len in 1..=5 {
                let queued = producer.produce(|slot| {
                    slot.fill(round);
                    len
                });
                assert_eq!(queued, len % 5);
            }
            for len in 1..=4 {
                assert_eq!(
                    consumer.consume(|bytes| bytes == &[round; 4][..len]),
                    Some(true)
                );
                assert_eq!(consumer.was_full(), len == 1);
            }
            assert!(consumer.is_empty());
        }
        Ok(())
    }

    #[test]
    fn memory_ends_where_its_range_does() -> Result {
        let pages = SharedPages::new(4096)?;
        let memory = Memory::shared(pages.clone(), 8, 16)?;
        assert!(memory.write(8, &[1; 8]).is_ok());
        assert!(memory.update(0, |word| word.fetch_add(5, SeqCst)) == Ok(0));
        assert!(memory.update(4, |_| ()) == Err(Fault::Denied));
        assert!(memory.write(16, &[2]) == Err(Fault::Denied));
        assert!(memory.read(u64::MAX, &mut [0; 2]) == Err(Fault::Denied));
        let words = [0, 1, 2, 3].map(|index| pages[index].load(SeqCst));
        assert_eq!(words, [0, 5, 0x0101_0101_0101_0101, 0]);
        assert!(Memory::shared(pages, 4090, 7).is_err());
        Ok(())
    }
}
