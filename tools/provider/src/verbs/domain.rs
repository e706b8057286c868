// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Protection, parent, thread and XRC domains.
//!
//! A parent domain is another name for its PD. Its allocators are never called,
//! since every queue is the kernel's memory, and its thread domain changes
//! nothing, since a lock that nobody contends for is already cheap.

use super::object::Object;
use super::{command, status};
use crate::c;
use crate::errno::{ensure, EBUSY, EINVAL};
use std::ffi::c_int;
use std::sync::Arc;

/// Counts the parent domains that are made of a PD or a thread domain.
#[derive(Clone, Default)]
struct Uses(Arc<()>);

impl Uses {
    fn is_busy(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

enum Pd {
    Protection(Uses),
    Parent { _pd: Uses, _td: Option<Uses> },
}

impl Object for Pd {
    type Raw = c::ibv_pd;
    type Public = c::ibv_pd;
}

struct Td(Uses);

impl Object for Td {
    type Raw = c::ibv_td;
    type Public = c::ibv_td;
}

struct Xrcd;

impl Object for Xrcd {
    type Raw = c::verbs_xrcd;
    type Public = c::ibv_xrcd;
}

pub(super) unsafe extern "C" fn alloc_pd(context: *mut c::ibv_context) -> *mut c::ibv_pd {
    // SAFETY: `context` is open, and `pd` is the new object's structure.
    Pd::create(|pd| unsafe {
        command!(ibv_cmd_alloc_pd(context, pd)).map(|()| Pd::Protection(Uses::default()))
    })
}

pub(super) extern "C" fn import_pd(context: *mut c::ibv_context, handle: u32) -> *mut c::ibv_pd {
    Pd::create(|pd| {
        // SAFETY: `create` gives a writable structure.
        unsafe { pd.write(c::ibv_pd { context, handle }) };
        Ok(Pd::Protection(Uses::default()))
    })
}

pub(super) unsafe extern "C" fn alloc_parent(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_parent_domain_init_attr,
) -> *mut c::ibv_pd {
    const KNOWN: u32 =
        c::IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | c::IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
    // SAFETY: `attr` is readable, and its PD and thread domain are null or our live objects.
    Pd::create(|parent| unsafe {
        let (pd, td) = ((*attr).pd, (*attr).td);
        ensure(!pd.is_null() && (*pd).context == context, EINVAL)?;
        ensure(td.is_null() || (*td).context == context, EINVAL)?;
        ensure((*attr).comp_mask & !KNOWN == 0, EINVAL)?;
        let Pd::Protection(uses) = Pd::of(pd) else {
            return Err(EINVAL);
        };
        parent.write(*pd);
        Ok(Pd::Parent {
            _pd: uses.clone(),
            _td: (!td.is_null()).then(|| Td::of(td).0.clone()),
        })
    })
}

pub(super) unsafe extern "C" fn dealloc_pd(pd: *mut c::ibv_pd) -> c_int {
    // SAFETY: `pd` is one of our PDs, and the caller does not use it once it is freed.
    unsafe {
        let status = match Pd::of(pd) {
            Pd::Protection(uses) if uses.is_busy() => EBUSY.0,
            Pd::Protection(_) => c::ibv_cmd_dealloc_pd(pd),
            Pd::Parent { .. } => 0,
        };
        Pd::destroyed(pd, status)
    }
}

pub(super) unsafe extern "C" fn unimport_pd(pd: *mut c::ibv_pd) {
    // SAFETY: `pd` is one of our PDs, and the caller gives it up.
    unsafe { Pd::free(pd) };
}

pub(super) unsafe extern "C" fn alloc_td(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_td_init_attr,
) -> *mut c::ibv_td {
    // SAFETY: `attr` is readable, and `td` is the new object's structure.
    Td::create(|td| unsafe {
        ensure((*attr).comp_mask == 0, EINVAL)?;
        td.write(c::ibv_td { context });
        Ok(Td(Uses::default()))
    })
}

pub(super) unsafe extern "C" fn dealloc_td(td: *mut c::ibv_td) -> c_int {
    // SAFETY: `td` is one of our thread domains, and the caller does not use it once it is freed.
    status(unsafe { ensure(!Td::of(td).0.is_busy(), EBUSY).map(|()| drop(Td::free(td))) })
}

pub(super) unsafe extern "C" fn open_xrcd(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_xrcd_init_attr,
) -> *mut c::ibv_xrcd {
    let size = size_of::<c::verbs_xrcd>() as c_int;
    // SAFETY: `context` is open, `attr` is readable, and `xrcd` has `size` bytes.
    Xrcd::create(|xrcd| unsafe {
        command!(ibv_cmd_open_xrcd(context, xrcd, size, attr)).map(|()| Xrcd)
    })
}

pub(super) unsafe extern "C" fn close_xrcd(xrcd: *mut c::ibv_xrcd) -> c_int {
    // SAFETY: `xrcd` is one of our XRC domains, and the caller does not use it once it is freed.
    unsafe { Xrcd::destroyed(xrcd, c::ibv_cmd_close_xrcd(xrcd.cast())) }
}
