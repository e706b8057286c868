// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! IEEE 802.3's worked examples, from the folder that `SOFTIB_VECTORS` names.

mod common;

use common::reference;
use softib_phy::rs::{Code, Codeword};
use softib_phy::{fire, transcode::Transcoded, Scrambler};
use softib_simd::Vector;

fn section(file: &str, name: &str) -> Vec<String> {
    let folder = std::env::var("SOFTIB_VECTORS").expect("SOFTIB_VECTORS is not set");
    let text = std::fs::read_to_string(format!("{folder}/{file}.txt")).unwrap();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let lines = lines
        .skip_while(|line| *line != format!("[{name}]"))
        .skip(1);
    let lines: Vec<_> = lines.take_while(|line| !line.starts_with('[')).collect();
    assert!(!lines.is_empty(), "{file} has no section {name}");
    lines.into_iter().map(String::from).collect()
}

/// The bytes of a section as little-endian words, without any sync bits.
fn words(file: &str, name: &str) -> Vec<u64> {
    let lines = section(file, name);
    let hex: String = lines
        .iter()
        .filter_map(|it| it.rsplit(' ').next())
        .collect();
    let word = |at| u64::from_str_radix(&hex[at..at + 16], 16).unwrap();
    (0..hex.len())
        .step_by(16)
        .map(word)
        .map(u64::swap_bytes)
        .collect()
}

fn descramble(history: u64, scrambled: &[u64]) -> Vec<u64> {
    let mut descrambler = Scrambler(history);
    scrambled
        .iter()
        .map(|&it| descrambler.descramble(it))
        .collect()
}

#[test]
#[ignore = "needs SOFTIB_VECTORS"]
fn scrambler_matches_the_example_frame() {
    let [plain, scrambled] = ["plain", "scrambled"].map(|it| words("64b66b_example_frame", it));
    let mut scrambler = Scrambler(u64::MAX);
    assert!(plain
        .iter()
        .map(|&it| scrambler.scramble(it))
        .eq(scrambled.clone()));
    assert_eq!(descramble(u64::MAX, &scrambled), plain);
}

#[test]
#[ignore = "needs SOFTIB_VECTORS"]
fn fire_code_matches_annex_74a() {
    let [scrambled, mask, wire] = ["blocks", "pn2112", "wire"].map(|it| words("fire_annex74a", it));
    let blocks = fire::Blocks {
        payloads: descramble(0, &scrambled).try_into().unwrap(),
        data: 0,
    };
    assert_eq!(fire::PN_2112[..], mask);
    assert_eq!(fire::encode(&mut Scrambler(0), &blocks)[..], wire);
    let (decoded, syndrome) = fire::decode(&mut Scrambler(0), &wire.try_into().unwrap());
    assert!(decoded == blocks && syndrome.is_zero());
}

#[test]
#[ignore = "needs SOFTIB_VECTORS"]
fn reed_solomon_matches_annex_91a() {
    let history = words("rs_annex91a", "previous_block")[0];
    let plain = descramble(history, &words("rs_annex91a", "blocks"));
    let (mut scrambler, mut descrambler) = (Scrambler(history), Scrambler(history));
    let mut message = Vec::new();
    for four in plain.chunks(4).map(|it| it.try_into().unwrap()) {
        let group = Transcoded::encode(&mut scrambler, four, 0);
        assert_eq!(group.decode(&mut descrambler), (four, 0, 0xf));
        message.push(group.first == 1);
        message.extend(reference::bits(
            group.body.map(u64::to_le_bytes).as_flattened(),
        ));
    }
    let printed = section("rs_annex91a", "parity528_as_printed").concat();
    let digits = printed.chars().map(|digit| digit.to_digit(16).unwrap());
    let parity: Vec<_> = digits
        .flat_map(|it| [8, 4, 2, 1].map(|bit| it & bit != 0))
        .collect();
    for vector in Vector::available() {
        let mut word = Codeword::default();
        for (i, symbol) in message.chunks(10).enumerate() {
            word.set_symbol(i, reference::number(symbol) as u16);
        }
        Code::Rs528.encode(vector, &mut word);
        let got = (514..528).map(|i| u64::from(word.symbol(i)));
        assert!(got.eq(parity.chunks(10).map(reference::number)));
    }
}
