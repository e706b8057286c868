// SPDX-License-Identifier: GPL-2.0

//! What an HCA says that it can do.

use super::allowance;
use softib_abi::limits as queue;
use softib_mgmt::{Identity, Kind, PKEYS, REVISION, VENDOR_ID};
use softib_rdma::device::{Attributes, Capability, Paged::*, Paging};
use softib_transport::limits as adapter;

const CAPABILITIES: &[Capability] = &[
    Capability::BadPkeyCounter,
    Capability::BadQkeyCounter,
    Capability::PathMigration,
    Capability::CurrentQpState,
    Capability::PortActiveEvent,
    Capability::SystemImageGuid,
    Capability::RnrNak,
    Capability::SrqResize,
    Capability::MemoryWindows,
    Capability::MemoryWindows2B,
    Capability::MemoryExtensions,
    Capability::Xrc,
    Capability::FlushGlobal,
    Capability::AtomicWrite,
];

const PAGING: Paging = Paging {
    rc: &[
        Send,
        Receive,
        SharedReceive,
        Write,
        Read,
        Atomic,
        AtomicWrite,
        Flush,
    ],
    xrc: &[Send, SharedReceive, Write, Read, Atomic, AtomicWrite, Flush],
    // An unreliable packet cannot be asked for again, so it cannot wait for a page.
    uc: &[Send],
    ud: &[Send],
};

pub(super) fn attributes(identity: &Identity) -> Attributes {
    let rd_atomic = u32::from(queue::MAX_RD_ATOMIC);
    Attributes {
        system_guid: identity.guids().system.0,
        vendor_id: VENDOR_ID,
        vendor_part_id: Kind::Hca.device_id().into(),
        hw_ver: REVISION,
        fw_ver: u64::from(softib_abi::command::ABI_VERSION) << 32,
        capabilities: CAPABILITIES,
        paging: Some(PAGING),
        has_atomics: true,
        max_mr_size: u64::MAX,
        max_qp: allowance::MAX_QP,
        max_qp_wr: queue::MAX_WR,
        max_send_sge: queue::MAX_SGE,
        max_recv_sge: queue::MAX_SGE,
        max_sge_rd: queue::MAX_SGE,
        max_cq: allowance::MAX_CQ,
        max_cqe: queue::MAX_CQE,
        max_mr: allowance::MAX_MR,
        max_mw: adapter::MAX_MW,
        max_pd: allowance::MAX_PD,
        max_qp_rd_atom: rd_atomic,
        max_qp_init_rd_atom: rd_atomic,
        max_res_rd_atom: rd_atomic * allowance::MAX_QP,
        max_mcast_grp: adapter::MAX_MULTICAST_GROUPS,
        max_mcast_qp_attach: adapter::MAX_GROUP_QPS,
        max_total_mcast_qp_attach: adapter::MAX_ATTACHMENTS,
        max_ah: allowance::MAX_AH,
        max_srq: allowance::MAX_SRQ,
        max_srq_wr: queue::MAX_WR,
        max_srq_sge: queue::MAX_SGE,
        max_pkeys: PKEYS as u16,
        local_ca_ack_delay: adapter::MIN_ACK_TIMEOUT,
        timestamp_mask: u64::MAX,
        hca_core_clock: queue::CORE_CLOCK_KHZ,
        max_dm_size: queue::MAX_DEVICE_MEMORY,
    }
}
