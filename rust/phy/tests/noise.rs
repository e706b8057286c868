// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The channel, and what FEC makes of its errors.

mod common;

use common::*;
use softib_phy::*;

/// Passes `rows` words of zeros on each of four lanes, and returns the lanes.
fn errors(channel: &mut Channel, rows: usize) -> Vec<Vec<bool>> {
    let mut slot = (0xf | ((rows as u64) << 32)).to_le_bytes().to_vec();
    slot.resize(8 + 32 * rows, 0);
    assert_eq!(channel.apply(&mut slot), slot.len());
    (0..4).map(|lane| lane_bits(&slot, lane)).collect()
}

fn channel(impairments: Impairments) -> Channel {
    let mut channel = Channel::new();
    channel.set(impairments).unwrap();
    channel
}

/// Asserts that a count is within four standard deviations of its binomial mean.
#[track_caller]
fn assert_binomial(count: u64, trials: u64, chance: f64) {
    let mean = trials as f64 * chance;
    let margin = 4.0 * (mean * (1.0 - chance)).sqrt();
    assert!(margin < mean / 4.0, "too few trials to tell");
    assert!(
        (count as f64 - mean).abs() < margin,
        "{count}, not {mean:.0} ± {margin:.0}"
    );
}

#[test]
fn flips_the_set_share_of_bits_and_counts_them() {
    for (ber, burst) in [
        ("1e-4", 1),
        ("0.01", 1),
        ("0.3", 1),
        ("1e-3", 2),
        ("1e-3", 11),
    ] {
        let mut channel = channel(Impairments {
            burst,
            ..noise(ber, 1)
        });
        let lanes = errors(&mut channel, if ber == "0.3" { 1000 } else { 40_000 });
        let flipped = lanes.iter().flatten().filter(|&&bit| bit).count() as u64;
        assert_eq!(channel.bits_carried(), 4 * lanes[0].len() as u64);
        // Errors that overlap cancel, which only bursts can do.
        assert!(channel.bits_flipped() - flipped <= (u64::from(burst) - 1) * 10);
        let per_error = if burst == 1 {
            1.0
        } else {
            f64::from(burst + 2) / 2.0
        };
        let starts = (flipped as f64 / per_error) as u64;
        assert_binomial(
            starts,
            channel.bits_carried(),
            ber.parse::<f64>().unwrap() / per_error,
        );
    }
}

#[test]
fn errors_follow_from_the_seed_however_the_bits_are_cut() {
    let impairments = Impairments {
        burst: 40,
        ..noise("0.02", 5)
    };
    let whole = errors(&mut channel(impairments), 600);
    let mut cut = channel(impairments);
    let parts: Vec<_> = (0..200).map(|_| errors(&mut cut, 3)).collect();
    for (lane, whole) in whole.iter().enumerate() {
        assert!(parts.iter().flat_map(|part| &part[lane]).eq(whole));
    }
    assert!(whole[0] != whole[1]);
    assert!(
        errors(
            &mut channel(Impairments {
                seed: 6,
                ..impairments
            }),
            600
        ) != whole
    );
}

#[test]
fn bursts_have_the_set_length_and_keep_to_their_lane() {
    for burst in [2, 11, MAX_ERROR_BURST] {
        let noisy = Lanes::only(2).unwrap();
        let mut channel = channel(Impairments {
            burst,
            noisy,
            ..noise("1e-4", 2)
        });
        let lanes = errors(&mut channel, 40_000);
        assert!([0, 1, 3].iter().all(|&lane| !lanes[lane].contains(&true)));
        let flips: Vec<_> = (0..lanes[2].len()).filter(|&i| lanes[2][i]).collect();
        let bursts = flips.chunk_by(|a, b| b - a < burst.into());
        let spans: Vec<_> = bursts.map(|it| it[it.len() - 1] - it[0] + 1).collect();
        // Now and then two bursts touch.
        let exact = spans.iter().filter(|&&span| span == burst.into()).count();
        assert!(exact >= 4 && exact + 1 >= spans.len(), "{spans:?}");
    }
}

#[test]
fn bad_impairments_change_nothing() {
    let good = noise("1e-6", 1);
    let mut channel = channel(good);
    let skew = [MAX_SKEW + 1; MAX_LANES];
    assert_eq!(
        channel.set(Impairments { burst: 0, ..good }),
        Err(Error::Burst)
    );
    assert_eq!(
        channel.set(Impairments { burst: 65, ..good }),
        Err(Error::Burst)
    );
    assert_eq!(channel.set(Impairments { skew, ..good }), Err(Error::Skew));
    assert_eq!(*channel.impairments(), good);
}

