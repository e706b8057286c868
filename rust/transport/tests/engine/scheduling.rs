// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Who sends when: turns, lanes and the window.

use crate::cable::Fate;
use crate::client::*;
use crate::fabric::{Fabric, MILLISECOND};
use softib_abi::{AddressVector, Operation::*, WcStatus::*};
use softib_transport::{Counter, Modify, PortNumber};
use softib_wire::{Mtu, Vl};

#[test]
fn a_long_message_does_not_hold_up_other_qps() {
    let mut fabric = Fabric::new();
    let (source, target) = fabric.regions(1 << 20);
    let mut qps: Vec<_> = (0..1000).map(|_| fabric.pair(Kind::Rc).0).collect();
    for (index, qp) in qps.iter_mut().enumerate() {
        fabric.post(
            qp,
            Write(target.at(0)),
            &[source.sge(0, if index == 0 { 1 << 20 } else { 1 })],
        );
    }
    fabric.run();
    let times: Vec<_> = qps
        .iter_mut()
        .map(|qp| qp.sent.poll()[0].timestamp)
        .collect();
    assert!(times[1..].is_sorted() && times[0] > times[999]);
    assert_eq!(fabric.count(0, Counter::Retransmissions), 0);
}

#[test]
fn a_lane_without_credit_blocks_only_itself() {
    let mut fabric = Fabric::new();
    let ((mut starved, _), (mut free, _)) = (fabric.pair(Kind::Rc), fabric.pair(Kind::Rc));
    let address = AddressVector {
        sl: 1,
        ..address(1, PortNumber::One)
    };
    fabric.modify(
        &starved,
        Modify {
            address: Some(address),
            ..Modify::default()
        },
    );
    fabric.cable.starved = Some(Vl::new(1));
    fabric.post(&mut starved, Write(Default::default()), &[]);
    assert_eq!(
        fabric.perform(&mut free, Write(Default::default()), &[]),
        Success
    );
    assert_eq!(starved.sent.poll(), []);
    fabric.cable.starved = None;
    fabric.run();
    assert_eq!(starved.sent.ids(Success), [0]);
}

#[test]
fn acknowledgements_go_before_data() {
    let mut fabric = Fabric::new();
    let ((mut a, mut b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(20_000));
    fabric.post(&mut b, Write(source.at(0)), &[target.sge(0, 20_000)]);
    fabric.post(&mut a, Write(target.at(0)), &[]);
    fabric.turn(0);
    fabric.turn(1);
    assert_eq!(
        fabric.cable.packets().nth(1).unwrap().layout.operation,
        softib_wire::Operation::Acknowledge
    );
}

#[test]
fn endless_acknowledgements_do_not_starve_data() {
    let mut fabric = Fabric::new();
    let ((_a, mut b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(8));
    let mut flood = Vec::from_iter((0..300).map(|_| fabric.pair(Kind::Rc)));
    fabric.cable.room = usize::MAX;
    fabric.post(&mut b, Write(source.at(0)), &[target.sge(0, 8)]);
    for _ in 0..4 {
        for (qp, _) in &mut flood {
            fabric.post(qp, Write(target.at(0)), &[]);
        }
        while fabric.turn(0) {}
        fabric.turn(1);
    }
    assert_eq!(b.sent.ids(Success), [0]);
}

#[test]
fn the_window_bounds_what_is_unacknowledged() {
    let mut fabric = Fabric::new();
    let (mut a, _b) = fabric.pair_on(
        [0, 1],
        Kind::Rc,
        Modify {
            mtu: Some(Mtu::Bytes256),
            ..usual()
        },
    );
    let (source, target) = fabric.regions(1 << 20);
    fabric.cable.fate = Box::new(|_| Fate::Drop);
    fabric.post(&mut a, Write(target.at(0)), &[source.sge(0, 1 << 20)]);
    fabric.run_for(10 * MILLISECOND);
    assert_eq!(fabric.cable.trace.len(), 1024);
}

#[test]
fn loopback_needs_no_link_and_yields() {
    let mut fabric = Fabric::new();
    let (mut a, _b) = fabric.pair_on([0, 0], Kind::Rc, usual());
    let [source, target] =
        [pattern(1 << 20), vec![0; 1 << 20]].map(|bytes| fabric.register(0, bytes));
    fabric.cable.room = 0;
    fabric.post(&mut a, Write(target.at(0)), &[source.sge(0, 1 << 20)]);
    assert!(fabric.turn(0));
    assert!(fabric.count(0, Counter::Loopback) < 300);
    fabric.run();
    assert_eq!(
        (a.sent.ids(Success), target.buffer.all()),
        (vec![0], pattern(1 << 20))
    );
}
