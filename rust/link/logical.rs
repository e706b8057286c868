// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The logical link: what each packet does to a port's state, credits and counters.

use softib_wire::{Lid, Lrh, PortState, Vl};

use crate::{
    counters::add,
    credit::{blocks, DataVls},
    delay::DelayLine,
    fault::Faults,
    Counters, FlowControl,
};

/// The length of PortXmitWait's tick.
const TICK_NS: u64 = 4;

/// Everything above the physical layer.
pub(crate) struct Logical {
    pub(crate) state: PortState,
    pub(crate) operational_vls: u8,
    pub(crate) credits: DataVls,
    pub(crate) counters: Counters,
    pub(crate) faults: Faults,
    pub(crate) delayed: DelayLine,
}

impl Logical {
    #[inline]
    pub(crate) fn can_send(&self, vl: Vl) -> bool {
        match vl {
            Vl::MANAGEMENT => self.state != PortState::Down,
            _ => self.state == PortState::Active && vl.get() < self.operational_vls,
        }
    }

    /// Accounts for a packet that is sent.
    #[inline(always)]
    pub(crate) fn account(&mut self, vl: Vl, dlid: Lid, packet_bytes: usize) {
        if let Some(credits) = self.credits.get_mut(vl) {
            credits.spend(blocks(packet_bytes));
        }
        self.counters.sent(dlid, packet_bytes);
    }

    /// Accounts for a valid packet that has arrived, and returns whether the owner gets it.
    #[inline]
    pub(crate) fn admit(&mut self, lrh: Lrh, packet_bytes: usize) -> bool {
        if let Some(credits) = self.credits.get_mut(lrh.vl) {
            if !credits.admit(blocks(packet_bytes)) {
                add(&mut self.counters.buffer_overruns, 1);
                return false;
            }
            if self.state < PortState::Armed {
                return false;
            }
            // Data shows that the peer is Active, and makes an Armed port so too.
            self.state = PortState::Active;
        }
        self.counters.received(lrh.dlid, packet_bytes);
        true
    }

    /// A flow control packet that the caller must send, if there is news. Less is enough when a burst
    /// is `leaving` anyway.
    #[inline]
    pub(crate) fn next_flow_control(&mut self, now: u64, leaving: bool) -> Option<FlowControl> {
        let packet = self
            .credits
            .tell(now, self.credits.with_news(now, leaving)?)?;
        add(&mut self.counters.xmit_flow_packets, 1);
        Some(packet)
    }

    pub(crate) fn receive_flow_control(&mut self, now: u64, frame: &[u8]) {
        let counters = &mut self.counters;
        let Some(packet) = FlowControl::parse(frame) else {
            return add(&mut counters.crc_errors, 1);
        };
        let Some(credits) = self.credits.get_mut(packet.vl) else {
            return add(&mut counters.rcv_errors, 1);
        };
        add(&mut counters.rcv_flow_packets, 1);
        add(
            &mut counters.xmit_wait,
            credits.update(now, packet) / TICK_NS,
        );
    }
}
