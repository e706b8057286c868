// SPDX-License-Identifier: GPL-2.0

//! What a driver of shared memory needs besides the `kernel` crate's PCI abstractions.
//!
//! Everything here is released when its device is unbound, whoever still holds it.
//!
//! # Examples
//!
//! ```no_run
//! # use core::sync::atomic::Ordering::Relaxed;
//! # use kernel::{device::Bound, pci, prelude::*};
//! use softib_os::pci::SharedBar;
//!
//! fn first_word(device: &pci::Device<Bound>) -> Result<u64> {
//!     let memory = SharedBar::new(device, 2, 8, c"example")?;
//!     memory.with(|words| words[0].load(Relaxed)).ok_or(ENODEV)
//! }
//! ```

mod registration;

pub use registration::{Operations, Registration};

use core::{ptr::NonNull, sync::atomic::AtomicU64};
use kernel::{
    bindings,
    device::{Bound, Core},
    devres::{self, Devres},
    error::to_result,
    irq,
    pci::{self, IrqType, IrqTypes, IrqVectorRegistration},
    prelude::*,
    sync::aref::ARef,
};

fn as_raw<Context: kernel::device::DeviceContext>(
    device: &pci::Device<Context>,
) -> *mut bindings::pci_dev {
    // CAST: `pci::Device` is `repr(transparent)`, and documented to represent a `struct pci_dev`.
    core::ptr::from_ref(device).cast_mut().cast()
}

/// Moves `bar`, which must not be in use, above 4 GiB if the bus has room there.
///
/// x86 firmware puts BARs below 4 GiB, under an MTRR that makes every mapping uncached. The kernel
/// prefers the space above for a 64-bit BAR, and otherwise assigns a low address again.
pub fn move_bar_high(device: &pci::Device<Core<'_>>, bar: u32) -> Result {
    if device.resource_start(bar)? > u32::MAX.into() {
        return Ok(());
    }
    // SAFETY: `resource_start` has checked `bar`, and `Core` shows that the device is locked.
    to_result(unsafe { crate::bindings::softib_reassign_bar(as_raw(device).cast(), bar) })
}

/// A BAR that is ordinary memory, mapped with caching, which [`pci::Bar`] is not.
///
/// Others may write to it at any time, so it is seen only as atomic words.
pub struct SharedBar(Devres<Mapping>);

/// # Invariants
///
/// This owns the device's region `bar`.
struct Region {
    device: ARef<pci::Device>,
    bar: c_int,
}

/// # Invariants
///
/// `words` is a mapping of `_region` by `memremap`, which this owns.
struct Mapping {
    words: NonNull<[AtomicU64]>,
    _region: Region,
}

// SAFETY: Any task may undo the mapping.
unsafe impl Send for Mapping {}
// SAFETY: Every access is atomic.
unsafe impl Sync for Mapping {}

impl SharedBar {
    /// Maps the first `limit` bytes of `bar`, or as many as it has.
    pub fn new(
        device: &pci::Device<Bound>,
        bar: u32,
        limit: usize,
        name: &'static CStr,
    ) -> Result<Self> {
        let start = device.resource_start(bar)?;
        let size = usize::try_from(device.resource_len(bar)?)?.min(limit);
        if size == 0 || start % size_of::<AtomicU64>() as u64 != 0 {
            return Err(ENODEV);
        }
        let bar = c_int::try_from(bar)?;
        // SAFETY: `resource_start` has checked `bar`, and `name` lives for ever.
        to_result(unsafe {
            bindings::pci_request_region(as_raw(device), bar, name.as_char_ptr())
        })?;
        // INVARIANT: Just requested.
        let region = Region {
            device: device.into(),
            bar,
        };
        // SAFETY: The range lies in the region.
        let start = unsafe { bindings::memremap(start, size, bindings::MEMREMAP_WB as c_ulong) };
        let start = NonNull::new(start.cast()).ok_or(ENOMEM)?;
        // INVARIANT: Just mapped.
        let mapping = Mapping {
            words: NonNull::slice_from_raw_parts(start, size / size_of::<AtomicU64>()),
            _region: region,
        };
        Ok(Self(Devres::new(device.as_ref(), mapping)?))
    }

    /// Lends the memory to `f`, which must not sleep, unless the device has been unbound.
    #[inline]
    pub fn with<R>(&self, f: impl FnOnce(&[AtomicU64]) -> R) -> Option<R> {
        // SAFETY: By the invariant the words are mapped, and any bits are a valid `AtomicU64`.
        (self.0).try_access_with(|mapping| f(unsafe { mapping.words.as_ref() }))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: By the invariant this owns the mapping.
        unsafe { bindings::memunmap(self.words.as_ptr().cast()) }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: By the invariant this owns the region.
        unsafe { bindings::pci_release_region(as_raw(&self.device), self.bar) }
    }
}

/// # Invariants
///
/// The lifetimes stand for the time until the device is unbound. `_handler` borrows from
/// `_vectors`, and is dropped first.
struct Interrupt<T: irq::Handler + 'static> {
    _handler: Pin<KBox<irq::Registration<'static, T>>>,
    _vectors: KBox<IrqVectorRegistration<'static>>,
}

// SAFETY: Any task may free an interrupt and its vectors, and `T` is `Send`.
unsafe impl<T: irq::Handler + Send> Send for Interrupt<T> {}

/// Gives the device's first MSI-X vector to `handler`, until the device is unbound.
pub fn handle_msix<T: irq::Handler + Send + 'static>(
    device: &pci::Device<Bound>,
    name: &'static CStr,
    handler: T,
) -> Result {
    // SAFETY: What borrows this is dropped on failure, or else by devres while the device is bound.
    let bound: &'static pci::Device<Bound> = unsafe { &*core::ptr::from_ref(device) };
    let vectors = bound.alloc_irq_vectors(1, 1, IrqTypes::default().with(IrqType::MsiX))?;
    let vectors = KBox::new(vectors, GFP_KERNEL)?;
    // SAFETY: The box's contents stay in place, and outlive the handler both here and in
    // `Interrupt`.
    let request = unsafe { &*core::ptr::from_ref(&*vectors) }.index(0)?.into();
    // SAFETY: The registration is not leaked, as devres drops it.
    let handler =
        unsafe { irq::Registration::new(request, irq::Flags::TRIGGER_NONE, name, Ok(handler)) };
    // INVARIANT: Devres drops this when the device is unbound.
    let interrupt = Interrupt {
        _handler: KBox::pin_init(handler, GFP_KERNEL)?,
        _vectors: vectors,
    };
    devres::register(device.as_ref(), interrupt, GFP_KERNEL)
}
