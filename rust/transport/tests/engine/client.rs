// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The verbs, as a client sees them.

use crate::cable::Cable;
use crate::fabric::{lid, Fabric};
use crate::host::{ring, Buffer, Host, Log, Words};
use softib_abi::*;
use softib_transport::*;
use softib_wire::{Key, Mtu, Psn, Qkey, Qpn};

pub(crate) const DEPTH: u32 = 64;
pub(crate) const IOVA: u64 = 0x7000_0000;
pub(crate) const QKEY: Qkey = Qkey(0x1111);
/// Local and remote writes, reads, atomics, windows and flushes.
pub(crate) const ALL: Access = Access(0x11f);

pub(crate) fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % 251) as u8 + 1).collect()
}

pub(crate) struct Mr {
    pub(crate) key: Key,
    pub(crate) buffer: Buffer,
}

impl Mr {
    pub(crate) fn sge(&self, offset: usize, length: usize) -> Sge {
        Sge {
            addr: IOVA + offset as u64,
            length: length as u32,
            lkey: self.key.0,
        }
    }

    pub(crate) fn at(&self, offset: usize) -> Remote {
        Remote {
            addr: IOVA + offset as u64,
            rkey: self.key.0,
        }
    }
}

pub(crate) struct Cq {
    pub(crate) id: CqId,
    pub(crate) ring: CqConsumer<Words>,
    pub(crate) words: Words,
    pub(crate) log: Log,
}

impl Cq {
    pub(crate) fn poll(&mut self) -> Vec<Completion> {
        std::iter::from_fn(|| self.ring.poll()).collect()
    }

    pub(crate) fn statuses(&mut self) -> Vec<WcStatus> {
        self.poll()
            .iter()
            .map(|completion| completion.status)
            .collect()
    }

    pub(crate) fn ids(&mut self, status: WcStatus) -> Vec<u64> {
        let completions = self.poll();
        assert!(
            completions
                .iter()
                .all(|completion| completion.status == status),
            "{completions:?}"
        );
        completions
            .iter()
            .map(|completion| completion.wr_id)
            .collect()
    }
}

pub(crate) struct Srq {
    pub(crate) id: SrqId,
    pub(crate) ring: RecvProducer<Words>,
    pub(crate) words: Words,
    pub(crate) cq: Cq,
    pub(crate) log: Log,
}

impl Srq {
    pub(crate) fn post(&mut self, wr_id: u64, sges: &[Sge]) {
        self.ring.push_shared(wr_id, sges.iter().copied()).unwrap();
        self.ring.commit();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Rc,
    Uc,
    Ud,
    XrcInitiator,
    XrcTarget,
    Smi,
    Gsi,
}

pub(crate) struct Qp {
    pub(crate) side: usize,
    pub(crate) id: QpId,
    pub(crate) qpn: Qpn,
    pub(crate) send: SendProducer<Words>,
    pub(crate) recv: RecvProducer<Words>,
    /// Of the send ring and the receive ring.
    pub(crate) words: [Words; 2],
    pub(crate) sent: Cq,
    pub(crate) received: Cq,
    pub(crate) log: Log,
    /// Where the next requests go, on XRC and on UD.
    pub(crate) remote_srq: Option<SrqId>,
    pub(crate) destination: Option<Destination>,
    /// How many send requests have been posted, which is the next one's id.
    pub(crate) posted: u64,
}

impl Qp {
    /// Stages a signaled request.
    pub(crate) fn stage(&mut self, flags: SendFlags, operation: Operation, sges: &[Sge]) {
        let polled = || self.sent.ring.position();
        self.send
            .begin(self.posted, flags | SendFlags::SIGNALED, &operation, polled)
            .unwrap();
        self.posted += 1;
        self.send.set_sges(sges.iter().copied()).unwrap();
        if let Some(srq) = self.remote_srq {
            self.send.set_remote_srq(srq.number().get()).unwrap();
        }
        if let Some(destination) = &self.destination {
            self.send.set_destination(destination).unwrap();
        }
    }
}

pub(crate) fn address(side: usize, port: PortNumber) -> AddressVector {
    AddressVector {
        dlid: lid(side, port).0,
        port: port.get(),
        ..AddressVector::default()
    }
}

pub(crate) fn to(state: QpState) -> Modify {
    Modify {
        state: Some(state),
        ..Modify::default()
    }
}

/// The usual attributes of a connection, whose PSNs are about to wrap.
pub(crate) fn usual() -> Modify {
    Modify {
        access: Some(ALL),
        qkey: Some(QKEY),
        mtu: Some(Mtu::Bytes1024),
        timeout: Some(14),
        retry_count: Some(7),
        rnr_retry: Some(7),
        min_rnr_timer: Some(1),
        max_rd_atomic: Some(4),
        max_dest_rd_atomic: Some(4),
        rq_psn: Some(Psn::new(0xff_fffe)),
        sq_psn: Some(Psn::new(0xff_fffe)),
        ..Modify::default()
    }
}

impl<C: Cable> Fabric<C> {
    pub(crate) fn register_in(
        &mut self,
        side: usize,
        pd: Pd,
        bytes: Vec<u8>,
        access: Access,
    ) -> Mr {
        let (length, buffer) = (bytes.len() as u64, Buffer::new(bytes));
        let region = Region {
            memory: buffer.clone(),
            iova: IOVA,
            length,
        };
        Mr {
            key: self.adapter(side).register(pd, region, access).unwrap(),
            buffer,
        }
    }

