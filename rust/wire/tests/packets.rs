// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Packets are written as the specification lays them out, and anything else is refused.

use softib_wire::*;

fn bth(opcode: Opcode) -> Bth {
    Bth {
        opcode,
        solicited: true,
        migrated: false,
        pad: 0,
        pkey: Pkey(0x8123),
        dest_qp: Qpn::new(0xabcdef),
        ack_request: true,
        psn: Psn::new(0x123456),
    }
}

fn route(global: bool) -> Route {
    let (sgid, dgid) = (Gid::new(Gid::DEFAULT_PREFIX, Guid(1)), Gid([0xff; 16]));
    let grh = GlobalRoute {
        traffic_class: 0xa5,
        flow_label: 0xfedcb,
        hop_limit: 9,
        sgid,
        dgid,
    };
    Route {
        vl: Vl::new(7),
        sl: Sl::new(1),
        dlid: Lid(0x1122),
        slid: Lid(0x3344),
        global: global.then_some(grh),
    }
}

const RETH: Reth = Reth {
    address: 0x0102_0304_0506_0708,
    rkey: Key(0x0a0b_0c0d),
    length: 5,
};
const ATOMIC: AtomicEth = AtomicEth {
    address: 8,
    rkey: Key(9),
    swap_or_add: 10,
    compare: 11,
};
const AETH: Aeth = Aeth {
    syndrome: Syndrome::Nak(Nak::RemoteAccess),
    msn: 0xfffffe,
};
const DETH: Deth = Deth {
    qkey: Qkey::GSI,
    source_qp: Qpn::GSI,
};
const FETH: Feth = Feth {
    level: Feth::REGION,
    placement: Feth::PERSISTENT,
};

fn write(opcode: Opcode, global: bool, payload: &[u8]) -> Option<Vec<u8>> {
    let mut buffer = vec![0xee; MAX_PACKET_BYTES];
    let mut writer = PacketWriter::new(&mut buffer, &route(global), bth(opcode), payload.len())?;
    writer.set(DETH);
    writer.set(Xrceth(Srqn::new(0x778899)));
    writer.set(FETH);
    writer.set(RETH);
    writer.set(ATOMIC);
    writer.set(AETH);
    writer.set(AtomicAckEth(12));
    writer.set(ImmDt(0xdeadbeef));
    writer.set(Ieth(Key(13)));
    writer.payload().copy_from_slice(payload);
    let len = writer.finish();
    buffer.truncate(len);
    Some(buffer)
}

#[test]
fn an_xrc_write_has_these_bytes() {
    let opcode = Opcode::new(
        Transport::Xrc,
        Operation::Write,
        Position::Only,
        Trailer::Immediate,
    );
    let hex: String = write(opcode.unwrap(), false, b"hello")
        .unwrap()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect::<Vec<_>>()
        .concat();
    let expected = [
        "70121122000e3344",
        "abb0812300abcdef80123456",
        "00778899",
        "01020304050607080a0b0c0d00000005",
        "deadbeef",
        "68656c6c6f000000",
    ];
    assert_eq!(hex, expected.concat());
}

#[test]
fn every_opcode_reads_back() {
    let mut count = 0;
    for opcode in (0..=255).map(Opcode) {
        let Some(layout) = opcode.layout() else {
            continue;
        };
        count += 1;
        assert_eq!(
            Opcode::new(
                layout.transport,
                layout.operation,
                layout.position,
                layout.trailer
            ),
            Some(opcode)
        );
        let lengths: &[usize] = if layout.has_payload {
            &[0, 1, 2, 3, 4096]
        } else {
            &[0]
        };
        for (&len, global) in lengths.iter().flat_map(|len| [(len, false), (len, true)]) {
            let payload = vec![0x5a; len];
            let bytes = write(opcode, global, &payload).unwrap();
            let packet = Packet::parse(&bytes).unwrap();
            assert_eq!(packet.payload, payload);
            assert_eq!(
                Bth {
                    pad: 0,
                    ..packet.bth
                },
                bth(opcode)
            );
            let label = packet.grh.map(|grh| Grh::parse(grh).unwrap().flow_label);
            assert_eq!(label, global.then_some(0xfedcb));
            let has = |kind| layout.offset(kind).is_some();
            assert_eq!(packet.get(), has(ExtensionKind::Reth).then_some(RETH));
            assert_eq!(
                packet.get(),
                has(ExtensionKind::AtomicEth).then_some(ATOMIC)
            );
            assert_eq!(packet.get(), has(ExtensionKind::Aeth).then_some(AETH));
            assert_eq!(packet.get(), has(ExtensionKind::Deth).then_some(DETH));
            assert_eq!(packet.get(), has(ExtensionKind::Feth).then_some(FETH));
        }
    }
    assert_eq!(count, 25 + 25 + 12 + 2);
}

#[test]
fn wrong_lengths_and_opcodes_are_refused() {
    let good = write(Opcode(0x04), true, b"data").unwrap();
    for len in 0..good.len() {
        assert!(Packet::parse(&good[..len]).is_err());
    }
    let changed = |at: usize, byte| {
        let mut bytes = good.clone();
        bytes[at] = byte;
        Packet::parse(&bytes).err()
    };
    assert_eq!(changed(0, 0x71), Some(Malformed::Header));
    assert_eq!(changed(13, 0), Some(Malformed::Length));
    assert_eq!(changed(48, 0x15), Some(Malformed::Opcode));
    assert_eq!(changed(48, 0x0c), Some(Malformed::Header));
    let ack_with_payload = write(Opcode(0x11), false, b"data").unwrap();
    assert_eq!(
        Packet::parse(&ack_with_payload).err(),
        Some(Malformed::Length)
    );
    assert_eq!(write(Opcode(0x04), false, &[0; 4097]), None);
}

#[test]
fn small_values_follow_the_specification() {
    assert_eq!(Psn::MAX.next(), Psn::new(0));
    assert_eq!(Psn::new(2).since(Psn::MAX), 3);
    assert!(Psn::MAX.is_before(Psn::new(0)) && !Psn::MAX.is_before(Psn::MAX));
    let micros = [0, 1, 2, 3, 12, 13, 31].map(|code| RnrTimer::new(code).nanoseconds() / 1000);
    assert_eq!(micros, [655_360, 10, 20, 30, 640, 960, 491_520]);
    assert_eq!(
        [0, 1, 1024, 1025].map(|len| Mtu::Bytes1024.packets(len)),
        [1, 1, 1, 2]
    );
    assert_eq!(Lid(0x10).with_path_bits(0xff, 2), Lid(0x13));
    assert!(Lid(0x10).covers(Lid(0x13), 2) && !Lid(0x10).covers(Lid(0x14), 2));
    assert!(Pkey(0x8001).matches(Pkey(1)) && !Pkey(1).matches(Pkey(1)));
    assert!(!Pkey(0x8000).matches(Pkey(0x8000)));
}
