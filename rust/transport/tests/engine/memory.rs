// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Keys: regions, windows, fast registration, and what each must refuse.

use crate::cable::Fate;
use crate::client::*;
use crate::fabric::Fabric;
use crate::host::{Buffer, Event};
use crate::recovery::is;
use softib_abi::{
    self as abi, Access,
    Operation::*,
    Placement, Remote, Sge, WcFlags,
    WcStatus::{self, *},
    WindowType,
};
use softib_transport::{Error, Failure, Modify, Owner, QpEvent, Refusal, Reregistration};
use softib_wire::{Key, Operation};

fn bind(window: Key, window_type: WindowType, region: &Mr, access: Access) -> (abi::Bind, Remote) {
    let new_key = window.0 + 1;
    let bind = abi::Bind {
        window_type,
        window_key: window.0,
        new_key,
        region_key: region.key.0,
        addr: IOVA + 8,
        length: 8,
        access,
    };
    (
        bind,
        Remote {
            addr: bind.addr,
            rkey: new_key,
        },
    )
}

fn window(fabric: &mut Fabric, kind: WindowType) -> Key {
    let pd = fabric.nodes[1].pd;
    fabric.adapter(1).allocate_window(pd, kind).unwrap()
}

/// How a request ends on a connection of its own.
fn attempt(fabric: &mut Fabric, operation: abi::Operation, sges: &[Sge]) -> WcStatus {
    let (mut a, _b) = fabric.pair(Kind::Rc);
    fabric.perform(&mut a, operation, sges)
}

fn kernel_pair(fabric: &mut Fabric) -> [Qp; 2] {
    let qps = [0, 1].map(|side| fabric.try_qp(side, Kind::Rc, Owner::Kernel, None).unwrap());
    fabric.connect(&qps[0], &qps[1], usual());
    qps
}

#[test]
fn no_bytes_need_no_key() {
    let mut fabric = Fabric::new();
    for operation in [Write(Remote::default()), Read(Remote::default())] {
        assert_eq!(attempt(&mut fabric, operation, &[]), Success);
        assert_eq!(attempt(&mut fabric, operation, &[Sge::default()]), Success);
    }
}

#[test]
fn a_bad_rkey_touches_nothing() {
    let mut fabric = Fabric::new();
    let (source, target) = fabric.regions(2000);
    let (pd, other) = (fabric.nodes[1].pd, fabric.adapter(1).allocate_pd().unwrap());
    let foreign = fabric.register_in(1, other, vec![0; 2000], ALL);
    let read_only = fabric.register_in(1, pd, vec![0; 2000], Access::REMOTE_READ);
    let stale = fabric.register(1, vec![0; 2000]);
    assert!(fabric.adapter(1).deregister(stale.key).is_ok());
    let wrong_tag = Remote {
        rkey: target.key.0 + 1,
        ..target.at(0)
    };
    let [below, wrapping] = [IOVA - 1, u64::MAX - 5].map(|addr| Remote {
        addr,
        ..target.at(0)
    });
    for remote in [
        foreign.at(0),
        read_only.at(0),
        stale.at(0),
        target.at(1),
        wrong_tag,
        below,
        wrapping,
    ] {
        let (mut a, b) = fabric.pair(Kind::Rc);
        assert_eq!(
            fabric.perform(&mut a, Write(remote), &[source.sge(0, 2000)]),
            RemoteAccess
        );
        assert_eq!(
            b.log.take(),
            [
                Event::Failed(Failure::Refused(Refusal::Rkey)),
                Event::Qp(QpEvent::AccessError)
            ]
        );
    }
    for region in [target, foreign, read_only, stale] {
        assert_eq!(region.buffer.all(), [0; 2000]);
    }
}

#[test]
fn invalid_requests_are_refused() {
    let mut fabric = Fabric::new();
    let (local, remote) = fabric.regions(16);
    for (change, offset, why) in [
        (
            Modify {
                access: Some(Access::REMOTE_READ),
                ..usual()
            },
            0,
            Refusal::NotEnabled,
        ),
        (
            Modify {
                max_dest_rd_atomic: Some(0),
                ..usual()
            },
            0,
            Refusal::TooManyReads,
        ),
        (usual(), 1, Refusal::Misaligned),
    ] {
        let (mut a, b) = fabric.pair_on([0, 1], Kind::Rc, change);
        assert_eq!(
            fabric.perform(&mut a, FetchAdd(remote.at(offset), 1), &[local.sge(0, 8)]),
            RemoteInvalidRequest
        );
        assert_eq!(
            b.log.take(),
            [
                Event::Failed(Failure::Refused(why)),
                Event::Qp(QpEvent::RequestError)
            ]
        );
    }
    assert_eq!(
        attempt(&mut fabric, FetchAdd(remote.at(0), 1), &[local.sge(0, 4)]),
        LocalLength
    );
    assert_eq!(
        attempt(&mut fabric, Send, &[local.sge(0, 1 << 31), local.sge(0, 1)]),
        LocalLength
    );
    assert_eq!(remote.buffer.all(), [0; 16]);
}

