// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{
    bindings::{self, ib_device, ib_device_ops, ib_dm, ib_mr, ib_pd, ib_udata, uverbs_attr_bundle},
    device::{self, driver},
    dm::Dm,
    domain::{pd_for, Pd},
    memory::{Backing, Memory, PageList, Pinned},
    object::{pointer, status, Object},
    request::{sges, Sge},
    user::no_input,
};
use core::marker::PhantomData;
use kernel::{prelude::*, sync::Arc};

/// A range of the calling process's addresses.
#[derive(Clone, Copy)]
pub struct UserRange {
    /// Where the process has it.
    pub start: u64,
    /// Its length.
    pub length: u64,
    /// The address by which requests name its first byte.
    pub iova: u64,
}

/// The right to pin the calling process's memory.
///
/// # Invariants
///
/// The device is alive for `'a`.
pub struct Pinner<'a>(*mut ib_device, PhantomData<&'a ib_device>);

impl Pinner<'_> {
    /// Pins `range`, and counts it against the process's locked memory.
    pub fn pin(&self, range: &UserRange, writable: bool) -> Result<Memory> {
        // SAFETY: The device is alive by the invariant.
        let pinned = unsafe { Pinned::new(self.0, range.start, range.length, writable) }?;
        let pinned = Arc::new(pinned, GFP_KERNEL_ACCOUNT)?;
        Ok(Memory(Backing::Pinned(pinned)))
    }
}

/// What a re-registration changes.
pub struct Change<'a, D: device::Operations> {
    /// The protection domain.
    pub pd: Option<&'a D::Pd>,
    /// The memory.
    pub range: Option<UserRange>,
    /// The `IB_ACCESS_*` flags.
    pub access: Option<u32>,
}

/// A request to page memory in before it is used.
pub struct Advice<'a> {
    /// The ranges, each with the key of its region.
    pub ranges: &'a [Sge],
    /// The argument for [`crate::memory::OnDemand::prefetch`].
    pub fault: Option<bool>,
    /// Whether the caller wants to know that paging succeeded.
    pub wait: bool,
}

/// A memory region. `access` is `IB_ACCESS_*` flags.
///
/// # Kernel memory
///
/// The [`Memory`] given to [`Operations::allocate`] reaches only the bytes that a kernel consumer
/// has mapped. That given to [`Operations::register_kernel`] reaches any address in the linear map,
/// as a device without an IOMMU does, and types cannot show that a consumer named it. The driver
/// must use it only for the SGEs of queues in the same protection domain. This crate sees to the
/// rest: that domain has no queue that a process can write, only kernel consumers' requests reach
/// the driver as lists, and the region never has remote access.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Registers memory of the calling process.
    fn register(
        device: &D,
        pd: &D::Pd,
        range: UserRange,
        access: u32,
        pinner: Pinner<'_>,
    ) -> Result<Self>;

    /// Registers `length` bytes of device memory from `offset`, addressed from zero.
    fn register_device_memory(
        device: &D,
        pd: &D::Pd,
        dm: &D::Dm,
        offset: u64,
        length: u64,
        access: u32,
    ) -> Result<Self>;

    /// Registers all of the kernel's memory, for local access only.
    fn register_kernel(device: &D, pd: &D::Pd, memory: Memory, access: u32) -> Result<Self>;

    /// Allocates a region that work requests register and invalidate.
    fn allocate(device: &D, pd: &D::Pd, memory: Memory) -> Result<Self>;

    /// Its key, both local and remote.
    fn key(&self) -> u32;

    /// Changes a region that [`Operations::register`] made, wholly or not at all.
    fn reregister(&mut self, change: Change<'_, D>, pinner: Pinner<'_>) -> Result;

    /// Ends all access, or refuses to. A region is dropped only after this succeeds.
    fn deregister(&self) -> Result;

    /// Pages in parts of the regions of `pd`.
    fn advise(device: &D, pd: &D::Pd, advice: Advice<'_>) -> Result;
}

struct Data<T> {
    driver: T,
    pages: Option<Arc<PageList>>,
}

