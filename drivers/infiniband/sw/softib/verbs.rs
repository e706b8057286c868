// SPDX-License-Identifier: GPL-2.0

//! An HCA as `ib_core` sees it.
//!
//! Each verbs object owns its counterpart in the transport engine, and removes it when dropped.
//! Whatever the engine hands back is dropped outside the node's lock, as freeing it may wait.

mod ah;
mod allowance;
mod context;
mod cq;
mod dm;
mod domain;
mod doorbell;
mod mr;
mod mw;
mod paging;
mod platform;
mod port;
mod post;
mod qp;
mod srq;

pub(crate) use doorbell::Doorbells;
pub(crate) use platform::Kernel;

use crate::node::{self, hca::Hca, Control, Node, NodeRef};
use allowance::Allowances;
use kernel::{prelude::*, sync::Arc};
use softib_abi::limits as queue;
use softib_mgmt::{Identity, Kind, PKEYS, REVISION, VENDOR_ID};
use softib_os::worker::Queue;
use softib_rdma::device::{self, capabilities::*, Attributes, Description, NodeDescription};
use softib_transport::{limits as adapter, Adapter, Counter};

/// Pages in one fast registration.
const MAX_FAST_PAGES: u32 = 1 << 16;

/// The errno of a refusal by the transport engine. Its reason goes to the debug log.
pub(crate) fn errno(error: softib_transport::Error) -> Error {
    softib_os::debug(format_args!("verb refused: {error}"));
    Error::from_errno(-error.errno())
}

/// What all HCAs share.
pub(crate) struct Host {
    pub(crate) module: &'static ThisModule,
    /// Runs the nodes.
    pub(crate) engines: Arc<Queue>,
    /// Serves page faults, which may wait for I/O that the nodes carry.
    pub(crate) pagers: Arc<Queue>,
}

/// The driver's side of an `ib_device`.
pub(crate) struct Device {
    node: Arc<Node<Hca>>,
    identity: Identity,
    doorbells: Arc<Doorbells>,
    pagers: Arc<Queue>,
    allowances: Allowances,
}

/// Calls on a node's transport engine that give it no work.
trait WithAdapter {
    fn with_adapter<R>(&self, call: impl FnOnce(&mut Adapter<Kernel>) -> R) -> R;

    fn try_adapter<R>(
        &self,
        call: impl FnOnce(&mut Adapter<Kernel>) -> Result<R, softib_transport::Error>,
    ) -> Result<R> {
        self.with_adapter(call).map_err(errno)
    }
}

impl WithAdapter for Node<Hca> {
    fn with_adapter<R>(&self, call: impl FnOnce(&mut Adapter<Kernel>) -> R) -> R {
        self.control(|hca| call(&mut hca.adapter))
    }
}

/// An HCA's place in `ib_core`. Dropping it evicts every consumer.
pub(crate) struct Registration {
    _device: device::Registration<Device>,
    _parent: softib_os::platform::Registration,
}

/// Creates an HCA with no cables, and registers it as `name`.
pub(crate) fn register(
    host: &Host,
    name: &CStr,
    identity: Identity,
) -> Result<(NodeRef, Registration)> {
    let doorbells = Doorbells::new()?;
    let node = node::new(
        &host.engines,
        Hca::new(identity.clone(), doorbells.clone())?,
    )?;
    let parent = softib_os::platform::Registration::new(c"softib")?;
    let description = Description {
        module: host.module,
        name,
        parent: parent.as_ref(),
        guid: identity.guid().0,
        description: identity.description,
        ports: identity.ports().into(),
        counters: &mut Counter::ALL.iter().map(|counter| counter.name()),
    };
    let device = Device {
        node: node.clone(),
        identity,
        doorbells,
        pagers: host.pagers.clone(),
        allowances: Allowances::new()?,
    };
    let (device, events) = device::Registration::new(description, device)?;
    node.control(|hca| hca.events = Some(events));
    Ok((
        node,
        Registration {
            _device: device,
            _parent: parent,
        },
    ))
}

impl device::Operations for Device {
    const ABI_VERSION: u32 = softib_abi::command::ABI_VERSION;

    type Context = context::Context;
    type Pd = domain::Pd;
    type Xrcd = domain::Xrcd;
    type Ah = ah::Ah;
    type Cq = cq::Cq;
    type Srq = srq::Srq;
    type Qp = qp::Qp;
    type Mr = mr::Mr;
    type Mw = mw::Mw;
    type Dm = dm::Dm;

    fn query(&self) -> Attributes {
        let rd_atomic = u32::from(queue::MAX_RD_ATOMIC);
        Attributes {
            sys_image_guid: self.identity.guids().system.0.to_be(),
            vendor_id: VENDOR_ID,
            vendor_part_id: Kind::Hca.device_id().into(),
            hw_ver: REVISION,
            fw_ver: u64::from(Self::ABI_VERSION) << 32,
            device_cap_flags: CAPABILITIES as u64,
            kernel_cap_flags: IBK_ON_DEMAND_PAGING.into(),
            odp_caps: paging::capabilities(),
            atomic_cap: IB_ATOMIC_GLOB,
            max_mr_size: u64::MAX,
            page_size_cap: softib_rdma::memory::PAGE_SIZES as u64,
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
            max_fast_reg_page_list_len: MAX_FAST_PAGES,
            max_pkeys: PKEYS as u16,
            local_ca_ack_delay: adapter::MIN_ACK_TIMEOUT,
            timestamp_mask: u64::MAX,
            hca_core_clock: queue::CORE_CLOCK_KHZ,
            max_dm_size: queue::MAX_DEVICE_MEMORY,
            ..Attributes::default()
        }
    }

    fn set_description(&self, description: &NodeDescription) {
        self.node.change(|hca| {
            hca.identity.description = *description;
            for port in &mut hca.ports {
                port.managed.announce_description(softib_os::now());
            }
        });
    }
}

const CAPABILITIES: usize = IB_DEVICE_BAD_PKEY_CNTR
    | IB_DEVICE_BAD_QKEY_CNTR
    | IB_DEVICE_AUTO_PATH_MIG
    | IB_DEVICE_CURR_QP_STATE_MOD
    | IB_DEVICE_PORT_ACTIVE_EVENT
    | IB_DEVICE_SYS_IMAGE_GUID
    | IB_DEVICE_RC_RNR_NAK_GEN
    | IB_DEVICE_SRQ_RESIZE
    | IB_DEVICE_MEM_WINDOW
    | IB_DEVICE_MEM_WINDOW_TYPE_2B
    | IB_DEVICE_MEM_MGT_EXTENSIONS
    | IB_DEVICE_XRC
    | IB_DEVICE_FLUSH_GLOBAL
    | IB_DEVICE_ATOMIC_WRITE;
