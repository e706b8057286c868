// SPDX-License-Identifier: GPL-2.0

//! A device's limits and capabilities.

use crate::bindings::{self, ib_device_attr};

/// An optional feature of the verbs.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Capability {
    /// Ports count packets with a bad P_Key.
    BadPkeyCounter = bindings::IB_DEVICE_BAD_PKEY_CNTR as u64,
    /// Ports count datagrams with a bad Q_Key.
    BadQkeyCounter = bindings::IB_DEVICE_BAD_QKEY_CNTR as u64,
    /// Automatic path migration.
    PathMigration = bindings::IB_DEVICE_AUTO_PATH_MIG as u64,
    /// A modification may name the QP's current state.
    CurrentQpState = bindings::IB_DEVICE_CURR_QP_STATE_MOD as u64,
    /// Ports report that they have become Active.
    PortActiveEvent = bindings::IB_DEVICE_PORT_ACTIVE_EVENT as u64,
    /// The device has a system image GUID.
    SystemImageGuid = bindings::IB_DEVICE_SYS_IMAGE_GUID as u64,
    /// RC responders send RNR NAKs.
    RnrNak = bindings::IB_DEVICE_RC_RNR_NAK_GEN as u64,
    /// SRQs can be resized.
    SrqResize = bindings::IB_DEVICE_SRQ_RESIZE as u64,
    /// Windows of type 1.
    MemoryWindows = bindings::IB_DEVICE_MEM_WINDOW as u64,
    /// Windows of type 2B.
    MemoryWindows2B = bindings::IB_DEVICE_MEM_WINDOW_TYPE_2B as u64,
    /// Fast registration and invalidation.
    MemoryExtensions = bindings::IB_DEVICE_MEM_MGT_EXTENSIONS as u64,
    /// The XRC transport.
    Xrc = bindings::IB_DEVICE_XRC as u64,
    /// Flush to global visibility.
    FlushGlobal = bindings::IB_DEVICE_FLUSH_GLOBAL as u64,
    /// Atomic write.
    AtomicWrite = bindings::IB_DEVICE_ATOMIC_WRITE as u64,
}

/// An operation that can wait for an on-demand page.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Paged {
    /// A send.
    Send = bindings::IB_ODP_SUPPORT_SEND,
    /// A receive from a QP's own queue.
    Receive = bindings::IB_ODP_SUPPORT_RECV,
    /// A receive from an SRQ.
    SharedReceive = bindings::IB_ODP_SUPPORT_SRQ_RECV,
    /// An RDMA write.
    Write = bindings::IB_ODP_SUPPORT_WRITE,
    /// An RDMA read.
    Read = bindings::IB_ODP_SUPPORT_READ,
    /// A compare and swap, or a fetch and add.
    Atomic = bindings::IB_ODP_SUPPORT_ATOMIC,
    /// An atomic write.
    AtomicWrite = bindings::IB_ODP_SUPPORT_ATOMIC_WRITE,
    /// A flush.
    Flush = bindings::IB_ODP_SUPPORT_FLUSH,
}

/// What each transport can do with on-demand regions, explicit and implicit.
#[derive(Clone, Copy)]
pub struct Paging {
    /// Over RC.
    pub rc: &'static [Paged],
    /// Over XRC.
    pub xrc: &'static [Paged],
    /// Over UC.
    pub uc: &'static [Paged],
    /// Over UD.
    pub ud: &'static [Paged],
}

impl Paging {
    fn to_raw(self) -> bindings::ib_odp_caps {
        let bits = |operations: &[Paged]| operations.iter().fold(0, |all, &it| all | it as u32);
        let mut raw = bindings::ib_odp_caps {
            general_caps: (bindings::IB_ODP_SUPPORT | bindings::IB_ODP_SUPPORT_IMPLICIT).into(),
            ..Default::default()
        };
        let transports = &mut raw.per_transport_caps;
        transports.rc_odp_caps = bits(self.rc);
        transports.xrc_odp_caps = bits(self.xrc);
        transports.uc_odp_caps = bits(self.uc);
        transports.ud_odp_caps = bits(self.ud);
        raw
    }
}

macro_rules! attributes {
    ($($field:ident: $type:ty,)*) => {
        /// A device's limits and capabilities.
        #[derive(Default)]
        pub struct Attributes {
            /// The GUID of its system image.
            pub system_guid: u64,
            /// Its optional features.
            pub capabilities: &'static [Capability],
            /// Whether it has atomics, which are then atomic against the CPUs too.
            pub has_atomics: bool,
            /// Present if it has on-demand paging.
            pub paging: Option<Paging>,
            $(
                #[doc = concat!("`", stringify!($field), "`, as in `ibv_query_device_ex(3)`.")]
                pub $field: $type,
            )*
        }

        impl Attributes {
            fn numbers(&self) -> ib_device_attr {
                ib_device_attr {
                    $($field: self.$field,)*
                    ..Default::default()
                }
            }
        }
    };
}

attributes! {
    vendor_id: u32,
    vendor_part_id: u32,
    hw_ver: u32,
    fw_ver: u64,
    max_mr_size: u64,
    max_qp: u32,
    max_qp_wr: u32,
    max_send_sge: u32,
    max_recv_sge: u32,
    max_sge_rd: u32,
    max_cq: u32,
    max_cqe: u32,
    max_mr: u32,
    max_mw: u32,
    max_pd: u32,
    max_qp_rd_atom: u32,
    max_qp_init_rd_atom: u32,
    max_res_rd_atom: u32,
    max_mcast_grp: u32,
    max_mcast_qp_attach: u32,
    max_total_mcast_qp_attach: u32,
    max_ah: u32,
    max_srq: u32,
    max_srq_wr: u32,
    max_srq_sge: u32,
    max_pkeys: u16,
    local_ca_ack_delay: u8,
    timestamp_mask: u64,
    hca_core_clock: u64,
    max_dm_size: u64,
}

impl Attributes {
    pub(super) fn to_raw(&self) -> ib_device_attr {
        let capabilities = self.capabilities.iter().fold(0, |all, &it| all | it as u64);
        let paging = self.paging.map_or(0, |_| bindings::IBK_ON_DEMAND_PAGING);
        ib_device_attr {
            sys_image_guid: self.system_guid.to_be(),
            device_cap_flags: capabilities,
            kernel_cap_flags: (bindings::IBK_LOCAL_DMA_LKEY | paging).into(),
            odp_caps: self.paging.map(Paging::to_raw).unwrap_or_default(),
            atomic_cap: match self.has_atomics {
                true => bindings::IB_ATOMIC_GLOB,
                false => bindings::IB_ATOMIC_NONE,
            },
            page_size_cap: crate::memory::PAGE_SIZES as u64,
            max_fast_reg_page_list_len: crate::memory::MAX_PAGES,
            ..self.numbers()
        }
    }
}
