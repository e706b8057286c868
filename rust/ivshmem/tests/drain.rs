// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Drains across a row of three machines, each with one node.

#[allow(dead_code)]
mod machine;

use machine::*;
use softib_sched::{Backlog, Drain, NextPass};
use softib_time::Instant;

const MILLISECOND: u64 = 1_000_000;
const START: u64 = 1000 * MILLISECOND;

struct Member<'a> {
    ends: Vec<Machine<'a>>,
    drain: Drain,
    /// What its node holds, whatever turns it gets.
    backlog: Backlog,
    next_pass: NextPass,
    is_paused: bool,
}

impl<'a> Member<'a> {
    fn new(ends: Vec<Machine<'a>>) -> Self {
        Self {
            ends,
            drain: Drain::default(),
            backlog: Backlog::default(),
            next_pass: NextPass::OnDemand,
            is_paused: false,
        }
    }

    fn run(&mut self, now: Instant) {
        self.ends.iter_mut().for_each(|it| it.work(now.as_nanos()));
        self.backlog.awaits_drain &= self.drain.drained() <= Instant::from_nanos(START);
        let is_asked = self.ends.iter().any(|it| it.end.is_asked_to_drain());
        if self.next_pass == NextPass::OnDemand && !is_asked && !self.backlog.awaits_drain {
            return;
        }
        let (notice, mut backlog) = (self.drain.begin_pass(now), self.backlog);
        for Machine { end, memory, .. } in &mut self.ends {
            end.exchange(*memory, &notice)
                .unwrap()
                .merge_into(&mut backlog.remote);
        }
        self.drain.note(&backlog);
        self.next_pass = self.drain.end_pass(now);
    }
}

/// The milliseconds for which a timer of the first machine waits, while `hinder` has its way with
/// the row in each. Checks that all then come to rest.
fn wait(hinder: impl Fn(u64, &mut [Member<'_>; 3])) -> u64 {
    let cables = [words(), words()];
    let [(a, b), (c, d)] = cables.each_ref().map(|it| joined(it));
    let mut row = [vec![a], vec![b, c], vec![d]].map(Member::new);
    row[0].backlog.awaits_drain = true;
    let mut waited = 0;
    for time in 1..20_000 {
        hinder(time, &mut row);
        for member in row.iter_mut().filter(|it| !it.is_paused) {
            member.run(Instant::from_nanos(START + time * MILLISECOND));
        }
        waited += u64::from(row[0].backlog.awaits_drain);
    }
    assert!(row.iter().all(|it| it.next_pass == NextPass::OnDemand));
    waited
}

#[test]
fn idle_machines_drain_at_once() {
    assert!(wait(|_, _| {}) < 50);
}

#[test]
fn a_packet_that_waits_in_any_machine_holds_the_timer() {
    for holder in 0..3 {
        let waited = wait(|time, row| {
            let backlog = &mut row[holder].backlog;
            (backlog.sent, backlog.queued) =
                (time, (time < 3000).then_some(Instant::from_nanos(START)));
        });
        assert!((3000..3100).contains(&waited), "{holder}: {waited}");
    }
}

#[test]
fn a_machine_that_never_answers_holds_it_for_five_seconds() {
    for silent in 1..3 {
        let waited = wait(|_, row| row[silent].is_paused = true);
        assert!((5000..5100).contains(&waited), "{silent}: {waited}");
    }
}
