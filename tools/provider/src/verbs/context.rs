// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Contexts, their table of verbs, and queries of the device.

use super::object::{Layout, Object};
use super::{address, command, cq, device_memory, domain, memory, pointer, post, qp, srq, status};
use crate::c;
use crate::device_memory::HEADER_BYTES;
use crate::doorbell::Doorbell;
use crate::errno::{check, ensure, Errno, Result, EINVAL};
use crate::sys::{self, Uverbs};
use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::ptr;
use std::sync::Arc;

struct Context(Arc<Doorbell>);

impl Object for Context {
    type Raw = c::verbs_context;
    type Public = c::verbs_context;
}

/// The public context is the last member of libibverbs' own.
fn outer(context: *mut c::ibv_context) -> *mut c::verbs_context {
    context
        .wrapping_byte_sub(offset_of!(c::verbs_context, context))
        .cast()
}

/// # Safety
///
/// `context` is one of this provider's, and open for `'a`.
pub(super) unsafe fn doorbell<'a>(context: *mut c::ibv_context) -> &'a Arc<Doorbell> {
    // SAFETY: Each of our contexts lies in a `Layout<Context>`, which lives until it is closed.
    unsafe { &Context::of(outer(context)).0 }
}

pub(super) unsafe extern "C" fn alloc(
    device: *mut c::ibv_device,
    fd: c_int,
    _: *mut c_void,
) -> *mut c::verbs_context {
    // SAFETY: `device` is one that we matched, and `fd` is its open uverbs file.
    pointer(unsafe { open(device, fd, false) })
}

pub(super) unsafe extern "C" fn import(
    device: *mut c::ibv_device,
    fd: c_int,
) -> *mut c::verbs_context {
    // SAFETY: `device` is one that we matched, and `fd` is a uverbs file that has a context.
    pointer(unsafe { open(device, fd, true) })
}

/// # Safety
///
/// `fd` is the uverbs file of `device`, and the context may take it over.
unsafe fn open(
    device: *mut c::ibv_device,
    fd: c_int,
    imported: bool,
) -> Result<*mut c::verbs_context> {
    let size = size_of::<Layout<Context>>();
    // SAFETY: libibverbs allocates `size` bytes, and sets up its context at offset zero.
    unsafe {
        let context: *mut c::verbs_context = c::_verbs_init_and_alloc_context(
            device,
            fd,
            size,
            ptr::null_mut(),
            c::RDMA_DRIVER_UNKNOWN,
        )
        .cast();
        ensure(!context.is_null(), Errno::last())?;
        let public = &raw mut (*context).context;
        let result = if imported {
            check(c::ibv_cmd_query_context(public, ptr::null_mut()))
        } else {
            command!(ibv_cmd_get_context(context))
        };
        let doorbell = result.and_then(|()| Doorbell::new(Uverbs(fd), imported));
        let doorbell = Arc::new(doorbell.inspect_err(|_| release(context))?);
        (*context.cast::<Layout<Context>>())
            .state
            .write(Context(doorbell));
        c::verbs_set_ops(context, &operations());
        Ok(context)
    }
}

unsafe extern "C" fn free(context: *mut c::ibv_context) {
    let context = outer(context);
    // SAFETY: `open` made the context and its state, and libibverbs frees each context once.
    unsafe {
        (*context.cast::<Layout<Context>>())
            .state
            .assume_init_drop();
        release(context);
    }
}

/// # Safety
///
/// `open` has allocated `context`, it holds no state of ours, and this is its last use.
unsafe fn release(context: *mut c::verbs_context) {
    // SAFETY: libibverbs set the context up, in memory from `calloc`.
    unsafe {
        c::verbs_uninit_context(context);
        libc::free(context.cast());
    }
}

