// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Both ends of each ring, against each other and against rubbish.

use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_abi::limits::{MAX_CQE, MAX_INLINE, MAX_SGE, MAX_WR};
use softib_abi::*;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{mpsc, Arc};
use std::time::Duration;

type Words = Arc<[AtomicU64]>;
type Cq = (CqProducer<Words>, CqConsumer<Words>);

const REMOTE: Remote = Remote {
    addr: 0x0102_0304_0506_0708,
    rkey: 0xa1a2_a3a4,
};
const SGE: Sge = Sge {
    addr: u64::MAX - 1,
    length: 0x8000_0001,
    lkey: 0xb1b2_b3b4,
};

fn memory(geometry: Option<Geometry>) -> (Ring<Words>, Words) {
    let geometry = geometry.unwrap();
    let words: Words = (0..geometry.words()).map(|_| AtomicU64::new(0)).collect();
    (Ring::new(words.clone(), geometry).unwrap(), words)
}

fn ring(geometry: Option<Geometry>) -> Ring<Words> {
    memory(geometry).0
}

fn cq(depth: u32) -> Cq {
    let ring = ring(Geometry::completion(depth));
    (CqProducer::new(ring.clone()), CqConsumer::new(ring))
}

fn sq(depth: u32, transport: Transport) -> (SendProducer<Words>, SendConsumer<Words>) {
    let ring = ring(Geometry::send(depth, 2, 45));
    let mut engine = SendConsumer::new(ring.clone());
    engine.set_state(QpState::Rts);
    (SendProducer::new(ring, transport), engine)
}

fn rq(depth: u32) -> (RecvProducer<Words>, RecvConsumer<Words>) {
    let ring = ring(Geometry::recv(depth, 2));
    (RecvProducer::new(ring.clone()), RecvConsumer::new(ring))
}

fn stage(client: &mut SendProducer<Words>, polled: u64) -> Result<(), PostError> {
    client.begin(0, SendFlags::NONE, &Operation::Send, || polled)
}

fn completion(wr_id: u64, qpn: u32) -> Completion {
    Completion {
        wr_id,
        qpn,
        ..Completion::default()
    }
}

fn drain(cq: &mut CqConsumer<Words>) -> Vec<u64> {
    std::iter::from_fn(|| cq.poll())
        .map(|completion| completion.wr_id)
        .collect()
}

#[test]
fn geometry_stops_at_the_limits() {
    assert!(Geometry::send(MAX_WR, MAX_SGE, MAX_INLINE).is_some());
    assert!(Geometry::recv(0, 0).is_some());
    assert!(Geometry::completion(MAX_CQE).is_some());
    let refused = [
        Geometry::send(MAX_WR + 1, 1, 0),
        Geometry::send(1, MAX_SGE + 1, 0),
        Geometry::send(1, 1, MAX_INLINE + 1),
        Geometry::recv(u32::MAX, 1),
        Geometry::completion(0),
        Geometry::completion(MAX_CQE + 1),
    ];
    assert_eq!(refused, [None; 6]);
    let (_, small) = memory(Geometry::completion(4));
    assert!(Ring::new(small, Geometry::completion(5).unwrap()).is_err());
}

