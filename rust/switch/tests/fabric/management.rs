// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Routes of SMPs, the switch's agents, and traps.

use softib_mgmt::Datagram;
use softib_wire::{Gid, GlobalRoute, Lid, Pkey, PortState, Qpn, Route};

use crate::{harness::*, *};

const NODE_GUID: Field = data(96, 64);
const LOCAL_PORT: Field = data(288, 8);

#[test]
fn directed_routes_work_before_anything_is_configured() {
    let mut fabric = Fabric::row();
    let reply = fabric.manage(2, smp(GET, NODE_INFO, 0));
    reply.expect(&[
        (RETURNING, 1),
        (HOP_POINTER, 1),
        (data(16, 8), 2),
        (data(24, 8), 36),
        (NODE_GUID, 0x102),
        (data(160, 64), 0x102),
        (LOCAL_PORT, WEST.into()),
    ]);
    assert_eq!(reply[193..196], [1, WEST, WEST]);
    fabric.manage(1, smp(GET, SWITCH_INFO, 0)).expect(&[
        (data(0, 16), 0xc000),
        (data(32, 16), 1024),
        (STATE_CHANGE, 1),
        (data(112, 16), 64),
        (data(128, 2), 3),
    ]);
    for (port, state) in [(0, 4), (3, 1), (35, 2)] {
        let info = fabric.manage(1, smp(GET, PORT_INFO, port));
        info.expect(&[(STATE, state), (NEIGHBOR_MTU, 5)]);
    }
    fabric.assert_idle();
}

#[test]
fn a_directed_route_crosses_three_switches_and_returns() {
    let mut fabric = Fabric::row();
    let request = directed(smp(GET, NODE_INFO, 0), &[1, EAST, EAST, 2]);
    assert_eq!(fabric.ask(PERMISSIVE, request), None);
    let [arrived] = &fabric.take_mads(3)[..] else {
        panic!("host 3 did not get exactly one SMP");
    };
    assert_eq!(arrived.route.dlid, Lid::PERMISSIVE);
    arrived.mad.expect(&[(HOP_POINTER, 4)]);

    let reply = arrived.mad.with(&[(METHOD, 0x81), (RETURNING, 1)]);
    fabric.post(3, &Datagram::smp(arrived.route, reply));
    assert_eq!(fabric.take_mads(0)[0].mad, reply.with(&[(HOP_POINTER, 1)]));
}

#[test]
fn a_route_to_nowhere_gets_no_reply() {
    let mut fabric = Fabric::active();
    let get = smp(GET, NODE_INFO, 0);
    for port in [0, 5, 37, 255] {
        assert_eq!(fabric.ask(PERMISSIVE, directed(get, &[1, port])), None);
    }
    let overshot = directed(get, &[1]).with(&[(HOP_POINTER, 3)]);
    assert_eq!(fabric.ask(PERMISSIVE, overshot), None);
    assert_eq!(fabric.ask(9, get), None);
    assert_eq!(fabric.counters(0, 5).xmit_discards, 1);
    assert_eq!(fabric.counters(0, 1).switch_relay_errors, 1);
    fabric.assert_idle();
}

#[test]
fn a_path_may_be_routed_by_lid_in_whole_or_at_either_end() {
    let mut fabric = Fabric::active();
    let get = smp(GET, NODE_INFO, 0);
    let head = [(HOP_POINTER, 0), (DR_SLID, 1)];
    let tail = [(DR_DLID, 12)];
    for (dlid, request, pointer) in [
        (12, get, 0),
        (11, directed(get, &[EAST]).with(&head), 0),
        (12, directed(get, &[]).with(&head), 0),
        (PERMISSIVE, directed(get, &[1]).with(&tail), 1),
        (10, directed(get, &[EAST]).with(&head).with(&tail), 0),
        (11, directed(get, &[EAST]).with(&head).with(&tail), 0),
    ] {
        let reply = fabric.ask(dlid, request).unwrap();
        reply.expect(&[(STATUS, 0), (NODE_GUID, 0x102), (HOP_POINTER, pointer)]);
    }
}

#[test]
fn tables_read_back_and_have_bounds() {
    let mut fabric = Fabric::active();
    let table = fabric.manage(2, smp(GET, LINEAR_TABLE, 0));
    assert_eq!(table[64..70], [0xff, WEST, WEST, 1, 2, 0xff]);
    assert_eq!(
        fabric.manage(2, smp(GET, LINEAR_TABLE, 767))[64..128],
        [0xff; 64]
    );

    let map = [(data(0, 64), 0x0123_0123_0123_0123)];
    fabric.manage(0, smp(SET, SL_TO_VL, 0x2_0007).with(&map));
    fabric.manage(0, smp(GET, SL_TO_VL, 0x2407)).expect(&map);
    (fabric.manage(0, smp(GET, SL_TO_VL, 0x0724))).expect(&[(data(0, 64), 0)]);

    for (request, status) in [
        (smp(GET, LINEAR_TABLE, 768), INVALID),
        (smp(GET, MULTICAST_TABLE, 32), INVALID),
        (smp(GET, MULTICAST_TABLE, 3 << 28), INVALID),
        (smp(GET, SL_TO_VL, 37), INVALID),
        (smp(GET, PORT_INFO, 37), INVALID),
        (smp(GET, P_KEY_TABLE, 37 << 16), INVALID),
        (
            smp(SET, SWITCH_INFO, 0).with(&[(LINEAR_TOP, 0xc000)]),
            INVALID,
        ),
        (smp(GET, SM_INFO, 0), UNSUPPORTED),
    ] {
        fabric.try_manage(0, request).expect(&[(STATUS, status)]);
    }
}

