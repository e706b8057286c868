// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Data packets.

use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_wire::{Lrh, Sl, Vl};

use crate::{harness::*, *};

const HOQ_LIFE: Field = data(339, 5);
const VL_STALL_COUNT: Field = data(336, 3);
const GROUP: u16 = 0xc021;

impl Fabric {
    /// Queues a packet of each length at `host`, and returns copies.
    fn send(&mut self, host: usize, dlid: u16, lengths: &[usize]) -> Vec<Vec<u8>> {
        let route = route(host as u16 + 1, dlid);
        let make = |(&len, number)| packet(route, 0xffff, number, len);
        let packets: Vec<_> = lengths.iter().zip(0..).map(make).collect();
        self.hosts[host].outbox.extend(packets.clone());
        packets
    }

    /// What `host` has received from host `sender`.
    fn received(&self, host: usize, sender: usize) -> Vec<Vec<u8>> {
        let from_sender = |it: &&Vec<u8>| Lrh::parse(it).unwrap().slid == Lid(sender as u16 + 1);
        (self.hosts[host].inbox.iter().filter(from_sender).cloned()).collect()
    }

    /// The VL on which `packet` from `host` reaches host 1, if it does.
    fn probe(&mut self, host: usize, packet: Vec<u8>) -> Option<u8> {
        self.hosts[host].outbox.push_back(packet);
        self.run(0);
        self.hosts[1].inbox.pop().map(|it| it[0] >> 4)
    }

    /// Makes [`GROUP`] consist of `ports` at `switch`.
    fn set_group(&mut self, switch: usize, ports: &[u8]) {
        let mask: u64 = ports.iter().map(|port| 1 << port).sum();
        for position in 0..3 {
            let entry = [(data(16, 16), (mask >> (16 * position)) & 0xffff)];
            let set = smp(SET, MULTICAST_TABLE, (position << 28) | 1).with(&entry);
            self.manage(switch, set).expect(&entry);
        }
    }
}

#[test]
fn all_to_all_traffic_arrives_intact_and_in_order() {
    let mut fabric = Fabric::active();
    let mut rng = SmallRng::seed_from_u64(1);
    let pairs = (0..16).map(|it| (it / 4, it % 4)).filter(|(a, b)| a != b);
    let mut send = |(from, to)| {
        let lengths: Vec<_> = (0..200).map(|_| rng.random_range(0..=4096)).collect();
        (from, to, fabric.send(from, to as u16 + 1, &lengths))
    };
    let flows: Vec<_> = pairs.map(&mut send).collect();
    // No time passes, so no credit can have waited for a timer.
    fabric.run(0);
    for (from, to, sent) in flows {
        assert!(fabric.received(to, from) == sent, "{from} to {to}");
    }
    fabric.assert_idle();
}

#[test]
fn a_stopped_receiver_holds_its_senders_back_and_loses_nothing() {
    // 36 bytes of payload fill a block exactly, which is the worst case for the buffers.
    for (len, count) in [(4096, 300), (36, 20_000)] {
        let mut fabric = Fabric::active();
        fabric.hosts[3].stopped = true;
        let sent = [0, 1].map(|host| fabric.send(host, 4, &vec![len; count]));
        fabric.run(50 * MILLISECOND);
        assert!(fabric.hosts[..2]
            .iter()
            .all(|it| it.outbox.len() > count / 2));
        fabric.hosts[3].stopped = false;
        fabric.run(50 * MILLISECOND);
        assert!([0, 1].map(|host| fabric.received(3, host)) == sent);
        assert!(fabric.counters(1, EAST).xmit_wait > 0);
        fabric.assert_idle();
    }
}

