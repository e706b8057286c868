// SPDX-License-Identifier: GPL-2.0

//! The work requests that kernel consumers post.

use crate::{
    ah::{Address, Ah},
    bindings::{self, ib_recv_wr, ib_send_wr, ib_sge},
    device,
};
use core::marker::PhantomData;
use kernel::prelude::*;

/// A scatter or gather element.
pub type Sge = ib_sge;

/// # Safety
///
/// If `count` is positive, `list` must point to that many elements, which do not change for `'a`.
pub(crate) unsafe fn sges<'a>(list: *const ib_sge, count: c_int) -> Result<&'a [Sge]> {
    match usize::try_from(count)? {
        0 => Ok(&[]),
        // SAFETY: By the contract of this function.
        count => Ok(unsafe { core::slice::from_raw_parts(list, count) }),
    }
}

/// A request for a receive queue.
pub struct Receive<'a> {
    /// Comes back in the completion.
    pub id: u64,
    /// Where the message goes.
    pub sges: &'a [Sge],
}

/// A request for a send queue.
pub struct Send<'a> {
    /// Comes back in the completion.
    pub id: u64,
    /// Any of `IB_SEND_FENCE`, `IB_SEND_SIGNALED` and `IB_SEND_SOLICITED`.
    pub flags: u8,
    /// What to do.
    pub operation: Operation,
    /// Where to, on a datagram queue pair.
    pub destination: Option<Destination<'a>>,
    /// The local memory.
    pub sges: &'a [Sge],
}

/// The receiver of a datagram.
pub struct Destination<'a> {
    /// Its port.
    pub address: &'a Address,
    /// Its queue pair.
    pub qpn: u32,
    /// Its Q_Key.
    pub qkey: u32,
    /// The P_Key to send with, on QP1.
    pub pkey_index: u16,
}

/// A place in the responder's memory.
#[derive(Clone, Copy)]
pub struct Remote {
    /// Its address.
    pub address: u64,
    /// Its R_Key.
    pub key: u32,
}

/// The operation of a send request. Immediate data is in network order.
#[derive(Clone, Copy)]
pub enum Operation {
    /// A send.
    Send,
    /// A send with immediate data.
    SendWithImmediate(u32),
    /// A send that invalidates a remote key.
    SendWithInvalidate(u32),
    /// An RDMA write.
    Write(Remote),
    /// An RDMA write with immediate data.
    WriteWithImmediate(Remote, u32),
    /// An RDMA read.
    Read(Remote),
    /// A compare and swap.
    CompareSwap {
        /// The word.
        remote: Remote,
        /// What it must hold.
        compare: u64,
        /// What it then gets.
        swap: u64,
    },
    /// A fetch and add.
    FetchAdd(Remote, u64),
    /// Invalidates a local key.
    Invalidate(u32),
    /// Makes the pages last mapped to a fast-registration region accessible.
    Register {
        /// The region's new key.
        key: u32,
        /// The address of its first byte.
        iova: u64,
        /// Its length.
        length: u64,
        /// `IB_ACCESS_*` flags.
        access: u32,
    },
}

/// A chain of requests, as an iterator. When posting fails, the request taken last is the bad one.
///
/// # Invariants
///
/// `next` is null or heads a valid chain that does not change for `'a`.
pub struct Chain<'a, C, X> {
    next: *const C,
    taken: *const C,
    context: X,
    _chain: PhantomData<&'a C>,
}

/// The requests of one call that posts receives.
pub type Receives<'a> = Chain<'a, ib_recv_wr, ()>;

/// The requests of one call that posts sends on a device of `D`.
pub type Sends<'a, D> = Chain<'a, ib_send_wr, SendContext<D>>;

/// What it takes to tell which C structure a send request is.
pub struct SendContext<D> {
    datagram: bool,
    _driver: PhantomData<D>,
}

impl<D> SendContext<D> {
    pub(crate) fn new(qp_type: bindings::ib_qp_type) -> Self {
        use bindings::{IB_QPT_GSI, IB_QPT_SMI, IB_QPT_UD};
        Self {
            datagram: matches!(qp_type, IB_QPT_UD | IB_QPT_SMI | IB_QPT_GSI),
            _driver: PhantomData,
        }
    }
}

impl<C, X> Chain<'_, C, X> {
    /// Lets `post` take from the chain at `first`, and stores the bad request in `bad`.
    ///
    /// # Safety
    ///
    /// `first` must meet the invariant for this call, and `bad` be valid for writing.
    pub(crate) unsafe fn post(
        first: *const C,
        bad: *mut *const C,
        context: X,
        post: impl FnOnce(&mut Self) -> Result,
    ) -> c_int {
        let mut chain = Self {
            next: first,
            taken: first,
            context,
            _chain: PhantomData,
        };
        crate::object::status(|| {
            // SAFETY: By the contract of this function.
            post(&mut chain).inspect_err(|_| unsafe { bad.write(chain.taken) })
        })
    }
}

impl<'a> Iterator for Receives<'a> {
    type Item = Result<Receive<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        // SAFETY: By the invariant.
        let raw = unsafe { self.next.as_ref() }?;
        (self.taken, self.next) = (self.next, raw.next);
        // SAFETY: The request is valid by the invariant, and any id is a valid integer.
        let (id, sges) = unsafe { (raw.__bindgen_anon_1.wr_id, sges(raw.sg_list, raw.num_sge)) };
        Some(sges.map(|sges| Receive { id, sges }))
    }
}

