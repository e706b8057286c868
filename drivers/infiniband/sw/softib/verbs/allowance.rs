// SPDX-License-Identifier: GPL-2.0

//! How many objects of each kind an HCA's processes may hold between them.
//!
//! These are the limits that the device reports. Kernel consumers are not counted, and the engine
//! has room for more: processes get the whole of each limit, and cannot leave the management
//! agents without an address handle to answer with.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use softib_rdma::Verdict;
use softib_transport::limits as engine;

/// A QP takes two mappings, and by default a process may have 65,530.
pub(super) const MAX_QP: u32 = 32_000;
pub(super) const MAX_CQ: u32 = 1 << 15;
pub(super) const MAX_SRQ: u32 = 1 << 14;
pub(super) const MAX_PD: u32 = 1 << 15;
pub(super) const MAX_MR: u32 = 1 << 16;
pub(super) const MAX_AH: u32 = 1 << 16;

kernel::static_assert!(
    MAX_QP < engine::MAX_QP
        && MAX_CQ < engine::MAX_CQ
        && MAX_SRQ < engine::MAX_SRQ
        && MAX_PD < engine::MAX_PD
        && MAX_MR < engine::MAX_MR
);

pub(super) struct Allowances {
    pub(super) qps: Allowance,
    pub(super) cqs: Allowance,
    pub(super) srqs: Allowance,
    pub(super) pds: Allowance,
    pub(super) mrs: Allowance,
    pub(super) ahs: Allowance,
}

impl Allowances {
    pub(super) fn new() -> Result<Self> {
        let allow = |count| Arc::new(Atomic::new(count), GFP_KERNEL).map(Allowance);
        Ok(Self {
            qps: allow(MAX_QP)?,
            cqs: allow(MAX_CQ)?,
            srqs: allow(MAX_SRQ)?,
            pds: allow(MAX_PD)?,
            mrs: allow(MAX_MR)?,
            ahs: allow(MAX_AH)?,
        })
    }
}

/// How many more objects of one kind processes may make.
pub(super) struct Allowance(Arc<Atomic<u32>>);

impl Allowance {
    /// Counts a new object if it is a process's. Never sleeps.
    pub(super) fn take(&self, for_process: bool) -> Verdict<Share> {
        if !for_process {
            return Ok(Share::KERNEL);
        }
        let mut left = self.0.load(Relaxed);
        loop {
            let fewer =
                (left.checked_sub(1)).ok_or(super::refusal(softib_transport::Error::Exhausted))?;
            match self.0.cmpxchg(left, fewer, Relaxed) {
                Ok(_) => break,
                Err(current) => left = current,
            }
        }
        Ok(Share(Some(self.0.clone())))
    }
}

/// One object's part of an allowance, which it returns when dropped.
pub(super) struct Share(Option<Arc<Atomic<u32>>>);

impl Share {
    pub(super) const KERNEL: Self = Self(None);
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some(left) = &self.0 {
            left.add(1, Relaxed);
        }
    }
}