type Mr<D> = Object<ib_mr, Data<<D as device::Operations>::Mr>>;

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.reg_user_mr = Some(register::<D>);
    ops.reg_dm_mr = Some(register_device_memory::<D>);
    ops.get_dma_mr = Some(register_kernel::<D>);
    ops.alloc_mr = Some(allocate::<D>);
    ops.map_mr_sg = Some(map::<D>);
    ops.rereg_user_mr = Some(reregister::<D>);
    ops.advise_mr = Some(advise::<D>);
    ops.dereg_mr = Some(deregister::<D>);
}

/// Whose memory a region covers.
enum Source {
    Kernel,
    /// A process's, of this length.
    Process(u64),
}

/// Wraps the region that `create` makes in `pd`.
///
/// # Safety
///
/// `pd` must be a live protection domain of `D`.
unsafe fn new_region<D: device::Operations>(
    pd: *mut ib_pd,
    source: Source,
    create: impl FnOnce(&D, &D::Pd) -> Result<Data<D::Mr>>,
) -> *mut ib_mr {
    let length = match source {
        Source::Kernel => 0,
        Source::Process(length) => length,
    };
    pointer(Mr::<D>::allocate(|| {
        // SAFETY: By the contract of this function.
        let (device, pd) = unsafe {
            let domain = match source {
                Source::Kernel => pd_for::<D>(pd, false)?,
                // RDS registers a process's memory in a domain of the kernel's.
                Source::Process(_) => Pd::<D>::data(pd),
            };
            (driver((*pd).device), domain)
        };
        let data = create(device, pd)?;
        let key = data.driver.key();
        Ok((
            ib_mr {
                lkey: key,
                rkey: key,
                length,
                ..Default::default()
            },
            data,
        ))
    }))
}

