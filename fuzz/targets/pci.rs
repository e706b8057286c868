// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Any word of the memory that two machines share, changed at any time.
//!
//! No turn and no exchange of interrupts is endless, and afterwards the cable works both ways.

#![no_main]

#[path = "../../rust/ivshmem/tests/machine/mod.rs"]
mod machine;

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use arbitrary::Arbitrary;
use machine::*;
use softib_fuzz::pick;
use softib_ivshmem::{Side, PATIENCE_NS};
use softib_link::BURST_BYTES;

/// The words from one burst's length to the next.
const SLOT_WORDS: usize = 8 + BURST_BYTES / 8;

#[derive(Arbitrary, Debug)]
enum Step {
    /// Changes a word: to the value if `store`, and otherwise by its low byte.
    Scribble {
        place: Place,
        store: bool,
        value: u64,
    },
    Send(u16),
    /// Polls and receives, but does not sleep.
    StartTurn,
    Work,
    Settle,
    Set(u8),
    Reboot,
    Wait(u32),
}

#[derive(Arbitrary, Debug)]
enum Place {
    Control(u8),
    Text(u8),
    Length(u8),
}

impl Place {
    fn of<'a>(&self, words: &'a [AtomicU64], side: Side) -> &'a AtomicU64 {
        let index = match *self {
            Self::Control(index) => *pick(&[0, 1, REVISION, PRODUCED, CONSUMED, 24], index),
            Self::Text(index) => TEXT + usize::from(index % 64),
            Self::Length(slot) => FIRST_LENGTH + usize::from(slot % 8) * SLOT_WORDS,
        };
        word(words, side, index)
    }
}

libfuzzer_sys::fuzz_target!(|steps: Vec<(bool, Step)>| {
    let words = words();
    let ((mut a, mut b), mut now) = (joined(&words), 0);
    for (life, (first, step)) in (1..).zip(steps) {
        let (side, machine) = if first {
            (Side::A, &mut a)
        } else {
            (Side::B, &mut b)
        };
        match step {
            Step::Scribble {
                place,
                store: true,
                value,
            } => place.of(&words, side).store(value, SeqCst),
            Step::Scribble { place, value, .. } => {
                _ = place.of(&words, side).fetch_add(value as i8 as u64, SeqCst)
            }
            Step::Send(len) => _ = machine.send(now, 0, len.into()),
            Step::StartTurn => machine.start_turn(now),
            Step::Work => machine.work(now),
            Step::Settle => settle(&mut a, &mut b, now),
            Step::Set(burst) => machine.set(&format!("burst={}", burst % 64 + 1)),
            Step::Reboot => {
                machine.end.detach(machine.memory);
                *machine = Machine::new(&words, side, life << 32);
            }
            Step::Wait(time) => now += 2 * u64::from(time),
        }
    }
    // Rubbish can swallow an interrupt, which the deadline makes up for.
    for now in [now, now + PATIENCE_NS] {
        a.work(now);
        b.work(now);
        settle(&mut a, &mut b, now);
    }
    now += PATIENCE_NS;
    assert!(a.send(now, 1, 8) && b.send(now, 2, 8));
    settle(&mut a, &mut b, now);
    assert_eq!(
        [&a, &b].map(|it| it.received.last()),
        [Some(&(2, 8)), Some(&(1, 8))]
    );
    assert!(a
        .received
        .iter()
        .chain(&b.received)
        .all(|it| it.1 <= BURST_BYTES));
});
