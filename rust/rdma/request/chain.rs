// SPDX-License-Identifier: GPL-2.0

//! Taking a consumer's linked list of requests, up to the first that is refused.

use super::{Buffers, Destination, Operation, Receive, Send, Sge, RECEIVE_TAG};
use crate::{
    ah::Ah,
    bindings::{self, ib_device, ib_qp, ib_recv_wr, ib_send_wr},
    device,
    work_queue::{Posted, WorkQueue},
    Refusal, Verdict,
};
use core::marker::PhantomData;
use kernel::ffi::c_int;

/// # Invariants
///
/// `next` is null or heads a valid chain, which a kernel consumer posts to `queue` and does not
/// change for `'a`. `kernel_key` is the device's `local_dma_lkey`.
struct Chain<'a, C> {
    next: *const C,
    queue: &'a WorkQueue,
    kernel_key: u32,
}

impl<'a, C> Chain<'a, C> {
    /// Offers the request at `next` to `accept`, with its slot.
    #[inline]
    fn offer(
        &self,
        request: Posted,
        sges: &'a [Sge],
        accept: impl FnOnce(u32, Buffers<'a>) -> Verdict,
    ) -> Verdict {
        let kernel_key = self.kernel_key;
        let accept = |slot| {
            let sges = sges.iter().enumerate();
            accept(
                slot,
                Buffers {
                    sges,
                    slot,
                    kernel_key,
                },
            )
        };
        // SAFETY: By the invariant a kernel consumer is posting this request to this queue.
        unsafe { self.queue.post(request, (sges, kernel_key), accept) }
    }

    /// Tells the consumer which requests stand, whatever the driver's `verdict` says: it frees the
    /// buffers of the others.
    ///
    /// # Safety
    ///
    /// `bad` must be valid for writing.
    #[inline]
    unsafe fn finish(self, verdict: Verdict, bad: *mut *const C) -> Verdict {
        if self.next.is_null() {
            return Ok(());
        }
        // SAFETY: `bad` is valid for writing.
        unsafe { bad.write(self.next) };
        verdict.and(Err(Refusal::invalid("the driver took no more requests")))
    }
}

/// The requests of one call that posts receives.
pub struct Receives<'a>(Chain<'a, ib_recv_wr>);

impl<'a> Receives<'a> {
    /// Lets `post` take from the chain at `first`, and stores the first that it leaves in `bad`.
    ///
    /// # Safety
    ///
    /// A kernel consumer must be posting that chain to the object of `device` that has `queue`, if it
    /// has one, and `bad` be valid for writing.
    pub(crate) unsafe fn post(
        (first, bad): (*const ib_recv_wr, *mut *const ib_recv_wr),
        device: *mut ib_device,
        queue: Option<&'a WorkQueue>,
        post: impl FnOnce(&mut Self) -> Verdict,
    ) -> Verdict {
        let Some(queue) = queue else {
            // SAFETY: `bad` is valid for writing.
            unsafe { bad.write(first) };
            return Err(Refusal::invalid("the kernel has no receive queue here"));
        };
        // SAFETY: The device is alive, and the field never changes.
        let kernel_key = unsafe { (*device).local_dma_lkey };
        // INVARIANT: The caller vouches for the chain.
        let mut requests = Self(Chain {
            next: first,
            queue,
            kernel_key,
        });
        let verdict = post(&mut requests);
        // SAFETY: `bad` is valid for writing.
        unsafe { requests.0.finish(verdict, bad) }
    }

    /// Offers `accept` each request, until it refuses one. It runs under the queue's lock.
    #[inline]
    pub fn try_for_each(&mut self, mut accept: impl FnMut(Receive<'_>) -> Verdict) -> Verdict {
        // SAFETY: By the chain's invariant the pointer is null or a valid request.
        while let Some(raw) = unsafe { self.0.next.as_ref() } {
            // SAFETY: A valid request has that many SGEs, and any id is a valid integer.
            let (id, sges) = unsafe {
                (
                    raw.__bindgen_anon_1.wr_id,
                    Sge::list(raw.sg_list, raw.num_sge)?,
                )
            };
            let request = Posted {
                id,
                is_signaled: true,
                is_writable: true,
            };
            self.0.offer(request, sges, |slot, buffers| {
                let tag = RECEIVE_TAG | u64::from(slot);
                accept(Receive { tag, buffers })
            })?;
            self.0.next = raw.next;
        }
        Ok(())
    }
}

/// The requests of one call that posts sends on a device of `D`.
///
/// # Invariants
///
/// `is_datagram` says whether the requests are `ib_ud_wr`, with address handles of a device of `D`.
pub struct Sends<'a, D> {
    chain: Chain<'a, ib_send_wr>,
    is_datagram: bool,
    signals_all: bool,
    _driver: PhantomData<D>,
}

