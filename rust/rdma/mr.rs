// SPDX-License-Identifier: GPL-2.0

//! Memory regions.
//!
//! # Examples
//!
//! ```no_run
//! use softib_rdma::{mr::{Pinner, UserRange}, Verdict};
//!
//! fn first_byte(range: &UserRange, pinner: Pinner<'_>) -> Verdict<Option<u8>> {
//!     let (memory, mut byte) = (pinner.pin(range, false)?, [0]);
//!     Ok(memory.read(0, &mut byte).ok().map(|()| byte[0]))
//! }
//! ```

mod fast;
mod user;

pub use user::{Advice, Change, Pinner, UserRange};

use crate::{
    bindings::{ib_device_ops, ib_mr, ib_pd, ib_udata},
    device,
    memory::{Memory, PageList},
    object::Object,
    user::no_input,
    verb::Verb,
    Refusal, Verdict,
};
use kernel::{error::VTABLE_DEFAULT_ERROR, prelude::*};

/// A memory region. `access` is `IB_ACCESS_*` flags.
#[vtable]
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Registers memory of the calling process.
    fn register(
        device: &D,
        pd: &D::Pd,
        range: UserRange,
        access: u32,
        pinner: Pinner<'_>,
    ) -> Verdict<Self>;

    /// Registers `length` bytes of device memory from `offset`, addressed from zero.
    fn register_device_memory(
        _device: &D,
        _pd: &D::Pd,
        _dm: &D::Dm,
        _offset: u64,
        _length: u64,
        _access: u32,
    ) -> Verdict<Self> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Allocates a region that work requests register and invalidate. `memory` reaches the bytes
    /// that a kernel consumer last mapped to it, and none once it is deregistered.
    fn allocate(_device: &D, _pd: &D::Pd, _memory: Memory) -> Verdict<Self> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Its key, both local and remote.
    fn key(&self) -> u32;

    /// Changes a region that [`Operations::register`] made, wholly or not at all.
    fn reregister(&mut self, _change: Change<'_, D>, _pinner: Pinner<'_>) -> Verdict {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Ends all access, or refuses to. A region is dropped only after this succeeds.
    fn deregister(&self) -> Verdict;

    /// Pages in parts of the regions of `pd`.
    fn advise(_device: &D, _pd: &D::Pd, _advice: Advice<'_>) -> Verdict {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

struct Data<T> {
    driver: T,
    pages: Option<PageList>,
}

type Mr<D> = Object<ib_mr, Data<<D as device::Operations>::Mr>>;

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.reg_user_mr = Some(user::register::<D>);
    ops.reg_dm_mr = D::Mr::HAS_REGISTER_DEVICE_MEMORY.then_some(user::register_device_memory::<D>);
    ops.rereg_user_mr = D::Mr::HAS_REREGISTER.then_some(user::reregister::<D>);
    ops.advise_mr = D::Mr::HAS_ADVISE.then_some(user::advise::<D>);
    ops.alloc_mr = D::Mr::HAS_ALLOCATE.then_some(fast::allocate::<D>);
    ops.map_mr_sg = D::Mr::HAS_ALLOCATE.then_some(fast::map::<D>);
    ops.get_dma_mr = Some(refuse_global_key::<D>);
    ops.dereg_mr = Some(deregister::<D>);
}

/// Wraps the region of `length` bytes that `create` makes.
fn new_region<D: device::Operations>(
    length: u64,
    pages: Option<PageList>,
    create: impl FnOnce() -> Verdict<D::Mr>,
) -> Verdict<*mut ib_mr> {
    Mr::<D>::allocate(|| {
        let driver = create()?;
        let key = driver.key();
        let raw = ib_mr {
            lkey: key,
            rkey: key,
            length,
            ..Default::default()
        };
        Ok((raw, Data { driver, pages }))
    })
}

/// The device has a `local_dma_lkey`, so `ib_core` asks for a region of all memory only to give
/// peers access to it.
///
/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn refuse_global_key<D: device::Operations>(
    pd: *mut ib_pd,
    _: c_int,
) -> *mut ib_mr {
    const RULE: &str = "a global R_Key would open all memory to the fabric; use register_always=Y";
    // SAFETY: The domain is alive, so its device is registered.
    unsafe { Verb::<D>::of_device((*pd).device, "get_dma_mr") }
        .pointer(|_| Err(Refusal::unsupported(RULE)))
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn deregister<D: device::Operations>(
    raw: *mut ib_mr,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: `new_region` made the region, and `ib_core` has set its device since.
    let (verb, region) = unsafe {
        (
            Verb::<D>::new((*raw).device, "dereg_mr", udata),
            Mr::<D>::data(raw),
        )
    };
    let status = verb.status(|_| {
        // SAFETY: `udata` is null or that of the running command.
        unsafe { no_input(udata) }.and_then(|()| region.driver.deregister())
    });
    if status == 0 {
        // SAFETY: `ib_core` forgets the region when this succeeds.
        unsafe { Mr::<D>::free(raw) };
    }
    status
}
