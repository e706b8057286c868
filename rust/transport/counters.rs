// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What a port's transport has sent, received, repeated and dropped.

use softib_wire::{Nak, Syndrome, Transport};

macro_rules! counters {
    ($($(#[$doc:meta])* $counter:ident = $name:literal,)+) => {
        /// One of a port's counts.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter {
            $($(#[$doc])* $counter,)+
        }

        impl Counter {
            /// Every counter, in the order of [`Counters::iter`].
            pub const ALL: [Self; [$($name),+].len()] = [$(Self::$counter),+];

            /// The name that sysfs and `rdma statistic` show.
            pub const fn name(self) -> &'static core::ffi::CStr {
                match self {
                    $(Self::$counter => $name,)+
                }
            }
        }
    };
}

counters! {
    /// RC packets sent, responses and looped-back packets included.
    RcSent = c"rc_packets_sent",
    /// RC packets that reached a QP.
    RcReceived = c"rc_packets_received",
    /// XRC packets sent.
    XrcSent = c"xrc_packets_sent",
    /// XRC packets that reached a QP.
    XrcReceived = c"xrc_packets_received",
    /// UC packets sent.
    UcSent = c"uc_packets_sent",
    /// UC packets that reached a QP.
    UcReceived = c"uc_packets_received",
    /// UD packets sent, those of QP0 and QP1 included.
    UdSent = c"ud_packets_sent",
    /// UD packets that reached a QP. A multicast counts once for each.
    UdReceived = c"ud_packets_received",
    /// Packets that turned round at the port.
    Loopback = c"loopback_packets",
    /// Request packets sent again.
    Retransmissions = c"retransmissions",
    /// Times that no acknowledgement came in time.
    AckTimeouts = c"ack_timeouts",
    /// Times that a later response showed an earlier one to be lost.
    ImpliedNaks = c"implied_naks",
    /// Request packets that had been carried out before.
    DuplicateRequests = c"duplicate_requests",
    /// Receiver-not-ready NAKs sent.
    RnrNaksSent = c"rnr_naks_sent",
    /// Receiver-not-ready NAKs received.
    RnrNaksReceived = c"rnr_naks_received",
    /// Sequence error NAKs sent.
    SequenceNaksSent = c"sequence_naks_sent",
    /// Sequence error NAKs received.
    SequenceNaksReceived = c"sequence_naks_received",
    /// Invalid request NAKs sent.
    InvalidRequestNaksSent = c"invalid_request_naks_sent",
    /// Invalid request NAKs received.
    InvalidRequestNaksReceived = c"invalid_request_naks_received",
    /// Remote access error NAKs sent.
    AccessNaksSent = c"access_naks_sent",
    /// Remote access error NAKs received.
    AccessNaksReceived = c"access_naks_received",
    /// Remote operation error NAKs sent.
    OperationNaksSent = c"operation_naks_sent",
    /// Remote operation error NAKs received.
    OperationNaksReceived = c"operation_naks_received",
    /// Accesses that had to wait for on-demand paging.
    PageFaults = c"page_faults",
    /// Moves to the alternate path.
    Migrations = c"path_migrations",
    /// Packets whose headers, lengths or lane made no sense.
    DropMalformed = c"dropped_malformed",
    /// Packets for another LID or GID, or from somewhere other than the QP's peer.
    DropAddress = c"dropped_wrong_address",
    /// Packets for no QP or group, or for a QP of another transport.
    DropNoQp = c"dropped_no_qp",
    /// Packets for a QP whose state takes none.
    DropQpState = c"dropped_qp_state",
    /// Packets from another partition.
    DropPkey = c"dropped_bad_pkey",
    /// Datagrams with the wrong Q_Key.
    DropQkey = c"dropped_bad_qkey",
    /// Packets that followed a gap, and responses that answered nothing outstanding.
    DropSequence = c"dropped_out_of_sequence",
    /// UC and UD packets that found no receive posted, or its memory paged out.
    DropNotReady = c"dropped_not_ready",
    /// UC packets that a reliable responder would have refused with a NAK.
    DropRefused = c"dropped_refused",
    /// Packets that the port's state, SL-to-VL table or MTU did not let pass.
    DropPort = c"dropped_by_port",
}

impl Counter {
    #[inline]
    pub(crate) fn sent(transport: Transport) -> Self {
        match transport {
            Transport::Rc => Self::RcSent,
            Transport::Xrc => Self::XrcSent,
            Transport::Uc => Self::UcSent,
            Transport::Ud => Self::UdSent,
        }
    }

    #[inline]
    pub(crate) fn received(transport: Transport) -> Self {
        match transport {
            Transport::Rc => Self::RcReceived,
            Transport::Xrc => Self::XrcReceived,
            Transport::Uc => Self::UcReceived,
            Transport::Ud => Self::UdReceived,
        }
    }

    /// The counters of NAKs like `syndrome`: those sent, and those received.
    #[inline]
    pub(crate) fn naks(syndrome: Syndrome) -> Option<(Self, Self)> {
        use Counter::*;
        Some(match syndrome {
            Syndrome::Ack | Syndrome::Reserved => return None,
            Syndrome::RnrNak(_) => (RnrNaksSent, RnrNaksReceived),
            Syndrome::Nak(Nak::Sequence) => (SequenceNaksSent, SequenceNaksReceived),
            Syndrome::Nak(Nak::InvalidRequest) => {
                (InvalidRequestNaksSent, InvalidRequestNaksReceived)
            }
            Syndrome::Nak(Nak::RemoteAccess) => (AccessNaksSent, AccessNaksReceived),
            Syndrome::Nak(Nak::RemoteOperation) => (OperationNaksSent, OperationNaksReceived),
        })
    }
}

/// A port's counts since its adapter was made.
#[derive(Clone, Debug)]
pub struct Counters([u64; Counter::ALL.len()]);

impl Counters {
    pub(crate) const fn new() -> Self {
        Self([0; Counter::ALL.len()])
    }

    /// One count.
    pub fn get(&self, counter: Counter) -> u64 {
        self.0.get(counter as usize).copied().unwrap_or(0)
    }

    /// Every counter with its count.
    pub fn iter(&self) -> impl Iterator<Item = (Counter, u64)> + '_ {
        Counter::ALL.into_iter().zip(self.0.iter().copied())
    }

    #[inline]
    pub(crate) fn bump(&mut self, counter: Counter) {
        if let Some(count) = self.0.get_mut(counter as usize) {
            *count = count.wrapping_add(1);
        }
    }
}
