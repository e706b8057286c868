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

/// The values for the width and speed in [`Attributes`].
pub mod rates {
    pub use crate::bindings::{
        IB_SPEED_DDR, IB_SPEED_EDR, IB_SPEED_FDR, IB_SPEED_QDR, IB_SPEED_SDR, IB_WIDTH_12X,
        IB_WIDTH_1X, IB_WIDTH_4X, IB_WIDTH_8X,
    };
}

/// A management datagram.
pub type Mad = [u8; size_of::<ib_mad>()];

/// What an agent did with a management datagram.
pub enum Disposition {
    /// It has turned it into the reply.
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

    /// Lets the device's agents handle a datagram that came in by `port`.
    fn process_mad(&self, port: u32, mad: &mut Mad) -> Disposition;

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
    _flags: c_int,
    port: u32,
    _: *const bindings::ib_wc,
    _: *const bindings::ib_grh,
    request: *const ib_mad,
    reply: *mut ib_mad,
    _reply_size: *mut usize,
    _reply_pkey_index: *mut u16,
) -> c_int {
    // SAFETY: By the callback contract; both buffers hold `max_mad_size` bytes.
    let (device, mad) = unsafe {
        reply.copy_from(request, 1);
        (driver::<D>(raw), &mut *reply.cast::<Mad>())
    };
    let outcome = match device.process_mad(port, mad) {
        Disposition::Reply => bindings::IB_MAD_RESULT_REPLY,
        Disposition::PassOn => 0,
        Disposition::Consumed => bindings::IB_MAD_RESULT_CONSUMED,
    };
    (bindings::IB_MAD_RESULT_SUCCESS | outcome) as c_int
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
