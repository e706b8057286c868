// SPDX-License-Identifier: GPL-2.0

//! What a driver of shared memory needs besides the `kernel` crate's PCI abstractions.
//!
//! Everything here is released when its device is unbound, whoever still holds it.

use core::{marker::PhantomData, ptr::NonNull, sync::atomic::AtomicU64};
use kernel::{
    bindings, container_of,
    device::{Bound, Core},
    devres::{self, Devres},
    driver,
    error::to_result,
    irq,
    pci::{self, IrqType, IrqTypes, IrqVectorRegistration},
    prelude::*,
    sync::aref::ARef,
};

fn as_raw<Context: kernel::device::DeviceContext>(
    device: &pci::Device<Context>,
) -> *mut bindings::pci_dev {
    // CAST: `pci::Device` is a transparent wrapper of an `Opaque<pci_dev>`.
    core::ptr::from_ref(device).cast_mut().cast()
}

/// A bound device. Dropping it is the driver's last chance to use the device.
pub trait Operations: Send + Sized + 'static {
    /// What the driver is registered with.
    type Owner: Send + Sync;
    /// The devices to probe.
    const ID_TABLE: pci::IdTable<()>;

    /// Takes a device, which is enabled until it is unbound or refused.
    fn probe(owner: &Self::Owner, device: &pci::Device<Core<'_>>) -> Result<Self>;
}

/// A registered driver that knows whose it is. The `kernel` crate's `probe` has only globals.
#[pin_data]
pub struct Registration<T: Operations> {
    #[pin]
    driver: driver::Registration<pci::Adapter<Adapter<T>>>,
    owner: T::Owner,
}

impl<T: Operations> Registration<T> {
    /// Registers the driver as `name`, which probes the devices that are present.
    pub fn new(
        name: &'static CStr,
        module: &'static ThisModule,
        owner: T::Owner,
    ) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            owner,
            driver <- driver::Registration::new(name, module),
        })
    }
}

struct Adapter<T>(PhantomData<T>);

impl<T: Operations> pci::Driver for Adapter<T> {
    type IdInfo = ();
    type Data<'bound> = T;

    const ID_TABLE: pci::IdTable<()> = T::ID_TABLE;

    fn probe<'bound>(
        device: &'bound pci::Device<Core<'_>>,
        _: Option<&'bound ()>,
    ) -> impl PinInit<T, Error> + 'bound {
        type Driver<T> = driver::Registration<pci::Adapter<Adapter<T>>>;
        const { assert!(size_of::<Driver<T>>() == size_of::<bindings::pci_driver>()) };
        // SAFETY: The PCI core sets `driver` before it probes. That `pci_driver` is the whole of a
        // `Driver`, as their sizes show. `Adapter` is private, so it lies in a `Registration`,
        // whose `owner` is set before the driver is registered and dropped after it.
        let owner = unsafe {
            let driver = (*as_raw(device)).driver.cast::<Driver<T>>();
            &(*container_of!(driver, Registration<T>, driver)).owner
        };
        Enabled::until_unbound(device).and_then(|()| T::probe(owner, device))
    }
}

/// # Invariants
///
/// This owns one count of the device's being enabled.
struct Enabled(ARef<pci::Device>);

impl Enabled {
    fn until_unbound(device: &pci::Device<Core<'_>>) -> Result {
        device.enable_device_mem()?;
        // INVARIANT: Just enabled.
        devres::register(device.as_ref(), Self(device.into()), GFP_KERNEL)
    }
}

impl Drop for Enabled {
    fn drop(&mut self) {
        // SAFETY: By the invariant the device is enabled.
        unsafe { bindings::pci_disable_device(as_raw(&self.0)) }
    }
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