    pub(crate) fn register(&mut self, side: usize, bytes: Vec<u8>) -> Mr {
        self.register_in(side, self.nodes[side].pd, bytes, ALL)
    }

    /// A region with a pattern on side 0, and one of zeros on side 1.
    pub(crate) fn regions(&mut self, len: usize) -> (Mr, Mr) {
        (
            self.register(0, pattern(len)),
            self.register(1, vec![0; len]),
        )
    }

    pub(crate) fn cq(&mut self, side: usize, depth: u32) -> Cq {
        let ((ring, words), log) = (ring(Geometry::completion(depth)), Log::default());
        let id = self
            .adapter(side)
            .create_cq(ring.clone(), log.clone())
            .unwrap();
        Cq {
            id,
            ring: CqConsumer::new(ring),
            words,
            log,
        }
    }

    pub(crate) fn srq(&mut self, side: usize, pd: Pd, xrcd: Option<Xrcd>) -> Srq {
        let ((ring, words), log, cq) = (
            ring(Geometry::recv(DEPTH, 3)),
            Log::default(),
            self.cq(side, DEPTH),
        );
        let xrc = xrcd.map(|xrcd| (xrcd, cq.id));
        let init = SrqInit {
            owner: Owner::User,
            pd,
            ring: ring.clone(),
            xrc,
            observer: log.clone(),
        };
        let id = self.adapter(side).create_srq(init).unwrap();
        Srq {
            id,
            ring: RecvProducer::new(ring),
            words,
            cq,
            log,
        }
    }

    pub(crate) fn qp(&mut self, side: usize, kind: Kind) -> Qp {
        self.try_qp(side, kind, Owner::User, None).unwrap()
    }

    pub(crate) fn try_qp(
        &mut self,
        side: usize,
        kind: Kind,
        owner: Owner,
        srq: Option<SrqId>,
    ) -> Result<Qp, Error> {
        let (sent, received, log) = (self.cq(side, DEPTH), self.cq(side, DEPTH), Log::default());
        let (send, send_words) = ring(Geometry::send(DEPTH, 3, 320));
        let (recv, recv_words) = ring(Geometry::recv(DEPTH, 3));
        let sends = Sends::<Host> {
            ring: send.clone(),
            cq: sent.id,
            signal_all: false,
        };
        let receives = match srq {
            Some(srq) => Receives::Shared(srq, received.id),
            None => Receives::Own(recv.clone(), received.id),
        };
        let node = &mut self.nodes[side];
        let (kind, transport) = match kind {
            Kind::Rc => (QpKind::Rc(node.pd, sends, receives), Transport::Rc),
            Kind::Uc => (QpKind::Uc(node.pd, sends, receives), Transport::Uc),
            Kind::Ud => (QpKind::Ud(node.pd, sends, receives), Transport::Ud),
            Kind::XrcInitiator => (QpKind::XrcInitiator(node.pd, sends), Transport::Xrc),
            Kind::XrcTarget => (QpKind::XrcTarget(node.xrcd), Transport::Xrc),
            Kind::Smi => (
                QpKind::Smi(PortNumber::One, node.pd, sends, receives),
                Transport::Ud,
            ),
            Kind::Gsi => (
                QpKind::Gsi(PortNumber::One, node.pd, sends, receives),
                Transport::Ud,
            ),
        };
        let (id, qpn) = node.adapter.create_qp(QpInit {
            kind,
            owner,
            cookie: 0,
            observer: log.clone(),
        })?;
        let (send, recv, words) = (
            SendProducer::new(send, transport),
            RecvProducer::new(recv),
            [send_words, recv_words],
        );
        Ok(Qp {
            side,
            id,
            qpn,
            send,
            recv,
            words,
            sent,
            received,
            log,
            remote_srq: None,
            destination: None,
            posted: 0,
        })
    }

