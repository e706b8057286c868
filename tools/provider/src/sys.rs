// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! System calls, behind safe interfaces.
//!
//! None may be a pthread cancellation point, because verbs make them under locks.

use crate::c;
use crate::errno::{ensure, Errno, Result, EPROTO};
use softib_abi::command::{ResizeStep, RingResponse, POLL_HINT_OFFSET};
use softib_abi::{Geometry, PollHint, Ring, DOORBELL_PAGE_BYTES};
use std::marker::PhantomData;
use std::ops::Deref;
use std::os::fd::RawFd;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Memory shared with the kernel.
///
/// # Invariants
///
/// `base` is a readable mapping of `bytes` bytes that this value owns.
pub(crate) struct Mapping {
    base: *mut libc::c_void,
    bytes: usize,
}

// SAFETY: A mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: Safe code reaches the memory only as atomics.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.base.cast()
    }
}

impl Deref for Mapping {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: By the invariant these words are mapped, and pages are aligned.
        unsafe { std::slice::from_raw_parts(self.base.cast(), self.bytes / 8) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: By the invariant the mapping is ours, and no borrow of it is left.
        unsafe { libc::munmap(self.base, self.bytes) };
    }
}

/// The uverbs file of a context, which libibverbs keeps open while it has objects.
#[derive(Clone, Copy)]
pub(crate) struct Uverbs(pub(crate) RawFd);

/// `RDMA_VERBS_IOCTL`, a macro that bindgen cannot evaluate.
const VERBS_IOCTL: libc::Ioctl = libc::_IOWR::<c::ib_uverbs_ioctl_hdr>(0x1b, 1);

impl Uverbs {
    pub(crate) fn map(self, offset: u64, bytes: usize) -> Result<Mapping> {
        self.mmap(offset, bytes, libc::PROT_READ | libc::PROT_WRITE)
    }

    /// Maps the HCA's hint to pollers, which faults if it is written.
    pub(crate) fn map_poll_hint(self) -> Result<PollHint<Mapping>> {
        (self.mmap(POLL_HINT_OFFSET, DOORBELL_PAGE_BYTES, libc::PROT_READ)).map(PollHint)
    }

    fn mmap(self, offset: u64, bytes: usize, protection: libc::c_int) -> Result<Mapping> {
        let offset = offset.try_into().map_err(|_| EPROTO)?;
        // SAFETY: A mapping at an address of the kernel's choice replaces nothing.
        let base = unsafe {
            libc::mmap(
                ptr::null_mut(),
                bytes,
                protection,
                libc::MAP_SHARED,
                self.0,
                offset,
            )
        };
        if base == libc::MAP_FAILED {
            return Err(Errno::last());
        }
        Ok(Mapping { base, bytes })
    }

    /// Maps the ring that the kernel described, whose geometry the caller worked out.
    pub(crate) fn map_ring(
        self,
        ring: &RingResponse,
        geometry: Option<Geometry>,
    ) -> Result<Ring<Mapping>> {
        let geometry = geometry.ok_or(EPROTO)?;
        Ok(Ring::new(
            self.map(ring.offset, ring.bytes as usize)?,
            geometry,
        )?)
    }

    /// Rings a QP's doorbell with `write`, which the kernel allows only under
    /// the credentials that opened the file.
    pub(crate) fn write_doorbell(self, qp_handle: u32) -> Result {
        #[repr(C)]
        struct Command(c::ib_uverbs_cmd_hdr, c::ib_uverbs_post_send);

        let mut response = c::ib_uverbs_post_send_resp::default();
        let header = c::ib_uverbs_cmd_hdr {
            command: c::IB_USER_VERBS_CMD_POST_SEND,
            in_words: (size_of::<Command>() / 4) as u16,
            out_words: (size_of_val(&response) / 4) as u16,
        };
        let command = Command(header, empty_post(qp_handle, &raw mut response as u64));
        let (fd, bytes) = (libc::c_long::from(self.0), size_of::<Command>());
        // `libc::write` would be a cancellation point.
        // SAFETY: The kernel reads `command` and writes only `response`.
        let written = unsafe { libc::syscall(libc::SYS_write, fd, &raw const command, bytes) };
        if written < 0 {
            return Err(Errno::last());
        }
        Ok(())
    }

    /// Rings a QP's doorbell with an ioctl, which is slower but always allowed.
    pub(crate) fn ioctl_doorbell(self, qp_handle: u32) -> Result {
        let (request, mut response) = (empty_post(qp_handle, 0), 0u32);
        self.invoke([
            Attribute::command(c::IB_USER_VERBS_CMD_POST_SEND),
            Attribute::input(c::UVERBS_ATTR_CORE_IN, &request),
            Attribute::output(c::UVERBS_ATTR_CORE_OUT, &mut response),
        ])
    }

