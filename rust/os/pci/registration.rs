// SPDX-License-Identifier: GPL-2.0

//! A PCI driver that knows whose it is. The `kernel` crate's `probe` is given no such thing.

use super::as_raw;
use core::{marker::PhantomData, ptr};
use kernel::{
    bindings,
    device::Core,
    devres, driver, pci,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, Release},
    },
};

/// A bound device. Dropping it is the driver's last chance to use the device.
pub trait Operations: Send + Sized + 'static {
    /// What the driver is registered with.
    type Owner: Send + Sync;
    /// The devices to probe.
    const ID_TABLE: pci::IdTable<()>;

    /// Takes a device, which is enabled until it is unbound or refused.
    fn probe(owner: &Self::Owner, device: &pci::Device<Core<'_>>) -> Result<Self>;
}

/// The value in the one [`Published`] that exists, or null.
static OWNER: Atomic<*const c_void> = Atomic::new(ptr::null());

/// # Invariants
///
/// `OWNER` points to the box's value.
struct Published<T> {
    _value: KBox<T>,
}

impl<T> Published<T> {
    fn new(owner: T) -> Result<Self> {
        let owner = KBox::new(owner, GFP_KERNEL)?;
        let address = ptr::from_ref::<T>(&owner).cast();
        OWNER
            .cmpxchg(ptr::null(), address, Release)
            .map_err(|_| EBUSY)?;
        // INVARIANT: Just stored, and nobody else replaces a pointer that is not null.
        Ok(Self { _value: owner })
    }
}

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        OWNER.store(ptr::null(), Release);
    }
}

/// A registered driver. A module has at most one.
///
/// # Invariants
///
/// `_owner` is made before `driver` is registered, and dropped after it.
#[pin_data]
pub struct Registration<T: Operations> {
    #[pin]
    driver: driver::Registration<pci::Adapter<Adapter<T>>>,
    _owner: Published<T::Owner>,
}

impl<T: Operations> Registration<T> {
    /// Registers the driver as `name`, which probes the devices that are present.
    pub fn new(
        name: &'static CStr,
        module: &'static ThisModule,
        owner: T::Owner,
    ) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _owner: Published::new(owner)?,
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
        // SAFETY: Only a `Registration<T>` registers this private type. By its invariant `OWNER`
        // points to its `T::Owner` for as long as the driver can be probed.
        let owner = unsafe { &*OWNER.load(Acquire).cast::<T::Owner>() };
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
