// SPDX-License-Identifier: GPL-2.0

//! Ports: their attributes, tables, counters and management agents. Ports are counted from 1.
//!
//! # Examples
//!
//! ```no_run
//! use softib_rdma::{port, Verdict};
//!
//! fn is_full_member(device: &impl port::Operations, port: u32) -> Verdict<bool> {
//!     Ok(device.pkey(port, 0)? & 0x8000 != 0)
//! }
//! ```

mod attributes;

pub use attributes::{Attributes, Speed, Width};

use crate::{
    bindings::{self, ib_device, ib_device_ops, ib_mad, rdma_hw_stats},
    device::{self, Device},
    verb::Verb,
    Refusal, Verdict,
};
use kernel::{error::VTABLE_DEFAULT_ERROR, prelude::*};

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
#[vtable]
pub trait Operations {
    /// The length of a P_Key table.
    const PKEYS: u16;
    /// The length of a GID table.
    const GIDS: u16;

    /// A port's attributes.
    fn query_port(&self, port: u32) -> Verdict<Attributes>;

    /// Sets, then clears, bits of a port's capability mask.
    fn modify_capabilities(&self, _port: u32, _set: u32, _clear: u32) -> Verdict {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// An entry of a port's P_Key table.
    fn pkey(&self, port: u32, index: u16) -> Verdict<u16>;

    /// An entry of a port's GID table, all zeroes if it is unused.
    fn gid(&self, port: u32, index: u16) -> Verdict<[u8; 16]>;

    /// Lets the device's agents handle a datagram that came in by `port`.
    fn process_mad(&self, _port: u32, _mad: &mut Mad) -> Disposition {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reads a port's counters, in the order of [`device::Description::counters`].
    fn read_counters(&self, _port: u32, _values: &mut [u64]) -> Verdict {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.get_port_immutable = Some(immutable::<D>);
    ops.query_port = Some(query::<D>);
    ops.modify_port = D::HAS_MODIFY_CAPABILITIES.then_some(modify::<D>);
    ops.query_pkey = Some(pkey::<D>);
    ops.query_gid = Some(gid::<D>);
    ops.process_mad = D::HAS_PROCESS_MAD.then_some(process_mad::<D>);
    ops.alloc_hw_port_stats = D::HAS_READ_COUNTERS.then_some(alloc_counters::<D>);
    ops.get_hw_stats = D::HAS_READ_COUNTERS.then_some(read_counters::<D>);
}

/// # Safety
///
/// Only `ib_core` may call this.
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
    // SAFETY: `ib_core` lends `out` for the call.
    unsafe { out.write(immutable) };
    0
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn query<D: device::Operations>(
    raw: *mut ib_device,
    port: u32,
    out: *mut bindings::ib_port_attr,
) -> c_int {
    // SAFETY: `ib_core` keeps the device registered, and lends `out` for the call.
    let (verb, out) = unsafe { (Verb::<D>::of_device(raw, "query_port"), &mut *out) };
    verb.status(|device| {
        *out = device.query_port(port)?.to_raw();
        out.pkey_tbl_len = D::PKEYS;
        out.gid_tbl_len = D::GIDS.into();
        Ok(())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn modify<D: device::Operations>(
    raw: *mut ib_device,
    port: u32,
    mask: c_int,
    new: *mut bindings::ib_port_modify,
) -> c_int {
    // SAFETY: `ib_core` keeps the device registered, and lends `new` for the call.
    let (verb, new) = unsafe { (Verb::<D>::of_device(raw, "modify_port"), &*new) };
    verb.status(|device| match mask {
        0 => device.modify_capabilities(port, new.set_port_cap_mask, new.clr_port_cap_mask),
        _ => Err(Refusal::unsupported("only the capability mask can change")),
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn pkey<D: device::Operations>(
    raw: *mut ib_device,
    port: u32,
    index: u16,
    out: *mut u16,
) -> c_int {
    // SAFETY: `ib_core` keeps the device registered, and lends `out` for the call.
    let (verb, out) = unsafe { (Verb::<D>::of_device(raw, "query_pkey"), &mut *out) };
    verb.status(|device| device.pkey(port, index).map(|pkey| *out = pkey))
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn gid<D: device::Operations>(
    raw: *mut ib_device,
    port: u32,
    index: c_int,
    out: *mut bindings::ib_gid,
) -> c_int {
    // SAFETY: `ib_core` keeps the device registered, and lends `out` for the call.
    let (verb, out) = unsafe { (Verb::<D>::of_device(raw, "query_gid"), &mut *out) };
    let index = u16::try_from(index).unwrap_or(u16::MAX);
    verb.status(|device| device.gid(port, index).map(|gid| out.raw = gid))
}

/// # Safety
///
/// Only `ib_core` may call this.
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
    // SAFETY: `ib_mad` keeps the device registered, and both buffers hold `max_mad_size` bytes.
    let (device, mad) = unsafe {
        reply.copy_from(request, 1);
        (
            Verb::<D>::of_device(raw, "process_mad").driver(),
            &mut *reply.cast::<Mad>(),
        )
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
/// Only `ib_core` may call this.
unsafe extern "C" fn alloc_counters<D: device::Operations>(
    raw: *mut ib_device,
    _port: u32,
) -> *mut rdma_hw_stats {
    // SAFETY: The device is being registered. The descriptors live until the device is unregistered, which
    // frees the counters. A lifespan of zero makes every read fresh.
    unsafe {
        let descriptors = &Device::<D>::data(raw).counters;
        bindings::rdma_alloc_hw_stats_struct(descriptors.as_ptr(), descriptors.len() as c_int, 0)
    }
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn read_counters<D: device::Operations>(
    raw: *mut ib_device,
    counters: *mut rdma_hw_stats,
    port: u32,
    _index: c_int,
) -> c_int {
    // SAFETY: `ib_core` keeps the device registered, and holds the lock over these `num_counters`
    // values.
    let (verb, count, values) = unsafe {
        let count = (*counters).num_counters;
        let values = (&raw mut (*counters).value).cast::<u64>();
        let values = core::slice::from_raw_parts_mut(values, count as usize);
        (Verb::<D>::of_device(raw, "get_hw_stats"), count, values)
    };
    verb.count(|device| device.read_counters(port, values).map(|()| count))
}
