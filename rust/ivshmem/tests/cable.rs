// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Two ends on one memory, each of which runs only when it is interrupted or has a deadline.

mod machine;

use std::{
    sync::{atomic::Ordering::SeqCst, mpsc},
    thread,
    time::Duration,
};

use machine::*;
use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_ivshmem::*;
use softib_link::{Settings, BURST_BYTES};

#[test]
fn only_softibs_header_of_this_version_is_accepted() {
    let words = words();
    assert_eq!(Header::read(&words), Ok(Header { cable: 7 }));
    assert_eq!(Header::read(&words[..512]), Err(HeaderError::Size(4096)));
    words[1].store(VERSION + 1, SeqCst);
    assert_eq!(Header::read(&words), Err(HeaderError::Version(VERSION + 1)));
    words[0].store(0, SeqCst);
    assert_eq!(Header::read(&words), Err(HeaderError::Foreign));
    assert_eq!(Header::read(&[]), Err(HeaderError::Foreign));
}

#[test]
fn a_full_ring_takes_one_interrupt_and_then_the_cable_is_silent() {
    let words = words();
    let (mut a, mut b) = joined(&words);
    let mut interrupts = 0;
    for number in 0..SLOTS {
        assert!(a.send(0, number, BURST_BYTES - number as usize));
        interrupts += u32::from(a.rings());
    }
    assert_eq!(interrupts, 1);
    assert!(a.end.is_full() && !a.send(0, 0, 8));
    b.work(0);
    settle(&mut a, &mut b, 0);
    let sent = (0..SLOTS).map(|number| (number, BURST_BYTES - number as usize));
    assert_eq!(b.received, Vec::from_iter(sent));
    assert!(a.end.can_send());
    assert_eq!((a.end.deadline(), b.end.deadline()), (None, None));
}

#[test]
fn a_peer_that_reboots_is_lost_and_then_joined() {
    let words = words();
    let (mut a, mut b) = joined(&words);
    assert!(b.send(0, 1, 8) && a.send(0, 2, 8));
    b = Machine::new(&words, Side::B, 300);
    settle(&mut a, &mut b, 0);
    assert_eq!(a.events, [Event::Lost, Event::Joined]);
    assert!(a.received.is_empty() && b.received.is_empty());
}

#[test]
fn a_peer_that_detaches_is_lost_at_once() {
    let words = words();
    let (mut a, mut b) = joined(&words);
    b.end.detach(b.memory);
    assert!(b.rings());
    a.work(0);
    assert_eq!(a.events, [Event::Lost]);
    assert!(!a.end.can_send() && !a.end.is_full() && a.end.deadline().is_none());
}

#[test]
fn a_peer_that_stops_reading_is_lost_until_it_resumes() {
    let words = words();
    let (mut a, mut b) = joined(&words);
    assert!(a.send(5, 1, 8));
    assert_eq!(a.end.deadline(), Some(PATIENCE_NS + 5));
    a.work(PATIENCE_NS + 4);
    assert!(a.events.is_empty());
    a.work(PATIENCE_NS + 5);
    assert_eq!(a.events, [Event::Lost]);
    settle(&mut a, &mut b, PATIENCE_NS + 5);
    assert_eq!(b.events, [Event::Lost, Event::Joined]);
}

#[test]
fn impossible_words_part_the_ends_and_they_join_again() {
    let cases: [&[(usize, u64)]; 7] = [
        &[(PRODUCED, SLOTS + 1)],
        &[(PRODUCED, u64::MAX)],
        &[(CONSUMED, 1)],
        &[(PRODUCED, 1), (FIRST_LENGTH, 0)],
        &[(PRODUCED, 1), (FIRST_LENGTH, BURST_BYTES as u64 + 1)],
        &[(REVISION, 1), (TEXT, u64::MAX)],
        &[(REVISION, 1), (TEXT, u64::from_le_bytes(*b"width=5 "))],
    ];
    for case in cases {
        let words = words();
        let (mut a, mut b) = joined(&words);
        for &(index, value) in case {
            word(&words, Side::B, index).store(value, SeqCst);
        }
        a.work(0);
        settle(&mut a, &mut b, 0);
        assert_eq!(a.events, [Event::Rubbish, Event::Joined], "{case:?}");
        assert!(a.received.is_empty());
    }
}

#[test]
fn the_latest_settings_reach_both_ends_and_outlive_either() {
    let longest = "speed=edr width=12 fec=rs528 coding=off ber=1.23456789e-7 burst=64 \
        seed=18446744073709551615 lane=1,2,3,4,5,6,7,8,9,10,11 dead=1,2,3,4,5,6,7,8,9,10,11 \
        skew=1023,1023,1023,1023,1023,1023,1023,1023,1023,1023,1023,1023 plugged=off";
    let words = words();
    let (mut a, mut b) = joined(&words);
    a.set("burst=2");
    b.set(longest);
    settle(&mut a, &mut b, 0);
    let want: Settings = longest.parse().unwrap();
    assert_eq!((a.end.settings(), b.end.settings()), (&want, &want));
    assert_eq!(a.events, [Event::Joined]);
    b = Machine::new(&words, Side::B, 300);
    settle(&mut a, &mut b, 0);
    assert_eq!(b.end.settings(), &want);
}

#[test]
fn the_cable_works_again_after_any_rubbish() {
    let words = words();
    for seed in 0..2000 {
        let mut random = SmallRng::seed_from_u64(seed);
        let (mut a, mut b) = joined(&words);
        for _ in 0..30 {
            let side = Side::new(random.random_range(0..2)).unwrap();
            let places = [0, 1, REVISION, PRODUCED, CONSUMED, 24, TEXT, FIRST_LENGTH];
            let value = random.random::<u64>() >> random.random_range(0..64);
            word(&words, side, places[random.random_range(0..8)]).store(value, SeqCst);
            let machine = if random.random() { &mut a } else { &mut b };
            machine.work(0);
            machine.send(0, 0, random.random_range(0..=BURST_BYTES));
        }
        // Rubbish can swallow an interrupt, which the deadline makes up for.
        for now in [0, PATIENCE_NS] {
            a.work(now);
            b.work(now);
            settle(&mut a, &mut b, now);
        }
        assert!(a.send(PATIENCE_NS, 77, 8), "seed {seed}");
        settle(&mut a, &mut b, PATIENCE_NS);
        assert_eq!(b.received.last(), Some(&(77, 8)), "seed {seed}");
    }
}

#[test]
fn two_threads_lose_no_burst_and_no_interrupt() {
    const COUNT: u64 = 20_000;
    let words = words();
    let run = |side, doorbell: mpsc::Sender<()>, interrupts: mpsc::Receiver<()>| {
        let mut machine = Machine::new(&words, side, 1);
        let mut sent = 0;
        loop {
            machine.start_turn(0);
            while sent < COUNT && machine.send(0, sent, 64) {
                sent += 1;
            }
            if machine.rings() {
                // The peer may have finished.
                let _ = doorbell.send(());
            }
            if sent == COUNT && machine.received.len() as u64 == COUNT {
                break;
            }
            if machine.end.sleep(machine.memory) {
                interrupts.recv_timeout(Duration::from_secs(120)).unwrap();
            }
        }
        assert!(machine.received.iter().map(|it| it.0).eq(0..COUNT));
        assert_eq!(machine.events, [Event::Joined]);
    };
    let ((to_a, at_a), (to_b, at_b)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(|| run(Side::A, to_b, at_a));
        run(Side::B, to_a, at_b);
    });
}
