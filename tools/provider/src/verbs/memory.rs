// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Memory regions and windows.

use super::object::Object;
use super::{command, status};
use crate::c;
use crate::errno::check;
use std::ffi::{c_int, c_void};

pub(super) struct Region;

impl Object for Region {
    type Raw = c::verbs_mr;
    type Public = c::ibv_mr;
}

struct Window;

impl Object for Window {
    type Raw = c::ibv_mw;
    type Public = c::ibv_mw;
}

pub(super) unsafe extern "C" fn register(
    pd: *mut c::ibv_pd,
    addr: *mut c_void,
    length: usize,
    iova: u64,
    access: c_int,
) -> *mut c::ibv_mr {
    // SAFETY: `pd` is live, and `mr` is the new region's structure. Only the kernel follows `addr`.
    Region::create(|mr| unsafe {
        command!(ibv_cmd_reg_mr(pd, addr, length, iova, access, mr)).map(|()| Region)
    })
}

pub(super) unsafe extern "C" fn reregister(
    mr: *mut c::verbs_mr,
    flags: c_int,
    pd: *mut c::ibv_pd,
    addr: *mut c_void,
    length: usize,
    access: c_int,
) -> c_int {
    // SAFETY: `mr` is live, and so is the PD if the flags name it. Only the kernel follows the
    // address.
    status(unsafe {
        command!(ibv_cmd_rereg_mr(
            mr,
            flags as u32,
            addr,
            length,
            addr as u64,
            access,
            pd
        ))
    })
}

pub(super) unsafe extern "C" fn deregister(mr: *mut c::verbs_mr) -> c_int {
    // SAFETY: `mr` is one of our regions, and the caller does not use it once it is freed.
    unsafe { Region::destroyed(mr.cast(), c::ibv_cmd_dereg_mr(mr)) }
}

pub(super) unsafe extern "C" fn import(pd: *mut c::ibv_pd, handle: u32) -> *mut c::ibv_mr {
    // SAFETY: `pd` is live, and `mr` is the new region's structure.
    Region::create(|mr| check(unsafe { c::ibv_cmd_query_mr(pd, mr, handle) }).map(|()| Region))
}

pub(super) unsafe extern "C" fn unimport(mr: *mut c::ibv_mr) {
    // SAFETY: `mr` is one of our regions, and the caller gives it up.
    unsafe { Region::free(mr) };
}

pub(super) unsafe extern "C" fn alloc_window(
    pd: *mut c::ibv_pd,
    kind: c::ibv_mw_type,
) -> *mut c::ibv_mw {
    // SAFETY: `pd` is live, and `mw` is the new window's structure.
    Window::create(|mw| unsafe { command!(ibv_cmd_alloc_mw(pd, kind, mw)).map(|()| Window) })
}

pub(super) unsafe extern "C" fn dealloc_window(mw: *mut c::ibv_mw) -> c_int {
    // SAFETY: `mw` is one of our windows, and the caller does not use it once it is freed.
    unsafe { Window::destroyed(mw, c::ibv_cmd_dealloc_mw(mw)) }
}