impl<'a, D: device::Operations> Iterator for Sends<'a, D> {
    type Item = Result<Send<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        // SAFETY: By the invariant.
        let following = unsafe { self.next.as_ref() }?.next;
        (self.taken, self.next) = (self.next, following);
        // SAFETY: By the invariant, and the context comes from the queue pair it was posted to.
        Some(unsafe { send::<D>(self.taken, self.context.datagram) })
    }
}

/// # Safety
///
/// `raw` must be a request that is valid for `'a`, posted to a queue pair of `D`, for which
/// `datagram` says whether it takes `ib_ud_wr`.
unsafe fn send<'a, D: device::Operations>(
    raw: *const ib_send_wr,
    datagram: bool,
) -> Result<Send<'a>> {
    // SAFETY: By the contract of this function, and any id is a valid integer.
    let (request, id) = unsafe { (&*raw, (*raw).__bindgen_anon_1.wr_id) };
    let flags = request.send_flags;
    if flags & !(bindings::IB_SEND_FENCE | bindings::IB_SEND_SIGNALED | bindings::IB_SEND_SOLICITED)
        != 0
    {
        return Err(EOPNOTSUPP);
    }
    let mut destination = None;
    if datagram {
        if !matches!(
            request.opcode,
            bindings::IB_WR_SEND | bindings::IB_WR_SEND_WITH_IMM
        ) {
            return Err(EINVAL);
        }
        // SAFETY: A send on such a queue pair is an `ib_ud_wr`, with a live handle of this device.
        destination = Some(unsafe {
            let ud = &*raw.cast::<bindings::ib_ud_wr>();
            Destination {
                address: &Ah::<D>::data(ud.ah).0,
                qpn: ud.remote_qpn,
                qkey: ud.remote_qkey,
                pkey_index: ud.pkey_index,
            }
        });
    }
    // SAFETY: By the contract of this function.
    let operation = unsafe { operation(raw) }?;
    let sges = match operation {
        // Consumers leave the list of these uninitialised.
        Operation::Invalidate(_) | Operation::Register { .. } => &[],
        // SAFETY: By the contract of this function.
        _ => unsafe { sges(request.sg_list, request.num_sge) }?,
    };
    Ok(Send {
        id,
        flags: flags as u8,
        operation,
        destination,
        sges,
    })
}

/// # Safety
///
/// `raw` must be a valid request, inside the structure that its opcode calls for.
unsafe fn operation(raw: *const ib_send_wr) -> Result<Operation> {
    // SAFETY: By the contract of this function, and both members of the union are 32-bit integers.
    let (opcode, extra) = unsafe { ((*raw).opcode, (*raw).ex.imm_data) };
    let rdma = || {
        // SAFETY: Only called for the opcodes of an `ib_rdma_wr`.
        let rdma = unsafe { &*raw.cast::<bindings::ib_rdma_wr>() };
        Remote {
            address: rdma.remote_addr,
            key: rdma.rkey,
        }
    };
    Ok(match opcode {
        bindings::IB_WR_SEND => Operation::Send,
        bindings::IB_WR_SEND_WITH_IMM => Operation::SendWithImmediate(extra),
        bindings::IB_WR_SEND_WITH_INV => Operation::SendWithInvalidate(extra),
        bindings::IB_WR_RDMA_WRITE => Operation::Write(rdma()),
        bindings::IB_WR_RDMA_WRITE_WITH_IMM => Operation::WriteWithImmediate(rdma(), extra),
        bindings::IB_WR_RDMA_READ => Operation::Read(rdma()),
        bindings::IB_WR_LOCAL_INV => Operation::Invalidate(extra),
        bindings::IB_WR_ATOMIC_CMP_AND_SWP
        | bindings::IB_WR_ATOMIC_FETCH_AND_ADD
        | bindings::IB_WR_MASKED_ATOMIC_CMP_AND_SWP
        | bindings::IB_WR_MASKED_ATOMIC_FETCH_AND_ADD => {
            // SAFETY: These are the opcodes of an `ib_atomic_wr`.
            atomic(unsafe { &*raw.cast() })?
        }
        // SAFETY: This is the opcode of an `ib_reg_wr`, which names a live region.
        bindings::IB_WR_REG_MR => unsafe {
            let register = &*raw.cast::<bindings::ib_reg_wr>();
            Operation::Register {
                key: register.key,
                iova: (*register.mr).iova,
                length: (*register.mr).length,
                access: register.access as u32,
            }
        },
        _ => return Err(EOPNOTSUPP),
    })
}

/// RDS posts every atomic as a masked one, with masks that select the whole word.
fn atomic(request: &bindings::ib_atomic_wr) -> Result<Operation> {
    let remote = Remote {
        address: request.remote_addr,
        key: request.rkey,
    };
    match (
        request.wr.opcode,
        request.compare_add_mask,
        request.swap_mask,
    ) {
        (bindings::IB_WR_ATOMIC_FETCH_AND_ADD, ..)
        | (bindings::IB_WR_MASKED_ATOMIC_FETCH_AND_ADD, 0, _) => {
            Ok(Operation::FetchAdd(remote, request.compare_add))
        }
        (bindings::IB_WR_ATOMIC_CMP_AND_SWP, ..)
        | (bindings::IB_WR_MASKED_ATOMIC_CMP_AND_SWP, u64::MAX, u64::MAX) => {
            Ok(Operation::CompareSwap {
                remote,
                compare: request.compare_add,
                swap: request.swap,
            })
        }
        _ => Err(EOPNOTSUPP),
    }
}
