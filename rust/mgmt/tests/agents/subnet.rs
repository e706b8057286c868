// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The subnet management agent.

use softib_mgmt::ManagedPort;
use softib_mgmt::{Change, Verdict};
use softib_wire::{Gid, Guid, Lid, Mtu, Pkey, PortState, Sl, Vl};

use crate::{manager::*, Hca, GUID};

const HEADER_M_KEY: Field = (192, 64);
const M_KEY: Field = data(0, 64);
const M_KEY_PROTECTION: Field = data(272, 2);
const WIDTH_ENABLED: Field = data(232, 8);
const WIDTH_ACTIVE: Field = data(248, 8);
const SPEED_ACTIVE: Field = data(280, 4);
const SPEED_ENABLED: Field = data(284, 4);
const OPERATIONAL_VLS: Field = data(344, 4);
const REREGISTER: Field = data(408, 1);
const EXTENDED_ACTIVE: Field = data(496, 4);
const EXTENDED_ENABLED: Field = data(507, 5);
const IS_SM: u32 = 2;

#[test]
fn node_info_names_the_port_that_was_asked() {
    let mut hca = Hca::new("");
    let directed = smp(GET, NODE_INFO, 0).with(&[(CLASS, 0x81)]);
    hca.ask_through(2, directed).expect(&[
        (RETURNING, 1),
        (STATUS, 0),
        (data(0, 32), 0x0101_0102),
        (data(32, 64), GUID),
        (data(96, 64), GUID),
        (data(160, 64), GUID + 2),
        (data(224, 16), 64),
        (data(240, 16), 0x51b0),
        (data(288, 8), 2),
        (data(296, 24), 0x02_5349),
    ]);
    let description = hca.ask(smp(GET, 0x10, 0));
    description.expect(&[(RETURNING, 0)]);
    assert_eq!(&description[64..75], b"left rack\0\0");
}

#[test]
fn port_info_shows_the_trained_link() {
    for (cable, width, speed, extended, fec) in [
        ("", 2, 4, 1, 1),
        ("speed=edr width=12", 8, 4, 2, 2),
        ("fec=rs271 width=8", 4, 4, 1, 3),
        ("speed=ddr width=1", 1, 2, 0, 0),
    ] {
        let mut hca = Hca::new(cable);
        hca.port_info().expect(&[
            (STATE, 2),
            (PHYSICAL_STATE, 5),
            (WIDTH_ACTIVE, width),
            (data(240, 8), 2 * width - 1),
            (SPEED_ACTIVE, speed),
            (data(256, 4), 2 * speed - 1),
            (EXTENDED_ACTIVE, extended),
            (data(500, 4), (2 * extended).saturating_sub(1)),
            // If either is below its cap, opensm raises it and takes the link down.
            (NEIGHBOR_MTU, 5),
            (data(332, 4), 5),
            (OPERATIONAL_VLS, 3),
            (data(296, 4), 3),
            (data(160, 32), 0x0640_c848),
            (data(480, 16), 2),
        ]);
        let fec_mode = hca.ask(smp(GET, 0x33, 1));
        fec_mode.expect(&[(data(0, 32), 1), (data(32, 16), fec)]);
    }
}

#[test]
fn a_manager_configures_and_activates_a_port() {
    use Change::{ClientReregister, Sm};
    let mut hca = Hca::new("");
    let values = [
        (LID, 8),
        (data(277, 3), 2),
        (SM_LID, 1),
        (data(292, 4), 3),
        (data(64, 64), 0xfec0 << 48),
        (data(411, 5), 17),
        (NEIGHBOR_MTU, 4),
        (OPERATIONAL_VLS, 2),
        (REREGISTER, 1),
    ];
    hca.set_port(&values).expect(&values);
    let all = vec![Change::Gid, Change::Lid, Sm, ClientReregister];
    assert_eq!(hca.changes, (1, all));
    let (port, link) = &hca.ports[0];
    assert!(port.answers_to(Lid(11)) && !port.answers_to(Lid(12)));
    assert_eq!((port.sm_lid(), port.sm_sl()), (Lid(1), Sl::new(3)));
    assert_eq!(port.gid(0), Some(Gid::new(0xfec0 << 48, Guid(GUID + 1))));
    assert_eq!((port.mtu(), link.operational_vls()), (Mtu::Bytes2048, 2));

    for state in [3, 4] {
        let reply = hca.set_port(&[(STATE, state)]);
        reply.expect(&[(STATUS, 0), (STATE, state), (REREGISTER, 0)]);
        assert_eq!(hca.changes.1, []);
    }
    assert_eq!(hca.ports[0].1.state(), PortState::Active);

    let other = port_info_set(&hca.ask(smp(GET, PORT_INFO, 2)), &[(LID, 20)]);
    hca.ask(other).expect(&[(data(224, 8), 1)]);
    assert_eq!(hca.changes, (2, vec![Change::Lid]));
}

