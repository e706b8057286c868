// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Timers and retries: what the requester does when a packet is lost or the receiver is not ready.

use super::Requester;
use crate::limits::MIN_ACK_TIMEOUT;
use crate::qp::{Context, Migration, Timer};
use crate::{adapter::Shared, schedule::Period, Counter, Platform};
use softib_abi::WcStatus;
use softib_wire::{Psn, RnrTimer};

/// The codes of the shortest wait after one RNR NAK, 0.64 ms, and after many in a row, 10 ms.
const RNR_FLOOR: core::ops::RangeInclusive<u8> = 12..=20;
const RNR_RETRY_FOR_EVER: u8 = 7;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Wait {
    #[default]
    Nothing,
    Response,
    /// For the receiver to be ready, or for a page to put a response in.
    Receiver,
}

/// What has gone wrong since the last progress.
#[derive(Default)]
pub(super) struct Recovery {
    wait: Wait,
    retries: u8,
    rnr_retries: u8,
    /// How often a response has met absent memory.
    page_faults: u8,
    /// The latest response that followed a lost one.
    beyond_gap: Option<Psn>,
}

impl Recovery {
    #[inline]
    pub(super) fn is_waiting_for_receiver(&self) -> bool {
        self.wait == Wait::Receiver
    }

    /// Whether to send one packet only, since all that follow it are likely to be dropped.
    #[inline]
    pub(super) fn is_probing(&self) -> bool {
        self.rnr_retries != 0 || self.page_faults != 0
    }

    /// Starts the ACK timer, unless it runs.
    #[inline]
    pub(super) fn await_response<P: Platform>(&mut self, context: &mut Context<P>) {
        if self.wait == Wait::Nothing {
            self.time_response(context);
        }
    }

    #[inline]
    fn time_response<P: Platform>(&mut self, context: &mut Context<P>) {
        self.wait = Wait::Response;
        context.followups.timer = ack_period(context).map_or(Timer::Stop, Timer::Start);
    }

    /// Sends nothing for at least `least`, and for longer the more `attempts` have failed, so that
    /// endless retries cost next to no CPU.
    fn back_off<P: Platform>(&mut self, context: &mut Context<P>, least: RnrTimer, attempts: u8) {
        let floor = RnrTimer::new(
            RNR_FLOOR
                .start()
                .saturating_add(attempts)
                .min(*RNR_FLOOR.end()),
        );
        let timer = core::cmp::max_by_key(least, floor, |timer| timer.nanoseconds());
        self.wait = Wait::Receiver;
        context.followups.timer = Timer::Start(Period::rnr(timer));
    }
}

#[inline]
fn ack_period<P: Platform>(context: &Context<P>) -> Option<Period> {
    let timeout = context.attributes.path.timeout;
    (timeout != 0).then(|| Period::ack_timeout(timeout.max(MIN_ACK_TIMEOUT)))
}

impl<P: Platform> Requester<P> {
    /// If the oldest PSN is no longer `before`, gives back all retries and restarts the timer.
    #[inline]
    pub(super) fn note_progress(&mut self, context: &mut Context<P>, before: Psn) {
        if self.progress.oldest.psn == before || context.has_failed() {
            return;
        }
        self.recovery = Recovery::default();
        context.followups.request |= core::mem::take(&mut self.progress.blocked);
        if self.progress.oldest.psn == self.progress.fresh {
            context.followups.timer = Timer::Stop;
        } else {
            self.recovery.time_response(context);
        }
    }

    pub(crate) fn expire(&mut self, context: &mut Context<P>, shared: &mut Shared<P>) {
        match self.recovery.wait {
            Wait::Nothing => {}
            Wait::Receiver => {
                self.recovery.wait = Wait::Nothing;
                context.followups.request = true;
            }
            Wait::Response => {
                context.count(shared, Counter::AckTimeouts);
                self.recovery.beyond_gap = None;
                self.retry(context, shared);
            }
        }
    }

    /// Sends everything outstanding again, on the alternate path if the retries have run out.
    pub(super) fn retry(&mut self, context: &mut Context<P>, shared: &mut Shared<P>) {
        if self.recovery.is_waiting_for_receiver() {
            return;
        }
        if self.recovery.retries < context.attributes.retry_count {
            self.recovery.retries = self.recovery.retries.saturating_add(1);
        } else if context.attributes.migration == Migration::Armed {
            context.migrate(shared);
            self.recovery = Recovery::default();
        } else {
            return self.fail(context, shared, WcStatus::RetryExceeded);
        }
        self.rewind(context);
        self.recovery.time_response(context);
    }

    /// Acts on a response at `psn` that shows one before it to be lost. Those that follow it show
    /// the same, so only a step back, which starts another round, counts as a new loss.
    pub(super) fn response_lost(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        psn: Psn,
    ) {
        if self
            .recovery
            .beyond_gap
            .replace(psn)
            .is_none_or(|last| psn.is_before(last))
            && !self.recovery.is_waiting_for_receiver()
        {
            context.count(shared, Counter::ImpliedNaks);
            self.retry(context, shared);
        }
    }

    pub(super) fn receiver_not_ready(
        &mut self,
        context: &mut Context<P>,
        shared: &mut Shared<P>,
        timer: RnrTimer,
    ) {
        if self.recovery.is_waiting_for_receiver() {
            return;
        }
        let (attempts, allowed) = (self.recovery.rnr_retries, context.attributes.rnr_retry);
        if attempts >= allowed && allowed != RNR_RETRY_FOR_EVER {
            return self.fail(context, shared, WcStatus::RnrRetryExceeded);
        }
        // The path works, so earlier losses no longer count.
        self.recovery = Recovery {
            rnr_retries: attempts.saturating_add(1),
            ..Recovery::default()
        };
        self.recovery.back_off(context, timer, attempts);
        self.rewind(context);
    }

    /// Asks again in a while for a response whose buffer is being paged in. This uses no retry.
    pub(super) fn wait_for_page(&mut self, context: &mut Context<P>) {
        let attempts = self.recovery.page_faults;
        // The responses still on their way must not look like a loss.
        let beyond_gap = Some(self.progress.oldest.psn);
        self.recovery = Recovery {
            page_faults: attempts.saturating_add(1),
            beyond_gap,
            ..Recovery::default()
        };
        self.recovery
            .back_off(context, RnrTimer::new(*RNR_FLOOR.start()), attempts);
        self.rewind(context);
    }
}
