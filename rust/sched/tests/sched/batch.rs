// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Batching doorbells.

use softib_sched::{
    Batch,
    Doorbell::{self, *},
    Share, Window,
};
use softib_time::{Duration, Instant};
use std::num::NonZeroU64;

/// A context with send queues of 16 requests.
struct Client {
    batch: Batch,
    queues: Vec<Share>,
    posts: usize,
    late_window: u64,
}

impl Client {
    fn new(queues: usize) -> Self {
        Self {
            batch: Batch::default(),
            queues: Vec::from_iter((0..queues).map(|_| Share::new(16))),
            posts: 0,
            late_window: 0,
        }
    }

    /// Posts to the next queue in turn.
    fn post(&mut self, waits: u64, window: u64) -> Doorbell {
        self.posts += 1;
        let queue = self.posts % self.queues.len();
        self.queues[queue].note_post(waits);
        self.batch.doorbell(
            &mut self.queues[queue],
            NonZeroU64::new(window),
            NonZeroU64::new(self.late_window),
        )
    }
}

#[test]
fn a_stream_rings_once_for_half_a_queue_or_for_many_queues() {
    for (queues, deferred) in [(1, 7), (3, 21), (1000, 63)] {
        let mut client = Client::new(queues);
        assert_eq!(
            [0; 3].map(|window| client.post(0, window)),
            [Ring, Ring, RingForWindow]
        );
        for _ in 0..3 {
            assert!((0..deferred).all(|_| client.post(0, 1) == Defer));
            assert_eq!(client.post(0, 1), RingForWindow);
        }
    }
}

#[test]
fn a_client_that_waits_between_posts_is_never_delayed() {
    let mut client = Client::new(1);
    for waits in 0..100 {
        assert_eq!([1; 2].map(|window| client.post(waits, window)), [Ring; 2]);
    }
}

#[test]
fn a_client_that_waits_unseen_pays_for_one_window_in_hundreds_of_posts() {
    for (queues, polls_later) in [(1, false), (12, false), (12, true)] {
        let (mut client, mut window, mut windows, mut delayed) = (Client::new(queues), 0, 0, 0);
        for round in 0..2600 / queues as u64 {
            let mut is_delayed = false;
            for _ in 0..queues {
                match client.post(if polls_later { round } else { 0 }, window) {
                    RingForWindow if window == 0 => (windows, window) = (windows + 1, windows + 1),
                    doorbell => is_delayed = doorbell == Defer,
                }
            }
            // It posts nothing more until the window has closed.
            if is_delayed {
                (client.late_window, window, delayed) = (window, 0, delayed + 1);
            }
        }
        assert!((9..=11).contains(&delayed), "{delayed}");
    }
}

#[test]
fn the_window_grows_only_while_clients_ring_in_time() {
    let (mut window, now) = (Window::default(), Instant::default());
    let mut length_after = |is_rung: bool| {
        let name = window.open(now);
        assert_eq!(window.open(now.plus(Duration::from_micros(1))), name);
        let length = window.deadline().unwrap().since(now);
        if is_rung {
            window.note_rung();
        }
        window.close(!is_rung);
        assert_eq!(window.deadline(), None);
        length
    };
    let lengths = [true; 30].map(&mut length_after);
    assert_eq!(lengths[..2], [100, 200].map(Duration::from_micros));
    assert_eq!(
        [false; 2].map(length_after),
        [2000, 100].map(Duration::from_micros)
    );
}