#[test]
fn a_bad_set_changes_nothing() {
    let mut hca = Hca::new("");
    let before = hca.port_info();
    for bad in [
        (LID, 0xc000),
        (SM_LID, 0xffff),
        (STATE, 2),
        (STATE, 4),
        (STATE, 5),
        (PHYSICAL_STATE, 5),
        (WIDTH_ENABLED, 8),
        (SPEED_ENABLED, 8),
        (EXTENDED_ENABLED, 2),
        (NEIGHBOR_MTU, 6),
        (OPERATIONAL_VLS, 4),
    ] {
        let reply = hca.set_port(&[(LID, 5), (WIDTH_ENABLED, 1), bad]);
        reply.expect(&[(STATUS, INVALID)]);
        assert_eq!(reply[64..], before[64..], "{bad:?}");
        assert_eq!(hca.changes.1, []);
    }
}

#[test]
fn a_reset_leaves_time_for_its_reply_and_then_retrains() {
    let mut hca = Hca::new("");
    hca.set_port(&[
        (WIDTH_ENABLED, 1),
        (SPEED_ENABLED, 3),
        (EXTENDED_ENABLED, 30),
    ]);
    let reply = hca.set_port(&[(PHYSICAL_STATE, 2)]);
    reply.expect(&[(STATUS, 0), (STATE, 1), (PHYSICAL_STATE, 2)]);
    assert!(hca.ports[0].1.can_send(Vl::MANAGEMENT));
    assert!(hca.managed().deadline().is_some());
    hca.set_port(&[(STATE, 3)]).expect(&[(STATUS, INVALID)]);
    hca.run();
    let slow = [(WIDTH_ACTIVE, 1), (SPEED_ACTIVE, 2), (EXTENDED_ACTIVE, 0)];
    hca.port_info().expect(&slow);
    assert_eq!(hca.managed().deadline(), None);

    hca.set_port(&[
        (WIDTH_ENABLED, 255),
        (SPEED_ENABLED, 15),
        (EXTENDED_ENABLED, 31),
        (STATE, 1),
    ]);
    hca.run();
    let fast = [(STATE, 2), (WIDTH_ACTIVE, 2), (EXTENDED_ACTIVE, 1)];
    hca.port_info().expect(&fast);
}

#[test]
fn a_disabled_port_stays_down_until_it_is_enabled() {
    let mut hca = Hca::new("");
    hca.set_port(&[(PHYSICAL_STATE, 3)]);
    hca.set_port(&[(STATE, 1)]);
    hca.run();
    hca.port_info().expect(&[(STATE, 1), (PHYSICAL_STATE, 3)]);
    assert_eq!(hca.ports[1].1.state(), PortState::Down);
    hca.set_port(&[(PHYSICAL_STATE, 2)]);
    hca.run();
    hca.port_info().expect(&[(STATE, 2), (PHYSICAL_STATE, 5)]);
}

