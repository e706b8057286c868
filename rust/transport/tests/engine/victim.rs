// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What rubbish is aimed at. The fuzz targets use this too.

use crate::client::*;
use crate::fabric::Fabric;
use crate::host::Buffer;
use softib_abi::{Access, Operation::*};
use softib_transport::Modify;

pub(crate) const LEN: usize = 3000;

/// Busy QPs of every transport, beside memory that they may not change.
pub(crate) struct Victim {
    pub(crate) fabric: Fabric,
    pub(crate) qps: Vec<Qp>,
    pub(crate) srq: Srq,
    /// The memory of each side that the QPs may use.
    pub(crate) regions: [Mr; 2],
    guards: Vec<Buffer>,
}

impl Victim {
    pub(crate) fn new() -> Self {
        let mut fabric = Fabric::new();
        let (local, remote) = fabric.regions(LEN);
        let mut guards = Vec::new();
        for side in 0..2 {
            let (pd, other) = (
                fabric.nodes[side].pd,
                fabric.adapter(side).allocate_pd().unwrap(),
            );
            // Memory that is empty panics at any access.
            let foreign = fabric.register_in(side, other, vec![0; LEN], ALL);
            foreign.buffer.bytes.take();
            guards.push(
                fabric
                    .register_in(side, pd, vec![0; LEN], Access::REMOTE_READ)
                    .buffer,
            );
            fabric
                .adapter(side)
                .register_dma(pd, Buffer::new(vec![]), Access::LOCAL_WRITE)
                .unwrap();
        }
        let mut srq = fabric.srq(1, fabric.nodes[1].pd, Some(fabric.nodes[1].xrcd));
        let sges = [local.sge(0, 1000), local.sge(1000, 1500)];
        let mut qps = Vec::new();
        for kind in [Kind::Rc, Kind::XrcInitiator, Kind::Uc, Kind::Ud] {
            let (mut a, mut b) = fabric.pair_on(
                [0, 1],
                kind,
                Modify {
                    rnr_retry: Some(2),
                    retry_count: Some(1),
                    ..usual()
                },
            );
            a.remote_srq = (kind == Kind::XrcInitiator).then_some(srq.id);
            let (count, word) = (
                match kind {
                    Kind::Ud => 1,
                    Kind::Uc => 2,
                    _ => 4,
                },
                [local.sge(0, 8)],
            );
            let requests = [
                (Send, &sges[..]),
                (WriteWithImm(remote.at(0), 1), &sges),
                (Read(remote.at(0)), &sges),
                (FetchAdd(remote.at(8), 1), &word),
            ];
            for (operation, sges) in &requests[..count] {
                fabric.post(&mut a, *operation, sges);
                match kind {
                    Kind::XrcInitiator => srq.post(0, &[remote.sge(0, LEN)]),
                    _ => fabric.post_recv(&mut b, 0, &[remote.sge(0, LEN)]),
                }
            }
            qps.extend([a, b]);
        }
        Self {
            fabric,
            qps,
            srq,
            regions: [local, remote],
            guards,
        }
    }

    pub(crate) fn check(mut self) {
        self.fabric.run();
        for guard in &self.guards {
            assert_eq!(guard.all(), [0; LEN]);
        }
    }
}
