// SPDX-License-Identifier: GPL-2.0

//! Registering a device.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::prelude::*;
//! use softib_rdma::device::{Description, Operations, Registration};
//!
//! fn register<D: Operations>(driver: D, parent: &kernel::device::Device) -> Result<Registration<D>> {
//!     let description = Description {
//!         name: c"example0",
//!         parent,
//!         guid: 0x0600_0000_0000_0010,
//!         description: [0; 64],
//!         ports: 1,
//!         kernel_key: 0,
//!         counters: &mut [c"packets"].into_iter(),
//!     };
//!     Registration::new(description, driver).map(|(registration, _events)| registration)
//! }
//! ```

mod attributes;

pub use attributes::{Attributes, Capability, Paged, Paging};

use crate::{
    ah,
    bindings::{self, ib_device, ib_device_ops, rdma_stat_desc},
    cq, dm, domain,
    event::{DeviceHandle, Owner},
    mr, mw,
    object::Object,
    port, qp, srq, user,
    verb::Verb,
    Refusal,
};
use core::{fmt::Write, marker::PhantomData, ptr::NonNull};
use kernel::{
    error::{to_result, VTABLE_DEFAULT_ERROR},
    module::this_module,
    prelude::*,
    str::Formatter,
};

/// A node description, padded with zeroes.
pub type NodeDescription = [u8; bindings::IB_DEVICE_NODE_DESC_MAX as usize];

/// A channel adapter, and the types of its objects. A kind that it lacks is [`crate::Unsupported`].
#[vtable]
pub trait Operations: port::Operations + Send + Sync + Sized + 'static {
    /// The version of what the driver shares with its userspace provider.
    const ABI_VERSION: u32;

    /// A process's open device.
    type Context: user::Operations<Self>;
    /// A protection domain.
    type Pd: domain::Operations<Self>;
    /// An XRC domain.
    type Xrcd: domain::Operations<Self>;
    /// An address handle.
    type Ah: ah::Operations<Self>;
    /// A completion queue.
    type Cq: cq::Operations<Self>;
    /// A shared receive queue.
    type Srq: srq::Operations<Self>;
    /// A queue pair.
    type Qp: qp::Operations<Self>;
    /// A memory region.
    type Mr: mr::Operations<Self>;
    /// A memory window.
    type Mw: mw::Operations<Self>;
    /// A piece of device memory.
    type Dm: dm::Operations<Self>;

    /// The device's limits and capabilities.
    fn query(&self) -> Attributes;

    /// Changes the description that the subnet sees.
    fn set_description(&self, _description: &NodeDescription) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

/// What is fixed when a device is registered.
pub struct Description<'a> {
    /// Its name.
    pub name: &'a CStr,
    /// Its parent in sysfs, by whose modalias userspace picks a provider.
    pub parent: &'a kernel::device::Device,
    /// Its node GUID.
    pub guid: u64,
    /// Its first node description.
    pub description: NodeDescription,
    /// How many ports it has.
    pub ports: u32,
    /// The L_Key with which kernel consumers name their own memory. No region may have it.
    pub kernel_key: u32,
    /// The names of each port's counters.
    pub counters: &'a mut dyn Iterator<Item = &'static CStr>,
}

pub(crate) struct Data<D> {
    pub(crate) driver: D,
    pub(crate) counters: KVec<rdma_stat_desc>,
}

impl<D> Data<D> {
    fn new(driver: D, names: &mut dyn Iterator<Item = &'static CStr>) -> Result<Self> {
        let mut counters = KVec::new();
        for name in names {
            let name = name.as_char_ptr();
            counters.push(
                rdma_stat_desc {
                    name,
                    ..Default::default()
                },
                GFP_KERNEL,
            )?;
        }
        Ok(Self { driver, counters })
    }
}

pub(crate) type Device<D> = Object<ib_device, Data<D>>;

/// A device that `ib_core` allocated.
///
/// # Invariants
///
/// `raw` holds a `Data<D>`, and this owns both.
struct Allocation<D> {
    raw: NonNull<ib_device>,
    _data: PhantomData<Data<D>>,
}

impl<D> Allocation<D> {
    fn new(data: Data<D>) -> Result<Self> {
        // SAFETY: The size is at least that of an `ib_device`.
        let raw = NonNull::new(unsafe { bindings::softib_alloc_device(Device::<D>::SIZE) })
            .ok_or(ENOMEM)?;
        // SAFETY: Just allocated with that size.
        unsafe { Device::<D>::init(raw.as_ptr(), data) };
        // INVARIANT: The data has just been stored.
        Ok(Self {
            raw,
            _data: PhantomData,
        })
    }
}

impl<D> Drop for Allocation<D> {
    fn drop(&mut self) {
        // SAFETY: This owns both by the invariant, and an unregistered device gets no callbacks.
        unsafe {
            Device::<D>::drop_data(self.raw.as_ptr());
            bindings::ib_dealloc_device(self.raw.as_ptr());
        }
    }
}

/// A registered device. Dropping it destroys the objects of every consumer.
///
/// # Invariants
///
/// The device is registered.
pub struct Registration<D: Operations> {
    events: Option<Owner<ib_device>>,
    device: Allocation<D>,
}