    /// Takes one step of a CQ's resize.
    pub(crate) fn resize_cq(
        self,
        request: &c::ib_uverbs_resize_cq,
        step: ResizeStep,
    ) -> Result<RingResponse> {
        let (mut response, mut ring) = (0u64, RingResponse::default());
        self.invoke([
            Attribute::command(c::IB_USER_VERBS_CMD_RESIZE_CQ),
            Attribute::input(c::UVERBS_ATTR_CORE_IN, request),
            Attribute::word(c::UVERBS_ATTR_UHW_IN, step as u64),
            Attribute::output(c::UVERBS_ATTR_CORE_OUT, &mut response),
            Attribute::output(c::UVERBS_ATTR_UHW_OUT, &mut ring),
        ])?;
        Ok(ring)
    }

    /// Modifies an SRQ, or takes one step of its resize. `ibv_cmd_modify_srq` has no room for the answer.
    pub(crate) fn modify_srq(
        self,
        request: &c::ib_uverbs_modify_srq,
        step: Option<ResizeStep>,
    ) -> Result<RingResponse> {
        let mut ring = RingResponse::default();
        self.invoke([
            Attribute::command(c::IB_USER_VERBS_CMD_MODIFY_SRQ),
            Attribute::input(c::UVERBS_ATTR_CORE_IN, request),
            Attribute::word(c::UVERBS_ATTR_UHW_IN, step.map_or(0, |step| step as u64)),
            Attribute::output(c::UVERBS_ATTR_UHW_OUT, &mut ring),
        ])?;
        Ok(ring)
    }

    /// Runs a write command through the ioctl.
    fn invoke<const N: usize>(self, attributes: [Attribute<'_>; N]) -> Result {
        #[repr(C)]
        struct Call<'a, const N: usize>(c::ib_uverbs_ioctl_hdr, [Attribute<'a>; N]);

        let header = c::ib_uverbs_ioctl_hdr {
            length: size_of::<Call<'_, N>>() as u16,
            object_id: c::UVERBS_OBJECT_DEVICE as u16,
            method_id: c::UVERBS_METHOD_INVOKE_WRITE as u16,
            num_attrs: N as u16,
            driver_id: c::RDMA_DRIVER_UNKNOWN,
            ..Default::default()
        };
        let mut call = Call(header, attributes);
        // SAFETY: The kernel writes only `call` and the outputs that its attributes borrow, for
        // which any bytes are valid.
        let status = unsafe { libc::ioctl(self.0, VERBS_IOCTL, &raw mut call) };
        ensure(status == 0, Errno::last())
    }
}

/// An attribute of the ioctl, which borrows the memory that it points to.
#[repr(transparent)]
struct Attribute<'a>(c::ib_uverbs_attr, PhantomData<&'a mut ()>);

impl<'a> Attribute<'a> {
    fn new(id: u32, len: usize, data: u64) -> Self {
        let attribute = c::ib_uverbs_attr {
            attr_id: id as u16,
            len: len as u16,
            flags: c::UVERBS_ATTR_F_MANDATORY as u16,
            __bindgen_anon_1: c::ib_uverbs_attr__bindgen_ty_2 { data },
            ..Default::default()
        };
        Self(attribute, PhantomData)
    }

    fn command(command: u32) -> Self {
        Self::word(c::UVERBS_ATTR_WRITE_CMD, command.into())
    }

    /// An input of 8 bytes or fewer is in the attribute itself.
    fn word(id: u32, value: u64) -> Self {
        Self::new(id, size_of::<u64>(), value)
    }

    fn input<T>(id: u32, value: &'a T) -> Self {
        const { assert!(size_of::<T>() > size_of::<u64>()) };
        Self::new(id, size_of::<T>(), ptr::from_ref(value) as u64)
    }

    fn output<T: zerocopy::FromBytes>(id: u32, value: &'a mut T) -> Self {
        Self::new(id, size_of::<T>(), ptr::from_mut(value) as u64)
    }
}

fn empty_post(qp_handle: u32, response: u64) -> c::ib_uverbs_post_send {
    let wqe_size = size_of::<c::ib_uverbs_send_wr>() as u32;
    c::ib_uverbs_post_send {
        response,
        qp_handle,
        wqe_size,
        ..Default::default()
    }
}

/// The time on a POSIX clock, in nanoseconds.
pub(crate) fn now(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    (time.tv_sec as u64)
        .wrapping_mul(1_000_000_000)
        .wrapping_add(time.tv_nsec as u64)
}

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Starts the count of [`forks`].
pub(crate) fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    // SAFETY: The handler is async-signal-safe.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// How many forks lie between this process and the one that loaded the provider.
#[inline]
pub(crate) fn forks() -> u32 {
    FORKS.load(Relaxed)
}
