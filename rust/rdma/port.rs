// SPDX-License-Identifier: GPL-2.0

//! Ports: their attributes, tables, counters and management agents. Ports are counted from 1.

use crate::{
    bindings::{self, ib_device, ib_device_ops, ib_mad, rdma_hw_stats},
    device::{self, driver, Device},
    object::status,
};
use kernel::{error::from_result, prelude::*};

/// A port's attributes.
pub type Attributes = bindings::ib_port_attr;

/// A management datagram.
pub type Mad = [u8; size_of::<ib_mad>()];

/// How a management datagram reached the device.
pub struct Arrival {
    /// The port.
    pub port: u32,
    /// The sender's LID, unless the kernel itself asks.
    pub slid: Option<u16>,
    /// Whether to skip the M_Key check.
    pub ignore_mkey: bool,
}

/// What an agent did with a management datagram.
pub enum Disposition {
    /// It wrote a reply.
    Reply,
    /// The datagram is for another agent.
    PassOn,
    /// Nobody is to answer.
    Consumed,
}

/// The ports of a device. Every method may sleep.
pub trait Operations {
    /// The length of a P_Key table.
    const PKEYS: u16;
    /// The length of a GID table.
    const GIDS: u16;

    /// A port's attributes, but for the lengths of its tables.
    fn query_port(&self, port: u32) -> Result<Attributes>;

    /// Sets, then clears, bits of a port's capability mask.
    fn modify_capabilities(&self, port: u32, set: u32, clear: u32) -> Result;

    /// An entry of a port's P_Key table.
    fn pkey(&self, port: u32, index: u16) -> Result<u16>;

    /// An entry of a port's GID table, all zeroes if it is unused.
    fn gid(&self, port: u32, index: u16) -> Result<[u8; 16]>;

    /// Lets the device's agents handle `request`.
    fn process_mad(&self, arrival: Arrival, request: &Mad, reply: &mut Mad) -> Result<Disposition>;

    /// Reads a port's counters, in the order of [`device::Description::counters`].
    fn read_counters(&self, port: u32, values: &mut [u64]) -> Result;
}

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.get_port_immutable = Some(immutable::<D>);
    ops.query_port = Some(query::<D>);
    ops.modify_port = Some(modify::<D>);
    ops.query_pkey = Some(pkey::<D>);
    ops.query_gid = Some(gid::<D>);
    ops.process_mad = Some(process_mad::<D>);
    ops.alloc_hw_port_stats = Some(alloc_counters::<D>);
    ops.get_hw_stats = Some(read_counters::<D>);
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn immutable<D: device::Operations>(
    _: *mut ib_device,
    _port: u32,
    out: *mut bindings::ib_port_immutable,
) -> c_int {
    let immutable = bindings::ib_port_immutable {
        pkey_tbl_len: D::PKEYS.into(),
        gid_tbl_len: D::GIDS.into(),
        core_cap_flags: bindings::RDMA_CORE_PORT_IBA_IB,
        max_mad_size: size_of::<Mad>() as u32,
    };
    // SAFETY: By the callback contract.
    unsafe { out.write(immutable) };
    0
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn query<D: device::Operations>(
    raw: *mut ib_device,
    port: u32,
    out: *mut Attributes,
) -> c_int {
    // SAFETY: By the callback contract.
    let (device, out) = unsafe { (driver::<D>(raw), &mut *out) };
    status(|| {
        *out = device.query_port(port)?;
        out.pkey_tbl_len = D::PKEYS;
        out.gid_tbl_len = D::GIDS.into();
        Ok(())
    })
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn modify<D: device::Operations>(
    raw: *mut ib_device,
    port: u32,
    mask: c_int,
    new: *mut bindings::ib_port_modify,
) -> c_int {
    // SAFETY: By the callback contract.
    let (device, new) = unsafe { (driver::<D>(raw), &*new) };
    status(|| match mask {
        0 => device.modify_capabilities(port, new.set_port_cap_mask, new.clr_port_cap_mask),
        _ => Err(EOPNOTSUPP),
    })
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn pkey<D: device::Operations>(
    raw: *mut ib_device,
    port: u32,
    index: u16,
    out: *mut u16,
) -> c_int {
    // SAFETY: By the callback contract.
    status(|| unsafe {
        driver::<D>(raw)
            .pkey(port, index)
            .map(|pkey| out.write(pkey))
    })
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn gid<D: device::Operations>(
    raw: *mut ib_device,
    port: u32,
    index: c_int,
    out: *mut bindings::ib_gid,
) -> c_int {
    // SAFETY: By the callback contract.
    let (device, out) = unsafe { (driver::<D>(raw), &mut *out) };
    status(|| device.gid(port, index.try_into()?).map(|gid| out.raw = gid))
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn process_mad<D: device::Operations>(
    raw: *mut ib_device,
    flags: c_int,
    port: u32,
    completion: *const bindings::ib_wc,
    _: *const bindings::ib_grh,
    request: *const ib_mad,
    reply: *mut ib_mad,
    _reply_size: *mut usize,
    _reply_pkey_index: *mut u16,
) -> c_int {
    // SAFETY: By the callback contract. The request is copied first, as it may share the reply's
    // buffer, and both hold `max_mad_size` bytes.
    let (device, slid, request, reply) = unsafe {
        let request = request.cast::<Mad>().read();
        (
            driver::<D>(raw),
            completion.as_ref().map(|wc| wc.slid as u16),
            request,
            &mut *reply.cast::<Mad>(),
        )
    };
    let ignore_mkey = flags as u32 & bindings::IB_MAD_IGNORE_MKEY != 0;
    let result = match device.process_mad(
        Arrival {
            port,
            slid,
            ignore_mkey,
        },
        &request,
        reply,
    ) {
        Ok(Disposition::Reply) => bindings::IB_MAD_RESULT_SUCCESS | bindings::IB_MAD_RESULT_REPLY,
        Ok(Disposition::PassOn) => bindings::IB_MAD_RESULT_SUCCESS,
        Ok(Disposition::Consumed) => {
            bindings::IB_MAD_RESULT_SUCCESS | bindings::IB_MAD_RESULT_CONSUMED
        }
        Err(_) => bindings::IB_MAD_RESULT_FAILURE,
    };
    result as c_int
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn alloc_counters<D: device::Operations>(
    raw: *mut ib_device,
    _port: u32,
) -> *mut rdma_hw_stats {
    // SAFETY: By the callback contract. The descriptors live until the device is unregistered, which
    // frees the counters. A lifespan of zero makes every read fresh.
    unsafe {
        let descriptors = &Device::<D>::data(raw).counters;
        bindings::rdma_alloc_hw_stats_struct(descriptors.as_ptr(), descriptors.len() as c_int, 0)
    }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn read_counters<D: device::Operations>(
    raw: *mut ib_device,
    counters: *mut rdma_hw_stats,
    port: u32,
    _index: c_int,
) -> c_int {
    // SAFETY: By the callback contract. `ib_core` holds the lock over these `num_counters` values.
    let (device, count, values) = unsafe {
        let count = (*counters).num_counters;
        let values = (&raw mut (*counters).value).cast::<u64>();
        (
            driver::<D>(raw),
            count,
            core::slice::from_raw_parts_mut(values, count as usize),
        )
    };
    from_result(|| device.read_counters(port, values).map(|()| count))
}
