// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Address handles. Each datagram carries a copy of the address, so the
//! kernel's object only validates it and counts it.

use super::object::Object;
use crate::errno::{check, ensure, Result, EINVAL};
use crate::{c, translate};
use softib_abi::{AddressVector, Destination};
use std::ffi::c_int;

impl Object for AddressVector {
    type Raw = c::ibv_ah;
    type Public = c::ibv_ah;
}

pub(super) unsafe extern "C" fn create(
    pd: *mut c::ibv_pd,
    attr: *mut c::ibv_ah_attr,
) -> *mut c::ibv_ah {
    let size = size_of::<c::ib_uverbs_create_ah_resp>();
    // SAFETY: `pd` is live, `attr` is readable, and `ah` is the new handle's structure.
    AddressVector::create(|ah| unsafe {
        check(c::ibv_cmd_create_ah(
            pd,
            ah,
            attr,
            &mut Default::default(),
            size,
        ))?;
        Ok(translate::address(&*attr, (*attr).grh.dgid.raw))
    })
}

pub(super) unsafe extern "C" fn destroy(ah: *mut c::ibv_ah) -> c_int {
    // SAFETY: `ah` is one of our address handles, and the caller does not use it once it is freed.
    unsafe { AddressVector::destroyed(ah, c::ibv_cmd_destroy_ah(ah)) }
}

/// # Safety
///
/// `ah` is null, or a live address handle of this provider.
#[inline]
pub(super) unsafe fn destination(ah: *mut c::ibv_ah, qpn: u32, qkey: u32) -> Result<Destination> {
    ensure(!ah.is_null(), EINVAL)?;
    // SAFETY: `ah` is not null, so it is one of our live handles.
    let address = unsafe { *AddressVector::of(ah) };
    Ok(Destination {
        address,
        qpn,
        qkey,
        pkey_index: 0,
    })
}