    pub(crate) fn modify(&mut self, qp: &Qp, change: Modify) {
        self.adapter(qp.side).modify_qp(qp.id, &change).unwrap();
    }

    pub(crate) fn state(&mut self, qp: &Qp) -> QpState {
        self.adapter(qp.side).query_qp(qp.id).unwrap().state
    }

    /// Takes `qp` from Reset to RTS, aimed at `peer` unless `attributes` has another address.
    pub(crate) fn aim(&mut self, qp: &Qp, peer: &Qp, attributes: Modify) {
        let address = attributes
            .address
            .or(Some(address(peer.side, PortNumber::One)));
        self.modify(qp, to(QpState::Init));
        self.modify(
            qp,
            Modify {
                state: Some(QpState::Rtr),
                address,
                dest_qp: Some(peer.qpn),
                ..attributes
            },
        );
        self.modify(qp, to(QpState::Rts));
    }

    pub(crate) fn connect(&mut self, a: &Qp, b: &Qp, attributes: Modify) {
        self.aim(a, b, attributes);
        self.aim(b, a, attributes);
    }

    /// Two connected QPs on these sides. The first is an initiator, if the kind is one of XRC.
    pub(crate) fn pair_on(
        &mut self,
        [from, to]: [usize; 2],
        kind: Kind,
        attributes: Modify,
    ) -> (Qp, Qp) {
        let mut a = self.qp(from, kind);
        let mut b = self.qp(
            to,
            if kind == Kind::XrcInitiator {
                Kind::XrcTarget
            } else {
                kind
            },
        );
        let mtu = attributes.mtu.filter(|_| kind != Kind::Ud);
        self.connect(&a, &b, Modify { mtu, ..attributes });
        if kind == Kind::Ud {
            (a.destination, b.destination) = (Some(destination(&b)), Some(destination(&a)));
        }
        (a, b)
    }

    pub(crate) fn pair(&mut self, kind: Kind) -> (Qp, Qp) {
        self.pair_on([0, 1], kind, usual())
    }

    /// Posts what is staged, and rings the doorbell only if the ring says so.
    pub(crate) fn commit(&mut self, qp: &mut Qp) {
        if qp.send.commit() {
            self.adapter(qp.side).doorbell(qp.id);
        }
    }

    pub(crate) fn post(&mut self, qp: &mut Qp, operation: Operation, sges: &[Sge]) {
        qp.stage(SendFlags::NONE, operation, sges);
        self.commit(qp);
    }

    /// Posts one request, runs until idle, and returns how it ended.
    pub(crate) fn perform(&mut self, qp: &mut Qp, operation: Operation, sges: &[Sge]) -> WcStatus {
        self.post(qp, operation, sges);
        self.run();
        let [status] = qp.sent.statuses().try_into().unwrap();
        status
    }

    pub(crate) fn post_recv(&mut self, qp: &mut Qp, wr_id: u64, sges: &[Sge]) {
        qp.recv
            .push(wr_id, sges.iter().copied(), || qp.received.ring.position())
            .unwrap();
        if qp.recv.commit() {
            self.adapter(qp.side).doorbell(qp.id);
        }
    }
}

pub(crate) fn destination(qp: &Qp) -> Destination {
    Destination {
        address: address(qp.side, PortNumber::One),
        qpn: qp.qpn.get(),
        qkey: QKEY.0,
        pkey_index: 0,
    }
}