#[test]
fn requests_before_a_bad_one_still_succeed() {
    let mut fabric = Fabric::new();
    let (local, remote) = fabric.regions(20_000);
    for (bad, sge, status) in [
        (remote.at(20_000), local.sge(0, 1), RemoteAccess),
        (remote.at(0), local.sge(20_000, 1), LocalProtection),
    ] {
        let (mut a, _b) = fabric.pair(Kind::Rc);
        fabric.post(&mut a, Read(remote.at(0)), &[local.sge(0, 20_000)]);
        fabric.post(&mut a, Write(bad), &[sge]);
        fabric.post(&mut a, Send, &[]);
        fabric.run();
        assert_eq!(a.sent.statuses(), [Success, status, Flushed]);
    }
}

#[test]
fn deregistering_stops_a_read_under_way() {
    let mut fabric = Fabric::new();
    let ((mut a, _b), (local, remote)) = (fabric.pair(Kind::Rc), fabric.regions(20_000));
    fabric.post(&mut a, Read(remote.at(0)), &[local.sge(0, 20_000)]);
    fabric.turn(0);
    fabric.turn(1);
    assert!(fabric.adapter(1).deregister(remote.key).is_ok());
    fabric.run();
    assert_eq!(a.sent.statuses(), [RemoteAccess]);
}

#[test]
fn reregistration_changes_what_a_key_grants() {
    let mut fabric = Fabric::new();
    let (source, target) = fabric.regions(8);
    let change = |access| Reregistration {
        pd: None,
        access: Some(access),
        region: None,
    };
    assert!(fabric
        .adapter(1)
        .reregister(target.key, change(Access::REMOTE_WRITE))
        .is_err());
    assert!(fabric
        .adapter(1)
        .reregister(target.key, change(ALL | Access::ZERO_BASED))
        .is_ok());
    assert_eq!(
        attempt(&mut fabric, Write(target.at(0)), &[source.sge(0, 4)]),
        RemoteAccess
    );
    assert_eq!(
        attempt(
            &mut fabric,
            Write(Remote {
                addr: 4,
                ..target.at(0)
            }),
            &[source.sge(0, 4)]
        ),
        Success
    );
    assert_eq!(target.buffer.all(), [0, 0, 0, 0, 1, 2, 3, 4]);
}