#[test]
fn every_operation_arrives_as_posted() {
    let access = Access::REMOTE_READ | Access::FLUSH_PERSISTENT;
    let window_type = WindowType::Two;
    let operations = [
        Operation::Send,
        Operation::SendWithImm(1),
        Operation::SendWithInvalidate(2),
        Operation::Write(REMOTE),
        Operation::WriteWithImm(REMOTE, u32::MAX),
        Operation::Read(REMOTE),
        Operation::CompareSwap {
            remote: REMOTE,
            compare: 3 << 40,
            swap: 4 << 40,
        },
        Operation::FetchAdd(REMOTE, 5 << 40),
        Operation::AtomicWrite(REMOTE, *b"abcdefgh"),
        Operation::Flush {
            remote: REMOTE,
            length: 6,
            placement: Placement::PERSISTENT,
            whole_region: true,
        },
        Operation::Bind(Bind {
            window_type,
            window_key: 7,
            new_key: 8,
            region_key: 9,
            addr: 10,
            length: 11 << 40,
            access,
        }),
        Operation::LocalInvalidate(12),
        Operation::FastRegister(FastRegister {
            key: 13,
            iova: 14,
            length: 15 << 40,
            access,
        }),
    ];
    let (mut client, mut engine) = sq(13, Transport::Xrc);
    let flags = SendFlags::FENCE | SendFlags::SOLICITED;
    for (position, operation) in (0..).zip(operations) {
        client.begin(!position, flags, &operation, || 0).unwrap();
        client.set_remote_srq(77).unwrap();
        client.set_sges([Sge::default(), SGE].into_iter()).unwrap();
        assert_eq!(engine.refresh(), Ok(position));
        assert!(engine.entry(position).is_none());
        assert!(client.commit());
        engine.refresh().unwrap();
        let entry = engine.entry(position).unwrap();
        assert_eq!(
            entry.request(),
            Ok(SendRequest {
                flags,
                operation,
                payload: Payload::Sges(2)
            })
        );
        assert_eq!(
            (entry.wr_id(), entry.remote_srq(), entry.sge(1)),
            (!position, 77, Some(SGE))
        );
    }
}

#[test]
fn datagrams_carry_their_address() {
    let route = GlobalRoute {
        dgid: *b"0123456789abcdef",
        flow_label: 1,
        sgid_index: 2,
        hop_limit: 3,
        traffic_class: 4,
    };
    let (mut client, mut engine) = sq(2, Transport::Ud);
    for grh in [Some(route), None] {
        let address = AddressVector {
            dlid: 0xc001,
            sl: 5,
            src_path_bits: 6,
            port: 7,
            grh,
        };
        let destination = Destination {
            address,
            qpn: 8,
            qkey: 9,
            pkey_index: 10,
        };
        stage(&mut client, 0).unwrap();
        client.set_destination(&destination).unwrap();
        assert!(client.commit());
        let posted = engine.refresh().unwrap();
        assert_eq!(engine.entry(posted - 1).unwrap().destination(), destination);
    }
}

#[test]
fn inline_bytes_survive_any_split() {
    let bytes: Vec<u8> = (1..=45).collect();
    for length in 0..=bytes.len() {
        for split in 0..=length {
            let (mut client, mut engine) = sq(1, Transport::Rc);
            stage(&mut client, 0).unwrap();
            client
                .set_inline([&bytes[..split], &bytes[split..length]].into_iter())
                .unwrap();
            assert!(client.commit());
            engine.refresh().unwrap();
            let entry = engine.entry(0).unwrap();
            assert_eq!(
                entry.request().unwrap().payload,
                Payload::Inline(length as u32)
            );
            let offset = split / 8 * 8;
            let mut out = vec![0; length - offset];
            entry.read_inline(offset, &mut out).unwrap();
            assert_eq!(out, bytes[offset..length]);
        }
    }
}

#[test]
fn bad_requests_are_refused() {
    let (mut client, mut engine) = sq(4, Transport::Uc);
    let read = Operation::Read(REMOTE);
    assert_eq!(
        client.begin(0, SendFlags::NONE, &read, || 0),
        Err(PostError::Operation)
    );
    stage(&mut client, 0).unwrap();
    assert_eq!(
        client.set_sges([SGE; 3].into_iter()),
        Err(PostError::TooLarge)
    );
    assert_eq!(
        client.set_inline([&[0; 46][..]].into_iter()),
        Err(PostError::TooLarge)
    );
    assert_eq!(client.set_remote_srq(1), Err(PostError::Operation));
    client.cancel();
    stage(&mut client, 0).unwrap();
    client.abort();
    assert!(!client.commit());
    assert_eq!(engine.refresh(), Ok(0));
    for state in [QpState::Reset, QpState::Init, QpState::Rtr] {
        engine.set_state(state);
        assert_eq!(stage(&mut client, 0), Err(PostError::State));
    }
}

