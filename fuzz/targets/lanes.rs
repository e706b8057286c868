// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Lane bits, into a trained port in any mode.
//!
//! The scalar and the vector decoders must agree, and the link must come back by itself.

#![no_main]

#[path = "../../rust/phy/tests/common/mod.rs"]
mod common;

use arbitrary::Arbitrary;
use common::{codings, random_bytes, rng, Cable, SLOT_BYTES};
use softib_fuzz::{pick, Edit};
use softib_phy::{Counters, Impairments, Lanes, Mode, MAX_FRAME_BYTES, MAX_LANES, MAX_SKEW};
use softib_simd::Vector;

#[derive(Arbitrary, Debug)]
enum Step {
    /// A burst of frames of these lengths.
    Frames(Vec<u16>, Vec<Edit>),
    /// The training burst that this side owes, if any.
    Training(bool, Vec<Edit>),
    Retrain(bool),
    Raw(Vec<u8>),
    Impair {
        skew: [u16; MAX_LANES],
        dead: u16,
    },
    Wait(u8),
}

/// Returns the frames that port 1 delivers.
fn take(cable: &mut Cable, step: &Step) -> Vec<Vec<u8>> {
    let (to, burst, edits) = match *step {
        Step::Frames(ref lengths, ref edits) if cable.is_up() && !lengths.is_empty() => {
            let frame = |&len| random_bytes(&mut rng(0), usize::from(len) % MAX_FRAME_BYTES + 1);
            let frames = Vec::from_iter(lengths.iter().take(8).map(frame));
            (1, Some(cable.burst(&mut &frames[..])), &edits[..])
        }
        Step::Training(from, ref edits) => {
            let burst = cable.training_burst(from.into());
            (usize::from(!from), burst, &edits[..])
        }
        Step::Raw(ref bytes) => (1, Some(bytes.clone()), &[][..]),
        _ => {
            disturb(cable, step);
            return Vec::new();
        }
    };
    burst.map_or(Vec::new(), |mut burst| {
        Edit::apply(edits, &mut burst, SLOT_BYTES);
        cable.receive(to, &burst)
    })
}

fn disturb(cable: &mut Cable, step: &Step) {
    match *step {
        Step::Retrain(side) => cable.ports[usize::from(side)].reset(cable.now),
        Step::Impair { skew, dead } => cable.impair(Impairments {
            skew: skew.map(|bits| bits % (MAX_SKEW + 1)),
            dead: Lanes::from_bits(dead),
            ..Impairments::NONE
        }),
        Step::Wait(milliseconds) => cable.run(u64::from(milliseconds % 32)),
        _ => {}
    }
}

fn run(mode: Mode, vector: Vector<'static>, steps: &[Step]) -> (Vec<Vec<u8>>, Counters) {
    let mut cable = Cable::trained(mode);
    cable.vector = vector;
    let frames = Vec::from_iter(steps.iter().take(16).flat_map(|it| take(&mut cable, it)));
    assert!(frames.iter().all(|frame| frame.len() <= MAX_FRAME_BYTES));

    if steps.iter().any(|it| matches!(it, Step::Impair { .. })) {
        // As the link layer does. Bursts shorter than the old skew would not show that it changed.
        cable.impair(Impairments::NONE);
        cable.ports[0].recover(cable.now);
    }
    let probe = [vec![7; 100]];
    let heals = (0..50).any(|_| {
        cable.run(100);
        cable.is_up() && cable.send(&probe) == probe
    });
    assert!(heals, "stuck in {:?} {:?}", cable.states(), cable.modes());
    (frames, *cable.ports[1].counters())
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Step>)| {
    let mode = *pick(&Vec::from_iter(codings()), input.0);
    let [scalar, vector] = [Vector::SCALAR, Vector::detect()].map(|it| run(mode, it, &input.1));
    assert_eq!(scalar, vector);
});