// SAFETY: Any task may unregister a device, and `D` is `Send`.
unsafe impl<D: Operations> Send for Registration<D> {}
// SAFETY: `&Self` gives no access to the device.
unsafe impl<D: Operations> Sync for Registration<D> {}

impl<D: Operations> Registration<D> {
    /// Registers `driver`, whose verbs are called even before this returns.
    pub fn new(description: Description<'_>, driver: D) -> Result<(Self, DeviceHandle)> {
        let device = Allocation::new(Data::new(driver, description.counters)?)?;
        let raw = device.raw.as_ptr();
        // SAFETY: The owner is dropped before the allocation, here and in `drop`.
        let events = unsafe { Owner::new(raw) }?;
        // SAFETY: Nothing else knows the device yet. The operations are copied, and registration
        // takes its own reference to the parent.
        to_result(unsafe {
            (*raw).node_type = bindings::RDMA_NODE_IB_CA as u8;
            (*raw).node_guid = description.guid.to_be();
            (*raw).node_desc = description.description;
            (*raw).phys_port_cnt = description.ports;
            (*raw).local_dma_lkey = description.kernel_key;
            (*raw).num_comp_vectors = kernel::cpu::nr_cpu_ids() as c_int;
            (*raw).uverbs_cmd_mask |= 1 << bindings::IB_USER_VERBS_CMD_POST_SEND;
            bindings::softib_set_parent(
                raw,
                core::ptr::from_ref(description.parent).cast_mut().cast(),
            );
            bindings::ib_set_device_ops(raw, &operations::<D>());
            bindings::ib_register_device(raw, description.name.as_char_ptr(), core::ptr::null_mut())
        })?;
        let handle = DeviceHandle(events.handle());
        // INVARIANT: Just registered.
        Ok((
            Self {
                events: Some(events),
                device,
            },
            handle,
        ))
    }
}

impl<D: Operations> Drop for Registration<D> {
    fn drop(&mut self) {
        // An event after this point would update a cache that unregistering frees.
        self.events = None;
        // SAFETY: The device is registered by the invariant.
        unsafe { bindings::ib_unregister_device(self.device.raw.as_ptr()) };
    }
}

fn operations<D: Operations>() -> ib_device_ops {
    let mut ops = ib_device_ops {
        owner: this_module::<<D as Operations>::OwnerModule>()
            .as_ptr()
            .cast(),
        driver_id: bindings::RDMA_DRIVER_UNKNOWN,
        uverbs_abi_ver: D::ABI_VERSION,
        query_device: Some(query::<D>),
        modify_device: D::HAS_SET_DESCRIPTION.then_some(modify::<D>),
        get_dev_fw_str: Some(firmware),
        // SAFETY: This only returns the address of a static.
        device_group: unsafe { bindings::softib_device_group() },
        ..Default::default()
    };
    ops.set_uverbs_no_driver_id_binding(1);
    ops.set_uverbs_robust_udata(1);
    port::install::<D>(&mut ops);
    user::install::<D>(&mut ops);
    domain::install::<D>(&mut ops);
    ah::install::<D>(&mut ops);
    cq::install::<D>(&mut ops);
    srq::install::<D>(&mut ops);
    qp::install::<D>(&mut ops);
    mr::install::<D>(&mut ops);
    mw::install::<D>(&mut ops);
    dm::install::<D>(&mut ops);
    ops
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn query<D: Operations>(
    raw: *mut ib_device,
    out: *mut bindings::ib_device_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: `ib_core` keeps the device registered, or is registering it.
    unsafe { Verb::<D>::new(raw, "query_device", udata) }.status(|device| {
        // SAFETY: `udata` is null or that of the running command, and `out` is lent for the call.
        unsafe { user::no_input(udata).map(|()| out.write(device.query().to_raw())) }
    })
}

/// Prints `fw_ver` as three numbers of 16 bits, as providers do.
///
/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn firmware(raw: *mut ib_device, out: *mut c_char) {
    let mut text = [0; bindings::IB_FW_VERSION_NAME_MAX as usize];
    // SAFETY: The device is alive, and registration has set its attributes for good.
    let version = unsafe { (*raw).attrs.fw_ver };
    let [major, minor, patch] = [32, 16, 0].map(|shift| (version >> shift) as u16);
    // At most 17 bytes, so they fit and a zero follows.
    let _ = write!(Formatter::new(&mut text), "{major}.{minor}.{patch}");
    // SAFETY: `ib_core` passes a buffer of `IB_FW_VERSION_NAME_MAX` bytes.
    unsafe { out.copy_from_nonoverlapping(text.as_ptr(), text.len()) };
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn modify<D: Operations>(
    raw: *mut ib_device,
    mask: c_int,
    new: *mut bindings::ib_device_modify,
) -> c_int {
    // SAFETY: `ib_core` keeps the device registered.
    unsafe { Verb::<D>::of_device(raw, "modify_device") }.status(|device| {
        if mask as u32 != bindings::IB_DEVICE_MODIFY_NODE_DESC {
            return Err(Refusal::unsupported("only the description can change"));
        }
        // SAFETY: `new` is lent for the call. The driver keeps `node_desc`, which sysfs only prints.
        unsafe {
            (&raw mut (*raw).node_desc).write_volatile((*new).node_desc);
            device.set_description(&(*new).node_desc);
        }
        Ok(())
    })
}