#[test]
fn a_send_slot_frees_when_its_completion_is_polled() {
    let (mut client, mut engine) = sq(3, Transport::Rc);
    let (mut cq_engine, mut cq) = cq(1);
    for _ in 0..10 {
        for _ in 0..3 {
            stage(&mut client, cq.position()).unwrap();
        }
        assert!(client.commit());
        engine.refresh().unwrap();
        engine.retire();
        engine.retire();
        assert_eq!(stage(&mut client, cq.position()), Err(PostError::Full));
        engine.complete(&mut cq_engine, &completion(0, 1)).unwrap();
        assert_eq!(stage(&mut client, cq.position()), Err(PostError::Full));
        assert!(cq.poll().is_some());
    }
}

#[test]
fn a_receive_queue_follows_its_state_and_its_cq() {
    let (mut client, mut engine) = rq(1);
    let (mut cq_engine, mut cq) = cq(1);
    assert_eq!(
        client.push(1, [SGE].into_iter(), || 0),
        Err(PostError::State)
    );
    engine.set_state(QpState::Init);
    client.push(1, [SGE].into_iter(), || 0).unwrap();
    assert!(!client.commit());
    let entry = engine.front().unwrap().unwrap();
    assert_eq!(
        (entry.wr_id, entry.sge_count, entry.sge(0)),
        (1, Ok(1), Some(SGE))
    );
    engine.complete(&mut cq_engine, &completion(1, 1)).unwrap();
    assert_eq!(
        client.push(2, [SGE].into_iter(), || cq.position()),
        Err(PostError::Full)
    );
    assert_eq!(drain(&mut cq), [1]);
    engine.set_state(QpState::Error);
    client.push(2, [SGE].into_iter(), || cq.position()).unwrap();
    assert!(client.commit());

    engine.set_state(QpState::Reset);
    client.reset();
    engine.set_state(QpState::Init);
    assert_eq!(engine.pending(), Ok(0));
    client.push(3, [SGE].into_iter(), || cq.position()).unwrap();
    client.commit();
    assert_eq!(engine.front().unwrap().unwrap().wr_id, 3);
}

#[test]
fn an_srq_frees_on_use_and_resizes() {
    let (mut client, mut engine) = rq(3);
    let post = |client: &mut RecvProducer<Words>, wr_id| {
        let result = client.push_shared(wr_id, [SGE].into_iter());
        client.commit();
        result
    };
    (0..3).for_each(|wr_id| post(&mut client, wr_id).unwrap());
    assert_eq!(post(&mut client, 3), Err(PostError::Full));
    for wr_id in 3..6 {
        engine.front().unwrap().unwrap();
        engine.release();
        post(&mut client, wr_id).unwrap();
    }
    assert!(engine.resize(ring(Geometry::recv(2, 2))).is_err());
    let larger = ring(Geometry::recv(5, 2));
    assert!(engine.resize(larger.clone()).is_ok());
    client.remap(larger);
    (6..8).for_each(|wr_id| post(&mut client, wr_id).unwrap());
    assert_eq!(post(&mut client, 8), Err(PostError::Full));
    for wr_id in 3..8 {
        let entry = engine.front().unwrap().unwrap();
        assert_eq!((entry.wr_id, entry.sge(0)), (wr_id, Some(SGE)));
        engine.release();
    }
}

#[test]
fn a_completion_keeps_every_field() {
    let (mut engine, mut client) = cq(1);
    let sent = Completion {
        wr_id: u64::MAX,
        status: WcStatus::General,
        opcode: WcOpcode::RecvWriteWithImm,
        flags: WcFlags::GRH | WcFlags::WITH_IMM,
        solicited: true,
        qpn: 1,
        byte_len: 2,
        imm_or_key: 3,
        src_qp: 4,
        slid: 5,
        pkey_index: 6,
        sl: 7,
        dlid_path_bits: 8,
        port: 9,
        vendor_err: 10,
        timestamp: 11,
        qp_cookie: 12,
    };
    engine.push(&sent).unwrap();
    assert_eq!(client.poll(), Some(sent));
}

