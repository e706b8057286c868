// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Batching doorbells.

use softib_sched::{
    Batch,
    Doorbell::{self, *},
    Window,
};
use softib_time::{Duration, Instant};
use std::num::NonZeroU64;

fn post(batch: &mut Batch, waits: u64, window: u64) -> Doorbell {
    batch.note_post(waits);
    batch.doorbell(NonZeroU64::new(window))
}

#[test]
fn a_stream_rings_once_for_half_its_queue() {
    let mut batch = Batch::new(16);
    assert_eq!(
        [0; 3].map(|window| post(&mut batch, 0, window)),
        [Ring, Ring, RingForWindow]
    );
    for _ in 0..3 {
        assert_eq!([1; 7].map(|window| post(&mut batch, 0, window)), [Defer; 7]);
        assert_eq!(post(&mut batch, 0, 1), RingForWindow);
    }
}

#[test]
fn a_client_that_waits_between_posts_is_never_delayed() {
    let mut batch = Batch::new(16);
    for waits in 0..100 {
        assert_eq!(
            [1; 2].map(|window| post(&mut batch, waits, window)),
            [Ring; 2]
        );
    }
}

#[test]
fn a_client_that_waits_unseen_pays_for_one_window_in_hundreds_of_posts() {
    let (mut batch, mut window, mut windows, mut delayed) = (Batch::new(16), 0, 0, 0);
    for _ in 0..2600 {
        match post(&mut batch, 0, window) {
            Ring => {}
            RingForWindow => (windows, window) = (windows + 1, windows + 1),
            // It posts nothing more until the window has closed.
            Defer => (window, delayed) = (0, delayed + 1),
        }
    }
    assert_eq!(delayed, 11);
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
