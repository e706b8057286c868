// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Two adapters with busy QPs of every transport, and what their clients may do meanwhile.
//!
//! The memory panics at any access outside a region, in another PD or through the DMA key.

#[path = "../../rust/transport/tests/engine"]
#[allow(dead_code)]
pub(crate) mod engine {
    pub(crate) mod cable;
    pub(crate) mod client;
    pub(crate) mod fabric;
    pub(crate) mod host;
    pub(crate) mod victim;
}

use arbitrary::Arbitrary;
use engine::{
    client::{to, usual, ALL},
    fabric::{lid, MILLISECOND},
    host::gid,
    victim::{Victim, LEN},
};
use softib_abi::{self as abi, GlobalRoute, Operation, Placement, QpState, SendFlags, WindowType};
use softib_fuzz::pick;
use softib_transport::{Fault, Modify, PortNumber};
use softib_wire::{Gid, Key, Lid, Qpn};

const GROUP: (Gid, Lid) = (Gid([0xff; 16]), Lid(0xc001));
const WINDOW_TYPES: [WindowType; 2] = [WindowType::One, WindowType::Two];

#[derive(Arbitrary, Debug)]
pub(crate) enum Action {
    Post(Request),
    Receive {
        qp: u8,
        length: u16,
    },
    /// Runs one side's engine once.
    Turn(bool),
    Wait(u8),
    Poll(u8),
    Enter {
        qp: u8,
        state: u8,
    },
    Reconnect(u8),
    /// Pages one side's memory out, until the end or the next wait.
    PageOut(bool),
}

#[derive(Arbitrary, Debug)]
pub(crate) struct Request {
    qp: u8,
    operation: u8,
    flags: u8,
    offset: u8,
    length: u16,
    inline: bool,
    /// Whether it goes through a window, or on UD has a GRH.
    indirect: bool,
    /// Whether the window is of type 2, or the GRH names a group.
    second: bool,
}

pub(crate) struct Scene {
    pub(crate) victim: Victim,
    /// For each side, a window of each type.
    windows: [[Key; 2]; 2],
}

impl Scene {
    pub(crate) fn new() -> Self {
        let mut victim = Victim::new();
        let windows = victim.fabric.nodes.each_mut().map(|node| {
            WINDOW_TYPES.map(|kind| node.adapter.allocate_window(node.pd, kind).unwrap())
        });
        for qp in victim.qps.iter().filter(|qp| qp.destination.is_some()) {
            let adapter = victim.fabric.adapter(qp.side);
            adapter.attach_multicast(qp.id, GROUP.0, GROUP.1).unwrap();
        }
        Self { victim, windows }
    }

    pub(crate) fn act(&mut self, action: Action) {
        let Victim {
            fabric,
            qps,
            srq,
            regions,
            ..
        } = &mut self.victim;
        let count = qps.len();
        let index = |qp: u8| usize::from(qp) % count;
        match action {
            Action::Post(request) => _ = self.post(index(request.qp), &request),
            Action::Receive { qp, length } => {
                let (qp, length) = (&mut qps[index(qp)], usize::from(length) % LEN);
                let _ = srq
                    .ring
                    .push_shared(0, [regions[1].sge(0, length)].into_iter());
                srq.ring.commit();
                let sges = [regions[qp.side].sge(0, length)].into_iter();
                let _ = qp.recv.push(0, sges, || qp.received.ring.position());
                qp.recv.commit();
                fabric.adapter(qp.side).doorbell(qp.id);
            }
            Action::Turn(side) => _ = fabric.turn(side.into()),
            Action::Wait(milliseconds) => {
                self.page_in();
                (self.victim.fabric).run_for(u64::from(milliseconds) * MILLISECOND);
            }
            Action::Poll(qp) => {
                let qp = &mut qps[index(qp)];
                let _ = (qp.sent.ring.poll(), qp.received.ring.poll());
            }
            Action::Enter { qp, state } => {
                use QpState::{Error, Reset, Rts, Sqd};
                let (qp, state) = (&qps[index(qp)], *pick(&[Error, Reset, Rts, Sqd], state));
                let _ = fabric.adapter(qp.side).modify_qp(qp.id, &to(state));
            }
            Action::Reconnect(qp) => {
                let (at, peer) = (index(qp), index(qp) ^ 1);
                let mtu = usual().mtu.filter(|_| qps[at].destination.is_none());
                let attributes = Modify {
                    mtu,
                    rnr_retry: Some(2),
                    ..usual()
                };
                fabric.modify(&qps[at], to(QpState::Reset));
                qps[at].send.reset();
                qps[at].recv.reset();
                fabric.aim(&qps[at], &qps[peer], attributes);
            }
            Action::PageOut(side) => regions[usize::from(side)]
                .buffer
                .fault
                .set(Some(Fault::Absent { failed: false })),
        }
    }

