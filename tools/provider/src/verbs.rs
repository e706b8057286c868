// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The entry points that libibverbs calls.
//!
//! # Safety
//!
//! Every `extern "C"` function below this module relies on its arguments being
//! valid as the verb's manual page requires. libibverbs finds the function through
//! the object's context, so the object is one that this provider made: "ours".

mod address;
mod context;
mod cq;
mod device_memory;
mod domain;
mod extended_cq;
mod extended_qp;
mod held;
mod memory;
mod object;
mod post;
mod qp;
mod srq;

use crate::errno::Result;
use crate::{c, sys};
use softib_abi::command::ABI_VERSION;
use std::ffi::c_int;
use std::ptr;

/// Returns a result as most verbs do. Some callers look at `errno` instead.
#[inline]
fn status(result: Result) -> c_int {
    result.map_or_else(
        |error| {
            // SAFETY: The location is this thread's own.
            unsafe { *libc::__errno_location() = error.0 };
            error.0
        },
        |()| 0,
    )
}

/// Returns a result as the verbs that make an object do.
fn pointer<T>(result: Result<*mut T>) -> *mut T {
    result.unwrap_or_else(|error| {
        status(Err(error));
        ptr::null_mut()
    })
}

/// A command's answer: the core's part, then the driver's.
#[derive(Default)]
#[repr(C)]
struct Response<Core, Driver> {
    core: Core,
    driver: Driver,
}

impl<Core, Driver> Response<Core, Driver> {
    const SIZE: usize = {
        assert!(size_of::<Self>() == size_of::<Core>() + size_of::<Driver>());
        size_of::<Self>()
    };

    fn as_mut_ptr(&mut self) -> *mut Core {
        ptr::from_mut(self).cast()
    }
}

/// Calls an `ibv_cmd_` function whose last arguments are a request and a
/// response with their sizes. Gives the driver's part of the response.
macro_rules! command {
    ($function:ident($($argument:expr),*) $(, $last:expr)?) => {{
        let mut request = Default::default();
        let mut response = $crate::verbs::Response::default();
        let sizes = (size_of_val(&request), $crate::verbs::response_size(&response));
        $crate::errno::check($crate::c::$function(
            $($argument,)* &mut request, sizes.0, response.as_mut_ptr(), sizes.1, $($last)?
        ))
        .map(|()| response.driver)
    }};
}
use command;

const fn response_size<Core, Driver>(_: &Response<Core, Driver>) -> usize {
    Response::<Core, Driver>::SIZE
}

/// A C array, whose pointer may be null if it is empty.
///
/// # Safety
///
/// Unless `length` is zero, that many elements are readable for `'a`.
#[inline]
unsafe fn array<'a, T>(first: *const T, length: usize) -> &'a [T] {
    if length == 0 {
        return &[];
    }
    // SAFETY: `length` is not zero, so `first` has that many elements for `'a`.
    unsafe { std::slice::from_raw_parts(first, length) }
}

extern "C" fn alloc_device(_: *mut c::verbs_sysfs_dev) -> *mut c::verbs_device {
    Box::into_raw(Box::default())
}

unsafe extern "C" fn uninit_device(device: *mut c::verbs_device) {
    // SAFETY: By the verbs contract it came from `alloc_device`.
    drop(unsafe { Box::from_raw(device) });
}

extern "C" {
    #[link_name = env!("REGISTER_DRIVER")]
    fn verbs_register_driver(ops: *const c::verbs_device_ops);
}

/// libibverbs loads a provider with `dlopen`, and expects it to register itself.
#[used]
#[link_section = ".init_array"]
static CONSTRUCTOR: extern "C" fn() = register;

extern "C" fn register() {
    sys::count_forks();
    // The parent device's modalias survives a rename. A zeroed entry ends the table.
    let softib = c::verbs_match_ent {
        kind: c::VERBS_MATCH_MODALIAS as u8,
        u: c::verbs_match_ent__bindgen_ty_1 {
            modalias: c"platform:softib".as_ptr(),
        },
        ..Default::default()
    };
    let ops = Box::leak(Box::new(c::verbs_device_ops {
        name: c"softib".as_ptr(),
        match_min_abi_version: ABI_VERSION,
        match_max_abi_version: ABI_VERSION,
        match_table: Box::leak(Box::new([softib, Default::default()])).as_ptr(),
        alloc_device: Some(alloc_device),
        uninit_device: Some(uninit_device),
        alloc_context: Some(context::alloc),
        import_context: Some(context::import),
        ..Default::default()
    }));
    // SAFETY: The tables are leaked, so they last as long as libibverbs keeps them.
    unsafe { verbs_register_driver(ops) };
}