#[test]
fn tables_are_set_by_block() {
    let mut hca = Hca::new("");
    let pkeys = smp(SET, P_KEY_TABLE, 1).with(&[(data(16, 16), 0x8123)]);
    for changes in [&[Change::Pkey][..], &[]] {
        hca.ask(pkeys).expect(&[(data(16, 16), 0x8123)]);
        assert_eq!(hca.changes.1, changes);
    }
    let table = hca.managed().pkeys();
    let expected = [Some(Pkey::DEFAULT), Some(Pkey(0x8123)), None];
    assert_eq!([0, 33, 64].map(|index| table.get(index)), expected);

    let guids = smp(SET, 0x14, 0).with(&[(data(0, 64), 9), (data(128, 64), 7)]);
    (hca.ask(guids)).expect(&[(data(0, 64), GUID + 1), (data(128, 64), 7)]);
    assert_eq!(hca.changes.1, [Change::Gid]);
    let guids = [1, 2].map(|index| hca.managed().gid(index).map(Gid::guid));
    assert_eq!(guids, [None, Some(Guid(7))]);

    hca.ask(smp(SET, SL_TO_VL, 0).with(&[(data(0, 64), 0x0123_0000_0000_000f)]));
    let vls = [0, 1, 3, 15].map(|sl| hca.managed().vl(Sl::new(sl)).get());
    assert_eq!(vls, [0, 1, 3, 15]);
}

#[test]
fn arbitration_follows_weights_and_the_high_limit() {
    let mut hca = Hca::new("");
    let turns = |hca: &mut Hca, ready| -> Vec<u8> {
        let arbiter = hca.managed().arbitration();
        let mut turn = || {
            let grant = arbiter.next(ready)?;
            arbiter.charge(grant, 2040);
            Some(grant.vl.get())
        };
        (0..8).map_while(|_| turn()).collect()
    };
    // Each packet takes 32 blocks.
    hca.ask(smp(SET, VL_ARBITRATION, 1 << 16).with(&[(data(0, 32), 0x0060_0120)]));
    hca.ask(smp(SET, VL_ARBITRATION, 3 << 16).with(&[(data(0, 16), 0x0201)]));
    assert_eq!(turns(&mut hca, 0b0011), [0, 0, 0, 1, 0, 0, 0, 1]);
    assert_eq!(turns(&mut hca, 0b1000), []);
    assert_eq!(turns(&mut hca, 0b0110), [2, 1, 2, 1, 2, 1, 2, 1]);
    hca.set_port(&[(data(304, 8), 1)]);
    assert_eq!(turns(&mut hca, 0b0110), [2, 2, 2, 1, 2, 2, 2, 1]);
    hca.set_port(&[(data(304, 8), 255)]);
    assert_eq!(turns(&mut hca, 0b0110), [2; 8]);
}

#[test]
fn each_refusal_has_its_status() {
    let mut hca = Hca::new("");
    for (request, status) in [
        (smp(GET, NODE_INFO, 0).with(&[((16, 8), 2)]), 0x04),
        (smp(0x12, NODE_INFO, 0), 0x08),
        (smp(SET, NODE_INFO, 0), UNSUPPORTED),
        (smp(GET, 0x12, 0), UNSUPPORTED),
        (smp(GET, 0xff90, 0), UNSUPPORTED),
        (smp(GET, PORT_INFO, 3), INVALID),
        (smp(GET, P_KEY_TABLE, 2), INVALID),
        (smp(GET, VL_ARBITRATION, 2 << 16), INVALID),
        (pma(GET, 0x10, 1), UNSUPPORTED),
        (pma(GET, PORT_COUNTERS, 3), INVALID),
        (pma(GET, PORT_COUNTERS, 0xff), INVALID),
    ] {
        hca.ask(request).expect(&[(STATUS, status)]);
    }
}

#[test]
fn what_is_for_the_host_is_passed_on() {
    let mut hca = Hca::new("");
    for mad in [
        smp(GET, SM_INFO, 0),
        smp(SET, SM_INFO, 1),
        smp(5, 2, 0),
        smp(0x81, PORT_INFO, 0),
        pma(0x81, PORT_COUNTERS, 1),
        smp(GET, 0x35, 0).with(&[(CLASS, 3)]),
        smp(GET, 0, 0).with(&[(CLASS, 0x32)]),
    ] {
        assert_eq!(hca.verdict(mad), Verdict::PassOn);
    }
}

