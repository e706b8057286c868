// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Any word of any ring, changed at any time.

#![no_main]

#[path = "../support/adapter.rs"]
mod adapter;

use std::sync::atomic::Ordering::Relaxed;

use adapter::{engine::*, Action, Scene};
use arbitrary::Arbitrary;
use softib_fuzz::pick;
use victim::Victim;

#[derive(Arbitrary, Debug)]
enum Step {
    Client(Action),
    Scribble {
        qp: u8,
        ring: u8,
        word: u8,
        change: Change,
    },
    Doorbell(u8),
}

#[derive(Arbitrary, Debug)]
enum Change {
    Store(u64),
    /// Adds to this byte.
    Add(u8, i8),
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let mut scene = Scene::new();
    for step in steps {
        let Victim {
            fabric, qps, srq, ..
        } = &mut scene.victim;
        match step {
            Step::Client(action) => scene.act(action),
            Step::Scribble {
                qp,
                ring,
                word,
                change,
            } => {
                let qp = pick(qps, qp);
                let [send, recv] = &qp.words;
                let rings = [
                    send,
                    recv,
                    &qp.sent.words,
                    &qp.received.words,
                    &srq.words,
                    &srq.cq.words,
                ];
                let ring = *pick(&rings, ring);
                let word = pick(ring, word);
                match change {
                    Change::Store(value) => word.swap(value, Relaxed),
                    Change::Add(byte, add) => {
                        word.fetch_add((add as u64) << (byte % 8 * 8), Relaxed)
                    }
                };
            }
            Step::Doorbell(qp) => {
                let qp = pick(qps, qp);
                fabric.adapter(qp.side).doorbell(qp.id);
            }
        }
    }
    scene.check();
});
