// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! libibverbs' private interface, with one signature for each function whatever the ABI.
//!
//! Some ABIs give the commands below a parameter that softib has no use for. `build.rs` looks for
//! each, and sets the `cfg` that passes it as null. Their safety contracts are libibverbs'.

use std::ffi::c_int;

pub(crate) use generated::*;

#[allow(warnings, unsafe_op_in_unsafe_fn, clippy::all, clippy::restriction)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

pub(crate) unsafe fn ibv_cmd_get_context(
    context: *mut verbs_context,
    request: *mut ibv_get_context,
    request_size: usize,
    response: *mut ib_uverbs_get_context_resp,
    response_size: usize,
) -> c_int {
    // SAFETY: The pointers are as the C function wants them, and null stands for no more files.
    unsafe {
        generated::ibv_cmd_get_context(
            context,
            request,
            request_size,
            #[cfg(ibv_cmd_get_context_has_fd_arr)]
            std::ptr::null_mut(),
            response,
            response_size,
        )
    }
}

#[expect(clippy::too_many_arguments)]
pub(crate) unsafe fn ibv_cmd_create_cq_ex(
    context: *mut ibv_context,
    attr: *const ibv_cq_init_attr_ex,
    cq: *mut verbs_cq,
    request: *mut ibv_create_cq_ex,
    request_size: usize,
    response: *mut ib_uverbs_ex_create_cq_resp,
    response_size: usize,
    flags: u32,
) -> c_int {
    // SAFETY: The pointers are as the C function wants them, and null stands for no buffer of the
    // provider's.
    unsafe {
        generated::ibv_cmd_create_cq_ex(
            context,
            attr,
            #[cfg(ibv_cmd_create_cq_ex_has_prov_attr)]
            std::ptr::null_mut(),
            cq,
            request,
            request_size,
            response,
            response_size,
            flags,
        )
    }
}

pub(crate) unsafe fn ibv_cmd_create_qp_ex2(
    context: *mut ibv_context,
    qp: *mut verbs_qp,
    attr: *mut ibv_qp_init_attr_ex,
    request: *mut ibv_create_qp_ex,
    request_size: usize,
    response: *mut ib_uverbs_ex_create_qp_resp,
    response_size: usize,
) -> c_int {
    // SAFETY: The pointers are as the C function wants them, and null stands for no attributes of
    // the driver's.
    unsafe {
        generated::ibv_cmd_create_qp_ex2(
            context,
            qp,
            attr,
            request,
            request_size,
            response,
            response_size,
            #[cfg(ibv_cmd_create_qp_ex2_has_driver)]
            std::ptr::null_mut(),
        )
    }
}
