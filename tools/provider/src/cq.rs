// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Completion queues.

use crate::doorbell::Doorbell;
use crate::errno::Result;
use crate::resize::resize;
use crate::sys::Mapping;
use crate::{c, lock};
use softib_abi::{command::RingResponse, Arm, Completion, CqConsumer, Geometry, Ring};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

pub(crate) struct Cq {
    doorbell: Arc<Doorbell>,
    consumer: Mutex<CqConsumer<Mapping>>,
    /// The consumer's position, which posters read without the lock.
    position: AtomicU64,
}

fn map(doorbell: &Doorbell, ring: &RingResponse) -> Result<Ring<Mapping>> {
    doorbell
        .uverbs()
        .map_ring(ring, Geometry::completion(ring.depth))
}

impl Cq {
    pub(crate) fn new(doorbell: Arc<Doorbell>, ring: &RingResponse) -> Result<Self> {
        let consumer = Mutex::new(CqConsumer::new(map(&doorbell, ring)?));
        Ok(Self {
            doorbell,
            consumer,
            position: AtomicU64::new(0),
        })
    }

    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.position.load(Ordering::Acquire)
    }

    /// Hands up to `limit` completions to `deliver`, each with its index, and
    /// returns how many.
    #[inline]
    pub(crate) fn poll(&self, limit: usize, mut deliver: impl FnMut(usize, &Completion)) -> usize {
        let mut rung = false;
        loop {
            let mut consumer = lock(&self.consumer);
            let mut count = 0;
            while count < limit {
                let Some(completion) = consumer.poll() else {
                    break;
                };
                deliver(count, &completion);
                count += 1;
            }
            self.position.store(consumer.position(), Ordering::Release);
            // A client that leaves completions behind is not yet waiting for any.
            if consumer.is_empty() {
                self.doorbell.note_wait();
            }
            drop(consumer);
            // The doorbell runs the engine, so a second look is likely to find something.
            if count != 0 || rung || !self.doorbell.lend_cpu() {
                return count;
            }
            rung = true;
        }
    }

    pub(crate) fn arm(&self, arm: Arm) {
        lock(&self.consumer).arm(arm);
        self.doorbell.note_wait();
        self.doorbell.ring_owed();
    }

    /// Drops the completions of a QP that has been reset or destroyed.
    pub(crate) fn void(&self, qpn: u32) {
        let mut consumer = lock(&self.consumer);
        consumer.void(qpn, drop);
        self.position.store(consumer.position(), Ordering::Release);
    }

    /// Keeps pollers out while the kernel moves the entries.
    pub(crate) fn resize(&self, request: &c::ib_uverbs_resize_cq) -> Result {
        let mut consumer = lock(&self.consumer);
        let command = |step| self.doorbell.uverbs().resize_cq(request, step);
        consumer.remap(resize(command, |ring| map(&self.doorbell, ring))?);
        Ok(())
    }
}
