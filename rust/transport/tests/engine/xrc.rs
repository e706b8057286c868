// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What XRC adds to RC: many SRQs behind one target.

use crate::cable::Fate;
use crate::client::*;
use crate::fabric::{Fabric, MILLISECOND};
use softib_abi::{Operation::*, WcStatus::*};
use softib_transport::Modify;
use softib_wire::{Aeth, Position, RnrTimer, Syndrome};

/// An XRC SRQ and a region in a PD of their own, as another process would have.
fn process(fabric: &mut Fabric) -> (Srq, Mr) {
    let pd = fabric.adapter(1).allocate_pd().unwrap();
    (
        fabric.srq(1, pd, Some(fabric.nodes[1].xrcd)),
        fabric.register_in(1, pd, vec![0; 3000], ALL),
    )
}

#[test]
fn each_request_uses_the_pd_and_cq_of_its_srq() {
    let mut fabric = Fabric::new();
    let ((mut a, target), (source, _)) = (fabric.pair(Kind::XrcInitiator), fabric.regions(3000));
    let mut processes = [process(&mut fabric), process(&mut fabric)];
    for (srq, region) in &mut processes {
        srq.post(4, &[region.sge(0, 2000)]);
        a.remote_srq = Some(srq.id);
        assert_eq!(
            fabric.perform(&mut a, Send, &[source.sge(0, 2000)]),
            Success
        );
        assert_eq!(
            fabric.perform(&mut a, Write(region.at(2000)), &[source.sge(2000, 1000)]),
            Success
        );
        let [got] = srq.cq.poll().try_into().unwrap();
        assert_eq!(
            (got.wr_id, got.qpn, region.buffer.all()),
            (4, target.qpn.get(), pattern(3000))
        );
    }
    assert_eq!(
        fabric.perform(&mut a, Write(processes[0].1.at(0)), &[source.sge(0, 1)]),
        RemoteAccess
    );
}

#[test]
fn an_srq_outside_the_domain_is_refused() {
    let mut fabric = Fabric::new();
    let (pd, other) = (
        fabric.nodes[1].pd,
        fabric.adapter(1).allocate_xrcd().unwrap(),
    );
    for xrcd in [None, Some(other)] {
        let ((mut a, _target), mut srq) =
            (fabric.pair(Kind::XrcInitiator), fabric.srq(1, pd, xrcd));
        srq.post(0, &[]);
        a.remote_srq = Some(srq.id);
        assert_eq!(fabric.perform(&mut a, Send, &[]), RemoteInvalidRequest);
        assert_eq!(srq.cq.poll(), []);
    }
}

#[test]
fn an_srq_may_vanish_in_mid_message() {
    let mut fabric = Fabric::new();
    let ((mut a, _target), (source, _)) = (fabric.pair(Kind::XrcInitiator), fabric.regions(3000));
    let (mut srq, region) = process(&mut fabric);
    srq.post(0, &[region.sge(0, 3000)]);
    a.remote_srq = Some(srq.id);
    fabric.cable.once(0, Fate::Drop, |packet| {
        packet.layout.position == Position::Last
    });
    fabric.post(&mut a, Send, &[source.sge(0, 3000)]);
    fabric.run_for(MILLISECOND);
    fabric.adapter(1).destroy_srq(srq.id);
    fabric.run();
    assert_eq!(
        (a.sent.statuses(), srq.cq.poll()),
        (vec![RemoteInvalidRequest], vec![])
    );
    assert_eq!(region.buffer.get(2048, 952), [0; 952]);
}

#[test]
fn a_nak_carries_the_timer_that_was_set_last() {
    let mut fabric = Fabric::new();
    let (mut a, target) = fabric.pair_on(
        [0, 1],
        Kind::XrcInitiator,
        Modify {
            rnr_retry: Some(1),
            ..usual()
        },
    );
    a.remote_srq = Some(process(&mut fabric).0.id);
    fabric.modify(
        &target,
        Modify {
            min_rnr_timer: Some(26),
            ..Modify::default()
        },
    );
    fabric.post(&mut a, Send, &[]);
    let timer = RnrTimer::new(26);
    assert!(fabric.run() >= timer.nanoseconds());
    let naks = fabric
        .cable
        .packets()
        .filter_map(|packet| packet.get::<Aeth>());
    assert!(naks
        .map(|aeth| aeth.syndrome)
        .eq([Syndrome::RnrNak(timer); 2]));
}