#[test]
fn a_cq_overruns_resizes_and_voids() {
    let (mut engine, mut client) = cq(3);
    for wr_id in 0..3 {
        engine.push(&completion(wr_id, wr_id as u32 % 2)).unwrap();
    }
    assert_eq!(engine.push(&completion(9, 1)), Err(Overrun));
    client.void(0, drop);
    assert_eq!(client.position(), 1);
    engine.push(&completion(3, 1)).unwrap();
    assert!(client.arm(Arm::Next));
    assert!(engine.resize(ring(Geometry::completion(2))).is_err());
    let larger = ring(Geometry::completion(9));
    assert!(engine.resize(larger.clone()).is_ok());
    client.remap(larger);
    assert_eq!(engine.push(&completion(4, 0)), Ok(true));
    assert_eq!(drain(&mut client), [1, 3, 4]);
    assert_eq!(client.position(), 5);
}

#[test]
fn arming_gives_one_event_of_the_right_kind() {
    let (mut engine, mut client) = cq(8);
    let plain = completion(0, 1);
    assert!(!client.arm(Arm::Solicited));
    assert_eq!(engine.push(&plain), Ok(false));
    assert_eq!(
        engine.push(&Completion {
            solicited: true,
            ..plain
        }),
        Ok(true)
    );
    assert_eq!(
        engine.push(&Completion {
            solicited: true,
            ..plain
        }),
        Ok(false)
    );
    client.arm(Arm::Solicited);
    assert_eq!(
        engine.push(&Completion {
            status: WcStatus::Flushed,
            ..plain
        }),
        Ok(true)
    );
    client.arm(Arm::Next);
    client.arm(Arm::Solicited);
    assert_eq!(engine.push(&plain), Ok(true));
}

#[test]
fn a_busy_engine_needs_no_doorbell() {
    let (mut client, mut engine) = sq(16, Transport::Rc);
    for (attention, rings) in [(Attention::Busy, false), (Attention::Idle, true)] {
        engine.set_attention(attention);
        stage(&mut client, 0).unwrap();
        assert_eq!([client.commit(), client.commit()], [rings, false]);
    }
}

#[test]
fn a_deferred_doorbell_is_found_once_or_else_refused() {
    let words = Vec::from_iter((0..DOORBELL_PAGE_BYTES / 8).map(|_| AtomicU64::new(0)));
    let page = DeferredDoorbells(&words[..]);
    let take = || {
        let mut qpns = Vec::new();
        page.take(|qpn| qpns.push(qpn));
        qpns
    };
    page.open_window(NonZeroU64::MIN);
    let deferred = [63, 2, 2, 66].map(|qpn| page.defer(qpn));
    assert_eq!(deferred, [true; 4]);
    assert_eq!([take(), take()], [vec![2, 66, 63], vec![]]);
    assert!((1..=64).all(|it| page.defer(it << 6)) && !page.defer(5));
    assert_eq!(take().len(), 64);
    assert!(page.defer(66));
    assert!(page.late_window().is_none() && page.close_window(|| take() == [66]));
    assert_eq!(page.late_window(), Some(NonZeroU64::MIN));
    assert!(!page.defer(66) && !page.defer(3));
}

/// Each side sleeps until the other wakes it, so a lost doorbell or event is a time-out.
#[test]
fn no_wakeup_is_lost_between_threads() {
    const REQUESTS: u64 = 20_000;
    const PATIENCE: Duration = Duration::from_secs(10);
    let (mut client, mut engine) = sq(4, Transport::Rc);
    let (mut cq_engine, mut cq) = cq(4);
    let ((doorbell, rings), (event, events)) = (mpsc::channel(), mpsc::channel());
    let worker = std::thread::spawn(move || {
        while engine.retired() < REQUESTS {
            rings.recv_timeout(PATIENCE).unwrap();
            while engine.refresh().unwrap() != engine.retired() {
                engine.set_attention(Attention::Busy);
                let wr_id = engine.entry(engine.retired()).unwrap().wr_id();
                if engine
                    .complete(&mut cq_engine, &completion(wr_id, 1))
                    .unwrap()
                {
                    event.send(()).unwrap();
                }
                engine.set_attention(Attention::Idle);
            }
        }
        (rings, event)
    });
    let (mut posted, mut done) = (0, 0);
    while done < REQUESTS {
        if posted < REQUESTS
            && client
                .begin(posted, SendFlags::SIGNALED, &Operation::Send, || {
                    cq.position()
                })
                .is_ok()
        {
            posted += 1;
            if client.commit() {
                doorbell.send(()).unwrap();
            }
        } else if let Some(completion) = cq.poll() {
            assert_eq!(completion.wr_id, done);
            done += 1;
        } else if !cq.arm(Arm::Next) {
            events.recv_timeout(PATIENCE).unwrap();
        }
    }
    worker.join().unwrap();
}

