// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    bindings::{self, ib_cq, ib_cq_init_attr, ib_device_ops, ib_udata, ib_wc, uverbs_attr_bundle},
    device::{self, driver},
    event::{CqHandle, Owner, QpHandle},
    object::{status, Object},
    user::Caller,
};
use core::mem::MaybeUninit;
use kernel::{error::from_result, prelude::*};

/// A completion queue.
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Creates a queue for `entries` completions, with `IB_UVERBS_CQ_FLAGS_*`.
    fn create(
        device: &D,
        entries: u32,
        flags: u32,
        handle: CqHandle,
        caller: Option<Caller<'_, D>>,
    ) -> Result<Self>;

    /// Takes a step towards making a process's queue hold `entries` completions, and returns
    /// whether it was the step that does so.
    fn resize(&self, entries: u32, caller: Caller<'_, D>) -> Result<bool>;

    /// Moves completions to `out` for a kernel consumer. Must not sleep.
    fn poll(&self, out: &mut Completions<'_>) -> Result;

    /// Asks for one report, for a kernel consumer, and returns whether completions are waiting.
    /// Must not sleep.
    fn arm(&self, solicited_only: bool) -> Result<bool>;
}

/// The flag with which a queue is created whose completions carry the time.
pub const WITH_TIMESTAMPS: u32 = bindings::IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;

/// A work completion.
pub struct Completion {
    /// The request's id.
    pub id: u64,
    /// An `IB_WC_*` status.
    pub status: u32,
    /// An `IB_WC_*` opcode.
    pub opcode: u32,
    /// `IB_WC_*` flags.
    pub flags: u32,
    /// The bytes transferred.
    pub byte_len: u32,
    /// The immediate data in network order, or the invalidated key.
    pub extra: u32,
    /// The sender's queue pair.
    pub source_qp: u32,
    /// The sender's LID.
    pub slid: u16,
    /// The place of the packet's P_Key in the port's table.
    pub pkey_index: u16,
    /// The service level.
    pub sl: u8,
    /// The low bits of the destination LID.
    pub dlid_path_bits: u8,
    /// The port, counted from 1.
    pub port: u8,
}

/// The values for [`Completion::flags`], which differ from those of userspace.
pub mod flags {
    pub use crate::bindings::{IB_WC_GRH, IB_WC_WITH_IMM, IB_WC_WITH_INVALIDATE};
}

/// A consumer's array of completions.
pub struct Completions<'a> {
    slots: &'a mut [MaybeUninit<ib_wc>],
    filled: usize,
}

impl Completions<'_> {
    /// Whether the consumer takes another completion.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.filled < self.slots.len()
    }

    /// Adds a completion of `qp`, if there is room and the queue pair still exists.
    #[inline]
    pub fn push(&mut self, qp: &QpHandle, completion: &Completion) {
        let qp = qp.as_raw();
        let Some(slot) = self.slots.get_mut(self.filled).filter(|_| !qp.is_null()) else {
            return;
        };
        slot.write(ib_wc {
            __bindgen_anon_1: bindings::ib_wc__bindgen_ty_1 {
                wr_id: completion.id,
            },
            status: completion.status,
            opcode: completion.opcode,
            vendor_err: 0,
            byte_len: completion.byte_len,
            qp,
            ex: bindings::ib_wc__bindgen_ty_2 {
                imm_data: completion.extra,
            },
            src_qp: completion.source_qp,
            slid: completion.slid.into(),
            wc_flags: completion.flags as c_int,
            pkey_index: completion.pkey_index,
            sl: completion.sl,
            dlid_path_bits: completion.dlid_path_bits,
            port_num: completion.port.into(),
            smac: [0; 6],
            vlan_id: 0,
            network_hdr_type: 0,
        });
        self.filled += 1;
    }
}

type Cq<D> = Object<ib_cq, (<D as device::Operations>::Cq, Owner<ib_cq>)>;

/// # Safety
///
/// `raw` must be a completion queue of `D` that lives for `'a`.
pub(crate) unsafe fn data<'a, D: device::Operations>(raw: *mut ib_cq) -> &'a D::Cq {
    // SAFETY: By the contract of this function.
    unsafe { &Cq::<D>::data(raw).0 }
}

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_cq = Cq::<D>::SIZE;
    ops.create_cq = Some(create::<D>);
    ops.resize_user_cq = Some(resize::<D>);
    ops.poll_cq = Some(poll::<D>);
    ops.req_notify_cq = Some(arm::<D>);
    ops.destroy_cq = Some(Cq::<D>::destroy);
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn create<D: device::Operations>(
    raw: *mut ib_cq,
    init: *const ib_cq_init_attr,
    attrs: *mut uverbs_attr_bundle,
) -> c_int {
    let create = || {
        // SAFETY: By the callback contract.
        let (device, init, caller) =
            unsafe { (driver((*raw).device), &*init, Caller::from_attrs(attrs)?) };
        let entries = c_int::try_from(init.cqe)?;
        // SAFETY: The owner is dropped before this call fails or the queue's destruction returns.
        let owner = unsafe { Owner::new(raw) }?;
        let cq = D::Cq::create(device, init.cqe, init.flags, owner.handle(), caller)?;
        // SAFETY: The driver sets this field while it creates the queue.
        unsafe { (*raw).cqe = entries };
        Ok((cq, owner))
    };
    // SAFETY: `ib_core` allocated the size set in `install`.
    unsafe { Cq::<D>::create(raw, create) }
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn resize<D: device::Operations>(
    raw: *mut ib_cq,
    entries: c_uint,
    udata: *mut ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: By the callback contract.
        let (cq, caller) = unsafe { (data::<D>(raw), Caller::with_request(udata)) };
        let reported = c_int::try_from(entries)?;
        if cq.resize(entries, caller.ok_or(EINVAL)?)? {
            // SAFETY: The queue is alive. The write is volatile since resizes may overlap.
            unsafe { (&raw mut (*raw).cqe).write_volatile(reported) };
        }
        Ok(())
    })
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn poll<D: device::Operations>(
    raw: *mut ib_cq,
    room: c_int,
    out: *mut ib_wc,
) -> c_int {
    let Ok(room @ 1..) = usize::try_from(room) else {
        return 0;
    };
    // SAFETY: By the callback contract; the consumer lends `room` entries for the call.
    let (cq, slots) = unsafe {
        (
            data::<D>(raw),
            core::slice::from_raw_parts_mut(out.cast(), room),
        )
    };
    let mut out = Completions { slots, filled: 0 };
    from_result(|| cq.poll(&mut out).map(|()| out.filled as c_int))
}

/// # Safety
///
/// The crate's callback contract applies.
unsafe extern "C" fn arm<D: device::Operations>(
    raw: *mut ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    // SAFETY: By the callback contract.
    let cq = unsafe { data::<D>(raw) };
    from_result(|| {
        let waiting =
            cq.arm(flags & bindings::IB_CQ_SOLICITED_MASK == bindings::IB_CQ_SOLICITED)?;
        Ok((waiting && flags & bindings::IB_CQ_REPORT_MISSED_EVENTS != 0).into())
    })
}
