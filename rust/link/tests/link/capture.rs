// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

use softib_link::capture::{Direction, Header, Kind, Tap};
use softib_phy::Burst;

use crate::{
    crc::frame,
    pair::{packet, Fifo, Pair},
};

fn tapped(cable: &str, tap: Tap, capacity: usize) -> Pair {
    let mut pair = Pair::active(cable);
    let bytes = Vec::new();
    pair.a.capture = Some(Fifo {
        tap,
        capacity,
        bytes,
    });
    pair
}

fn records(pair: &mut Pair) -> Vec<(Header, Vec<u8>)> {
    pair.a.capture.as_mut().unwrap().take_records()
}

#[test]
fn both_directions_are_recorded_with_their_crcs() {
    for cable in ["coding=on", "coding=off"] {
        let mut pair = tapped(cable, Tap::Packets, usize::MAX);
        let packets: Vec<_> = (0..20).map(|number| packet(0, number, 4096)).collect();
        pair.now += 77;
        pair.a.outbox.extend(packets.clone());
        pair.b.outbox.extend(packets.clone());
        pair.exchange();
        let records = records(&mut pair);
        assert!(records.iter().all(|(header, _)| header.time == pair.now));
        for direction in [Direction::Sent, Direction::Received] {
            let ours = records.iter().filter(|it| it.0.direction == direction);
            let recorded = ours.map(|(header, bytes)| (header.kind, bytes.clone()));
            let sent = packets.iter().map(|it| (Kind::Packet, frame(it)));
            assert!(recorded.eq(sent), "{cable}");
        }
    }
}

#[test]
fn records_that_do_not_fit_are_counted() {
    let mut pair = tapped("", Tap::Packets, 2 * (Header::BYTES + 106));
    for lost in [0, 3] {
        pair.a
            .outbox
            .extend((0..5).map(|number| packet(0, number, 100)));
        pair.settle();
        assert_eq!(
            Vec::from_iter(records(&mut pair).iter().map(|it| it.0.lost)),
            [lost; 2]
        );
    }
    assert_eq!(
        (pair.a.link.counters().capture_lost, pair.b.inbox.len()),
        (6, 10)
    );
}

#[test]
fn a_lane_capture_has_the_bits_that_were_sent() {
    let mut pair = tapped("", Tap::Lane(2), usize::MAX);
    pair.a.outbox.push_back(packet(0, 0, 4096));
    let burst = pair.a.transmit(pair.now).unwrap();
    let lane = Burst::parse(&burst).unwrap().lane(2).unwrap();
    let [(header, bits)] = &records(&mut pair)[..] else {
        panic!("one burst is one record");
    };
    assert_eq!(header.kind, Kind::LaneBits);
    assert_eq!(*bits, Vec::from_iter(lane.flat_map(u64::to_le_bytes)));
}
