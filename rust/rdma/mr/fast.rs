// SPDX-License-Identifier: GPL-2.0

//! Fast registration, for kernel consumers.

use super::{new_region, Mr, Operations};
use crate::{
    bindings::{self, ib_mr, ib_pd},
    device,
    domain::Pd,
    memory::{PageList, MAX_PAGES},
    verb::Verb,
    Refusal,
};
use kernel::{error::from_result, prelude::*};

/// # Safety
///
/// Only `ib_core` may call this.
pub(super) unsafe extern "C" fn allocate<D: device::Operations>(
    pd: *mut ib_pd,
    kind: bindings::ib_mr_type,
    capacity: u32,
) -> *mut ib_mr {
    // SAFETY: The consumer keeps its domain for the call, so its device is registered.
    let (verb, pd) = unsafe {
        (
            Verb::<D>::of_device((*pd).device, "alloc_mr"),
            Pd::<D>::data(pd),
        )
    };
    verb.pointer(|device| {
        if kind != bindings::IB_MR_TYPE_MEM_REG {
            return Err(Refusal::unsupported(
                "a region has no gaps or integrity data",
            ));
        }
        Refusal::at_most("max_num_sg", capacity, MAX_PAGES)?;
        let pages = PageList::new(capacity)?;
        let memory = pages.memory();
        new_region::<D>(0, Some(pages), || D::Mr::allocate(device, pd, memory))
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
pub(super) unsafe extern "C" fn map<D: device::Operations>(
    raw: *mut ib_mr,
    list: *mut bindings::scatterlist,
    entries: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: The consumer keeps its region for the call, and `ib_core` has set the page size.
    let (verb, region, page_size) = unsafe {
        let verb = Verb::<D>::of_device((*raw).device, "map_mr_sg");
        (verb, Mr::<D>::data(raw), (*raw).page_size)
    };
    verb.count(|_| {
        let pages = region
            .pages
            .as_ref()
            .filter(|_| page_size.is_power_of_two());
        let pages = pages.ok_or(Refusal::invalid("not a fast region, or a bad page size"))?;
        pages.clear();
        // SAFETY: The consumer lends its list, and the function calls `add_page` with this region.
        let mapped =
            unsafe { bindings::ib_sg_to_pages(raw, list, entries, offset, Some(add_page::<D>)) };
        // SAFETY: `ib_sg_to_pages` has set these fields to the bytes that the consumer maps. It may
        // change `iova` later, so the first byte's offset is taken now.
        unsafe { pages.publish(page_size, (*raw).iova, (*raw).length) };
        Ok(mapped)
    })
}

/// # Safety
///
/// `raw` must be a live region of `D`.
unsafe extern "C" fn add_page<D: device::Operations>(raw: *mut ib_mr, page: u64) -> c_int {
    // SAFETY: `map` passes a live region.
    let pages = unsafe { Mr::<D>::data(raw) }.pages.as_ref();
    from_result(|| pages.ok_or(EINVAL)?.add(page as usize).map(|()| 0))
}