#[test]
fn qp1_sums_and_clears_all_ports() {
    let mut fabric = Fabric::active();
    let mut ask = |mad| fabric.exchange(&gsi(12, mad)).unwrap().mad;
    ask(pma(GET, 1, 0)).expect(&[(data(16, 16), 0x5300)]);
    ask(pma(SET, PORT_COUNTERS, 0xff).with(&[(COUNTER_SELECT, 0xffff)]));
    ask(pma(GET, PORT_COUNTERS, WEST)).expect(&[(XMIT_PACKETS, 1)]);
    ask(smp(GET, 1, 0).with(&[(CLASS, 0x32)])).expect(&[(STATUS, UNSUPPORTED)]);
    for host in [3, 4, 4] {
        fabric.ask(host, smp(GET, NODE_INFO, 0));
    }
    let all = fabric.exchange(&gsi(12, pma(GET, PORT_COUNTERS, 0xff)));
    all.unwrap().mad.expect(&[(XMIT_PACKETS, 6)]);
}

#[test]
fn qp1_answers_the_sender_if_it_is_in_a_shared_partition() {
    let mut fabric = Fabric::active();
    let mut request = gsi(11, pma(GET, PORT_COUNTERS, 1));
    (request.source_qp, request.pkey) = (Qpn::new(77), Pkey(0x7fff));
    request.route.global = Some(GlobalRoute {
        sgid: Gid([1; 16]),
        ..GlobalRoute::default()
    });
    let reply = fabric.exchange(&request).unwrap();
    let Route { slid, global, .. } = reply.route;
    assert_eq!((slid, global.unwrap().dgid), (Lid(11), Gid([1; 16])));
    assert_eq!((reply.dest_qp.get(), reply.pkey), (77, Pkey::DEFAULT));

    request.pkey = Pkey(0x8001);
    assert!(fabric.exchange(&request).is_none());
    (fabric.manage(1, smp(GET, PORT_INFO, 0))).expect(&[(data(368, 16), 1)]);

    let smp_on_data_vl = gsi(11, smp(GET, NODE_INFO, 0));
    assert!(fabric.exchange(&smp_on_data_vl).is_none());
}

#[test]
fn a_pulled_cable_raises_a_trap_until_it_is_repressed() {
    let mut fabric = Fabric::active();
    fabric.set_cable(Socket::Host(3), "plugged=off");
    fabric.run(3 * SECOND / 2);
    let traps = fabric.take_mads(0);
    assert_eq!(traps.len(), 2);
    assert_eq!((traps[0].route.slid, traps[0].mad), (Lid(12), traps[1].mad));
    traps[0].mad.expect(&[
        (METHOD, 5),
        (data(0, 32), 0x8100_0002),
        (TRAP_NUMBER, 128),
        (data(80, 16), 12),
    ]);
    assert_eq!(
        fabric.ask(12, traps[0].mad.with(&[(METHOD, TRAP_REPRESS)])),
        None
    );
    fabric.assert_idle();

    fabric.set_switch(1, &[]).expect(&[(STATE_CHANGE, 0)]);
    fabric.set_switch(2, &[]).expect(&[(STATE_CHANGE, 1)]);
    (fabric.set_switch(2, &[(STATE_CHANGE, 1)])).expect(&[(STATE_CHANGE, 0)]);
}

#[test]
fn an_ignored_trap_is_given_up() {
    let mut fabric = Fabric::active();
    fabric.set_cable(Socket::Host(3), "plugged=off");
    fabric.run(60 * SECOND);
    assert_eq!(fabric.take_mads(0).len(), 8);
    fabric.assert_idle();
}

#[test]
fn the_reply_to_a_disable_leaves_by_the_disabled_port() {
    let mut fabric = Fabric::active();
    let reply = fabric.set_port(2, WEST, &[(PHYSICAL_STATE, 3)]);
    reply.expect(&[(STATE, 1), (PHYSICAL_STATE, 3)]);
    fabric.run(100 * MILLISECOND);
    let far_end = fabric.switches[1].link(EAST).unwrap();
    assert_eq!(far_end.state(), PortState::Down);
    assert_eq!(fabric.take_mads(0)[0].route.slid, Lid(11));
}

#[test]
fn smps_beyond_the_room_for_them_are_dropped_and_counted() {
    let mut fabric = Fabric::active();
    fabric.hosts[1].stopped = true;
    for _ in 0..100 {
        fabric.ask(2, smp(GET, NODE_INFO, 0));
    }
    fabric.manage(2, smp(GET, NODE_INFO, 0));
    fabric.hosts[1].stopped = false;
    fabric.run(0);
    let dropped = fabric.counters(0, 2).vl15_dropped;
    assert_eq!((fabric.take_mads(1).len(), dropped), (64, 36));
}
