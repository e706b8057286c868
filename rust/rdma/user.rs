// SPDX-License-Identifier: GPL-2.0

//! Processes: their contexts, and the driver's part of their commands.
//!
//! # Examples
//!
//! ```no_run
//! use softib_rdma::{device, user::Caller, Verdict};
//!
//! fn echo<D: device::Operations>(caller: &Caller<'_, D>) -> Verdict {
//!     caller.respond(&caller.request()?)
//! }
//! ```

use crate::{
    bindings::{self, ib_device_ops, ib_ucontext, ib_udata, uverbs_attr_bundle},
    device,
    object::Object,
    verb::Verb,
    Refusal, Verdict,
};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    error::{to_result, VTABLE_DEFAULT_ERROR},
    mm::virt::VmaNew,
    page::PAGE_SIZE,
    prelude::*,
    uaccess::UserSlice,
};
use zerocopy::Immutable;

/// A process's open device.
#[vtable]
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Opens the device.
    fn create(device: &D) -> Verdict<Self>;

    /// Maps what the driver offered at `offset` bytes.
    ///
    /// A mapping may outlive the device, so it must own its pages. `ib_core`'s mmap entries cannot
    /// serve for that: they revoke only I/O mappings, and only when the device goes, whereas a
    /// destroyed queue must lose its pages at once and a dead device's process must keep them.
    fn mmap(&self, _offset: u64, _vma: &VmaNew) -> Verdict {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// The file is being closed, or the device is going. The objects that are left will be destroyed
    /// without the process's having asked.
    fn close(&self) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

type Context<D> = Object<ib_ucontext, <D as device::Operations>::Context>;

/// Applies `ib_core`'s rules to a command that takes no input for the driver: refuses any but
/// zeroes, and clears the room for a response.
///
/// # Safety
///
/// `udata` must be null or that of the running command.
pub(crate) unsafe fn no_input(udata: *mut ib_udata) -> Verdict {
    // SAFETY: The helper takes null or the running command's `udata`.
    to_result(unsafe { bindings::softib_no_udata_io(udata) })
        .map_err(|errno| Refusal::new(errno, "the command has a bad part for the driver"))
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
    pub(crate) unsafe fn from_udata(udata: *mut ib_udata) -> Verdict<Option<Self>> {
        // SAFETY: `udata` is null or that of the running command.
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
    pub(crate) unsafe fn from_attrs(attrs: *mut uverbs_attr_bundle) -> Verdict<Option<Self>> {
        if attrs.is_null() {
            return Ok(None);
        }
        // SAFETY: `attrs` belongs to the running command, and so does the `udata` in it.
        unsafe { Self::from_udata(bindings::softib_driver_udata(attrs)) }
    }

    /// The caller's context.
    pub fn context(&self) -> &'a D::Context {
        // SAFETY: By the invariant the context exists, and `ib_core` keeps it for the command.
        unsafe { Context::<D>::data(bindings::softib_udata_context(self.udata.as_ptr())) }
    }

    /// Reads the driver's part of the command, which must be one word.
    pub fn request(&self) -> Verdict<u64> {
        // SAFETY: By the invariant `udata` is that of the running command.
        let udata = unsafe { self.udata.as_ref() };
        if udata.inlen > size_of::<u64>() {
            return Err(Refusal::unsupported("the driver's part is too long"));
        }
        if udata.inlen < size_of::<u64>() {
            return Err(Refusal::invalid("the driver's part is too short"));
        }
        let input = UserSlice::new(UserPtr::from_ptr(udata.inbuf.cast_mut()), udata.inlen);
        Ok(input.reader().read()?)
    }

    /// Sends the driver's response, which the caller must have left room for.
    pub fn respond<T: IntoBytes + Immutable>(&self, response: &T) -> Verdict {
        let (udata, bytes) = (self.udata.as_ptr(), response.as_bytes());
        // SAFETY: `udata` is valid by the invariant.
        if unsafe { (*udata).outlen } < bytes.len() {
            return Err(Refusal::invalid("the command has no room for the response"));
        }
        // SAFETY: `udata` is valid by the invariant, and `bytes` is a slice.
        let status =
            unsafe { bindings::_ib_respond_udata(udata, bytes.as_ptr().cast(), bytes.len()) };
        Ok(to_result(status)?)
    }
}

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_ucontext = Context::<D>::SIZE;
    ops.alloc_ucontext = Some(alloc::<D>);
    ops.ufile_hw_cleanup = D::Context::HAS_CLOSE.then_some(close::<D>);
    ops.dealloc_ucontext = Some(dealloc::<D>);
    ops.disassociate_ucontext = Some(disassociate);
    ops.query_ucontext = Some(query);
    ops.mmap = D::Context::HAS_MMAP.then_some(mmap::<D>);
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn alloc<D: device::Operations>(
    raw: *mut ib_ucontext,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: `ib_core` has set the new context's device.
    unsafe { Verb::<D>::new((*raw).device, "alloc_ucontext", udata) }.status(|device| {
        // SAFETY: `udata` is that of the running command.
        unsafe { no_input(udata) }?;
        let context = D::Context::create(device)?;
        // SAFETY: `raw` is new, and has `size_ib_ucontext` bytes.
        unsafe { Context::<D>::init(raw, context) };
        Ok(())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn close<D: device::Operations>(file: *mut bindings::ib_uverbs_file) {
    // SAFETY: `ib_core` found this entry through the file's context, which `alloc` made.
    unsafe { Context::<D>::data(bindings::softib_file_context(file)) }.close();
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn dealloc<D: device::Operations>(raw: *mut ib_ucontext) {
    // SAFETY: `alloc` made the context, and `ib_core` frees it next.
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
/// Only `ib_core` may call this.
unsafe extern "C" fn mmap<D: device::Operations>(
    raw: *mut ib_ucontext,
    vma: *mut bindings::vm_area_struct,
) -> c_int {
    let vma: *mut kernel::bindings::vm_area_struct = vma.cast();
    // SAFETY: `ib_uverbs` keeps the context for the call, and `mmap` is setting up the area.
    let (verb, context, page, vma) = unsafe {
        let verb = Verb::<D>::new((*raw).device, "mmap", raw);
        (
            verb,
            Context::<D>::data(raw),
            (*vma).vm_pgoff,
            VmaNew::from_raw(vma),
        )
    };
    verb.status(|_| context.mmap(page.saturating_mul(PAGE_SIZE) as u64, vma))
}
