// SPDX-License-Identifier: GPL-2.0

use super::words;
use kernel::prelude::*;
use softib_link::Trailer;
use softib_os::vector::available;
use softib_phy::{
    fire::{self, Blocks, ErrorBurst},
    rs::{Code, Codeword, CORRECTABLE},
    Scrambler,
};

/// One bit of a reflected CRC at a time.
fn crc(polynomial: u32, ones: u32, bytes: impl Iterator<Item = u8>) -> u32 {
    let step = |crc: u32, _| (crc >> 1) ^ (polynomial * (crc & 1));
    ones ^ bytes.fold(ones, |crc, byte| (0..8).fold(crc ^ u32::from(byte), step))
}

#[kunit_tests(softib_codecs)]
mod suite {
    use super::*;

    #[test]
    fn scrambler_follows_its_polynomial() {
        let mut next = words(1);
        let (mut scrambler, mut history) = (Scrambler(u64::MAX), u64::MAX);
        let mut descrambler = Scrambler(u64::MAX);
        for _ in 0..64 {
            let plain = next();
            for bit in 0..64 {
                let out = (plain >> bit) ^ (history >> (64 - 39)) ^ (history >> (64 - 58));
                history = (history >> 1) | (out << 63);
            }
            assert_eq!(scrambler.scramble(plain), history);
            assert_eq!(descrambler.descramble(history), plain);
        }
    }

    #[test]
    fn fire_code_corrects_bursts_at_every_position() {
        let mut next = words(2);
        let sent = Blocks {
            payloads: core::array::from_fn(|_| next()),
            data: next() as u32,
        };
        let clean = fire::encode(&mut Scrambler(7), &sent);
        for length in 1..=fire::MAX_BURST {
            for position in 0..=fire::WORDS as u32 * 64 - length {
                let pattern = (next() as u16 % (1 << length)) | 1 | (1 << (length - 1));
                let mut wire = clean;
                ErrorBurst { position, pattern }.flip(&mut wire);
                let (_, syndrome) = fire::decode(&mut Scrambler(7), &wire);
                assert!(!syndrome.is_zero());
                syndrome.locate().inspect(|burst| burst.flip(&mut wire));
                assert!(wire == clean);
            }
        }
        let (received, syndrome) = fire::decode(&mut Scrambler(7), &clean);
        assert!(syndrome.is_zero() && received.payloads == sent.payloads);
        assert_eq!(received.data, sent.data);
    }

    #[test]
    fn reed_solomon_corrects_seven_symbols_at_every_level() {
        let mut next = words(3);
        for (code, unit) in available().flat_map(|unit| [(Code::Rs528, unit), (Code::Rs271, unit)])
        {
            let mut word = Codeword::default();
            (0..code.message()).for_each(|index| word.set_symbol(index, next() as u16));
            unit.with(|vector| code.encode(vector, &mut word));
            let sent: [u16; CORRECTABLE] = core::array::from_fn(|error| word.symbol(error * 41));
            for (error, symbol) in sent.iter().enumerate() {
                word.set_symbol(error * 41, symbol ^ (1 + next() % 1023) as u16);
            }
            let corrected = unit.with(|vector| code.decode(vector, &mut word).map(|it| it.len()));
            assert_eq!(corrected, Some(CORRECTABLE));
            assert_eq!(core::array::from_fn(|error| word.symbol(error * 41)), sent);
        }
    }

    #[test]
    fn packet_crcs_match_their_definitions_at_every_level() -> Result {
        let mut next = words(4);
        for len in [20, 24, 64, 148, 1044, 4116] {
            let mut packet = KVec::zeroed(len, GFP_KERNEL)?;
            packet.fill_with(|| next() as u8);
            // No GRH, so only the VL and the BTH's reserved byte are variant.
            packet[1] = 0x02;
            let invariant = packet.iter().enumerate().map(|(at, &byte)| match at {
                0 => byte | 0xf0,
                12 => 0xff,
                _ => byte,
            });
            let icrc = crc(0xedb8_8320, u32::MAX, invariant).to_le_bytes();
            let vcrc = crc(
                0xd008,
                0xffff,
                Iterator::chain(packet.iter().copied(), icrc),
            )
            .to_le_bytes();
            for unit in available() {
                let trailer = Trailer::of(unit, &packet).to_bytes();
                assert!(trailer[..4] == icrc && trailer[4..] == vcrc[..2]);
            }
        }
        Ok(())
    }
}