    fn operation(&self, side: usize, request: &Request) -> Operation {
        use Operation::*;
        let (regions, window) = (&self.victim.regions, usize::from(request.second));
        let (offset, own_window) = (request.offset.into(), self.windows[side][window].0);
        let mut remote = regions[1 - side].at(offset);
        if request.indirect {
            remote.rkey = self.windows[1 - side][window].0;
        }
        let bind = abi::Bind {
            window_type: WINDOW_TYPES[window],
            window_key: own_window,
            new_key: own_window,
            region_key: regions[side].key.0,
            addr: regions[side].at(offset).addr,
            length: request.length.into(),
            access: ALL,
        };
        let operations = [
            Send,
            SendWithImm(1),
            SendWithInvalidate(remote.rkey),
            Write(remote),
            WriteWithImm(remote, 1),
            Read(remote),
            CompareSwap {
                remote,
                compare: 0,
                swap: 1,
            },
            FetchAdd(remote, 1),
            AtomicWrite(remote, [1; 8]),
            Flush {
                remote,
                length: request.length.into(),
                placement: Placement::GLOBAL,
                whole_region: request.inline,
            },
            Bind(bind),
            LocalInvalidate(own_window),
        ];
        *pick(&operations, request.operation)
    }

    /// The ring refuses what the QP's state or transport does not allow.
    fn post(&mut self, qp: usize, request: &Request) -> Result<(), abi::PostError> {
        let operation = self.operation(self.victim.qps[qp].side, request);
        let Victim {
            fabric,
            qps,
            regions,
            ..
        } = &mut self.victim;
        let (qp, length) = (&mut qps[qp], usize::from(request.length) % LEN);
        let polled = || qp.sent.ring.position();
        qp.send
            .begin(0, SendFlags(request.flags), &operation, polled)?;
        if request.inline {
            qp.send.set_inline([&[1; LEN][..length]].into_iter())?;
        } else {
            qp.send
                .set_sges([regions[qp.side].sge(0, length)].into_iter())?;
        }
        if let Some(srq) = qp.remote_srq {
            qp.send.set_remote_srq(srq.number().get())?;
        }
        if let Some(mut destination) = qp.destination {
            let mut dgid = gid(lid(1 - qp.side, PortNumber::One));
            if request.second {
                (dgid, Lid(destination.address.dlid)) = GROUP;
                destination.qpn = Qpn::MULTICAST.get();
            }
            let route = GlobalRoute {
                dgid: dgid.0,
                ..GlobalRoute::default()
            };
            destination.address.grh = request.indirect.then_some(route);
            qp.send.set_destination(&destination)?;
        }
        fabric.commit(qp);
        Ok(())
    }

    fn page_in(&mut self) {
        let Victim {
            fabric, regions, ..
        } = &mut self.victim;
        for (side, region) in regions.iter().enumerate() {
            if region.buffer.fault.take().is_some() {
                fabric.adapter(side).resume();
            }
        }
    }

    /// Checks that the adapters fall idle, and that read-only memory has not changed.
    pub(crate) fn check(mut self) {
        self.page_in();
        self.victim.check();
    }
}
