// SPDX-License-Identifier: GPL-2.0

//! A kernel consumer's end of a CQ, which it polls in any context.

use kernel::{
    new_spinlock_irq,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{
        atomic::{Acquire, Atomic, Release},
        Arc, SpinLockIrq,
    },
};
use softib_abi::{Arm, CqConsumer, Ring, WcFlags};
use softib_os::pages::SharedPages;
use softib_rdma::{
    cq::{Completion, Completions, Extra},
    qp::KernelQp,
};

struct Poller {
    ring: CqConsumer<SharedPages>,
    /// The QPs that complete here, by the cookie in their completions.
    qps: RBTree<u64, KernelQp>,
}

#[pin_data]
pub(super) struct KernelCq {
    /// The ring's position, for posters: they hold locks that nest inside `poller`.
    position: Atomic<u64>,
    #[pin]
    poller: SpinLockIrq<Poller>,
}

impl KernelCq {
    pub(super) fn new(ring: Ring<SharedPages>) -> Result<Arc<Self>> {
        let poller = Poller {
            ring: CqConsumer::new(ring),
            qps: RBTree::new(),
        };
        let cq = pin_init!(Self { position: Atomic::new(0), poller <- new_spinlock_irq!(poller) });
        Arc::pin_init(cq, GFP_KERNEL)
    }

    pub(super) fn poll(&self, out: &mut Completions<'_>) {
        let mut poller = self.poller.lock();
        while let Some(entry) = out.has_room().then(|| poller.ring.poll()).flatten() {
            if let Some(qp) = poller.qps.get(&entry.qp_cookie) {
                out.push(qp, &completion(&entry));
            }
        }
        self.position.store(poller.ring.position(), Release);
    }

    /// Returns whether completions are waiting.
    pub(super) fn arm(&self, arm: Arm) -> bool {
        self.poller.lock().ring.arm(arm)
    }
}

/// A kernel QP's tie to a CQ. Completions that outlive it are never seen.
pub(in crate::verbs) struct Attachment {
    cq: Arc<KernelCq>,
    cookie: u64,
}

impl Attachment {
    pub(super) fn new(cq: &Arc<KernelCq>, cookie: u64, qp: &KernelQp) -> Result<Self> {
        let node = RBTreeNode::new(cookie, qp.clone(), GFP_KERNEL)?;
        cq.poller.lock().qps.insert(node);
        let cq = cq.clone();
        Ok(Self { cq, cookie })
    }

    /// How many completions the consumer has ever polled.
    pub(in crate::verbs) fn polled(&self) -> u64 {
        self.cq.position.load(Acquire)
    }

    /// Removes the QP's completions. Its number is `qpn`.
    pub(in crate::verbs) fn void(&self, qpn: u32) {
        let mut poller = self.cq.poller.lock();
        let Poller { ring, qps } = &mut *poller;
        let qp = qps.get(&self.cookie);
        ring.void(qpn, |tag| qp.into_iter().for_each(|qp| qp.discard(tag)));
        self.cq.position.store(ring.position(), Release);
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.cq.poller.lock().qps.remove(&self.cookie);
    }
}

fn completion(entry: &softib_abi::Completion) -> Completion {
    let extra = if entry.flags.contains(WcFlags::WITH_IMM) {
        Extra::Immediate(entry.imm_or_key.to_be())
    } else if entry.flags.contains(WcFlags::WITH_INVALIDATE) {
        Extra::Invalidated(entry.imm_or_key)
    } else {
        Extra::None
    };
    Completion {
        tag: entry.wr_id,
        status: entry.status as u32,
        opcode: entry.opcode as u32,
        byte_len: entry.byte_len,
        has_grh: entry.flags.contains(WcFlags::GRH),
        extra,
        source_qp: entry.src_qp,
        slid: entry.slid,
        pkey_index: entry.pkey_index,
        sl: entry.sl,
        dlid_path_bits: entry.dlid_path_bits,
        port: entry.port,
    }
}