#[test]
fn a_window_of_type_one_narrows_its_region_and_pins_it() {
    let mut fabric = Fabric::new();
    let ((_a, mut b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(24));
    let key = window(&mut fabric, WindowType::One);
    let (binding, remote) = bind(key, WindowType::One, &target, Access::REMOTE_WRITE);
    assert_eq!(fabric.perform(&mut b, Bind(binding), &[]), Success);
    assert_eq!(
        attempt(&mut fabric, Write(remote), &[source.sge(0, 9)]),
        RemoteAccess
    );
    assert_eq!(
        attempt(&mut fabric, Read(remote), &[source.sge(0, 8)]),
        RemoteAccess
    );
    assert_eq!(
        attempt(&mut fabric, Write(remote), &[source.sge(0, 8)]),
        Success
    );
    assert_eq!(
        target.buffer.all(),
        [&[0; 8], &pattern(8)[..], &[0; 8]].concat()
    );
    assert_eq!(
        fabric.adapter(1).deregister(target.key).err(),
        Some(Error::Busy)
    );
    assert_eq!(
        fabric.perform(
            &mut b,
            Bind(abi::Bind {
                length: 0,
                ..binding
            }),
            &[]
        ),
        Success
    );
    assert_eq!(
        attempt(&mut fabric, Write(remote), &[source.sge(0, 8)]),
        RemoteAccess
    );
    assert_eq!(
        fabric.perform(
            &mut b,
            Bind(abi::Bind {
                length: 17,
                ..binding
            }),
            &[]
        ),
        MemoryWindowBind
    );
    assert!(fabric.adapter(1).deregister(target.key).is_ok());
}

#[test]
fn a_window_of_type_two_serves_one_qp_until_invalidated() {
    let mut fabric = Fabric::new();
    let ((mut a, mut b), (source, target)) = (fabric.pair(Kind::Rc), fabric.regions(16));
    let key = window(&mut fabric, WindowType::Two);
    let (binding, remote) = bind(
        key,
        WindowType::Two,
        &target,
        Access::REMOTE_WRITE | Access::ZERO_BASED,
    );
    let remote = Remote { addr: 0, ..remote };
    assert_eq!(fabric.perform(&mut b, Bind(binding), &[]), Success);
    assert_eq!(
        attempt(&mut fabric, Write(remote), &[source.sge(0, 8)]),
        RemoteAccess
    );
    assert_eq!(
        fabric.perform(&mut a, Write(remote), &[source.sge(0, 8)]),
        Success
    );
    assert_eq!(target.buffer.get(8, 8), pattern(8));
    fabric.post_recv(&mut b, 0, &[]);
    assert_eq!(
        fabric.perform(&mut a, SendWithInvalidate(remote.rkey), &[]),
        Success
    );
    let [got] = b.received.poll().try_into().unwrap();
    assert_eq!(
        (got.flags, got.imm_or_key),
        (WcFlags::WITH_INVALIDATE, remote.rkey)
    );
    assert_eq!(
        fabric.perform(&mut a, Write(remote), &[source.sge(0, 8)]),
        RemoteAccess
    );
}

#[test]
fn bind_and_invalidate_run_once_when_sends_are_repeated() {
    let mut fabric = Fabric::new();
    let ((mut a, mut b), (_, target)) = (fabric.pair(Kind::Rc), fabric.regions(16));
    let key = window(&mut fabric, WindowType::Two);
    let (binding, remote) = bind(key, WindowType::Two, &target, Access::REMOTE_WRITE);
    fabric.cable.once(0, Fate::Drop, is(Operation::Send));
    (0..2).for_each(|id| fabric.post_recv(&mut a, id, &[]));
    // A second bind of a bound window would fail.
    for operation in [Send, Bind(binding), Send, LocalInvalidate(remote.rkey)] {
        fabric.post(&mut b, operation, &[]);
    }
    fabric.run();
    assert_eq!(
        (b.sent.ids(Success), a.received.ids(Success)),
        (vec![0, 1, 2, 3], vec![0, 1])
    );
    assert_eq!(fabric.perform(&mut b, Bind(binding), &[]), Success);
    assert_eq!(fabric.perform(&mut b, Bind(binding), &[]), MemoryWindowBind);
    assert_eq!(fabric.adapter(1).deallocate_window(key), Ok(()));
    assert!(fabric.adapter(1).deregister(target.key).is_ok());
}

#[test]
fn only_the_kernel_registers_fast() {
    let mut fabric = Fabric::new();
    let ([mut a, mut b], (source, _)) = (kernel_pair(&mut fabric), fabric.regions(8));
    let (pd, pages) = (fabric.nodes[1].pd, Buffer::new(vec![0; 8]));
    let key = fabric
        .adapter(1)
        .allocate_fast_region(pd, pages.clone())
        .unwrap()
        .0
        + 9;
    let register = FastRegister(abi::FastRegister {
        key,
        iova: 0x1234,
        length: 8,
        access: Access::LOCAL_WRITE | Access::REMOTE_WRITE,
    });
    let write = Write(Remote {
        addr: 0x1234,
        rkey: key,
    });
    let (_, mut user) = fabric.pair(Kind::Rc);
    assert_eq!(fabric.perform(&mut user, register, &[]), MemoryWindowBind);
    assert_eq!(
        attempt(&mut fabric, write, &[source.sge(0, 8)]),
        RemoteAccess
    );

    assert_eq!(fabric.perform(&mut b, register, &[]), Success);
    assert_eq!(fabric.perform(&mut a, write, &[source.sge(0, 8)]), Success);
    assert_eq!(pages.all(), pattern(8));
    assert_eq!(fabric.perform(&mut b, LocalInvalidate(key), &[]), Success);
    assert_eq!(
        attempt(&mut fabric, write, &[source.sge(0, 8)]),
        RemoteAccess
    );
    assert_eq!(fabric.perform(&mut b, register, &[]), Success);
    assert_eq!(fabric.perform(&mut b, register, &[]), MemoryWindowBind);
}

#[test]
fn the_dma_key_serves_neither_users_nor_peers() {
    let mut fabric = Fabric::new();
    let ([mut a, mut b], (_, target)) = (kernel_pair(&mut fabric), fabric.regions(8));
    let (pd, kernel) = (fabric.nodes[0].pd, Buffer::new(pattern(8)));
    assert_eq!(
        fabric.adapter(0).register_dma(pd, kernel.clone(), ALL),
        Err(Error::Unsupported)
    );
    let lkey = fabric
        .adapter(0)
        .register_dma(pd, kernel, Access::LOCAL_WRITE)
        .unwrap()
        .0;
    let sge = Sge {
        addr: 0,
        length: 8,
        lkey,
    };
    assert_eq!(
        attempt(&mut fabric, Write(target.at(0)), &[sge]),
        LocalProtection
    );
    assert_eq!(target.buffer.all(), [0; 8]);
    assert_eq!(fabric.perform(&mut a, Write(target.at(0)), &[sge]), Success);
    assert_eq!(
        fabric.perform(
            &mut b,
            Read(Remote {
                addr: 0,
                rkey: lkey
            }),
            &[target.sge(0, 8)]
        ),
        RemoteAccess
    );
}

#[test]
fn a_flush_needs_its_placement() {
    let mut fabric = Fabric::new();
    let (_, target) = fabric.regions(8);
    for (length, placement, whole_region, status) in [
        (8, Placement::GLOBAL, false, Success),
        (9, Placement::GLOBAL, true, Success),
        (9, Placement::GLOBAL, false, RemoteAccess),
        (8, Placement::PERSISTENT, false, RemoteAccess),
    ] {
        assert_eq!(
            attempt(
                &mut fabric,
                Flush {
                    remote: target.at(0),
                    length,
                    placement,
                    whole_region
                },
                &[]
            ),
            status
        );
    }
}
