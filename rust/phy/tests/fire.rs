// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The scrambler and the Fire code.

mod common;

use common::{reference, rng};
use rand::{rngs::SmallRng, Rng};
use softib_phy::fire::{self, Blocks, ErrorBurst, MAX_BURST, PN_2112};
use softib_phy::Scrambler;

const BITS: u32 = reference::FIRE_BITS as u32;

fn random_blocks(rng: &mut SmallRng) -> Blocks {
    Blocks {
        payloads: rng.random(),
        data: rng.random(),
    }
}

#[test]
fn the_mask_starts_as_published() {
    let start = [0xff, 0xff, 0xff, 0xff, 0xff, 0xaa, 0xaa, 0x02];
    assert_eq!(PN_2112[0].to_le_bytes(), start);
}

#[test]
fn one_line_error_descrambles_to_three() {
    for bit in 0..64 {
        let mut descrambler = Scrambler(0);
        let errors = [1 << bit, 0, 0].map(|word| descrambler.descramble(word).count_ones());
        assert_eq!(errors.iter().sum::<u32>(), 3);
    }
}

#[test]
fn encodes_as_the_reference_does() {
    let mut rng = rng(1);
    let (mut scrambler, mut descrambler) = (Scrambler(77), Scrambler(77));
    let mut serial = reference::Scrambler::new(77);
    for _ in 0..200 {
        let blocks = random_blocks(&mut rng);
        let scramble = |(i, payload): (usize, &u64)| reference::Block {
            data: (blocks.data >> i) & 1 == 1,
            payload: serial.scramble(&reference::bits(&payload.to_le_bytes())),
        };
        let scrambled: Vec<_> = blocks.payloads.iter().enumerate().map(scramble).collect();
        let want = reference::fire_encode(&scrambled);
        let wire = fire::encode(&mut scrambler, &blocks);
        assert!(want.chunks(64).map(reference::number).eq(wire));
        let (decoded, syndrome) = fire::decode(&mut descrambler, &wire);
        assert!(decoded == blocks && syndrome.is_zero());
    }
}

#[test]
fn corrects_every_burst_of_up_to_11_bits_at_every_position() {
    let clean = fire::encode(&mut Scrambler(1), &random_blocks(&mut rng(2)));
    let mut bursts = 0;
    for pattern in (1..1u16 << MAX_BURST).step_by(2) {
        for position in 0..BITS - pattern.ilog2() {
            let (mut wire, burst) = (clean, ErrorBurst { position, pattern });
            for bit in (0..MAX_BURST).filter(|bit| (pattern >> bit) & 1 == 1) {
                wire[(position + bit) as usize / 64] ^= 1 << ((position + bit) % 64);
            }
            let (_, syndrome) = fire::decode(&mut Scrambler(1), &wire);
            assert_eq!(syndrome.locate(), Some(burst));
            burst.flip(&mut wire);
            assert_eq!(wire, clean);
            bursts += 1;
        }
    }
    assert_eq!(bursts, 2_153_471);
}

#[test]
fn about_one_ruined_block_in_2000_is_miscorrected_to_a_codeword() {
    let (mut rng, mut miscorrected) = (rng(3), 0);
    for _ in 0..400_000 {
        let mut wire = std::array::from_fn(|_| rng.random());
        if let Some(burst) = fire::decode(&mut Scrambler(0), &wire).1.locate() {
            burst.flip(&mut wire);
            assert!(fire::decode(&mut Scrambler(0), &wire).1.is_zero());
            miscorrected += 1;
        }
    }
    assert!((145..=255).contains(&miscorrected), "{miscorrected}");
}
