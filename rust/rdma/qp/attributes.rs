// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair, as options in place of C's mask.

use crate::{
    ah::Address,
    bindings::{self, ib_qp_attr},
    Refusal, Verdict,
};

/// The path that a connection moves to when its own fails.
#[derive(Clone, Copy)]
pub struct AlternatePath {
    /// The remote port.
    pub address: Address,
    /// The local port, counted from 1.
    pub port: u32,
    /// The place of its P_Key in that port's table.
    pub pkey_index: u16,
    /// The encoded acknowledgement timeout.
    pub timeout: u8,
}

macro_rules! attributes {
    ($($(#[$doc:meta])* $field:ident: $type:ty = $mask:ident,)*) => {
        /// The attributes that a modification sets or a query returns, under their C names.
        #[derive(Default)]
        pub struct Attributes {
            $($(#[$doc])* pub $field: Option<$type>,)*
            /// The primary path.
            pub address: Option<Address>,
            /// The alternate path.
            pub alternate: Option<AlternatePath>,
            /// Whether the send queue is still draining. Only queries return it.
            pub draining: bool,
        }

        impl Attributes {
            const KNOWN: u32 = bindings::IB_QP_AV | bindings::IB_QP_ALT_PATH $(| bindings::$mask)*;

            fn scalars(raw: &ib_qp_attr, mask: u32) -> Self {
                Self {
                    $($field: (mask & bindings::$mask != 0).then_some(raw.$field),)*
                    ..Self::default()
                }
            }

            fn write_scalars(&self, raw: &mut ib_qp_attr) {
                $(raw.$field = self.$field.unwrap_or_default();)*
            }
        }
    };
}

attributes! {
    /// The state.
    qp_state: u32 = IB_QP_STATE,
    /// The state that the consumer believes the queue pair to be in.
    cur_qp_state: u32 = IB_QP_CUR_STATE,
    /// Whether to report that the send queue has drained.
    en_sqd_async_notify: u8 = IB_QP_EN_SQD_ASYNC_NOTIFY,
    /// The remote operations that the responder allows.
    qp_access_flags: i32 = IB_QP_ACCESS_FLAGS,
    /// The place of the P_Key in the port's table.
    pkey_index: u16 = IB_QP_PKEY_INDEX,
    /// The port, counted from 1.
    port_num: u32 = IB_QP_PORT,
    /// The Q_Key.
    qkey: u32 = IB_QP_QKEY,
    /// The encoded path MTU.
    path_mtu: u32 = IB_QP_PATH_MTU,
    /// The encoded acknowledgement timeout.
    timeout: u8 = IB_QP_TIMEOUT,
    /// Retries after a timeout or a sequence error.
    retry_cnt: u8 = IB_QP_RETRY_CNT,
    /// Retries after an RNR NAK.
    rnr_retry: u8 = IB_QP_RNR_RETRY,
    /// The next PSN that the responder expects.
    rq_psn: u32 = IB_QP_RQ_PSN,
    /// The next PSN that the requester sends.
    sq_psn: u32 = IB_QP_SQ_PSN,
    /// Reads and atomics that the requester may have outstanding.
    max_rd_atomic: u8 = IB_QP_MAX_QP_RD_ATOMIC,
    /// Reads and atomics that the responder accepts at once.
    max_dest_rd_atomic: u8 = IB_QP_MAX_DEST_RD_ATOMIC,
    /// The encoded wait that RNR NAKs ask for.
    min_rnr_timer: u8 = IB_QP_MIN_RNR_TIMER,
    /// The path migration state.
    path_mig_state: u32 = IB_QP_PATH_MIG_STATE,
    /// The remote queue pair.
    dest_qp_num: u32 = IB_QP_DEST_QPN,
}

impl Attributes {
    pub(super) fn from_raw(raw: &ib_qp_attr, mask: u32) -> Verdict<Self> {
        if mask & !Self::KNOWN != 0 {
            return Err(Refusal::unsupported(
                "a QP's capacity and rate limit cannot change",
            ));
        }
        Ok(Self {
            address: (mask & bindings::IB_QP_AV != 0).then(|| Address::from_raw(&raw.ah_attr)),
            alternate: (mask & bindings::IB_QP_ALT_PATH != 0).then(|| AlternatePath {
                address: Address::from_raw(&raw.alt_ah_attr),
                port: raw.alt_port_num,
                pkey_index: raw.alt_pkey_index,
                timeout: raw.alt_timeout,
            }),
            ..Self::scalars(raw, mask)
        })
    }

    pub(super) fn to_raw(&self) -> ib_qp_attr {
        let mut raw = ib_qp_attr::default();
        self.write_scalars(&mut raw);
        raw.sq_draining = self.draining.into();
        raw.ah_attr = self.address.unwrap_or_default().into_raw();
        if let Some(alternate) = self.alternate {
            raw.alt_ah_attr = alternate.address.into_raw();
            raw.alt_port_num = alternate.port;
            raw.alt_pkey_index = alternate.pkey_index;
            raw.alt_timeout = alternate.timeout;
        }
        raw
    }
}