/// What port 1 counts, and the bits flipped, over 4 MB of frames.
fn traffic(mode: Mode, impairments: Impairments) -> (Counters, u64) {
    let mut cable = Cable::trained(mode);
    cable.impair(impairments);
    cable.send(&vec![random_bytes(&mut rng(1), 4096); 1000]);
    (*cable.ports[1].counters(), cable.channels[0].bits_flipped())
}

#[test]
fn uncorrectable_blocks_are_as_frequent_as_theory_says() {
    // The Fire code corrects a block whose first error is within 11 bits of its last.
    let p: f64 = 2e-4;
    let clean_outside = |first: i32| (1.0 - p).powi(2112 - (2112 - first).min(11));
    let one_burst: f64 = (0..2112).map(|first| p * clean_outside(first)).sum();
    let (counters, _) = traffic(Mode::DEFAULT, noise("2e-4", 1));
    let beyond = 1.0 - (1.0 - p).powi(2112) - one_burst;
    // Most of the rest have two errors. Modulo x^21 + 1 any two look like one burst, whose place in
    // the unshortened code of 21 * 2047 bits may fall inside the block.
    let miscorrected = beyond * 2112.0 / (21.0 * 2047.0);
    assert_binomial(
        counters.total().uncorrectable_blocks,
        counters.blocks,
        beyond - miscorrected,
    );
    assert_binomial(
        counters.total().corrected_blocks,
        counters.blocks,
        one_burst + miscorrected,
    );

    for (fec, n, ber) in [(Fec::Rs528, 528, "6.5e-4"), (Fec::Rs271, 271, "1.2e-3")] {
        let wrong = 1.0 - (1.0 - ber.parse::<f64>().unwrap()).powi(10);
        let choose = |k| {
            (0..k)
                .map(|i| f64::from(n - i) / f64::from(i + 1))
                .product::<f64>()
        };
        let exactly = |k| choose(k) * wrong.powi(k) * (1.0 - wrong).powi(n - k);
        let (mut failed, mut blocks) = (0, 0);
        // Short runs, since three failures in a row end one.
        for seed in 0..500 {
            let mut cable = Cable::trained(mode(Speed::Edr, Width::X4, fec));
            cable.impair(noise(ber, seed));
            cable.send(&vec![vec![0; 4096]; 6]);
            failed += cable.ports[1].counters().total().uncorrectable_blocks;
            blocks += cable.ports[1].counters().blocks;
        }
        assert_binomial(failed, blocks, 1.0 - (0..=7).map(exactly).sum::<f64>());
    }
}

#[test]
fn without_fec_errors_are_counted_as_theory_says() {
    let (counters, _) = traffic(mode(Speed::Fdr, Width::X4, Fec::None), noise("1e-3", 1));
    assert_binomial(counters.sync_header_errors, counters.bits / 66, 2e-3);
    assert_eq!(counters.total().errors, counters.sync_header_errors);
    assert!(counters.unknown_blocks > 0 && counters.bad_frames > 0);

    // In 8b/10b a flipped bit shows at once or as a later disparity error, and sometimes as both.
    let (counters, flipped) = traffic(mode(Speed::Qdr, Width::X4, Fec::None), noise("1e-5", 1));
    assert!((flipped * 9 / 10..flipped * 2).contains(&counters.symbol_errors));
    assert!(counters.bad_frames > 0);
}

#[test]
fn fec_repairs_sparse_bursts_and_counts_them_on_their_lane() {
    for mode in codings().filter(|it| it.fec() != Fec::None && it.width() == Width::X4) {
        let mut cable = Cable::trained(mode);
        let noisy = Lanes::only(3).unwrap();
        cable.impair(Impairments {
            burst: 11,
            noisy,
            ..noise("2e-5", 1)
        });
        let frames = vec![random_bytes(&mut rng(1), 4096); 1000];
        assert!(cable.send(&frames) == frames, "{mode}");
        let counters = cable.ports[1].counters();
        let repairs = counters.lanes.map(|lane| match mode.fec() {
            Fec::Fire => lane.corrected_blocks,
            _ => lane.corrected_symbols,
        });
        assert!(repairs[3] > 10 && repairs.iter().sum::<u64>() == repairs[3]);
        // Errors in padding are not corrected.
        let flipped = cable.channels[0].bits_flipped();
        assert!((flipped * 9 / 10..=flipped).contains(&counters.corrected_bits));
    }
}