#[test]
fn the_m_key_protects_until_its_lease_runs_out() {
    let get = smp(GET, PORT_INFO, 1);
    for (level, shown) in [(0, Some(77)), (1, Some(0)), (2, None), (3, None)] {
        let mut hca = Hca::new("");
        let lease = (data(208, 16), 2);
        let info = hca.set_port(&[(M_KEY, 77), (M_KEY_PROTECTION, level), lease]);
        assert_eq!(hca.verdict(port_info_set(&info, &[])), Verdict::Drop);
        match shown {
            Some(key) => hca.ask(get).expect(&[(M_KEY, key)]),
            None => assert_eq!(hca.verdict(get), Verdict::Drop),
        }
        let by_other_port = hca.ask_through(2, port_info_set(&info, &[(M_KEY, 0)]));
        by_other_port.expect(&[(STATUS, INVALID), (M_KEY, 0)]);

        // The key's holder stops the lease from running out.
        let violations = (data(352, 16), 2 + u64::from(shown.is_none()));
        let keyed = get.with(&[(HEADER_M_KEY, 77)]);
        hca.ask(keyed).expect(&[(M_KEY, 77), violations]);
        hca.now += 3_000_000_000;
        hca.ask(keyed).expect(&[(M_KEY_PROTECTION, level)]);

        assert_eq!(hca.verdict(port_info_set(&info, &[])), Verdict::Drop);
        hca.now += 2_000_000_000;
        hca.ask(get).expect(&[(M_KEY, 77), (M_KEY_PROTECTION, 0)]);
    }
}

#[test]
fn violations_are_counted_until_they_are_cleared() {
    let mut hca = Hca::new("");
    (0..70_000).for_each(|_| hca.managed().count_pkey_violation());
    hca.managed().count_qkey_violation();
    let (pkey, qkey) = (data(368, 16), data(384, 16));
    hca.set_port(&[]).expect(&[(pkey, 0xffff), (qkey, 1)]);
    hca.set_port(&[(pkey, 0)]).expect(&[(pkey, 0), (qkey, 1)]);
}

#[test]
fn a_new_subnet_manager_is_announced_to_the_master() {
    let mut hca = Hca::new("");
    hca.managed().modify_capabilities(0, 1 << 16, 0);
    assert_eq!(hca.managed().deadline(), None, "there is no manager yet");

    hca.set_port(&[(LID, 5), (SM_LID, 1)]);
    hca.managed().modify_capabilities(0, IS_SM, 0);
    let trap = hca.managed().take_trap(0).unwrap();
    assert_eq!((trap.route.slid, trap.route.dlid), (Lid(5), Lid(1)));
    trap.mad.expect(&[
        (METHOD, 5),
        (data(0, 32), 0x8400_0001),
        (TRAP_NUMBER, 144),
        (data(96, 16), 5),
        (data(128, 32), 0x0641_c84a),
    ]);
    assert!(!hca.managed().has_trap(1));
    let repress = trap.mad.with(&[(METHOD, TRAP_REPRESS)]);
    assert_eq!(hca.verdict(repress), Verdict::Drop);
    assert_eq!(hca.managed().deadline(), None);

    hca.managed().announce_description(0);
    hca.verdict(repress);
    let trap = hca.managed().take_trap(0).expect("an old repress ended it");
    trap.mad.expect(&[(data(120, 8), 1), (data(160, 16), 1)]);
}

#[test]
fn a_manager_hears_of_its_own_port() {
    let mut hca = Hca::new("");
    hca.set_port(&[(LID, 5), (SM_LID, 1)]);
    hca.managed().announce_link(0);
    assert!(!hca.managed().has_trap(0), "the manager is elsewhere");

    hca.set_port(&[(SM_LID, 5)]);
    for announce in [
        ManagedPort::announce_link,
        ManagedPort::announce_description,
    ] {
        announce(hca.managed(), 0);
        let trap = hca.managed().take_trap(0).unwrap();
        assert_eq!(trap.route.dlid, Lid(5));
        trap.mad.expect(&[(TRAP_NUMBER, 144)]);
    }
}
