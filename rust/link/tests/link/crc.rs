// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_link::{FlowControl, Icrc, Trailer};
use softib_simd::Vector;
use softib_wire::{Vl, MAX_PACKET_BYTES};

/// A reflected CRC that starts from ones and is inverted, one bit at a time.
fn serial(polynomial: u32, ones: u32, bytes: &[u8]) -> u32 {
    let bits = bytes
        .iter()
        .flat_map(|&byte| (0..8).map(move |i| u32::from(byte >> i) & 1));
    ones ^ bits.fold(ones, |crc, bit| {
        (crc >> 1) ^ (polynomial * ((crc ^ bit) & 1))
    })
}

fn icrc(packet: &[u8]) -> u32 {
    let mut masked = packet.to_vec();
    if packet[1] & 3 == 3 {
        masked[..8].fill(0xff);
        masked[8] |= 0x0f;
        masked[9..12].fill(0xff);
        (masked[15], masked[52]) = (0xff, 0xff);
    } else {
        masked[0] |= 0xf0;
        masked[12] = 0xff;
    }
    serial(0xedb8_8320, u32::MAX, &masked)
}

fn vcrc(bytes: &[u8]) -> [u8; 2] {
    (serial(0xd008, 0xffff, bytes) as u16).to_le_bytes()
}

fn frame_with(packet: &[u8], icrc: u32) -> Vec<u8> {
    let covered = [packet, &icrc.to_le_bytes()].concat();
    [&covered[..], &vcrc(&covered)].concat()
}

/// `packet` with its CRCs.
pub(crate) fn frame(packet: &[u8]) -> Vec<u8> {
    frame_with(packet, icrc(packet))
}

#[test]
fn the_references_give_the_check_values() {
    assert_eq!(serial(0xedb8_8320, u32::MAX, b"123456789"), 0xcbf4_3926);
    assert_eq!(vcrc(b"123456789"), [0x3d, 0x0a]);
}

#[test]
fn every_length_and_path_agrees_with_the_references() {
    let mut rng = SmallRng::seed_from_u64(1);
    for (next_header, shortest) in [(2, 20), (3, 60)] {
        for len in (shortest..=MAX_PACKET_BYTES).step_by(4) {
            let mut packet = vec![0; len];
            rng.fill(&mut packet[..]);
            packet[1] = (packet[1] & !3) | next_header;
            let carried = rng.random();
            let (own, forwarded) = (frame(&packet), frame_with(&packet, carried));
            for vector in Vector::available() {
                let trailer = Trailer::of(vector.into(), &packet);
                assert_eq!(trailer.to_bytes(), own[len..], "{len} bytes, {vector:?}");
                assert_eq!(trailer.carrying(Icrc(carried)).to_bytes(), forwarded[len..]);
            }
        }
    }
}

#[test]
fn flow_control_packets_have_their_layout_and_crc() {
    let packet = FlowControl {
        init: true,
        vl: Vl::new(3),
        fctbs: 0xabc,
        fccl: 0x123,
    };
    let bytes = packet.to_bytes();
    assert_eq!(bytes[..4], [0x1a, 0xbc, 0x31, 0x23]);
    assert_eq!(bytes[4..], vcrc(&bytes[..4]));
    assert_eq!(FlowControl::parse(&bytes), Some(packet));
    for bit in 0..48 {
        let mut bad = bytes;
        bad[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(FlowControl::parse(&bad), None);
    }
}
