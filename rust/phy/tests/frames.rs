// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Frames through a trained link.

mod common;

use common::{reference, *};
use rand::Rng;
use softib_phy::*;
use softib_simd::Vector;

#[test]
fn every_mode_carries_frames_intact() {
    for (seed, mode) in (0..).zip(Mode::all()) {
        let mut cable = Cable::trained(mode);
        let frames = random_frames(&mut rng(seed), 120);
        assert!(cable.send(&frames) == frames, "{mode}");
        let counters = cable.ports[1].counters();
        let clean = Counters {
            bits: counters.bits,
            blocks: counters.blocks,
            ..Counters::default()
        };
        assert_eq!(*counters, clean, "{mode}");
    }
}

#[test]
fn a_burst_of_one_frame_delivers_it_whatever_the_skew() {
    let mut rng = rng(1);
    for mode in codings() {
        let mut cable = Cable::new([Enabled::up_to(mode); 2]);
        cable.impair(Impairments {
            skew: std::array::from_fn(|_| rng.random_range(0..=MAX_SKEW)),
            ..Impairments::NONE
        });
        cable.settle();
        for length in (1..700).chain(2700..2900) {
            let frame = [random_bytes(&mut rng, length)];
            assert_eq!(cable.send(&frame), frame, "{mode}");
        }
        let frames = random_frames(&mut rng, 100);
        assert!(cable.send(&frames) == frames, "{mode}");
    }
}

#[test]
fn every_vector_level_gives_the_same_bits_frames_and_counts() {
    for mode in codings() {
        let frames = random_frames(&mut rng(2), 150);
        let outcome = |vector| {
            let mut cable = Cable::trained(mode);
            cable.vector = vector;
            cable.impair(noise("1e-4", 3));
            let burst = cable.burst(&mut &frames[..]);
            (burst, cable.send(&frames), *cable.ports[1].counters())
        };
        let scalar = outcome(Vector::SCALAR);
        for vector in Vector::available().skip(1) {
            assert!(outcome(vector) == scalar, "{mode}, {vector:?}");
        }
    }
}

#[test]
fn small_frames_share_a_fec_block() {
    let mut cable = Cable::trained(Mode::DEFAULT);
    let one = cable.burst(&mut &[vec![1; 30]][..]);
    let fifteen = cable.burst(&mut &vec![vec![1; 30]; 15][..]);
    assert_eq!([one.len(), fifteen.len()], [8 + 4 * 2112 / 8; 2]);
}

#[test]
fn frames_of_no_bytes_or_too_many_are_refused() {
    for mode in codings() {
        let mut cable = Cable::trained(mode);
        let slot = &mut cable.slot[..MIN_SLOT_BYTES];
        let mut burst = cable.ports[0]
            .transmit(cable.vector.into(), &mut cable.scratch, slot)
            .unwrap();
        assert!(burst.fits(MAX_FRAME_BYTES) && !burst.fits(usize::MAX));
        assert!(!burst.push(&[]) && !burst.push(&[0; MAX_FRAME_BYTES + 1]));
        assert!(burst.is_empty());
        assert_eq!(burst.finish(), 0);
    }
}

#[test]
fn a_lost_burst_does_not_harm_the_next() {
    for mode in codings() {
        let (mut cable, mut rng) = (Cable::trained(mode), rng(4));
        for _ in 0..40 {
            let frames = random_frames(&mut rng, 3);
            cable.burst(&mut &frames[..]);
            assert!(cable.send(&frames) == frames, "{mode}");
        }
    }
}

#[test]
fn an_uncorrectable_block_does_not_harm_the_next_burst() {
    for mode in codings().filter(|it| it.fec() != Fec::None) {
        let (mut cable, frames) = (Cable::trained(mode), [vec![9; 100]]);
        let mut burst = cable.burst(&mut &frames[..]);
        rng(9).fill(&mut burst[8..]);
        assert!(cable.receive(1, &burst).is_empty());
        assert!(cable.ports[1].counters().total().uncorrectable_blocks > 0);
        assert_eq!(cable.send(&frames), frames, "{mode}");
    }
}

