// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What independent bit errors should do to FEC blocks and packets.

use softib_phy::{Fec, Mode};

use super::traffic::PAYLOAD_BYTES;

/// A UC write of one packet: LRH, BTH, RETH, payload, ICRC and VCRC.
const PACKET_BYTES: f64 = (8 + 12 + 16 + PAYLOAD_BYTES + 4 + 2) as f64;
const FIRE_BITS: u32 = 2112;
const FIRE_BURST_BITS: u32 = 11;
const RS_SYMBOL_BITS: f64 = 10.0;
const RS_CORRECTS: u32 = 7;

/// The chance that at least one of `trials` fails.
fn any(chance: f64, trials: f64) -> f64 {
    -(trials * (-chance).ln_1p()).exp_m1()
}

/// The chance that more than `most` of `trials` fail.
fn more_than(most: u32, chance: f64, trials: u32) -> f64 {
    let mut ln_ways = 0.0;
    let term = |k: u32| {
        ln_ways += (f64::from(trials - k + 1) / f64::from(k)).ln();
        (ln_ways + f64::from(k) * chance.ln() + f64::from(trials - k) * (-chance).ln_1p()).exp()
    };
    let terms: Vec<_> = (1..=trials).map(term).collect();
    terms[most as usize..].iter().sum()
}

/// The chance that a block has more errors than `fec` corrects.
pub(super) fn block_failure(fec: Fec, ber: f64) -> Option<f64> {
    match fec {
        Fec::None => None,
        Fec::Fire => {
            // Errors are still corrected if the first and the last are close enough.
            let spanning = |bits: u32| {
                let outside = FIRE_BITS - bits;
                f64::from(outside + 1) * ber * ber * (1.0 - any(ber, f64::from(outside)))
            };
            Some(more_than(1, ber, FIRE_BITS) - (2..=FIRE_BURST_BITS).map(spanning).sum::<f64>())
        }
        Fec::Rs528 => Some(more_than(RS_CORRECTS, any(ber, RS_SYMBOL_BITS), 528)),
        Fec::Rs271 => Some(more_than(RS_CORRECTS, any(ber, RS_SYMBOL_BITS), 271)),
    }
}

/// The chance that a packet touches a bad bit or, with FEC, a failed block.
pub(super) fn packet_loss(mode: Mode, ber: f64) -> f64 {
    let failure = block_failure(mode.fec(), ber).unwrap_or(ber).min(1.0);
    // A packet starts in mid-block, so it touches one more than it fills, on each lane for Fire.
    let touched = match mode.fec() {
        Fec::None if mode.speed().is_extended() => PACKET_BYTES * 66.0 / 8.0,
        Fec::None => PACKET_BYTES * 10.0,
        Fec::Fire => PACKET_BYTES / 256.0 + mode.width().lanes() as f64,
        Fec::Rs528 => PACKET_BYTES / 640.0 + 1.0,
        Fec::Rs271 => PACKET_BYTES / 320.0 + 1.0,
    };
    any(failure, touched)
}

#[test]
fn agrees_with_the_leading_terms_at_a_low_rate() {
    let close = |got: f64, want: f64| assert!((got / want - 1.0).abs() < 1e-3, "{got} for {want}");
    // Two errors at least 11 bits apart; any eight symbols.
    close(
        block_failure(Fec::Fire, 1e-8).unwrap(),
        2101.0 * 2102.0 / 2.0 * 1e-16,
    );
    let ways: f64 = (0..8)
        .map(|i| f64::from(528 - i) / f64::from(i + 1))
        .product();
    close(block_failure(Fec::Rs528, 1e-8).unwrap(), ways * 1e-56);
    for mode in Mode::all() {
        assert_eq!(packet_loss(mode, 0.0), 0.0);
        close(packet_loss(mode, 0.5), 1.0);
    }
}
