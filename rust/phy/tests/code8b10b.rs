// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The properties of 8b/10b, over every pair of symbols.

use softib_phy::code8b10b::{Disparity, Symbol};

const DISPARITIES: [Disparity; 2] = [Disparity::Negative, Disparity::Positive];

fn symbols() -> Vec<Symbol> {
    let controls = (0..=255).filter_map(Symbol::control);
    (0..=255).map(Symbol::data).chain(controls).collect()
}

/// The bits in wire order.
fn spell(mut disparity: Disparity, symbols: &[Symbol]) -> String {
    let group = |&symbol| format!("{:010b}", disparity.encode(symbol).reverse_bits() >> 6);
    symbols.iter().map(group).collect()
}

#[test]
fn spells_well_known_symbols() {
    for (symbol, negative, positive) in [
        (Symbol::COM, "0011111010", "1100000101"),
        (Symbol::SDP, "1101101000", "0010010111"),
        (Symbol::SLP, "0011110101", "1100001010"),
        (Symbol::EGP, "1011101000", "0100010111"),
        (Symbol::PAD, "1110101000", "0001010111"),
        (Symbol::data(0x00), "1001110100", "0110001011"),
        (Symbol::data(0x4a), "0101010101", "0101010101"),
        (Symbol::data(0xb5), "1010101010", "1010101010"),
        (Symbol::data(0x67), "1110001100", "0001110011"),
        (Symbol::data(0xf1), "1000110111", "1000110001"),
        (Symbol::data(0xeb), "1101001110", "1101001000"),
        (Symbol::data(0xff), "1010110001", "0101001110"),
    ] {
        assert_eq!(
            DISPARITIES.map(|it| spell(it, &[symbol])),
            [negative, positive]
        );
    }
}

#[test]
fn the_running_disparity_is_always_one() {
    let level = |disparity| {
        if disparity == Disparity::Positive {
            1
        } else {
            -1
        }
    };
    for before in DISPARITIES {
        for symbol in symbols() {
            let mut after = before;
            let ones = after.encode(symbol).count_ones() as i32;
            assert_eq!(level(before) + 2 * ones - 10, level(after));
        }
    }
}

#[test]
fn runs_are_at_most_five_and_commas_only_start_comma_symbols() {
    let commas = [0x3c, 0xbc, 0xfc].map(|byte| Symbol::control(byte).unwrap());
    let symbols = symbols();
    assert_eq!(symbols.len(), 268);
    for disparity in DISPARITIES {
        for pair in symbols
            .iter()
            .flat_map(|&a| symbols.iter().map(move |&b| [a, b]))
        {
            let bits = spell(disparity, &pair);
            assert!(
                !bits.contains("000000") && !bits.contains("111111"),
                "{pair:?}"
            );
            // K28.7 is the known exception: it can form a comma with the symbol after it.
            for at in (0..=13).filter(|at| at % 10 == 0 || pair[0] != commas[2]) {
                let is_comma = matches!(&bits[at..at + 7], "0011111" | "1100000");
                assert_eq!(is_comma, at % 10 == 0 && commas.contains(&pair[at / 10]));
            }
        }
    }
}

#[test]
fn exactly_the_code_groups_decode() {
    for before in DISPARITIES {
        for symbol in symbols() {
            let (mut sender, mut receiver) = (before, before);
            assert_eq!(receiver.decode(sender.encode(symbol)), Some(symbol));
            assert_eq!(sender, receiver);
        }
        let valid = (0..1024).filter_map(|group| { before }.decode(group));
        assert_eq!(valid.count(), 268);
    }
}
