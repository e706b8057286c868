// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The requester: turns the send ring into packets, and responses into completions.
//!
//! It keeps no copy of a request, but reads and checks it anew for each packet. So a client that
//! changes a request under way spoils only its own connection. Lost packets are recovered by going
//! back to the oldest one that is not acknowledged.

mod recovery;
mod response;
mod send;
mod work;

use crate::{adapter::Shared, keys::Holder, paging::PageWait, qp::Context};
use crate::{CqId, Failure, Platform, QpEvent, Sends};
use recovery::Recovery;
use softib_abi::{Attention, Completion, QpState, SendConsumer, WcOpcode, WcStatus};
use softib_wire::Psn;
use work::Work;

/// A packet of a request.
#[derive(Clone, Copy, Default)]
struct Cursor {
    /// The request's position in the ring.
    position: u64,
    /// The PSN of its first packet.
    first: Psn,
    psn: Psn,
}

impl Cursor {
    /// How many of the request's packets come before this one.
    #[inline]
    fn index(self) -> u32 {
        self.psn.since(self.first)
    }

    /// The start of the next request, this one having `packets`.
    #[inline]
    fn after(self, packets: u32) -> Self {
        let first = self.first.plus(packets);
        Self {
            position: self.position.wrapping_add(1),
            first,
            psn: first,
        }
    }
}

/// How far the requests have got.
#[derive(Default)]
struct Progress {
    /// The first packet that is not acknowledged.
    oldest: Cursor,
    /// The packet to send next.
    next: Cursor,
    /// The first PSN that has never been sent.
    fresh: Psn,
    /// The position of the first request that has never been started.
    started: u64,
    /// The reads and atomics from `oldest` up to `next`.
    fetches: u8,
    /// The position of a request that has failed, and completes when those before it have.
    failed: Option<(u64, WcStatus)>,
    /// Whether sending waits for a response or a timer.
    blocked: bool,
    /// For the bytes of a request, and for the buffer of a response.
    source: PageWait,
    sink: PageWait,
}

pub(crate) struct Requester<P: Platform> {
    ring: SendConsumer<P::Ring>,
    cq: CqId,
    holder: Holder,
    signal_all: bool,
    progress: Progress,
    recovery: Recovery,
}

impl<P: Platform> Requester<P> {
    pub(crate) fn new(
        holder: Holder,
        Sends {
            ring,
            cq,
            signal_all,
        }: Sends<P>,
    ) -> Self {
        Self {
            ring: SendConsumer::new(ring),
            cq,
            holder,
            signal_all,
            progress: Progress::default(),
            recovery: Recovery::default(),
        }
    }

    pub(crate) fn next_psn(&self) -> Psn {
        self.progress.fresh
    }

    /// Forgets what is under way, and numbers the next packet `psn`.
    pub(crate) fn restart(&mut self, psn: Psn) {
        let position = self.ring.retired();
        let start = Cursor {
            position,
            first: psn,
            psn,
        };
        self.progress = Progress {
            oldest: start,
            next: start,
            fresh: psn,
            started: position,
            ..Progress::default()
        };
        self.recovery = Recovery::default();
    }

    pub(crate) fn publish_state(&mut self, state: QpState) {
        self.ring.set_state(state);
    }

    /// Returns whether requests have been posted since the ring was last read.
    #[inline]
    pub(crate) fn ring_doorbell(&mut self) -> bool {
        self.ring.set_attention(Attention::Busy);
        let seen = self.ring.posted();
        self.ring.refresh() != Ok(seen)
    }

    /// Whether the ring holds something that is still to be sent, or is corrupt.
    #[inline]
    fn has_new_requests(&mut self) -> bool {
        self.ring.refresh() != Ok(self.progress.next.position)
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.progress.oldest.position == self.progress.started
    }

    /// Completes the requests whose packets all precede `end`, which lies from the oldest PSN to
    /// the fresh one. Only its own responses acknowledge a read or an atomic, so this stops at one.
    #[inline]
    fn acknowledge(&mut self, context: &mut Context<P>, shared: &mut Shared<P>, end: Psn) {
        while !context.has_failed() {
            let Progress {
                oldest,
                started,
                failed,
                ..
            } = self.progress;
            if let Some((_, status)) = failed.filter(|(position, _)| *position == oldest.position) {
                return self.fail(context, shared, status);
            }
            if oldest.position == started {
                break;
            }
            let work = match Work::read(&self.ring, oldest.position, context) {
                Ok(work) => work,
                Err(status) => return self.fail(context, shared, status),
            };
            if !work.fetches() {
                self.progress.oldest.psn = end;
            }
            if self.progress.oldest.index() < work.packets {
                break;
            }
            self.progress.oldest = oldest.after(work.packets);
            self.progress.fetches = self.progress.fetches.saturating_sub(work.fetches().into());
            if self.signal_all || work.is_signaled() {
                self.complete(context, shared, WcStatus::Success, work.completion());
            } else {
                self.ring.retire();
            }
        }
        // A late response can overtake the packets that are being repeated.
        let Progress { oldest, next, .. } = self.progress;
        if (next.position, next.index()) < (oldest.position, oldest.index()) {
            self.rewind(context);
        }
    }

    /// Goes back, or forward, to the first packet that is not acknowledged.
    fn rewind(&mut self, context: &mut Context<P>) {
        self.progress.next = self.progress.oldest;
        self.progress.fetches = 0;
        context.followups.request = true;
    }

    /// Retires the oldest request with a completion.
    #[inline(always)]
    fn complete(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        status: WcStatus,
        (opcode, byte_len): (WcOpcode, u32),
    ) {
        let position = self.ring.retired();
        let wr_id = self.ring.entry(position).map_or(0, |entry| entry.wr_id());
        let completion = Completion {
            wr_id,
            status,
            opcode,
            byte_len,
            ..context.completion(shared)
        };
        if shared
            .complete(self.cq, |cq| self.ring.complete(cq, &completion))
            .is_err()
        {
            if self.ring.retired() == position {
                self.ring.retire();
            }
            context.fail(Failure::CqOverrun, Some(QpEvent::Fatal));
        }
    }

    /// Completes the oldest request with an error, which stops the QP.
    #[cold]
    fn fail(&mut self, context: &mut Context<P>, shared: &mut Shared<P>, status: WcStatus) {
        context.fail(Failure::Request(status), None);
        // Whoever polls the completion must find the new state.
        self.publish_state(context.attributes.state);
        self.abandon(context, shared, status);
    }

    fn abandon(&mut self, context: &mut Context<P>, shared: &mut Shared<P>, status: WcStatus) {
        if let Some(entry) = self.ring.entry(self.ring.retired()) {
            let opcode = entry
                .request()
                .map(|request| request.operation.opcode().completion());
            self.complete(context, shared, status, (opcode.unwrap_or_default(), 0));
        }
    }

    /// Rests in a state that sends nothing, and in SQE or Error flushes what has been posted.
    pub(crate) fn flush(&mut self, context: &mut Context<P>, shared: &mut Shared<P>) {
        self.ring.set_attention(Attention::Idle);
        if context.has_failed() {
            let posted = self.ring.refresh().unwrap_or(self.ring.posted());
            for _ in self.ring.retired()..posted {
                self.abandon(context, shared, WcStatus::Flushed);
            }
            self.restart(self.progress.fresh);
        }
    }
}
