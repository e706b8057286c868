// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The Reed-Solomon codes and 256b/257b.

mod common;
#[allow(unreachable_pub)]
#[path = "common/libfec.rs"]
mod libfec;

use common::{reference, rng};
use libfec::Libfec;
use rand::{rngs::SmallRng, Rng};
use softib_phy::rs::{Code, Codeword, CORRECTABLE};
use softib_phy::{transcode::Transcoded, Scrambler};
use softib_simd::Vector;
use std::collections::BTreeSet;

fn codecs() -> impl Iterator<Item = (Code, Vector<'static>)> {
    Vector::available().flat_map(|vector| [(Code::Rs528, vector), (Code::Rs271, vector)])
}

/// A codeword, with rubbish after it that the codec must ignore.
fn random_codeword(rng: &mut SmallRng, code: Code, vector: Vector<'_>) -> Codeword {
    let mut word = Codeword::default();
    (0..544).for_each(|i| word.set_symbol(i, rng.random()));
    code.encode(vector, &mut word);
    word
}

fn symbols<T: From<u16>>(code: Code, word: &Codeword) -> Vec<T> {
    (0..code.symbols()).map(|i| word.symbol(i).into()).collect()
}

fn damage(rng: &mut SmallRng, code: Code, word: &Codeword, errors: usize) -> Codeword {
    let (mut word, mut places) = (word.clone(), BTreeSet::new());
    while places.len() < errors {
        places.insert(rng.random_range(0..code.symbols()));
    }
    for i in places {
        word.set_symbol(i, word.symbol(i) ^ rng.random_range(1..1024));
    }
    word
}

#[test]
fn agrees_with_libfec() {
    let mut rng = rng(1);
    for (code, vector) in codecs() {
        let libfec = Libfec::new(code);
        for errors in (0..=10).cycle().take(300) {
            let word = random_codeword(&mut rng, code, vector);
            let mut theirs = symbols(code, &word);
            theirs[code.message()..].fill(0);
            libfec.encode(&mut theirs);
            assert_eq!(symbols::<u32>(code, &word), theirs);

            let mut word = damage(&mut rng, code, &word, errors);
            let mut theirs = symbols(code, &word);
            let corrected = code.decode(vector, &mut word).map(|it| it.len());
            assert_eq!(corrected, libfec.decode(&mut theirs));
            assert!(corrected.is_none() || symbols::<u32>(code, &word) == theirs);
        }
    }
}

#[test]
fn corrects_any_seven_symbols() {
    let mut rng = rng(2);
    for (code, vector) in codecs() {
        let word = random_codeword(&mut rng, code, vector);
        for errors in (1..=CORRECTABLE).cycle().take(7000) {
            let mut damaged = damage(&mut rng, code, &word, errors);
            assert_eq!(code.decode(vector, &mut damaged).unwrap().len(), errors);
            assert_eq!(damaged, word);
        }
        for start in 0..=code.symbols() - CORRECTABLE {
            let mut damaged = word.clone();
            (start..start + CORRECTABLE).for_each(|i| damaged.set_symbol(i, !word.symbol(i)));
            assert!(code.decode(vector, &mut damaged).is_some() && damaged == word);
        }
    }
}

#[test]
fn success_always_means_a_codeword() {
    let mut rng = rng(3);
    for (code, vector) in codecs() {
        let word = random_codeword(&mut rng, code, vector);
        for errors in (8..40).cycle().take(10_000) {
            let damaged = damage(&mut rng, code, &word, errors);
            let mut decoded = damaged.clone();
            match code.decode(vector, &mut decoded) {
                Some(_) => assert!(reference::is_rs_codeword(&symbols(code, &decoded))),
                None => assert_eq!(decoded, damaged),
            }
        }
        // The lightest codewords have 15 symbols. With 8 of them a word is nearer to that than to 0.
        let mut light = Codeword::default();
        light.set_symbol(100, 1);
        code.encode(vector, &mut light);
        let mut near = light.clone();
        (1..=CORRECTABLE).for_each(|i| near.set_symbol(code.symbols() - i, 0));
        assert!(code.decode(vector, &mut near).is_some() && near == light);
    }
}

#[test]
fn an_error_before_a_shortened_word_is_not_corrected() {
    let mut long = Codeword::default();
    long.set_symbol(256, 1);
    Code::Rs528.encode(Vector::SCALAR, &mut long);
    let mut short = Codeword::default();
    (0..271).for_each(|i| short.set_symbol(i, long.symbol(257 + i)));
    assert!(Code::Rs271.decode(Vector::SCALAR, &mut short).is_none());
}

#[test]
fn transcodes_every_mix_of_blocks_as_the_reference_does() {
    let mut rng = rng(4);
    for data in (0..16u8).cycle().take(1600) {
        let is_data = |i: usize| (data >> i) & 1 == 1;
        let payloads: [u64; 4] = std::array::from_fn(|i| match is_data(i) {
            true => rng.random(),
            false => (rng.random::<u64>() << 8) | [0x1e, 0x78, 0x4b][rng.random_range(0..3)],
        });
        let history = rng.random();
        let mut scrambler = reference::Scrambler::new(history);
        let blocks = [0, 1, 2, 3].map(|i| reference::Block {
            data: is_data(i),
            payload: scrambler.scramble(&reference::bits(&payloads[i].to_le_bytes())),
        });
        let want = reference::transcode(&blocks);
        let got = Transcoded::encode(&mut Scrambler(history), payloads, data);
        assert_eq!(got.first, u64::from(want[0]));
        assert!(want[1..].chunks(64).map(reference::number).eq(got.body));
        assert_eq!(
            got.decode(&mut Scrambler(history)),
            (payloads, data, data ^ 0xf)
        );
    }
}
