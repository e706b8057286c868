// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! UD: keys, the GRH, multicast, and the management QPs.

use crate::client::*;
use crate::fabric::{lid, Fabric};
use crate::host::gid;
use softib_abi::{GlobalRoute, Operation::*, QpState, WcFlags, WcStatus::*};
use softib_transport::{Counter, Modify, Owner, PortNumber};
use softib_wire::{Gid, Grh, Lid, Pkey, PortState, Qkey, Qpn, Vl};

fn global(dgid: Gid) -> Option<GlobalRoute> {
    Some(GlobalRoute {
        dgid: dgid.0,
        flow_label: 77,
        ..GlobalRoute::default()
    })
}

#[test]
fn the_grh_and_the_source_reach_the_receiver() {
    let mut fabric = Fabric::new();
    let ((mut a, mut b), (source, target)) = (fabric.pair(Kind::Ud), fabric.regions(50));
    let [here, there] = [0, 1].map(|side| lid(side, PortNumber::One));
    let address = &mut a.destination.as_mut().unwrap().address;
    (address.dlid, address.sl, address.src_path_bits, address.grh) =
        (there.0 + 1, 2, 1, global(gid(there)));
    fabric.post_recv(&mut b, 0, &[target.sge(0, 50)]);
    assert_eq!(fabric.perform(&mut a, Send, &[source.sge(0, 10)]), Success);
    let [got] = b.received.poll().try_into().unwrap();
    assert_eq!(
        (got.byte_len, got.flags, got.src_qp),
        (50, WcFlags::GRH, a.qpn.get())
    );
    assert_eq!((got.slid, got.sl, got.dlid_path_bits), (here.0 + 1, 2, 1));
    let grh = Grh::parse(&target.buffer.all()).unwrap();
    assert_eq!(
        (grh.sgid, grh.flow_label, target.buffer.get(40, 10)),
        (gid(here), 77, pattern(10))
    );
}

#[test]
fn wrong_keys_and_addresses_are_dropped_and_counted() {
    let mut fabric = Fabric::new();
    let ((mut a, mut b), (_, target)) = (fabric.pair(Kind::Ud), fabric.regions(40));
    fabric.post_recv(&mut b, 0, &[target.sge(0, 40)]);
    let good = destination(&b);
    let mut bad = [good; 4];
    bad[0].qkey += 1;
    bad[1].qpn += 1;
    bad[2].address.dlid += 2;
    bad[3].address.grh = global(gid(Lid(9)));
    for destination in bad {
        a.destination = Some(destination);
        assert_eq!(fabric.perform(&mut a, Send, &[]), Success);
    }
    // A controlled Q_Key stands for the QP's own.
    a.destination = Some(softib_abi::Destination {
        qkey: Qkey::GSI.0,
        ..good
    });
    for (pkey, arrivals) in [(Pkey(0x8002), 0), (Pkey(0x7fff), 1)] {
        fabric.nodes[0].ports[0].pkeys[0] = pkey;
        assert_eq!(fabric.perform(&mut a, Send, &[]), Success);
        assert_eq!(b.received.poll().len(), arrivals);
    }
    let drops = [
        Counter::DropQkey,
        Counter::DropNoQp,
        Counter::DropAddress,
        Counter::DropPkey,
    ];
    assert_eq!(drops.map(|counter| fabric.count(1, counter)), [1, 1, 2, 1]);
    assert_eq!(fabric.nodes[1].ports[0].violations, (1, 1));
}

#[test]
fn a_long_datagram_does_not_stop_its_receiver() {
    let mut fabric = Fabric::new();
    let ((mut a, mut b), (source, target)) = (fabric.pair(Kind::Ud), fabric.regions(4097));
    fabric.post_recv(&mut b, 0, &[target.sge(0, 4097)]);
    assert_eq!(
        fabric.perform(&mut a, Send, &[source.sge(0, 4096)]),
        Success
    );
    assert_eq!(
        (b.received.statuses(), fabric.state(&b)),
        (vec![LocalLength], QpState::Rts)
    );
    assert_eq!(
        fabric.perform(&mut a, Send, &[source.sge(0, 4097)]),
        LocalLength
    );
}

