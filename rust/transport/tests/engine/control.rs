// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Limits, bad values and failed allocations.

use crate::client::*;
use crate::fabric::{Fabric, CONFIG};
use crate::host::{Buffer, Host, Log, ALLOCATIONS};
use softib_abi::{QpState, WindowType};
use softib_transport::{limits::*, *};
use softib_wire::{Gid, Guid, Lid};
use std::collections::HashSet;

fn xrc_target(adapter: &mut Adapter<Host>, xrcd: Xrcd) -> Result<(QpId, softib_wire::Qpn), Error> {
    adapter.create_qp(QpInit {
        kind: QpKind::XrcTarget(xrcd),
        owner: Owner::User,
        cookie: 0,
        observer: Log::default(),
    })
}

/// Makes `limit` objects and sees one more refused. Returns the last.
fn exhaust<T>(limit: u32, mut make: impl FnMut() -> Result<T, Error>) -> T {
    let last = (0..limit).fold(None, |_, _| Some(make().unwrap()));
    assert_eq!(make().err(), Some(Error::Exhausted));
    last.unwrap()
}

#[test]
fn each_limit_can_be_reached_but_not_passed() {
    let mut adapter = Adapter::<Host>::new(CONFIG).unwrap();
    let (memory, observer) = (Buffer::new(vec![]), Log::default());
    let ring = crate::host::ring(softib_abi::Geometry::completion(1)).0;
    let pd = exhaust(MAX_PD, || adapter.allocate_pd());
    let xrcd = exhaust(MAX_XRCD, || adapter.allocate_xrcd());
    exhaust(MAX_CQ, || adapter.create_cq(ring.clone(), observer.clone()));
    exhaust(MAX_SRQ, || {
        adapter.create_srq(SrqInit {
            owner: Owner::User,
            pd,
            ring: ring.clone(),
            xrc: None,
            observer: observer.clone(),
        })
    });
    let window = exhaust(MAX_MW, || adapter.allocate_window(pd, WindowType::One));
    let region = exhaust(MAX_MR, || adapter.allocate_fast_region(pd, memory.clone()));
    let (qp, _) = exhaust(MAX_QP, || xrc_target(&mut adapter, xrcd));

    adapter.deallocate_pd(pd);
    let pd = exhaust(1, || adapter.allocate_pd());
    adapter.deallocate_window(window).unwrap();
    exhaust(1, || adapter.allocate_window(pd, WindowType::Two));
    assert!(adapter.deregister(region).is_ok());
    exhaust(1, || adapter.allocate_fast_region(pd, memory.clone()));
    adapter.destroy_qp(qp);
    exhaust(1, || xrc_target(&mut adapter, xrcd));
}

#[test]
fn multicast_has_limits_and_a_destroyed_qp_leaves_its_groups() {
    let mut fabric = Fabric::new();
    let qps: Vec<_> = (0..=MAX_GROUP_QPS)
        .map(|_| fabric.qp(0, Kind::Ud).id)
        .collect();
    let attach = |adapter: &mut Adapter<Host>, qp, group| {
        adapter.attach_multicast(qp, Gid::new(0xff << 56, Guid(group)), Lid(0xc000))
    };
    let (mut members, mut groups) = (qps.iter(), 1..);
    exhaust(MAX_GROUP_QPS, || {
        attach(fabric.adapter(0), *members.next().unwrap(), 0)
    });
    exhaust(MAX_MULTICAST_GROUPS - 1, || {
        attach(fabric.adapter(0), qps[0], groups.next().unwrap())
    });
    fabric.adapter(0).destroy_qp(qps[0]);
    exhaust(MAX_MULTICAST_GROUPS - 1, || {
        attach(fabric.adapter(0), qps[1], groups.next().unwrap())
    });
}

#[test]
fn numbers_are_not_soon_used_again() {
    let mut fabric = Fabric::new();
    let node = &mut fabric.nodes[0];
    let mut seen = HashSet::new();
    for _ in 0..10_000 {
        let (id, qpn) = xrc_target(&mut node.adapter, node.xrcd).unwrap();
        assert!(seen.insert(qpn));
        assert!(node.adapter.destroy_qp(id).is_some());
        assert_eq!(node.adapter.query_qp(id), Err(Error::NotFound));
    }
}

#[test]
fn a_bad_value_is_named_and_changes_nothing() {
    let mut fabric = Fabric::new();
    let (a, _b) = fabric.pair(Kind::Rc);
    let before = fabric.adapter(0).query_qp(a.id);
    let good = Modify {
        min_rnr_timer: Some(9),
        ..to(QpState::Sqd)
    };
    for (change, message) in [
        (
            Modify {
                timeout: Some(32),
                ..good
            },
            "timeout is 32, but may be at most 31",
        ),
        (
            Modify {
                pkey_index: Some(2),
                ..good
            },
            "pkey_index is 2, but may be at most 1",
        ),
        (
            Modify {
                retry_count: Some(8),
                ..good
            },
            "retry_cnt is 8, but may be at most 7",
        ),
        (
            Modify {
                max_rd_atomic: Some(17),
                ..good
            },
            "max_rd_atomic is 17, but may be at most 16",
        ),
        (
            Modify {
                migration: Some(Migration::Rearm),
                ..good
            },
            "migration needs an alternate path",
        ),
        (
            Modify {
                current_state: Some(QpState::Sqe),
                ..good
            },
            "the QP is not in cur_qp_state",
        ),
        (to(QpState::Rtr), "the QP cannot make this change of state"),
    ] {
        assert_eq!(
            fabric
                .adapter(0)
                .modify_qp(a.id, &change)
                .unwrap_err()
                .to_string(),
            message
        );
        assert_eq!(fabric.adapter(0).query_qp(a.id), before);
    }
}

#[test]
fn a_port_has_one_qp0_and_it_is_the_kernels() {
    let mut fabric = Fabric::new();
    assert_eq!(
        fabric.try_qp(0, Kind::Smi, Owner::User, None).err(),
        Some(Error::Permission)
    );
    for _ in 0..2 {
        let smi = fabric.try_qp(0, Kind::Smi, Owner::Kernel, None).unwrap();
        assert_eq!(
            fabric.try_qp(0, Kind::Smi, Owner::Kernel, None).err(),
            Some(Error::Busy)
        );
        fabric.adapter(0).destroy_qp(smi.id);
    }
}

#[test]
fn any_allocation_may_fail() {
    let build = || {
        let mut adapter = Adapter::<Host>::new(CONFIG)?;
        let xrcd = adapter.allocate_xrcd()?;
        for _ in 0..20 {
            let (id, _) = xrc_target(&mut adapter, xrcd)?;
            let result = adapter.modify_qp(
                id,
                &Modify {
                    state: Some(QpState::Init),
                    ..usual()
                },
            );
            assert_eq!(adapter.query_qp(id)?.state == QpState::Init, result.is_ok());
            result?;
        }
        Ok::<_, Error>(())
    };
    let failures = (0..).map_while(|allowed| {
        ALLOCATIONS.set(allowed);
        build().err()
    });
    assert!(
        failures
            .inspect(|error| assert_eq!(*error, Error::NoMemory))
            .count()
            > 60
    );
    ALLOCATIONS.set(u64::MAX);
}