#[test]
fn a_port_whose_cable_is_full_waits_for_a_slot_and_not_for_a_timer() {
    let mut fabric = Fabric::active();
    fabric.hosts[3].stopped = true;
    let rule = "action=delay delay=5ms nth=1".parse().unwrap();
    let added = fabric.switches[2].change_link(fabric.now, 2, |it| it.faults_mut().add(rule));
    assert!(added.unwrap().is_ok());
    for _ in 0..9 {
        fabric.send(2, 4, &[8]);
        fabric.run(0);
    }
    fabric.run(10 * MILLISECOND);
    let switch = &fabric.switches[2];
    assert!(switch.link(2).unwrap().deadline().unwrap() < fabric.now);
    assert_eq!(
        (switch.deadline(), switch.ready().contains(2)),
        (None, true)
    );

    fabric.hosts[3].stopped = false;
    fabric.run(0);
    assert_eq!(fabric.hosts[3].inbox.len(), 9);
}

#[test]
fn competing_inputs_take_turns() {
    let mut fabric = Fabric::active();
    for host in [0, 1] {
        fabric.send(host, 4, &[4096; 200]);
    }
    fabric.run(0);
    let first_half = fabric.hosts[3].inbox[..200].iter();
    let from_first = first_half.filter(|it| it[7] == 1).count();
    assert!((90..=110).contains(&from_first), "{from_first}");
}

#[test]
fn each_member_of_a_group_gets_one_copy() {
    let mut fabric = Fabric::active();
    fabric.set_group(0, &[1, 2, EAST]);
    fabric.set_group(1, &[WEST, EAST]);
    fabric.set_group(2, &[0, 1, 2, WEST]);
    let sent = [0, 2].map(|host| fabric.send(host, GROUP, &[2000; 100]));
    fabric.run(0);
    for host in 0..4 {
        for (sender, sent) in [0, 2].into_iter().zip(&sent) {
            let expected = if host == sender { &[][..] } else { sent };
            assert!(fabric.received(host, sender) == expected);
        }
    }
    fabric.hosts.iter_mut().for_each(|it| it.inbox.clear());

    fabric.set_group(2, &[1, WEST]);
    fabric.send(0, GROUP, &[8]);
    fabric.send(0, GROUP + 1, &[8]);
    fabric.run(0);
    assert_eq!(
        [0, 1, 2, 3].map(|it| fabric.hosts[it].inbox.len()),
        [0, 1, 1, 0]
    );
    assert_eq!(fabric.counters(0, 1).switch_relay_errors, 0);
}

#[test]
fn timeouts_free_the_traffic_behind_a_dead_receiver() {
    // With lifetimes of 4.2 ms, draining takes one for each packet, for each buffer, or just two.
    for (port_info, switch_info, least, most) in [
        (&[(HOQ_LIFE, 10)][..], &[][..], 100, 400),
        (&[], &[(LIFE_TIME, 10)], 12, 50),
        (&[(HOQ_LIFE, 10), (VL_STALL_COUNT, 2)], &[], 8, 10),
    ] {
        let mut fabric = Fabric::active();
        fabric.set_port(0, 2, port_info);
        fabric.set_switch(0, switch_info);
        fabric.hosts[1].stopped = true;
        fabric.send(0, 2, &[4096; 100]);
        let behind = fabric.send(0, 3, &[100]);
        fabric.run(least * MILLISECOND);
        assert_eq!(fabric.hosts[2].inbox.len(), 0, "within {least} ms");
        fabric.run((most - least) * MILLISECOND);
        assert_eq!(fabric.hosts[2].inbox, behind, "within {most} ms");

        fabric.run(100 * MILLISECOND);
        fabric.hosts[1].stopped = false;
        fabric.run(100 * MILLISECOND);
        let delivered = fabric.hosts[1].inbox.drain(..).count() as u64;
        assert_eq!(delivered + fabric.counters(0, 2).xmit_discards, 100);
        assert_eq!(fabric.probe(0, packet(route(1, 2), 0xffff, 0, 8)), Some(0));
        fabric.assert_idle();
    }
}

#[test]
fn a_link_that_goes_down_gives_back_the_credit_of_its_queue() {
    let mut fabric = Fabric::active();
    fabric.hosts[3].stopped = true;
    fabric.send(1, 4, &[4096; 200]);
    let behind = fabric.send(1, 3, &[4096; 20]);
    fabric.run(MILLISECOND);
    assert_eq!(fabric.hosts[2].inbox.len(), 0);
    fabric.set_cable(Socket::Host(3), "plugged=off");
    fabric.run(10 * MILLISECOND);
    assert!(fabric.hosts[2].inbox == behind);
    let port = fabric.counters(2, 2);
    assert_eq!(port.xmit_packets + port.xmit_discards, 200);
}

