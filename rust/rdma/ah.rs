// SPDX-License-Identifier: GPL-2.0

//! Address handles.
//!
//! # Examples
//!
//! ```no_run
//! use softib_rdma::{ah::{self, Address}, device, user::Caller, Refusal, Verdict};
//!
//! struct Ah;
//!
//! impl<D: device::Operations> ah::Operations<D> for Ah {
//!     fn create(_: &D, address: &Address, _: Option<Caller<'_, D>>) -> Verdict<Self> {
//!         Refusal::at_most("sl", address.sl.into(), 15).map(|()| Self)
//!     }
//! }
//! ```

use crate::{
    bindings::{self, ib_ah, ib_device_ops, ib_udata, rdma_ah_attr, rdma_ah_init_attr},
    device,
    object::Object,
    user::Caller,
    verb::Verb,
    Verdict,
};
use kernel::prelude::*;

/// An address handle. It is created and dropped in any context, so neither may sleep.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Creates a handle for `address`.
    fn create(device: &D, address: &Address, caller: Option<Caller<'_, D>>) -> Verdict<Self>;
}

/// The way to a remote port.
#[derive(Clone, Copy, Default)]
pub struct Address {
    /// The local port, counted from 1.
    pub port: u32,
    /// The destination LID.
    pub dlid: u16,
    /// The service level.
    pub sl: u8,
    /// The low bits of the source LID.
    pub source_path_bits: u8,
    /// The encoded rate limit.
    pub static_rate: u8,
    /// Present if packets carry a GRH.
    pub global: Option<GlobalRoute>,
}

/// The fields of a GRH.
#[derive(Clone, Copy)]
pub struct GlobalRoute {
    /// The destination GID.
    pub dgid: [u8; 16],
    /// The flow label.
    pub flow_label: u32,
    /// The source GID's place in the port's table.
    pub sgid_index: u8,
    /// The hop limit.
    pub hop_limit: u8,
    /// The traffic class.
    pub traffic_class: u8,
}

impl Address {
    pub(crate) fn from_raw(raw: &rdma_ah_attr) -> Self {
        // SAFETY: Every member of both unions is plain integers.
        let (local, dgid) = unsafe { (raw.__bindgen_anon_1.ib, raw.grh.dgid.raw) };
        let has_grh = u32::from(raw.ah_flags) & bindings::IB_AH_GRH != 0;
        Self {
            port: raw.port_num,
            dlid: local.dlid,
            sl: raw.sl,
            source_path_bits: local.src_path_bits,
            static_rate: raw.static_rate,
            global: has_grh.then_some(GlobalRoute {
                dgid,
                flow_label: raw.grh.flow_label,
                sgid_index: raw.grh.sgid_index,
                hop_limit: raw.grh.hop_limit,
                traffic_class: raw.grh.traffic_class,
            }),
        }
    }

    pub(crate) fn into_raw(self) -> rdma_ah_attr {
        let mut raw = rdma_ah_attr {
            type_: bindings::RDMA_AH_ATTR_TYPE_IB,
            port_num: self.port,
            sl: self.sl,
            static_rate: self.static_rate,
            ..Default::default()
        };
        raw.__bindgen_anon_1.ib.dlid = self.dlid;
        raw.__bindgen_anon_1.ib.src_path_bits = self.source_path_bits;
        if let Some(global) = self.global {
            raw.ah_flags = bindings::IB_AH_GRH as u8;
            raw.grh.dgid.raw = global.dgid;
            raw.grh.flow_label = global.flow_label;
            raw.grh.sgid_index = global.sgid_index;
            raw.grh.hop_limit = global.hop_limit;
            raw.grh.traffic_class = global.traffic_class;
        }
        raw
    }
}

pub(crate) type Ah<D> = Object<ib_ah, (Address, <D as device::Operations>::Ah)>;

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_ah = Ah::<D>::SIZE;
    ops.create_ah = Some(create::<D>);
    ops.create_user_ah = Some(create::<D>);
    ops.query_ah = Some(query::<D>);
    ops.destroy_ah = Some(destroy::<D>);
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn create<D: device::Operations>(
    raw: *mut ib_ah,
    init: *mut rdma_ah_init_attr,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: `ib_core` has set the new handle's device, and lends the attributes for the call.
    let (verb, address) = unsafe {
        let verb = Verb::<D>::new((*raw).device, "create_ah", udata);
        (verb, Address::from_raw(&*(*init).ah_attr))
    };
    verb.status(|device| {
        // SAFETY: `udata` is null or that of the running command.
        let ah = D::Ah::create(device, &address, unsafe { Caller::from_udata(udata) }?)?;
        // SAFETY: `raw` is new, and has `size_ib_ah` bytes.
        unsafe { Ah::<D>::init(raw, (address, ah)) };
        Ok(())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn destroy<D: device::Operations>(raw: *mut ib_ah, _flags: u32) -> c_int {
    // SAFETY: `create` made the handle, and `ib_core` frees it next.
    unsafe { Ah::<D>::drop_data(raw) };
    0
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn query<D: device::Operations>(
    raw: *mut ib_ah,
    out: *mut rdma_ah_attr,
) -> c_int {
    // SAFETY: `create` made the handle, and the consumer lends `out` for the call.
    unsafe { out.write(Ah::<D>::data(raw).0.into_raw()) };
    0
}
