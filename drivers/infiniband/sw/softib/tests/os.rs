// SPDX-License-Identifier: GPL-2.0

use core::sync::atomic::Ordering::SeqCst;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
    time::{delay::fsleep, Delta},
};
use softib_os::{
    now,
    pages::SharedPages,
    slots,
    work::{Job, Work},
    workqueue::Workqueue,
};
use softib_rdma::memory::{Fault, Memory};
use softib_time::{Duration, Instant};

/// Notes when it last ran.
struct Clock(Atomic<u64>);

impl Job for Clock {
    fn run(work: &Work<Self>, _: usize) {
        work.0.store(now().as_nanos(), Relaxed);
    }
}

fn clock() -> Result<Arc<Work<Clock>>> {
    Work::new(
        [Workqueue::high_priority(c"softib_test")?],
        Ok(Clock(Atomic::new(0))),
    )
}

/// When the job ran, if it does within about `milliseconds`.
fn ran_within(work: &Work<Clock>, milliseconds: u32) -> Option<Instant> {
    (0..milliseconds).find_map(|_| {
        fsleep(Delta::from_millis(1));
        let time = work.0.xchg(0, Relaxed);
        (time != 0).then_some(Instant::from_nanos(time))
    })
}

#[kunit_tests(softib_os)]
mod suite {
    use super::*;

    #[test]
    fn work_runs_at_its_earliest_deadline() -> Result {
        let (work, soon) = (clock()?, now().plus(Duration::from_millis(5)));
        work.expire_by(soon.plus(Duration::from_millis(3_600_000)));
        work.expire_by(soon);
        work.expire_by(soon.plus(Duration::from_millis(3_600_000)));
        assert!(ran_within(&work, 20_000).is_some_and(|time| time >= soon));
        Ok(())
    }

    #[test]
    fn stopped_work_never_runs() -> Result {
        let work = clock()?;
        work.stop();
        work.queue(0);
        work.expire_by(now());
        assert_eq!(ran_within(&work, 20), None);
        Ok(())
    }

    #[test]
    fn a_call_runs_on_another_task() -> Result {
        let pid = || current!().pid();
        let mut worker = pid();
        Workqueue::normal(c"softib_test")?.call(&mut || worker = pid());
        assert!(worker != pid());
        Ok(())
    }

    #[test]
    fn slots_keep_their_order_and_their_bound() -> Result {
        let (mut producer, mut consumer) = slots::queue::<(u8, usize), 4>(|| Ok((0, 0)))?;
        for round in 0..3 {
            for number in 1..=5 {
                let filled = producer.free_slot().map(|slot| *slot = (round, number));
                producer.push();
                assert_eq!(filled.is_some(), number <= 4);
                assert_eq!(producer.backlog(), number.min(4));
            }
            for number in 1..=4 {
                assert!(consumer.front().copied() == Some((round, number)));
                consumer.pop();
                assert_eq!(consumer.was_full(), number == 1);
            }
            assert!(consumer.front().is_none());
            consumer.pop();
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
