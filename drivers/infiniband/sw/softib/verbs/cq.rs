// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::{
    allowance::Share,
    context::{Caller, NewRing, ResizableRing},
    platform::CqObserver,
    Device, WithAdapter,
};
use crate::node::{hca::Hca, Node};
use kernel::{
    new_mutex, new_spinlock_irq,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{Arc, Mutex, SpinLockIrq},
};
use softib_abi::{Arm, CqConsumer, Geometry, WcFlags};
use softib_os::pages::SharedPages;
use softib_rdma::{
    cq::{self, flags, Completion, Completions},
    event::{CqHandle, QpHandle},
};
use softib_transport::CqId;

/// Who takes a CQ's completions.
enum Consumer {
    Kernel(Arc<SpinLockIrq<Poller>>),
    Process(Pin<KBox<Mutex<ResizableRing>>>),
}

pub(crate) struct Cq {
    node: Arc<Node<Hca>>,
    pub(super) id: CqId,
    consumer: Consumer,
    _share: Share,
}

/// A kernel consumer's end of a CQ.
struct Poller {
    ring: CqConsumer<SharedPages>,
    /// The QPs that complete here, by the cookie in their completions.
    qps: RBTree<u64, QpHandle>,
}

impl Cq {
    fn poller(&self) -> Result<&Arc<SpinLockIrq<Poller>>> {
        match &self.consumer {
            Consumer::Kernel(poller) => Ok(poller),
            Consumer::Process(_) => Err(EINVAL),
        }
    }

    /// Lets a kernel consumer's polls name `qp`, until the result is dropped.
    pub(super) fn admit(&self, cookie: u64, qp: &QpHandle) -> Result<Admission> {
        let poller = self.poller()?.clone();
        let node = RBTreeNode::new(cookie, qp.clone(), GFP_KERNEL)?;
        poller.lock().qps.insert(node);
        Ok(Admission { poller, cookie })
    }
}

/// A kernel QP's tie to a CQ. Completions that outlive it are never seen.
pub(super) struct Admission {
    poller: Arc<SpinLockIrq<Poller>>,
    cookie: u64,
}

impl Admission {
    /// How many completions the consumer has ever polled.
    pub(super) fn polled(&self) -> u64 {
        self.poller.lock().ring.position()
    }

    /// Removes the completions of QP `qpn`.
    pub(super) fn void(&self, qpn: u32) {
        self.poller.lock().ring.void(qpn);
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.poller.lock().qps.remove(&self.cookie);
    }
}

impl cq::Operations<Device> for Cq {
    fn create(
        device: &Device,
        entries: u32,
        flags: u32,
        handle: CqHandle,
        caller: Option<Caller<'_>>,
    ) -> Result<Self> {
        if flags & !cq::WITH_TIMESTAMPS != 0 {
            return Err(EOPNOTSUPP);
        }
        let share = device.allowances.cqs.take(caller.is_some())?;
        let ring = NewRing::announced(Geometry::completion(entries), caller.as_ref())?;
        let engine_end = ring.end()?;
        let consumer = if caller.is_some() {
            let ring = ResizableRing::new(ring);
            Consumer::Process(KBox::pin_init(new_mutex!(ring), GFP_KERNEL_ACCOUNT)?)
        } else {
            let poller = Poller {
                ring: CqConsumer::new(ring.end()?),
                qps: RBTree::new(),
            };
            Consumer::Kernel(Arc::pin_init(new_spinlock_irq!(poller), GFP_KERNEL)?)
        };
        let id = device
            .node
            .try_adapter(|adapter| adapter.create_cq(engine_end, CqObserver(handle)))?;
        Ok(Self {
            node: device.node.clone(),
            id,
            consumer,
            _share: share,
        })
    }

    fn resize(&self, entries: u32, caller: Caller<'_>) -> Result<bool> {
        let Consumer::Process(ring) = &self.consumer else {
            return Err(EINVAL);
        };
        let migrate = |new| {
            self.node
                .try_adapter(|adapter| adapter.resize_cq(self.id, new))
                .map(drop)
        };
        ring.lock()
            .resize(Geometry::completion(entries), &caller, migrate)
    }

    fn poll(&self, out: &mut Completions<'_>) -> Result {
        let mut poller = self.poller()?.lock();
        while out.has_room() {
            let Some(entry) = poller.ring.poll() else {
                break;
            };
            if let Some(qp) = poller.qps.get(&entry.qp_cookie) {
                out.push(qp, &completion(&entry));
            }
        }
        Ok(())
    }

    fn arm(&self, solicited_only: bool) -> Result<bool> {
        let arm = if solicited_only {
            Arm::Solicited
        } else {
            Arm::Next
        };
        Ok(self.poller()?.lock().ring.arm(arm))
    }
}

impl Drop for Cq {
    fn drop(&mut self) {
        self.node
            .with_adapter(|adapter| adapter.destroy_cq(self.id));
    }
}

fn completion(entry: &softib_abi::Completion) -> Completion {
    let flag = |ours, theirs| {
        if entry.flags.contains(ours) {
            theirs
        } else {
            0
        }
    };
    let immediate = flag(WcFlags::WITH_IMM, flags::IB_WC_WITH_IMM);
    Completion {
        id: entry.wr_id,
        status: entry.status as u32,
        opcode: entry.opcode as u32,
        flags: immediate
            | flag(WcFlags::GRH, flags::IB_WC_GRH)
            | flag(WcFlags::WITH_INVALIDATE, flags::IB_WC_WITH_INVALIDATE),
        byte_len: entry.byte_len,
        extra: if immediate == 0 {
            entry.imm_or_key
        } else {
            entry.imm_or_key.to_be()
        },
        source_qp: entry.src_qp,
        slid: entry.slid,
        pkey_index: entry.pkey_index,
        sl: entry.sl,
        dlid_path_bits: entry.dlid_path_bits,
        port: entry.port,
    }
}
