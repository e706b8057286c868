// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! QP states, flushes, SRQs, CQs and their events.

use crate::cable::Fate;
use crate::client::*;
use crate::fabric::{Fabric, MILLISECOND};
use crate::host::{ring, Event};
use softib_abi::{
    Arm, Geometry, Operation::*, QpState, SendFlags, Sge, WcFlags, WcOpcode, WcStatus::*,
};
use softib_transport::{Failure, Modify, Owner, PortNumber, QpEvent, Refusal, SrqEvent};
use softib_wire::Position;

fn pair_with_srq(fabric: &mut Fabric, srq: &Srq) -> (Qp, Qp) {
    let (a, b) = (
        fabric.qp(0, Kind::Rc),
        fabric
            .try_qp(1, Kind::Rc, Owner::User, Some(srq.id))
            .unwrap(),
    );
    fabric.connect(&a, &b, usual());
    (a, b)
}

#[test]
fn a_receive_completion_describes_its_message() {
    let mut fabric = Fabric::new();
    let ((mut a, mut b), (_, target)) = (fabric.pair(Kind::Rc), fabric.regions(8));
    b.received.ring.arm(Arm::Solicited);
    for (flags, events) in [
        (SendFlags::NONE, vec![]),
        (SendFlags::SOLICITED, vec![Event::Completed]),
    ] {
        fabric.post_recv(&mut b, 7, &[target.sge(0, 2), target.sge(4, 4)]);
        a.stage(flags, SendWithImm(0x0102_0304), &[]);
        a.send.set_inline([&b"hello"[..]].into_iter()).unwrap();
        fabric.commit(&mut a);
        let start = fabric.now;
        fabric.run();
        let [got] = b.received.poll().try_into().unwrap();
        assert_eq!(
            (got.wr_id, got.opcode, got.byte_len, got.qpn),
            (7, WcOpcode::Recv, 5, b.qpn.get())
        );
        assert_eq!(
            (got.flags, got.imm_or_key),
            (WcFlags::WITH_IMM, 0x0102_0304)
        );
        assert!((start..fabric.now).contains(&got.timestamp));
        assert_eq!(b.received.log.take(), events);
    }
    assert_eq!(target.buffer.all(), b"he\0\0llo\0");
}

#[test]
fn error_flushes_both_queues_in_order() {
    let mut fabric = Fabric::new();
    let (mut a, _b) = fabric.pair(Kind::Rc);
    (0..64).for_each(|id| fabric.post_recv(&mut a, id, &[]));
    a.received.ring.arm(Arm::Next);
    fabric.modify(&a, to(QpState::Error));
    assert_eq!(
        a.received.log.take(),
        [],
        "the control path called an observer"
    );
    fabric.run();
    assert_eq!(a.received.log.take(), [Event::Completed]);
    assert!(a.received.ids(Flushed).into_iter().eq(0..64));
    assert_eq!(fabric.perform(&mut a, Send, &[]), Flushed);
    fabric.post_recv(&mut a, 64, &[]);
    fabric.run();
    assert_eq!(a.received.ids(Flushed), [64]);
}

#[test]
fn a_reset_qp_starts_afresh() {
    let mut fabric = Fabric::new();
    let (mut a, mut b) = fabric.pair(Kind::Rc);
    fabric.post(&mut a, Send, &[]);
    fabric.run_for(MILLISECOND);
    for qp in [&mut a, &mut b] {
        fabric.modify(qp, to(QpState::Reset));
        qp.send.reset();
        qp.recv.reset();
    }
    fabric.run();
    fabric.connect(&a, &b, usual());
    fabric.post_recv(&mut b, 1, &[]);
    fabric.post(&mut a, Send, &[]);
    fabric.run();
    assert_eq!(
        (a.sent.ids(Success), b.received.ids(Success)),
        (vec![1], vec![1])
    );
}

#[test]
fn the_last_wqe_event_comes_once_and_spares_the_srq() {
    let mut fabric = Fabric::new();
    let (mut srq, (source, target)) = (
        fabric.srq(1, fabric.nodes[1].pd, None),
        fabric.regions(3000),
    );
    (0..2).for_each(|id| srq.post(id, &[target.sge(0, 3000)]));
    for mid_message in [false, true] {
        let (mut a, mut b) = pair_with_srq(&mut fabric, &srq);
        if mid_message {
            fabric.cable.once(0, Fate::Drop, |packet| {
                packet.layout.position == Position::Last
            });
            fabric.post(&mut a, Send, &[source.sge(0, 3000)]);
            fabric.run_for(MILLISECOND);
        }
        for _ in 0..2 {
            fabric.modify(&b, to(QpState::Error));
            fabric.run();
        }
        assert_eq!(
            b.received.ids(Flushed),
            if mid_message { vec![0] } else { vec![] }
        );
        assert_eq!(b.log.take(), [Event::Qp(QpEvent::LastWqeReached)]);
    }
    let (mut a, mut b) = pair_with_srq(&mut fabric, &srq);
    assert_eq!(
        fabric.perform(&mut a, Send, &[source.sge(0, 3000)]),
        Success
    );
    assert_eq!(b.received.ids(Success), [1]);
}