/// Values near the rings' positions and opcodes get past the first checks.
fn scribble(words: &Words, near: u64, random: &mut SmallRng) {
    for word in words.iter() {
        let value = match random.random_range(0..6) {
            0 => random.random(),
            1 => u64::MAX - random.random_range(0..4),
            2 => near.wrapping_add(random.random_range(0..8)),
            3 => random.random_range(0..34) | (random.random_range(0..2) << 32),
            4 => random.random_range(0..4),
            _ => continue,
        };
        word.store(value, Relaxed);
    }
}

#[test]
fn a_send_ring_of_rubbish_stays_within_its_geometry() {
    let random = &mut SmallRng::seed_from_u64(1);
    let (ring, words) = memory(Geometry::send(3, 2, 20));
    let mut engine = SendConsumer::new(ring.clone());
    let mut client = SendProducer::new(ring, Transport::Rc);
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..50_000 {
        scribble(&words, engine.retired(), random);
        let before = engine.posted();
        let posted = engine.refresh().unwrap_or(before);
        assert!(before <= posted && posted - engine.retired() <= 3);
        if let Some(entry) = engine.entry(engine.retired()) {
            match entry.request().map(|request| request.payload) {
                Ok(Payload::Sges(count)) => assert!(count <= 2),
                Ok(Payload::Inline(length)) => {
                    assert_eq!(
                        entry.read_inline(0, &mut [0; 20][..length as usize]),
                        Ok(())
                    );
                    accepted += 1;
                }
                Err(Corrupt) => refused += 1,
            }
            assert_eq!(entry.sge(random.random_range(2..=u32::MAX)), None);
            assert_eq!(entry.read_inline(32, &mut [0]), Err(Corrupt));
            entry.destination();
        }
        engine.retire();
        assert!(engine.retired() <= posted);
        assert!((0..7).any(|_| stage(&mut client, random.random()).is_err()));
        let _ = client.commit();
    }
    assert!(accepted > 0 && refused > 0);
}

#[test]
fn a_receive_ring_of_rubbish_stays_within_its_geometry() {
    let random = &mut SmallRng::seed_from_u64(2);
    let (ring, words) = memory(Geometry::recv(3, 2));
    let mut engine = RecvConsumer::new(ring.clone());
    let mut client = RecvProducer::new(ring.clone());
    let mut taken = 0;
    for _ in 0..50_000 {
        scribble(&words, taken, random);
        assert!(engine.pending().unwrap_or(0) <= 3);
        if let Ok(Some(entry)) = engine.front() {
            assert!(entry.sge_count.unwrap_or(0) <= 2 && entry.sge(2).is_none());
            engine.release();
            taken += 1;
        }
        assert!(engine.resize(ring.clone()).is_ok());
        assert!((0..7).any(|_| client.push_shared(0, [SGE].into_iter()).is_err()));
    }
    assert!(taken > 0);
}

#[test]
fn a_completion_ring_of_rubbish_bounds_each_end() {
    let random = &mut SmallRng::seed_from_u64(3);
    let (ring, words) = memory(Geometry::completion(3));
    let (mut engine, mut client) = (CqProducer::new(ring.clone()), CqConsumer::new(ring.clone()));
    for _ in 0..50_000 {
        let before = client.position();
        scribble(&words, before, random);
        client.void(random.random_range(0..2), drop);
        client.arm(Arm::Solicited);
        drain(&mut client);
        assert!(client.position() - before <= 3);
        scribble(&words, before, random);
        assert!((0..7).any(|_| engine.push(&completion(0, 1)).is_err()));
        assert!(engine.resize(ring.clone()).is_ok());
    }
    assert!(client.position() > 0);
}