impl<'a, D: device::Operations> Sends<'a, D> {
    /// Lets `post` take from the chain at `first`, and stores the first that it leaves in `bad`.
    ///
    /// # Safety
    ///
    /// A kernel consumer must be posting that chain to `qp`, a queue pair of `D` whose send queue is
    /// `queue`, and `bad` be valid for writing.
    pub(crate) unsafe fn post(
        (first, bad): (*const ib_send_wr, *mut *const ib_send_wr),
        (qp, queue): (*mut ib_qp, &'a WorkQueue),
        signals_all: bool,
        post: impl FnOnce(&mut Self) -> Verdict,
    ) -> Verdict {
        use bindings::{IB_QPT_GSI, IB_QPT_SMI, IB_QPT_UD};

        // SAFETY: The queue pair is alive, and so is its device. Neither field ever changes.
        let (qp_type, kernel_key) = unsafe { ((*qp).qp_type, (*(*qp).device).local_dma_lkey) };
        // INVARIANT: The caller vouches for the chain, and the queue pair's type decides its kind.
        let mut requests = Self {
            chain: Chain {
                next: first,
                queue,
                kernel_key,
            },
            is_datagram: matches!(qp_type, IB_QPT_UD | IB_QPT_SMI | IB_QPT_GSI),
            signals_all,
            _driver: PhantomData,
        };
        let verdict = post(&mut requests);
        // SAFETY: `bad` is valid for writing.
        unsafe { requests.chain.finish(verdict, bad) }
    }

    /// Offers `accept` each request, until it refuses one. It runs under the queue's lock.
    #[inline]
    pub fn try_for_each(&mut self, mut accept: impl FnMut(Send<'_>) -> Verdict) -> Verdict {
        const FLAGS: c_int =
            bindings::IB_SEND_FENCE | bindings::IB_SEND_SIGNALED | bindings::IB_SEND_SOLICITED;

        // SAFETY: By the chain's invariant the pointer is null or a valid request.
        while let Some(raw) = unsafe { self.chain.next.as_ref() } {
            if raw.send_flags & !FLAGS != 0 {
                return Err(Refusal::unsupported(
                    "no inline or offloaded sends for the kernel",
                ));
            }
            let destination = self
                .is_datagram
                .then(|| self.destination(raw))
                .transpose()?;
            // SAFETY: A consumer posts a request inside the structure that its opcode calls for, and
            // on a datagram queue pair `destination` has let only sends pass.
            let operation = unsafe { Operation::from_raw(self.chain.next) }?;
            let sges = match operation {
                // Consumers leave the list of these uninitialised.
                Operation::Invalidate(_) | Operation::Register { .. } => &[],
                // SAFETY: Any other valid request has that many SGEs.
                _ => unsafe { Sge::list(raw.sg_list, raw.num_sge) }?,
            };
            let request = Posted {
                // SAFETY: Any id is a valid integer.
                id: unsafe { raw.__bindgen_anon_1.wr_id },
                is_signaled: self.signals_all || raw.send_flags & bindings::IB_SEND_SIGNALED != 0,
                is_writable: operation.has_response(),
            };
            self.chain.offer(request, sges, |slot, buffers| {
                accept(Send {
                    tag: slot.into(),
                    flags: raw.send_flags as u8,
                    operation,
                    destination,
                    buffers,
                })
            })?;
            self.chain.next = raw.next;
        }
        Ok(())
    }

    /// Where the datagram `raw`, which heads the chain, goes.
    fn destination(&self, raw: &ib_send_wr) -> Verdict<Destination<'a>> {
        if !matches!(
            raw.opcode,
            bindings::IB_WR_SEND | bindings::IB_WR_SEND_WITH_IMM
        ) {
            return Err(Refusal::invalid("a datagram QP can only send"));
        }
        // SAFETY: By the invariant the request is an `ib_ud_wr`, whose handle is one of `D`'s and
        // stays alive during the post.
        let (request, (address, _)) = unsafe {
            let request = &*self.chain.next.cast::<bindings::ib_ud_wr>();
            (request, Ah::<D>::data(request.ah))
        };
        Ok(Destination {
            address,
            qpn: request.remote_qpn,
            qkey: request.remote_qkey,
            pkey_index: request.pkey_index,
        })
    }
}