#[test]
fn the_reference_decodes_a_lane_from_any_bit() {
    for fec in [Fec::None, Fec::Fire] {
        let mut cable = Cable::trained(mode(Speed::Fdr, Width::X1, fec));
        let frames = random_frames(&mut rng(5), 20);
        let mut bits = lane_bits(&cable.burst(&mut &[vec![7; 100]][..]), 0).split_off(1001);
        for some in frames.chunks(3) {
            bits.extend(lane_bits(&cable.burst(&mut &some[..]), 0));
        }
        // Without FEC the reference's windows of 32 blocks need not end where the capture does.
        bits.extend(lane_bits(&cable.burst(&mut &[vec![7; 400]][..]), 0));
        assert!(reference::decode_lane(&bits).starts_with(&frames), "{fec}");
    }
}

#[test]
fn bytes_are_dealt_to_the_lanes_in_turn() {
    for mode in codings().filter(|it| it.speed() == Speed::Fdr && it.fec() <= Fec::Fire) {
        let frames = random_frames(&mut rng(6), 6);
        let burst = Cable::trained(mode).burst(&mut &frames[..]);
        let blocks = |lane| reference::lane_blocks(&lane_bits(&burst, lane))[1..].to_vec();
        let lanes: Vec<_> = (0..mode.width().lanes()).map(blocks).collect();
        assert!(reference::frames(&lanes) == frames, "{mode}");
    }
}

#[test]
fn reed_solomon_symbols_are_dealt_to_the_lanes_in_turn() {
    for mode in codings().filter(|it| it.fec() >= Fec::Rs528) {
        let symbols: usize = if mode.fec() == Fec::Rs528 { 528 } else { 271 };
        let burst = Cable::trained(mode).burst(&mut &[random_bytes(&mut rng(7), 2000)][..]);
        let width = mode.width().lanes();
        let lanes: Vec<_> = (0..width).map(|lane| lane_bits(&burst, lane)).collect();
        let symbol = |i: usize| reference::number(&lanes[i % width][i / width * 10..][..10]) as u16;
        let padded = symbols.next_multiple_of(width);
        for start in [0, padded, 2 * padded] {
            let word: Vec<_> = (start..start + padded).map(symbol).collect();
            assert!(reference::is_rs_codeword(&word[..symbols]), "{mode}");
            assert!(word[symbols..].iter().all(|&it| it == 0) && word[..9] != [0; 9]);
        }
    }
}

#[test]
fn rubbish_is_survived() {
    let mut rng = rng(8);
    for mode in codings() {
        let mut cable = Cable::trained(mode);
        let frames = random_frames(&mut rng, 4);
        for round in 0..60 {
            cable.ports[0].recover(cable.now);
            let training = cable.training_burst(0).unwrap();
            cable.run(100);
            let mut burst = match round % 4 {
                0 => training,
                _ => cable.burst(&mut &frames[..]),
            };
            match rng.random_range(0..5) {
                0 => burst.truncate(rng.random_range(0..burst.len())),
                1 => burst[rng.random_range(0..8)] = rng.random(),
                2 => rng.fill(&mut burst[8..]),
                3 => burst[8..].fill(0),
                _ => (0..50).for_each(|_| {
                    let at = rng.random_range(8..burst.len());
                    burst[at] = rng.random();
                }),
            }
            for frame in cable.receive(1, &burst) {
                assert!((1..=MAX_FRAME_BYTES).contains(&frame.len()));
            }
            let mut channel = Channel::new();
            let skew = [MAX_SKEW; MAX_LANES];
            channel
                .set(Impairments {
                    skew,
                    ..noise("0.01", 1)
                })
                .unwrap();
            assert!(channel.apply(&mut burst) <= burst.len());
        }
        cable.run(2000);
        assert!(cable.send(&frames) == frames, "{mode}");
    }
}