/// libibverbs answers `EOPNOTSUPP` for the verbs that are not here.
fn operations() -> c::verbs_context_ops {
    c::verbs_context_ops {
        free_context: Some(free),
        query_device_ex: Some(query_device),
        query_port: Some(query_port),
        query_rt_values: Some(query_rt_values),
        alloc_pd: Some(domain::alloc_pd),
        alloc_parent_domain: Some(domain::alloc_parent),
        dealloc_pd: Some(domain::dealloc_pd),
        import_pd: Some(domain::import_pd),
        unimport_pd: Some(domain::unimport_pd),
        alloc_td: Some(domain::alloc_td),
        dealloc_td: Some(domain::dealloc_td),
        open_xrcd: Some(domain::open_xrcd),
        close_xrcd: Some(domain::close_xrcd),
        reg_mr: Some(memory::register),
        rereg_mr: Some(memory::reregister),
        dereg_mr: Some(memory::deregister),
        advise_mr: Some(c::ibv_cmd_advise_mr),
        import_mr: Some(memory::import),
        unimport_mr: Some(memory::unimport),
        alloc_mw: Some(memory::alloc_window),
        dealloc_mw: Some(memory::dealloc_window),
        bind_mw: Some(post::bind_window),
        alloc_dm: Some(device_memory::alloc),
        free_dm: Some(device_memory::free),
        import_dm: Some(device_memory::import),
        unimport_dm: Some(device_memory::unimport),
        reg_dm_mr: Some(device_memory::register),
        create_ah: Some(address::create),
        destroy_ah: Some(address::destroy),
        attach_mcast: Some(c::ibv_cmd_attach_mcast),
        detach_mcast: Some(c::ibv_cmd_detach_mcast),
        create_cq: Some(cq::create),
        create_cq_ex: Some(cq::create_extended),
        resize_cq: Some(cq::resize),
        destroy_cq: Some(cq::destroy),
        poll_cq: Some(cq::poll),
        req_notify_cq: Some(cq::arm),
        create_srq: Some(srq::create),
        create_srq_ex: Some(srq::create_extended),
        modify_srq: Some(srq::modify),
        query_srq: Some(srq::query),
        get_srq_num: Some(srq::number),
        destroy_srq: Some(srq::destroy),
        post_srq_recv: Some(post::srq_recv),
        create_qp: Some(qp::create),
        create_qp_ex: Some(qp::create_extended),
        open_qp: Some(qp::open),
        modify_qp: Some(qp::modify),
        query_qp: Some(qp::query),
        destroy_qp: Some(qp::destroy),
        post_send: Some(post::send),
        post_recv: Some(post::recv),
        ..Default::default()
    }
}

unsafe extern "C" fn query_device(
    context: *mut c::ibv_context,
    input: *const c::ibv_query_device_ex_input,
    attr: *mut c::ibv_device_attr_ex,
    attr_size: usize,
) -> c_int {
    let mut response = c::ib_uverbs_ex_query_device_resp::default();
    let mut size = size_of_val(&response);
    // SAFETY: `context` is ours, and `attr` has `attr_size` bytes, at least those of `orig_attr`.
    status(unsafe {
        check(c::ibv_cmd_query_device_any(
            context,
            input,
            attr,
            attr_size,
            &mut response,
            &mut size,
        ))
        .map(|()| {
            let version = response.base.fw_ver;
            let text = format!(
                "{}.{}.{}",
                (version >> 32) as u16,
                (version >> 16) as u16,
                version as u16
            );
            for (to, from) in (*attr)
                .orig_attr
                .fw_ver
                .iter_mut()
                .zip(text.bytes().chain([0]))
            {
                *to = from as std::ffi::c_char;
            }
            if attr_size >= offset_of!(c::ibv_device_attr_ex, max_dm_size) + size_of::<u64>() {
                (*attr).max_dm_size = (*attr).max_dm_size.saturating_sub(HEADER_BYTES);
            }
        })
    })
}

unsafe extern "C" fn query_port(
    context: *mut c::ibv_context,
    port: u8,
    attr: *mut c::ibv_port_attr,
) -> c_int {
    let size = size_of::<c::ibv_query_port>();
    // SAFETY: `context` is open, `attr` is writable, and the command has `size` bytes.
    unsafe { c::ibv_cmd_query_port(context, port, attr, &mut Default::default(), size) }
}

unsafe extern "C" fn query_rt_values(
    _: *mut c::ibv_context,
    values: *mut c::ibv_values_ex,
) -> c_int {
    // SAFETY: `values` is writable, and the caller leaves it alone during the call.
    let values = unsafe { &mut *values };
    if values.comp_mask == c::IBV_VALUES_MASK_RAW_CLOCK {
        // As with other adapters, the whole count of ticks is in `tv_nsec`.
        let ticks = sys::now(libc::CLOCK_MONOTONIC) as std::ffi::c_long;
        values.raw_clock = c::timespec {
            tv_sec: 0,
            tv_nsec: ticks,
        };
    }
    status(ensure(
        values.comp_mask & !c::IBV_VALUES_MASK_RAW_CLOCK == 0,
        EINVAL,
    ))
}