#[test]
fn partitions_are_enforced_both_ways() {
    let mut fabric = Fabric::active();
    for (port, pkeys) in [(1, 0x8001_0002_0003_8004), (2, 0x0001_8002_0003_0000)] {
        fabric.manage(
            0,
            smp(SET, P_KEY_TABLE, port << 16).with(&[(data(0, 64), pkeys)]),
        );
    }
    let passes = |fabric: &mut Fabric, pkey| fabric.probe(0, packet(route(1, 2), pkey, 0, 8));
    assert!(passes(&mut fabric, 0x8009).is_some());
    for port in [1, 2] {
        fabric.set_port(0, port, &[(data(348, 2), 3)]);
    }
    for pkey in [0x8001, 0x0002] {
        assert!(passes(&mut fabric, pkey).is_some(), "{pkey:#x}");
    }
    let (stopped_in, stopped_out) = ([0x8009, 0x8002, 0], [0x0001, 0x0003, 0x8004]);
    for pkey in stopped_in.into_iter().chain(stopped_out) {
        assert!(passes(&mut fabric, pkey).is_none(), "{pkey:#x}");
    }
    assert_eq!(fabric.counters(0, 1).rcv_constraint_errors, 3);
    assert_eq!(fabric.counters(0, 2).xmit_constraint_errors, 3);

    // Those behind the first are judged while their output is filling its burst.
    let mixed = (0..10).map(|it| packet(route(1, 2), [0x8001, 0x8004][it % 2], 0, 8));
    fabric.hosts[0].outbox.extend(mixed);
    fabric.run(0);
    assert_eq!(fabric.hosts[1].inbox.len(), 5);
    assert_eq!(fabric.counters(0, 2).xmit_constraint_errors, 8);
}

#[test]
fn lanes_are_chosen_for_each_pair_of_ports() {
    let mut fabric = Fabric::active();
    fabric.manage(0, smp(SET, SL_TO_VL, 0x0102).with(&[(data(0, 16), 0x03f2)]));
    fabric.set_port(0, 2, &[(NEIGHBOR_MTU, 3)]);
    let mut probe = |host, dlid, sl, len| {
        let mut route = route(host as u16 + 1, dlid);
        route.sl = Sl::new(sl);
        fabric.probe(host, packet(route, 0xffff, 0, len))
    };
    assert_eq!(probe(0, 2, 1, 1024), Some(3));
    assert_eq!(probe(3, 2, 1, 1024), Some(0));
    assert_eq!(probe(0, 2, 2, 8), None, "VL15 discards");
    assert_eq!(probe(0, 2, 0, 2048), None, "longer than the MTU");
    assert_eq!(probe(1, 2, 0, 8), None, "back out of the same port");
    assert_eq!(probe(0, 13, 0, 8), None, "above the table's top");
    assert_eq!(fabric.counters(0, 1).switch_relay_errors, 2);
    assert_eq!(fabric.counters(0, 2).xmit_discards, 1);
}

#[test]
fn a_lane_of_high_priority_goes_first() {
    let mut fabric = Fabric::active();
    fabric.manage(2, smp(SET, SL_TO_VL, 0x0102).with(&[(data(0, 4), 1)]));
    fabric.manage(
        2,
        smp(SET, VL_ARBITRATION, (3 << 16) | 2).with(&[(data(0, 16), 0x01ff)]),
    );
    fabric.set_port(2, 2, &[(data(304, 8), 255)]);
    // Single packets fill the cable, so that all the rest wait in the switch.
    fabric.hosts[3].stopped = true;
    for _ in 0..8 {
        fabric.send(0, 4, &[8]);
        fabric.run(0);
    }
    for host in [0, 2] {
        fabric.send(host, 4, &[1000; 20]);
        fabric.run(0);
    }
    fabric.hosts[3].stopped = false;
    fabric.run(0);
    let vls: Vec<_> = fabric.hosts[3].inbox.iter().map(|it| it[0] >> 4).collect();
    assert_eq!(vls[8..], [[1; 20], [0; 20]].concat());
}

