// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Posting lists of work requests.

use super::object::Object;
use super::qp::Qp;
use super::{address, array, status};
use crate::errno::{ensure, Result, EINVAL, EOPNOTSUPP};
use crate::qp::{RecvQueue, SendQueue};
use crate::{c, translate};
use softib_abi::{Access, Bind, Operation, Remote, Transport, WindowType};
use std::ffi::c_int;

/// # Safety
///
/// If `count` is positive, `first` has that many entries for `'a`.
#[inline]
unsafe fn sge_list<'a>(first: *const c::ibv_sge, count: c_int) -> Result<&'a [c::ibv_sge]> {
    let count = count.try_into().map_err(|_| EINVAL)?;
    // SAFETY: `first` has `count` entries, unless that is zero.
    Ok(unsafe { array(first, count) })
}

/// # Safety
///
/// `window` and `info.mr` are each null or live.
pub(super) unsafe fn bind(
    window: *const c::ibv_mw,
    window_type: WindowType,
    new_key: u32,
    info: &c::ibv_mw_bind_info,
) -> Result<Operation> {
    // SAFETY: Each pointer is null or points to a live object.
    let (window, region) = unsafe { (window.as_ref().ok_or(EINVAL)?, info.mr.as_ref()) };
    ensure(window.type_ == window_type as u32, EINVAL)?;
    Ok(Operation::Bind(Bind {
        window_type,
        window_key: window.rkey,
        new_key,
        region_key: region.map_or(0, |region| region.lkey),
        addr: info.addr,
        length: info.length,
        access: Access(info.mw_access_flags),
    }))
}

/// # Safety
///
/// The members of `wr`'s unions that its opcode uses are valid.
#[inline(always)]
unsafe fn operation(wr: &c::ibv_send_wr) -> Result<Operation> {
    // SAFETY: Only the members of the unions that the opcode uses are read.
    unsafe {
        let imm = || u32::from_be(wr.__bindgen_anon_1.imm_data);
        let rdma = || Remote {
            addr: wr.wr.rdma.remote_addr,
            rkey: wr.wr.rdma.rkey,
        };
        let atomic = || Remote {
            addr: wr.wr.atomic.remote_addr,
            rkey: wr.wr.atomic.rkey,
        };
        Ok(match wr.opcode {
            c::IBV_WR_SEND => Operation::Send,
            c::IBV_WR_SEND_WITH_IMM => Operation::SendWithImm(imm()),
            c::IBV_WR_SEND_WITH_INV => {
                Operation::SendWithInvalidate(wr.__bindgen_anon_1.invalidate_rkey)
            }
            c::IBV_WR_RDMA_WRITE => Operation::Write(rdma()),
            c::IBV_WR_RDMA_WRITE_WITH_IMM => Operation::WriteWithImm(rdma(), imm()),
            c::IBV_WR_RDMA_READ => Operation::Read(rdma()),
            c::IBV_WR_ATOMIC_CMP_AND_SWP => Operation::CompareSwap {
                remote: atomic(),
                compare: wr.wr.atomic.compare_add,
                swap: wr.wr.atomic.swap,
            },
            c::IBV_WR_ATOMIC_FETCH_AND_ADD => {
                Operation::FetchAdd(atomic(), wr.wr.atomic.compare_add)
            }
            c::IBV_WR_LOCAL_INV => Operation::LocalInvalidate(wr.__bindgen_anon_1.invalidate_rkey),
            c::IBV_WR_BIND_MW => {
                let request = &wr.__bindgen_anon_2.bind_mw;
                bind(
                    request.mw,
                    WindowType::Two,
                    request.rkey,
                    &request.bind_info,
                )?
            }
            // `ibv_send_wr` has no fields for the first two, which only `ibv_wr_*` can post.
            c::IBV_WR_FLUSH | c::IBV_WR_ATOMIC_WRITE | c::IBV_WR_TSO | c::IBV_WR_DRIVER1 => {
                return Err(EOPNOTSUPP)
            }
            _ => return Err(EINVAL),
        })
    }
}