#[test]
fn each_attached_qp_gets_one_copy() {
    let (group, mlid) = (Gid([0xff; 16]), Lid(0xc001));
    let mut fabric = Fabric::new();
    let (regions, ((mut sender, b), (c, d))) = (
        fabric.regions(40),
        (fabric.pair(Kind::Ud), fabric.pair(Kind::Ud)),
    );
    let destination = sender.destination.as_mut().unwrap();
    (
        destination.qpn,
        destination.address.dlid,
        destination.address.grh,
    ) = (Qpn::MULTICAST.get(), mlid.0, global(group));
    let mut members = [b, c, d];
    for qp in &mut members {
        for id in 0..2 {
            fabric
                .adapter(qp.side)
                .attach_multicast(qp.id, group, mlid)
                .unwrap();
            fabric.post_recv(qp, id, &[[&regions.0, &regions.1][qp.side].sge(0, 40)]);
        }
    }
    for copies in [[1, 1, 1], [0, 1, 1]] {
        assert_eq!(fabric.perform(&mut sender, Send, &[]), Success);
        assert_eq!(
            members.each_mut().map(|qp| qp.received.ids(Success).len()),
            copies
        );
        assert_eq!(
            fabric
                .adapter(1)
                .detach_multicast(members[0].id, group, mlid)
                .is_ok(),
            copies[0] == 1
        );
    }
}

fn management_pair(fabric: &mut Fabric, kind: Kind) -> [Qp; 2] {
    let mut qps = [0, 1].map(|side| fabric.try_qp(side, kind, Owner::Kernel, None).unwrap());
    fabric.connect(
        &qps[0],
        &qps[1],
        Modify {
            qkey: Some(Qkey::GSI),
            ..Modify::default()
        },
    );
    qps[0].destination = Some(softib_abi::Destination {
        qkey: Qkey::GSI.0,
        ..destination(&qps[1])
    });
    qps
}

#[test]
fn qp0_works_before_the_port_has_a_lid() {
    let mut fabric = Fabric::new();
    let ([mut a, mut b], (source, target)) =
        (management_pair(&mut fabric, Kind::Smi), fabric.regions(296));
    for node in &mut fabric.nodes {
        (node.ports[0].state, node.ports[0].lid) = (PortState::Init, Lid::UNASSIGNED);
    }
    a.destination.as_mut().unwrap().address.dlid = Lid::PERMISSIVE.0;
    fabric.post_recv(&mut b, 0, &[target.sge(0, 296)]);
    assert_eq!(fabric.perform(&mut a, Send, &[source.sge(0, 256)]), Success);
    let [got] = b.received.poll().try_into().unwrap();
    assert_eq!(
        (got.qpn, got.src_qp, got.slid, got.byte_len),
        (0, 0, Lid::PERMISSIVE.0, 296)
    );
    assert!(fabric
        .cable
        .packets()
        .map(|packet| packet.lrh.vl)
        .eq([Vl::MANAGEMENT]));
}

#[test]
fn a_user_cannot_reach_qp0() {
    let mut fabric = Fabric::new();
    let ([_, mut smi], (mut user, _)) = (
        management_pair(&mut fabric, Kind::Smi),
        fabric.pair(Kind::Ud),
    );
    fabric.post_recv(&mut smi, 0, &[]);
    for (qpn, sl) in [(0, 0), (0, 15), (2, 0)] {
        let destination = user.destination.as_mut().unwrap();
        (destination.qpn, destination.address.sl) = (qpn, sl);
        assert_eq!(fabric.perform(&mut user, Send, &[]), Success);
    }
    assert_eq!(smi.received.poll(), []);
}

#[test]
fn qp1_belongs_to_every_partition() {
    let mut fabric = Fabric::new();
    let ([mut a, mut b], (_, target)) =
        (management_pair(&mut fabric, Kind::Gsi), fabric.regions(40));
    a.destination.as_mut().unwrap().pkey_index = 1;
    fabric.post_recv(&mut b, 0, &[target.sge(0, 40)]);
    assert_eq!(fabric.perform(&mut a, Send, &[]), Success);
    let [got] = b.received.poll().try_into().unwrap();
    assert_eq!((got.status, got.qpn, got.pkey_index), (Success, 1, 1));
}