impl<T> From<T> for Data<T> {
    fn from(driver: T) -> Self {
        Self {
            driver,
            pages: None,
        }
    }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn register<D: device::Operations>(
    pd: *mut ib_pd,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    hints: *mut bindings::ib_dmah,
    udata: *mut ib_udata,
) -> *mut ib_mr {
    if !hints.is_null() {
        return EOPNOTSUPP.to_ptr();
    }
    let range = UserRange {
        start,
        length,
        iova,
    };
    // SAFETY: By the callback contract, which also keeps the pinner's device alive.
    unsafe {
        let pinner = Pinner((*pd).device, PhantomData);
        new_region::<D>(pd, Source::Process(length), |device, pd| {
            no_input(udata)?;
            D::Mr::register(device, pd, range, access as u32, pinner).map(Data::from)
        })
    }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn register_device_memory<D: device::Operations>(
    pd: *mut ib_pd,
    dm: *mut ib_dm,
    part: *mut bindings::ib_dm_mr_attr,
    _: *mut uverbs_attr_bundle,
) -> *mut ib_mr {
    // SAFETY: By the callback contract.
    unsafe {
        let (dm, part) = (Dm::<D>::data(dm), &*part);
        new_region::<D>(pd, Source::Process(part.length), |device, pd| {
            D::Mr::register_device_memory(
                device,
                pd,
                dm,
                part.offset,
                part.length,
                part.access_flags,
            )
            .map(Data::from)
        })
    }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn register_kernel<D: device::Operations>(
    pd: *mut ib_pd,
    access: c_int,
) -> *mut ib_mr {
    // A remote key for this region would hand the whole kernel to the wire.
    if access as u32 & !bindings::IB_ACCESS_LOCAL_WRITE != 0 {
        pr_err!("refused a global R_Key, which would open all memory to the fabric\n");
        return EOPNOTSUPP.to_ptr();
    }
    let memory = Memory(Backing::Kernel);
    // SAFETY: By the callback contract.
    unsafe {
        new_region::<D>(pd, Source::Kernel, |device, pd| {
            D::Mr::register_kernel(device, pd, memory, access as u32).map(Data::from)
        })
    }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn allocate<D: device::Operations>(
    pd: *mut ib_pd,
    kind: bindings::ib_mr_type,
    capacity: u32,
) -> *mut ib_mr {
    let create = |device: &D, pd: &D::Pd| {
        if kind != bindings::IB_MR_TYPE_MEM_REG {
            return Err(EOPNOTSUPP);
        }
        if capacity > device.query().max_fast_reg_page_list_len {
            return Err(EINVAL);
        }
        let pages = Arc::new(PageList::new(capacity)?, GFP_KERNEL)?;
        let driver = D::Mr::allocate(device, pd, Memory(Backing::PageList(pages.clone())))?;
        Ok(Data {
            driver,
            pages: Some(pages),
        })
    };
    // SAFETY: By the callback contract.
    unsafe { new_region::<D>(pd, Source::Kernel, create) }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn map<D: device::Operations>(
    raw: *mut ib_mr,
    list: *mut bindings::scatterlist,
    entries: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: By the callback contract.
    let (region, page_size) = unsafe { (Mr::<D>::data(raw), (*raw).page_size) };
    let Some(pages) = region
        .pages
        .as_ref()
        .filter(|_| page_size.is_power_of_two())
    else {
        return EINVAL.to_errno();
    };
    pages.clear();
    // SAFETY: By the callback contract. The function calls `add_page` with the same region.
    let (mapped, first_byte, length) = unsafe {
        (
            bindings::ib_sg_to_pages(raw, list, entries, offset, Some(add_page::<D>)),
            (*raw).iova,
            (*raw).length,
        )
    };
    // Consumers may change `iova` after this, so the first byte's offset is taken now.
    pages.publish(page_size, first_byte, length);
    mapped
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn add_page<D: device::Operations>(raw: *mut ib_mr, page: u64) -> c_int {
    // SAFETY: `map` passes a live region.
    let region = unsafe { Mr::<D>::data(raw) };
    status(|| region.pages.as_ref().ok_or(EINVAL)?.add(page as usize))
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn reregister<D: device::Operations>(
    raw: *mut ib_mr,
    flags: c_int,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    pd: *mut ib_pd,
    udata: *mut ib_udata,
) -> *mut ib_mr {
    // SAFETY: By the callback contract; `ib_core` holds the region's write lock.
    let (region, pd, pinner) = unsafe {
        (
            Mr::<D>::data_mut(raw),
            Pd::<D>::data(pd),
            Pinner((*raw).device, PhantomData),
        )
    };
    let changes = |flag| flags as u32 & flag != 0;
    let change = Change {
        pd: changes(bindings::IB_MR_REREG_PD).then_some(pd),
        range: changes(bindings::IB_MR_REREG_TRANS).then_some(UserRange {
            start,
            length,
            iova,
        }),
        access: changes(bindings::IB_MR_REREG_ACCESS).then_some(access as u32),
    };
    // SAFETY: By the callback contract.
    let accepted = unsafe { no_input(udata) };
    let changed = accepted.and_then(|()| region.driver.reregister(change, pinner));
    // Null tells `ib_core` that the region was changed in place.
    pointer(changed.map(|()| core::ptr::null_mut()))
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn advise<D: device::Operations>(
    pd: *mut ib_pd,
    advice: bindings::ib_uverbs_advise_mr_advice,
    flags: u32,
    list: *mut Sge,
    count: u32,
    _: *mut uverbs_attr_bundle,
) -> c_int {
    status(|| {
        let fault = match advice {
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH => Some(false),
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE => Some(true),
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT => None,
            _ => return Err(EOPNOTSUPP),
        };
        // SAFETY: By the callback contract.
        let (device, pd, ranges) = unsafe {
            (
                driver((*pd).device),
                Pd::<D>::data(pd),
                sges(list, count.try_into()?)?,
            )
        };
        let wait = flags & bindings::IB_UVERBS_ADVISE_MR_FLAG_FLUSH != 0;
        D::Mr::advise(
            device,
            pd,
            Advice {
                ranges,
                fault,
                wait,
            },
        )
    })
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn deregister<D: device::Operations>(
    raw: *mut ib_mr,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: By the callback contract; `ib_core` forgets the region if this succeeds.
    status(|| unsafe {
        no_input(udata)?;
        Mr::<D>::data(raw)
            .driver
            .deregister()
            .map(|()| Mr::<D>::free(raw))
    })
}
