// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Loss, RNR, paging and path migration on reliable connections.

use crate::cable::Fate;
use crate::client::*;
use crate::fabric::{Fabric, MILLISECOND, SECOND};
use crate::host::Event;
use softib_abi::{Operation::*, QpState, SendFlags, WcStatus::*};
use softib_transport::{Counter, Failure, Fault, Migration, Modify, Path, PortNumber, QpEvent};
use softib_wire::{Operation, Packet, PortState};

pub(crate) fn is(operation: Operation) -> impl Fn(&Packet<'_>) -> bool {
    move |packet| packet.layout.operation == operation
}

#[test]
fn an_atomic_whose_answer_is_lost_runs_once() {
    let mut fabric = Fabric::new();
    let ((mut a, _b), (local, remote)) = (fabric.pair(Kind::Rc), fabric.regions(8));
    fabric
        .cable
        .once(0, Fate::Drop, is(Operation::AtomicAcknowledge));
    assert_eq!(
        fabric.perform(&mut a, FetchAdd(remote.at(0), 5), &[local.sge(0, 8)]),
        Success
    );
    assert_eq!((local.buffer.word(0), remote.buffer.word(0)), (0, 5));
    assert_eq!(fabric.count(1, Counter::DuplicateRequests), 1);
}

#[test]
fn a_loss_in_mid_message_needs_no_timeout() {
    for operation in [Operation::Write, Operation::ReadResponse] {
        let mut fabric = Fabric::new();
        let ((mut a, mut b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(40_000));
        // The same packet is lost in the first round and in the second.
        let mut losses = 0;
        fabric.cable.fate = Box::new(move |packet| {
            let lost = is(operation)(packet) && packet.bth.psn.get() == 3 && losses < 2;
            losses += u32::from(lost);
            if lost {
                Fate::Drop
            } else {
                Fate::Pass
            }
        });
        let status = match operation {
            Operation::Write => {
                fabric.perform(&mut a, Write(target.at(0)), &[source.sge(0, 40_000)])
            }
            _ => fabric.perform(&mut b, Read(source.at(0)), &[target.sge(0, 40_000)]),
        };
        assert_eq!((status, target.buffer.all()), (Success, pattern(40_000)));
        let sum = |counter| fabric.count(0, counter) + fabric.count(1, counter);
        assert_eq!(
            sum(Counter::SequenceNaksSent) + sum(Counter::ImpliedNaks),
            2
        );
        assert_eq!(sum(Counter::AckTimeouts), 0);
    }
}

#[test]
fn a_clean_link_repeats_nothing_however_late_the_engines_run() {
    let mut fabric = Fabric::new();
    let (mut a, _b) = fabric.pair_on(
        [0, 1],
        Kind::Rc,
        Modify {
            timeout: Some(1),
            ..usual()
        },
    );
    let (source, target) = fabric.regions(8192);
    for round in 0..100 {
        fabric.post(&mut a, Write(target.at(0)), &[source.sge(0, 8192)]);
        fabric.turn(0);
        // The machine stalls, and then the sender runs again well before the receiver.
        fabric.now += SECOND;
        fabric.turn(0);
        fabric.now += 20 * MILLISECOND;
        fabric.turn(0);
        fabric.run();
        assert_eq!(a.sent.ids(Success), [round]);
    }
    assert_eq!(fabric.count(0, Counter::Retransmissions), 0);
    assert_eq!(
        fabric.count(1, Counter::RcSent),
        100,
        "one ACK for each batch"
    );
}

#[test]
fn a_fence_holds_a_send_until_the_reads_are_back() {
    let mut fabric = Fabric::new();
    let ((mut a, mut b), (source, local)) = (fabric.pair(Kind::Rc), fabric.regions(4000));
    let echo = fabric.register(0, vec![0; 1000]);
    fabric.cable.fate = Box::new(|packet| {
        if is(Operation::ReadResponse)(packet) {
            Fate::Delay(MILLISECOND)
        } else {
            Fate::Pass
        }
    });
    fabric.post_recv(&mut a, 0, &[echo.sge(0, 1000)]);
    for offset in [0, 1000, 2000, 3000] {
        fabric.post(&mut b, Read(source.at(offset)), &[local.sge(offset, 1000)]);
    }
    b.stage(SendFlags::FENCE, Send, &[local.sge(3000, 1000)]);
    fabric.commit(&mut b);
    fabric.run();
    assert_eq!(b.sent.ids(Success), [0, 1, 2, 3, 4]);
    assert_eq!(echo.buffer.all(), source.buffer.get(3000, 1000));
}

#[test]
fn endless_rnr_is_slow_and_ends_with_a_receive() {
    let mut fabric = Fabric::new();
    let ((mut a, mut b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(100_000));
    fabric.post(&mut a, Send, &[source.sge(0, 100_000)]);
    fabric.run_for(10 * SECOND);
    assert!((500..1100).contains(&fabric.count(0, Counter::RcSent)));
    fabric.post_recv(&mut b, 9, &[target.sge(0, 100_000)]);
    assert!(fabric.run() < 12 * MILLISECOND);
    assert_eq!(
        (a.sent.ids(Success), b.received.ids(Success)),
        (vec![0], vec![9])
    );

    fabric.post(&mut a, Send, &[]);
    fabric.run_for(SECOND);
    fabric.adapter(0).destroy_qp(a.id);
    assert_eq!(fabric.adapter(0).deadline(), None);
}

#[test]
fn retries_run_out() {
    let mut fabric = Fabric::new();
    let few = Modify {
        retry_count: Some(2),
        rnr_retry: Some(3),
        ..usual()
    };
    let (mut a, _b) = fabric.pair_on([0, 1], Kind::Rc, few);
    assert_eq!(fabric.perform(&mut a, Send, &[]), RnrRetryExceeded);
    assert_eq!(fabric.count(1, Counter::RnrNaksSent), 4);

    let (mut a, _b) = fabric.pair_on([0, 1], Kind::Rc, few);
    fabric.cable.fate = Box::new(|_| Fate::Drop);
    fabric.post(&mut a, Send, &[]);
    fabric.post(&mut a, Send, &[]);
    fabric.run();
    assert_eq!(a.sent.statuses(), [RetryExceeded, Flushed]);
    assert_eq!(fabric.count(0, Counter::AckTimeouts), 3);
    assert_eq!(
        a.log.take(),
        [Event::Failed(Failure::Request(RetryExceeded))]
    );
    assert_eq!(fabric.state(&a), QpState::Error);
}

#[test]
fn paging_at_either_end_loses_nothing() {
    for (reads, source_is_absent) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut fabric = Fabric::new();
        let ((mut a, mut b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(5000));
        let (side, absent) = if source_is_absent {
            (0, &source)
        } else {
            (1, &target)
        };
        absent
            .buffer
            .fault
            .set(Some(Fault::Absent { failed: false }));
        let qp = if reads { &mut b } else { &mut a };
        match reads {
            true => fabric.post(qp, Read(source.at(0)), &[target.sge(0, 5000)]),
            false => fabric.post(qp, Write(target.at(0)), &[source.sge(0, 5000)]),
        }
        fabric.run_for(50 * MILLISECOND);
        assert_eq!(qp.sent.poll(), []);
        assert_ne!(fabric.count(side, Counter::PageFaults), 0);
        absent.buffer.fault.set(None);
        fabric.adapter(side).resume();
        assert!(fabric.run() < 12 * MILLISECOND);
        assert_eq!(
            (qp.sent.ids(Success), target.buffer.all()),
            (vec![0], pattern(5000))
        );
    }
}

#[test]
fn both_ends_migrate_when_the_primary_path_dies() {
    let mut fabric = Fabric::new();
    let ((mut a, b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(3000));
    for qp in [&a, &b] {
        let port = PortNumber::Two;
        let path = Path {
            port,
            address: address(1 - qp.side, port),
            pkey_index: 1,
            timeout: 14,
        };
        fabric.modify(
            qp,
            Modify {
                alternate: Some(path),
                migration: Some(Migration::Rearm),
                ..Modify::default()
            },
        );
    }
    assert_eq!(fabric.perform(&mut a, Write(target.at(0)), &[]), Success);
    assert_eq!(
        fabric.adapter(0).query_qp(a.id).unwrap().migration,
        Migration::Armed
    );

    fabric.nodes[0].ports[0].state = PortState::Down;
    assert_eq!(
        fabric.perform(&mut a, Write(target.at(0)), &[source.sge(0, 3000)]),
        Success
    );
    assert_eq!(target.buffer.all(), pattern(3000));
    for qp in [&a, &b] {
        assert_eq!(qp.log.take(), [Event::Qp(QpEvent::PathMigrated)]);
        let now = fabric.adapter(qp.side).query_qp(qp.id).unwrap();
        assert_eq!(
            (now.path.port, now.migration),
            (PortNumber::Two, Migration::Migrated)
        );
    }
}

#[test]
fn migration_from_the_wrong_path_is_refused() {
    let mut fabric = Fabric::new();
    let (mut a, b) = fabric.pair(Kind::Rc);
    let path = Path {
        port: PortNumber::Two,
        ..Path::default()
    };
    fabric.modify(
        &b,
        Modify {
            alternate: Some(path),
            migration: Some(Migration::Armed),
            ..Modify::default()
        },
    );
    assert_eq!(fabric.perform(&mut a, Send, &[]), RetryExceeded);
    assert_eq!(b.log.take(), [Event::Qp(QpEvent::PathMigrationError); 8]);
}

#[test]
fn failed_paging_fails_only_a_request_that_waited_for_it() {
    for case in 0..8 {
        let [reads, source_is_absent, stale] = [1, 2, 4].map(|bit| case & bit != 0);
        let mut fabric = Fabric::new();
        let ((mut a, mut b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(100));
        let side = usize::from(!source_is_absent);
        let absent = [&source, &target][side];
        absent
            .buffer
            .fault
            .set(Some(Fault::Absent { failed: true }));
        let qp = if reads { &mut b } else { &mut a };
        match reads {
            true => fabric.post(qp, Read(source.at(0)), &[target.sge(0, 100)]),
            false => fabric.post(qp, Write(target.at(0)), &[source.sge(0, 100)]),
        }
        fabric.run_for(MILLISECOND / 10);
        assert_eq!(fabric.count(side, Counter::PageFaults), 1);
        if stale {
            absent.buffer.fault.set(None);
        }
        fabric.adapter(side).resume();
        fabric.run();
        let status = match (stale, reads == source_is_absent) {
            (true, _) => Success,
            (false, true) => RemoteAccess,
            (false, false) => LocalProtection,
        };
        assert_eq!(qp.sent.ids(status), [0], "case {case}");
    }
}