#[test]
fn an_srq_keeps_its_requests_through_a_resize_and_reports_its_limit() {
    let mut fabric = Fabric::new();
    let mut srq = fabric.srq(1, fabric.nodes[1].pd, None);
    let (mut a, mut b) = pair_with_srq(&mut fabric, &srq);
    (0..4).for_each(|id| srq.post(id, &[]));
    let sized = |depth| ring(Geometry::recv(depth, 3)).0;
    assert!(fabric
        .adapter(1)
        .modify_srq(srq.id, Some(sized(3)), None)
        .is_err());
    assert!(fabric
        .adapter(1)
        .modify_srq(srq.id, Some(sized(4)), Some(5))
        .is_err());
    assert!(fabric
        .adapter(1)
        .modify_srq(srq.id, Some(sized(4)), Some(3))
        .is_ok());
    for (id, events) in [
        (0, vec![]),
        (1, vec![Event::Srq(SrqEvent::LimitReached)]),
        (2, vec![]),
    ] {
        assert_eq!(fabric.perform(&mut a, Send, &[]), Success);
        assert_eq!(
            (b.received.ids(Success), srq.log.take()),
            (vec![id], events)
        );
    }
    assert_eq!(fabric.adapter(1).srq_limit(srq.id), Ok(0));
}

#[test]
fn an_overrun_overwrites_nothing() {
    let mut fabric = Fabric::new();
    let (mut a, mut b) = fabric.pair(Kind::Rc);
    let small = ring(Geometry::completion(2)).0;
    assert!(fabric
        .adapter(1)
        .resize_cq(b.received.id, small.clone())
        .is_ok());
    b.received.ring.remap(small);
    for id in 0..4 {
        fabric.post_recv(&mut b, id, &[]);
        fabric.post(&mut a, Send, &[]);
    }
    fabric.run();
    assert!(fabric
        .adapter(1)
        .resize_cq(b.received.id, ring(Geometry::completion(1)).0)
        .is_err());
    assert_eq!(b.received.ids(Success), [0, 1]);
    assert_eq!(b.received.log.take(), [Event::Overrun]);
    assert_eq!(
        b.log.take(),
        [Event::Failed(Failure::CqOverrun), Event::Qp(QpEvent::Fatal)]
    );
}

#[test]
fn sqd_finishes_what_has_started_and_holds_the_rest() {
    let mut fabric = Fabric::new();
    let ((mut a, _b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(20_000));
    for _ in 0..2 {
        fabric.post(&mut a, Write(target.at(0)), &[source.sge(0, 20_000)]);
    }
    fabric.turn(0);
    fabric.modify(
        &a,
        Modify {
            notify_drained: true,
            ..to(QpState::Sqd)
        },
    );
    assert!(fabric.adapter(0).query_qp(a.id).unwrap().draining);
    fabric.run();
    assert_eq!(
        (a.sent.ids(Success), a.log.take()),
        (vec![0], vec![Event::Qp(QpEvent::SqDrained)])
    );
    fabric.modify(&a, to(QpState::Rts));
    fabric.run();
    assert_eq!(a.sent.ids(Success), [1]);
}

#[test]
fn sqe_flushes_sends_but_still_receives() {
    for kind in [Kind::Uc, Kind::Ud] {
        let mut fabric = Fabric::new();
        let ((mut a, mut b), (local, _)) = (fabric.pair(kind), fabric.regions(40));
        fabric.post(
            &mut a,
            Send,
            &[Sge {
                lkey: 1,
                ..local.sge(0, 1)
            }],
        );
        fabric.post(&mut a, Send, &[]);
        fabric.post_recv(&mut a, 5, &[local.sge(0, 40)]);
        assert_eq!(fabric.perform(&mut b, Send, &[]), Success);
        assert_eq!(
            (a.sent.statuses(), a.received.ids(Success)),
            (vec![LocalProtection, Flushed], vec![5])
        );
        assert_eq!(fabric.state(&a), QpState::Sqe);
        fabric.modify(&a, to(QpState::Rts));
        assert_eq!(fabric.perform(&mut a, Send, &[]), Success);
    }
}

#[test]
fn the_first_packet_in_rtr_establishes_communication() {
    let mut fabric = Fabric::new();
    let (mut a, b) = (fabric.qp(0, Kind::Rc), fabric.qp(1, Kind::Rc));
    fabric.aim(&a, &b, usual());
    fabric.modify(&b, to(QpState::Init));
    let address = Some(address(0, PortNumber::One));
    fabric.modify(
        &b,
        Modify {
            state: Some(QpState::Rtr),
            address,
            dest_qp: Some(a.qpn),
            ..usual()
        },
    );
    for _ in 0..2 {
        assert_eq!(
            fabric.perform(&mut a, Write(Default::default()), &[]),
            Success
        );
    }
    assert_eq!(b.log.take(), [Event::Qp(QpEvent::CommunicationEstablished)]);
}

#[test]
fn a_bad_receive_fails_both_ends() {
    for (length, lkey, there, here, why) in [
        (
            7,
            None,
            LocalLength,
            RemoteInvalidRequest,
            Refusal::BufferLength,
        ),
        (
            8,
            Some(1),
            LocalProtection,
            RemoteOperation,
            Refusal::BufferKey,
        ),
    ] {
        let mut fabric = Fabric::new();
        let ((mut a, mut b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(8));
        fabric.post_recv(
            &mut b,
            0,
            &[Sge {
                lkey: lkey.unwrap_or(target.key.0),
                ..target.sge(0, length)
            }],
        );
        fabric.post_recv(&mut b, 1, &[]);
        assert_eq!(fabric.perform(&mut a, Send, &[source.sge(0, 8)]), here);
        assert_eq!(b.received.statuses(), [there, Flushed]);
        assert_eq!(b.log.take(), [Event::Failed(Failure::Refused(why))]);
    }
}
