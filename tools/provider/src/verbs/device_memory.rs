// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Device memory.

use super::context::doorbell;
use super::memory::Region;
use super::object::Object;
use super::status;
use crate::c;
use crate::device_memory::{allocation_size, DeviceMemory, HEADER_BYTES};
use crate::errno::{check, ensure, EINVAL};
use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

impl Object for DeviceMemory {
    type Raw = c::verbs_dm;
    type Public = c::ibv_dm;
}

fn structure(context: *mut c::ibv_context, handle: u32) -> c::verbs_dm {
    let dm = c::ibv_dm {
        context,
        memcpy_to_dm: Some(copy_to),
        memcpy_from_dm: Some(copy_from),
        comp_mask: c::IBV_DM_MASK_HANDLE,
        handle,
    };
    c::verbs_dm { dm, handle }
}

pub(super) unsafe extern "C" fn alloc(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_alloc_dm_attr,
) -> *mut c::ibv_dm {
    // SAFETY: `context` is open, `attr` is readable, and `dm` is the new object's structure.
    DeviceMemory::create(|dm| unsafe {
        let attr = *attr;
        ensure(
            attr.comp_mask == 0 && attr.log_align_req <= HEADER_BYTES.ilog2(),
            EINVAL,
        )?;
        let whole = c::ibv_alloc_dm_attr {
            length: allocation_size(attr.length as u64)?,
            ..attr
        };
        check(c::ibv_cmd_alloc_dm(context, &whole, dm, ptr::null_mut()))?;
        dm.write(structure(context, (*dm).handle));
        DeviceMemory::new(doorbell(context).uverbs(), (*dm).handle, attr.length as u64).inspect_err(
            |_| {
                c::ibv_cmd_free_dm(dm);
            },
        )
    })
}

pub(super) unsafe extern "C" fn import(
    context: *mut c::ibv_context,
    handle: u32,
) -> *mut c::ibv_dm {
    // SAFETY: `context` is one that we opened, and `dm` is the new object's structure.
    DeviceMemory::create(|dm| unsafe {
        dm.write(structure(context, handle));
        DeviceMemory::import(doorbell(context).uverbs(), handle)
    })
}

pub(super) unsafe extern "C" fn free(dm: *mut c::ibv_dm) -> c_int {
    // SAFETY: `dm` is one of our allocations, and the caller does not use it once it is freed.
    unsafe { DeviceMemory::destroyed(dm, c::ibv_cmd_free_dm(dm.cast())) }
}

pub(super) unsafe extern "C" fn unimport(dm: *mut c::ibv_dm) {
    // SAFETY: `dm` is one of our allocations, and the caller gives it up.
    unsafe { DeviceMemory::free(dm) };
}

pub(super) unsafe extern "C" fn register(
    pd: *mut c::ibv_pd,
    dm: *mut c::ibv_dm,
    offset: u64,
    length: usize,
    access: c_uint,
) -> *mut c::ibv_mr {
    // SAFETY: The PD and `dm` are our live objects, and `mr` is the new region's structure.
    Region::create(|mr| unsafe {
        let start = DeviceMemory::of(dm).locate(offset, length)?;
        check(c::ibv_cmd_reg_dm_mr(
            pd,
            dm.cast(),
            start,
            length,
            access,
            mr,
            ptr::null_mut(),
        ))?;
        Ok(Region)
    })
}

unsafe extern "C" fn copy_to(
    dm: *mut c::ibv_dm,
    offset: u64,
    from: *const c_void,
    length: usize,
) -> c_int {
    // SAFETY: `dm` is ours, `from` has `length` bytes, and `locate_copy` keeps the range within the
    // mapping.
    status(unsafe {
        let memory = DeviceMemory::of(dm);
        let start = memory.locate_copy(offset, length);
        start.map(|start| {
            memory
                .mapping
                .as_ptr()
                .add(start)
                .copy_from(from.cast(), length)
        })
    })
}

unsafe extern "C" fn copy_from(
    to: *mut c_void,
    dm: *mut c::ibv_dm,
    offset: u64,
    length: usize,
) -> c_int {
    // SAFETY: `dm` is ours, the destination has `length` bytes, and `locate_copy` keeps the range
    // within the mapping.
    status(unsafe {
        let memory = DeviceMemory::of(dm);
        let start = memory.locate_copy(offset, length);
        start.map(|start| {
            memory
                .mapping
                .as_ptr()
                .add(start)
                .copy_to(to.cast(), length)
        })
    })
}
