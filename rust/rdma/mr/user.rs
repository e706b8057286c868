// SPDX-License-Identifier: GPL-2.0

//! Regions of a process's memory. A kernel consumer may register those too, as RDS does.

use super::{new_region, Mr, Operations};
use crate::{
    bindings::{self, ib_device, ib_dm, ib_mr, ib_pd, ib_udata, uverbs_attr_bundle},
    device,
    dm::Dm,
    domain::Pd,
    memory::{Backing, Memory, Pinned},
    request::Sge,
    user::no_input,
    verb::Verb,
    Refusal, Verdict,
};
use core::marker::PhantomData;
use kernel::{prelude::*, sync::Arc};

/// A range of the calling process's addresses.
#[derive(Clone, Copy)]
pub struct UserRange {
    /// Where the process has it.
    pub start: u64,
    /// Its length.
    pub length: u64,
    /// The address by which requests name its first byte.
    pub iova: u64,
}

/// The right to pin the calling process's memory.
///
/// # Invariants
///
/// The device is alive for `'a`.
pub struct Pinner<'a>(*mut ib_device, PhantomData<&'a ib_device>);

impl<'a> Pinner<'a> {
    fn new<D>(verb: &Verb<'a, D>) -> Self {
        // INVARIANT: The verb's device is registered for as long.
        Self(verb.device(), PhantomData)
    }

    /// Pins `range`, and counts it against the process's locked memory.
    pub fn pin(&self, range: &UserRange, writable: bool) -> Verdict<Memory> {
        // SAFETY: The device is alive by the invariant.
        let pinned = unsafe { Pinned::new(self.0, range.start, range.length, writable) }?;
        let pinned = Arc::new(pinned, GFP_KERNEL_ACCOUNT)?;
        Ok(Memory(Backing::Pinned(pinned)))
    }
}

/// What a re-registration changes.
pub struct Change<'a, D: device::Operations> {
    /// The protection domain.
    pub pd: Option<&'a D::Pd>,
    /// The memory.
    pub range: Option<UserRange>,
    /// The `IB_ACCESS_*` flags.
    pub access: Option<u32>,
}

/// A request to page memory in before it is used.
pub struct Advice<'a> {
    /// The ranges, each with the key of its region.
    pub ranges: &'a [Sge],
    /// The argument for [`crate::memory::OnDemand::prefetch`].
    pub fault: Option<bool>,
    /// Whether the caller wants to know that paging succeeded.
    pub wait: bool,
}

/// # Safety
///
/// Only `ib_core` may call this.
pub(super) unsafe extern "C" fn register<D: device::Operations>(
    pd: *mut ib_pd,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    hints: *mut bindings::ib_dmah,
    udata: *mut ib_udata,
) -> *mut ib_mr {
    // SAFETY: The consumer keeps its domain for the call, so its device is registered.
    let (verb, pd) = unsafe {
        (
            Verb::<D>::new((*pd).device, "reg_user_mr", udata),
            Pd::<D>::data(pd),
        )
    };
    let (range, pinner) = (
        UserRange {
            start,
            length,
            iova,
        },
        Pinner::new(&verb),
    );
    verb.pointer(|device| {
        if !hints.is_null() {
            return Err(Refusal::unsupported("the device takes no DMA hints"));
        }
        // SAFETY: `udata` is null or that of the running command.
        unsafe { no_input(udata) }?;
        new_region::<D>(length, None, || {
            D::Mr::register(device, pd, range, access as u32, pinner)
        })
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
pub(super) unsafe extern "C" fn register_device_memory<D: device::Operations>(
    pd: *mut ib_pd,
    dm: *mut ib_dm,
    part: *mut bindings::ib_dm_mr_attr,
    attrs: *mut uverbs_attr_bundle,
) -> *mut ib_mr {
    // SAFETY: `ib_uverbs` holds the domain and the memory, and lends `part` for the call.
    let (verb, pd, dm, part) = unsafe {
        let verb = Verb::<D>::new((*pd).device, "reg_dm_mr", attrs);
        (verb, Pd::<D>::data(pd), Dm::<D>::data(dm), &*part)
    };
    let (offset, length, access) = (part.offset, part.length, part.access_flags);
    verb.pointer(|device| {
        new_region::<D>(length, None, || {
            D::Mr::register_device_memory(device, pd, dm, offset, length, access)
        })
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
pub(super) unsafe extern "C" fn reregister<D: device::Operations>(
    raw: *mut ib_mr,
    flags: c_int,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    pd: *mut ib_pd,
    udata: *mut ib_udata,
) -> *mut ib_mr {
    // SAFETY: `ib_uverbs` holds the region's write lock, and the new domain or else the old one.
    let (verb, region, pd) = unsafe {
        let verb = Verb::<D>::new((*raw).device, "rereg_user_mr", udata);
        (verb, Mr::<D>::data_mut(raw), Pd::<D>::data(pd))
    };
    let changes = |flag| flags as u32 & flag != 0;
    let change = Change {
        pd: changes(bindings::IB_MR_REREG_PD).then_some(pd),
        range: changes(bindings::IB_MR_REREG_TRANS).then_some(UserRange {
            start,
            length,
            iova,
        }),
        access: changes(bindings::IB_MR_REREG_ACCESS).then_some(access as u32),
    };
    let pinner = Pinner::new(&verb);
    verb.pointer(|_| {
        // SAFETY: `udata` is that of the running command.
        unsafe { no_input(udata) }?;
        region.driver.reregister(change, pinner)?;
        // Null tells `ib_core` that the region was changed in place.
        Ok(core::ptr::null_mut())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
pub(super) unsafe extern "C" fn advise<D: device::Operations>(
    pd: *mut ib_pd,
    advice: bindings::ib_uverbs_advise_mr_advice,
    flags: u32,
    list: *mut bindings::ib_sge,
    count: u32,
    attrs: *mut uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The consumer keeps its domain, and lends `count` ranges for the call.
    let (verb, pd, ranges) = unsafe {
        let verb = Verb::<D>::new((*pd).device, "advise_mr", attrs);
        (verb, Pd::<D>::data(pd), Sge::list(list, count as c_int))
    };
    verb.status(|device| {
        let fault = match advice {
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH => Some(false),
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE => Some(true),
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT => None,
            _ => return Err(Refusal::unsupported("the only advice is to prefetch")),
        };
        let (ranges, wait) = (
            ranges?,
            flags & bindings::IB_UVERBS_ADVISE_MR_FLAG_FLUSH != 0,
        );
        D::Mr::advise(
            device,
            pd,
            Advice {
                ranges,
                fault,
                wait,
            },
        )
    })
}