/// Random bytes behind an LRH that a link accepts.
fn rubbish_packet(rng: &mut SmallRng, dlid: u16) -> Vec<u8> {
    let mut route = route(rng.random(), dlid);
    route.vl = Vl::new([0, 1, 3, 15][rng.random_range(0..4)]);
    let mut bytes = packet(
        route,
        0xffff,
        0,
        rng.random_range(0..=4096) >> rng.random_range(0..8),
    );
    bytes[1] = rng.random::<u8>() | 2;
    let from = rng.random_range(Lrh::BYTES..=bytes.len().min(24));
    rng.fill(&mut bytes[from..]);
    bytes
}

#[test]
fn rubbish_leaves_nothing_stuck() {
    for seed in 0..20 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut fabric = Fabric::active();
        for _ in 0..500 {
            let host = rng.random_range(0..4);
            let dlids = [rng.random_range(0..14), 0xc000, PERMISSIVE, rng.random()];
            let dlid = dlids[rng.random_range(0..4)];
            fabric.hosts[host]
                .outbox
                .push_back(rubbish_packet(&mut rng, dlid));
            let path = &[1, EAST, WEST][..rng.random_range(1..=3)];
            let datagram = match rubbish(&mut rng) {
                mad if mad.field(CLASS) == 4 => gsi(dlid, mad),
                mad if rng.random() => Datagram::smp(route(1, PERMISSIVE), directed(mad, path)),
                mad => Datagram::smp(route(1, dlid), mad),
            };
            fabric.post(host, &datagram);
            fabric.run(MILLISECOND);
        }
        fabric.assert_idle_without_cables();
    }
}

#[test]
fn cutting_through_delivers_and_counts_as_copying_does() {
    for seed in 0..40 {
        let [copied, cut] = [false, true].map(|cuts_through| {
            let (mut fabric, mut rng) = (Fabric::active(), SmallRng::seed_from_u64(seed));
            fabric.cuts_through = cuts_through;
            let sockets = (0..4)
                .map(Socket::Host)
                .chain([0, 1].map(|at| Socket::Switch(at, EAST)));
            for socket in sockets {
                let coding = ["auto", "auto", "auto", "off", "on"][rng.random_range(0..5)];
                fabric.change_cable(socket, &format!("coding={coding}"));
            }
            for number in 0..200 {
                let (host, longest) = (rng.random_range(0..4), [64, 4096][rng.random_range(0..2)]);
                // LID 5 has no route.
                let mut route = route(host as u16 + 1, rng.random_range(1..=5));
                for _ in 0..rng.random_range(1..12) {
                    if rng.random_ratio(1, 10) {
                        route.dlid = Lid(rng.random_range(1..=5));
                    }
                    let len = rng.random_range(0..=longest);
                    fabric.hosts[host]
                        .outbox
                        .push_back(packet(route, 0xffff, number, len));
                }
                if rng.random() {
                    fabric.run(0);
                }
            }
            fabric.run(SECOND);
            fabric.assert_idle();
            fabric
        });
        assert!(copied.cuts == 0 && (seed != 0 || cut.cuts > 50));
        for (host, sender) in (0..16).map(|it| (it / 4, it % 4)) {
            assert!(
                copied.received(host, sender) == cut.received(host, sender),
                "seed {seed}"
            );
        }
        for (switch, port) in (0..3).flat_map(|at| [1, 2, EAST, WEST].map(|port| (at, port))) {
            let [copied, cut] = [&copied, &cut].map(|fabric| {
                let it = fabric.counters(switch, port);
                [
                    it.xmit_packets,
                    it.xmit_data,
                    it.rcv_packets,
                    it.rcv_data,
                    it.switch_relay_errors,
                    it.xmit_discards,
                    it.rcv_errors,
                    it.buffer_overruns,
                ]
            });
            assert_eq!(copied, cut, "seed {seed}");
        }
    }
}
