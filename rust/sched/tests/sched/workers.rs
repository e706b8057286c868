// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The workers' priority.

use softib_sched::{Pool, Workers};
use softib_time::{Duration, Instant};

/// The share of `runs` back-to-back runs that get high priority.
fn high_priority_share(length: Duration, pause: Duration) -> f64 {
    let (workers, mut now, runs) = (Workers::default(), Instant::default(), 10_000);
    let is_high = |_: &u32| {
        let (start, pool) = (now, workers.pool(now, false));
        now = now.plus(length);
        if pool == Pool::HighPriority {
            workers.charge(start, now);
        }
        now = now.plus(pause);
        pool == Pool::HighPriority
    };
    (0..runs).filter(is_high).count() as f64 / f64::from(runs)
}

#[test]
fn only_rare_and_short_runs_keep_their_priority() {
    let [short, long] = [20, 10_000].map(Duration::from_micros);
    assert_eq!(high_priority_share(short, long), 1.0);
    assert!((0.45..0.5).contains(&high_priority_share(long, Duration::ZERO)));
    assert!((0.03..0.05).contains(&high_priority_share(short, short)));
}

#[test]
fn no_worker_is_left_behind_a_real_time_task() {
    assert_eq!(
        Workers::default().pool(Instant::default(), true),
        Pool::Normal
    );
}

#[test]
fn a_crowded_machine_is_left_alone_for_a_while() {
    let (workers, now) = (Workers::default(), Instant::from_nanos(1));
    assert!(workers.may_have_idle_cpu(now));
    workers.note_no_idle_cpu(now);
    let later = [500, 1100].map(|micros| now.plus(Duration::from_micros(micros)));
    assert_eq!(
        later.map(|time| workers.may_have_idle_cpu(time)),
        [false, true]
    );
}
