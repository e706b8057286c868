// SPDX-License-Identifier: GPL-2.0

//! Processes: their contexts, and the driver's part of their commands.

use crate::{
    bindings::{self, ib_device_ops, ib_ucontext, ib_udata, uverbs_attr_bundle},
    device::{self, driver},
    object::{status, Object},
};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{error::to_result, mm::virt::VmaNew, page::PAGE_SIZE, prelude::*, uaccess::UserSlice};
use zerocopy::Immutable;

/// A process's open device.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Opens the device.
    fn create(device: &D) -> Result<Self>;

    /// Maps what the driver offered at `offset` bytes.
    ///
    /// A mapping may outlive the device, so it must own its pages.
    fn mmap(&self, offset: u64, vma: &VmaNew) -> Result;

    /// The file is being closed, or the device is going. The objects that are left will be destroyed
    /// without the process's having asked.
    fn close(&self);
}

type Context<D> = Object<ib_ucontext, <D as device::Operations>::Context>;

/// Applies `ib_core`'s rules to a command that takes no input for the driver: refuses any but
/// zeroes, and clears the room for a response.
///
/// # Safety
///
/// `udata` must be null or that of the running command.
pub(crate) unsafe fn no_input(udata: *mut ib_udata) -> Result {
    // SAFETY: By the contract of this function.
    to_result(unsafe { bindings::softib_no_udata_io(udata) })
}

/// The process on whose behalf a verb runs.
///
/// # Invariants
///
/// `udata` is that of a command which runs for `'a` in a context of `D`.
pub struct Caller<'a, D> {
    udata: NonNull<ib_udata>,
    _command: PhantomData<&'a D>,
}

impl<'a, D: device::Operations> Caller<'a, D> {
    /// The caller, if it is a process. Its command must pass [`no_input`].
    ///
    /// # Safety
    ///
    /// `udata` must be null or meet the invariant.
    pub(crate) unsafe fn from_udata(udata: *mut ib_udata) -> Result<Option<Self>> {
        // SAFETY: By the contract of this function.
        unsafe { no_input(udata) }?;
        // SAFETY: `udata` is null or meets the invariant, as this function requires.
        Ok(unsafe { Self::with_request(udata) })
    }

    /// The caller, if it is a process, of a command in which the driver reads a
    /// [`request`](Self::request).
    ///
    /// # Safety
    ///
    /// `udata` must be null or meet the invariant.
    pub(crate) unsafe fn with_request(udata: *mut ib_udata) -> Option<Self> {
        NonNull::new(udata).map(|udata| Self {
            udata,
            _command: PhantomData,
        })
    }

    /// # Safety
    ///
    /// `attrs` must be null or belong to a command which runs for `'a` in a context of `D`.
    pub(crate) unsafe fn from_attrs(attrs: *mut uverbs_attr_bundle) -> Result<Option<Self>> {
        if attrs.is_null() {
            return Ok(None);
        }
        // SAFETY: By the contract of this function.
        unsafe { Self::from_udata(bindings::softib_driver_udata(attrs)) }
    }

    /// The caller's context.
    pub fn context(&self) -> &'a D::Context {
        // SAFETY: By the invariant the context exists, and `ib_core` keeps it for the command.
        unsafe { Context::<D>::data(bindings::softib_udata_context(self.udata.as_ptr())) }
    }

    /// Reads the driver's part of the command, which must be one word.
    pub fn request(&self) -> Result<u64> {
        // SAFETY: By the invariant `udata` is that of the running command.
        let udata = unsafe { self.udata.as_ref() };
        if udata.inlen > size_of::<u64>() {
            return Err(EOPNOTSUPP);
        }
        if udata.inlen < size_of::<u64>() {
            return Err(EINVAL);
        }
        UserSlice::new(UserPtr::from_ptr(udata.inbuf.cast_mut()), udata.inlen)
            .reader()
            .read()
    }

    /// Sends the driver's response, which the caller must have left room for.
    pub fn respond<T: IntoBytes + Immutable>(&self, response: &T) -> Result {
        let (udata, bytes) = (self.udata.as_ptr(), response.as_bytes());
        // SAFETY: `udata` is valid by the invariant.
        if unsafe { (*udata).outlen } < bytes.len() {
            return Err(EINVAL);
        }
        // SAFETY: `udata` is valid by the invariant, and `bytes` is a slice.
        to_result(unsafe { bindings::_ib_respond_udata(udata, bytes.as_ptr().cast(), bytes.len()) })
    }
}

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_ucontext = Context::<D>::SIZE;
    ops.alloc_ucontext = Some(alloc::<D>);
    ops.ufile_hw_cleanup = Some(close::<D>);
    ops.dealloc_ucontext = Some(dealloc::<D>);
    ops.disassociate_ucontext = Some(disassociate);
    ops.query_ucontext = Some(query);
    ops.mmap = Some(mmap::<D>);
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn alloc<D: device::Operations>(
    raw: *mut ib_ucontext,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: By the callback contract; `ib_core` allocated the size set in `install`.
    unsafe {
        Context::<D>::create(raw, || {
            no_input(udata)?;
            D::Context::create(driver((*raw).device))
        })
    }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn close<D: device::Operations>(file: *mut bindings::ib_uverbs_file) {
    // SAFETY: By the callback contract; `ib_core` found this entry through the file's context.
    unsafe { Context::<D>::data(bindings::softib_file_context(file)) }.close();
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn dealloc<D: device::Operations>(raw: *mut ib_ucontext) {
    // SAFETY: By the callback contract this is the context's last use.
    unsafe { Context::<D>::drop_data(raw) };
}

/// Having this entry lets `ib_core` remove the device without waiting for processes.
extern "C" fn disassociate(_: *mut ib_ucontext) {}

/// Having this entry lets another process import the context.
extern "C" fn query(_: *mut ib_ucontext, _: *mut uverbs_attr_bundle) -> c_int {
    0
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn mmap<D: device::Operations>(
    raw: *mut ib_ucontext,
    vma: *mut bindings::vm_area_struct,
) -> c_int {
    let vma: *mut kernel::bindings::vm_area_struct = vma.cast();
    // SAFETY: By the callback contract; the area is being set up by `mmap`.
    let (context, page, vma) = unsafe {
        (
            Context::<D>::data(raw),
            (*vma).vm_pgoff,
            VmaNew::from_raw(vma),
        )
    };
    status(|| context.mmap(page.checked_mul(PAGE_SIZE).ok_or(EINVAL)? as u64, vma))
}