/// Gives the request staged last its address and payload.
///
/// # Safety
///
/// `wr` is valid for the queue's transport.
#[inline(always)]
unsafe fn fill(queue: &mut SendQueue, wr: &c::ibv_send_wr) -> Result {
    let producer = &mut queue.producer;
    // SAFETY: `wr` has `num_sge` SGEs, and the members of its unions that the transport uses. The
    // SGEs of an inline request hold plain addresses.
    unsafe {
        match queue.transport {
            Transport::Ud => {
                let ud = &wr.wr.ud;
                producer.set_destination(&address::destination(
                    ud.ah,
                    ud.remote_qpn,
                    ud.remote_qkey,
                )?)?;
            }
            Transport::Xrc => producer.set_remote_srq(wr.qp_type.xrc.remote_srqn)?,
            Transport::Rc | Transport::Uc => {}
        }
        if matches!(wr.opcode, c::IBV_WR_LOCAL_INV | c::IBV_WR_BIND_MW) {
            return Ok(());
        }
        let sges = sge_list(wr.sg_list, wr.num_sge)?;
        Ok(if wr.send_flags & c::IBV_SEND_INLINE == 0 {
            producer.set_sges(translate::sges(sges))
        } else {
            producer.set_inline(
                sges.iter()
                    .map(|sge| array(sge.addr as *const u8, sge.length as usize)),
            )
        }?)
    }
}

pub(super) unsafe extern "C" fn send(
    qp: *mut c::ibv_qp,
    mut wr: *mut c::ibv_send_wr,
    bad: *mut *mut c::ibv_send_wr,
) -> c_int {
    // SAFETY: `qp` is our live QP, `wr` heads a valid list of requests, and `bad` is writable.
    status(unsafe {
        let result = Qp::of(qp).send.as_ref().ok_or(EINVAL).and_then(|queue| {
            let mut queue = queue.lock();
            let mut stage_all = || {
                while let Some(request) = wr.as_ref() {
                    queue.begin(request.wr_id, request.send_flags, &operation(request)?)?;
                    fill(&mut queue, request).inspect_err(|_| queue.producer.cancel())?;
                    wr = request.next;
                }
                Ok(())
            };
            let result = stage_all();
            queue.commit();
            result
        });
        result.inspect_err(|_| *bad = wr)
    })
}

pub(super) unsafe extern "C" fn bind_window(
    qp: *mut c::ibv_qp,
    window: *mut c::ibv_mw,
    request: *mut c::ibv_mw_bind,
) -> c_int {
    // SAFETY: `qp` and `window` are our live objects, and `request` and its region are readable.
    status(unsafe {
        Qp::of(qp).send.as_ref().ok_or(EINVAL).and_then(|queue| {
            let c::ibv_mw_bind {
                wr_id,
                send_flags,
                ref bind_info,
            } = *request;
            // Only the low byte of a key is the owner's to change.
            let [tag, index @ ..] = (*window).rkey.to_le_bytes();
            let key = u32::from_le_bytes([tag.wrapping_add(1), index[0], index[1], index[2]]);
            let mut queue = queue.lock();
            queue.begin(
                wr_id,
                send_flags,
                &bind(window, WindowType::One, key, bind_info)?,
            )?;
            queue.commit();
            (*window).rkey = key;
            Ok(())
        })
    })
}

/// # Safety
///
/// `next` starts a valid list of requests, and `bad` is writable.
#[inline]
unsafe fn receive(
    queue: Option<&RecvQueue>,
    mut next: *mut c::ibv_recv_wr,
    bad: *mut *mut c::ibv_recv_wr,
) -> c_int {
    let mut current = next;
    // SAFETY: Each request is readable, with its SGEs and its successor, and `bad` is writable.
    status(unsafe {
        let requests = std::iter::from_fn(|| {
            let wr = next.as_ref()?;
            current = std::mem::replace(&mut next, wr.next);
            Some(sge_list(wr.sg_list, wr.num_sge).map(|sges| (wr.wr_id, sges)))
        });
        queue
            .ok_or(EINVAL)
            .and_then(|queue| queue.post(requests))
            .inspect_err(|_| *bad = current)
    })
}

pub(super) unsafe extern "C" fn recv(
    qp: *mut c::ibv_qp,
    wr: *mut c::ibv_recv_wr,
    bad: *mut *mut c::ibv_recv_wr,
) -> c_int {
    // SAFETY: `qp` is our live QP, `wr` heads a valid list of requests, and `bad` is writable.
    unsafe { receive(Qp::of(qp).recv.as_ref(), wr, bad) }
}

pub(super) unsafe extern "C" fn srq_recv(
    srq: *mut c::ibv_srq,
    wr: *mut c::ibv_recv_wr,
    bad: *mut *mut c::ibv_recv_wr,
) -> c_int {
    // SAFETY: `srq` is our live SRQ, `wr` heads a valid list of requests, and `bad` is writable.
    unsafe { receive(Some(RecvQueue::of(srq)), wr, bad) }
}
