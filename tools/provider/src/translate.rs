// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Between libibverbs' values and the rings'.

use crate::c;
use crate::errno::{ensure, Result, EINVAL, EOPNOTSUPP};
use softib_abi::{
    AddressVector, Completion, GlobalRoute, Opcode, Operation, Placement, Remote, SendFlags, Sge,
    Transport, WcFlags,
};

/// The transport of a QP type's send queue. An XRC target has none.
pub(crate) fn transport(qp_type: c::ibv_qp_type) -> Result<Option<Transport>> {
    Ok(Some(match qp_type {
        c::IBV_QPT_RC => Transport::Rc,
        c::IBV_QPT_UC => Transport::Uc,
        c::IBV_QPT_UD => Transport::Ud,
        c::IBV_QPT_XRC_SEND => Transport::Xrc,
        c::IBV_QPT_XRC_RECV => return Ok(None),
        c::IBV_QPT_RAW_PACKET | c::IBV_QPT_DRIVER => return Err(EOPNOTSUPP),
        _ => return Err(EINVAL),
    }))
}

/// The `IBV_QP_EX_WITH_` flags that a transport supports.
pub(crate) fn send_ops(transport: Transport) -> u64 {
    [
        (c::IBV_QP_EX_WITH_RDMA_WRITE, Opcode::Write),
        (c::IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM, Opcode::WriteWithImm),
        (c::IBV_QP_EX_WITH_SEND, Opcode::Send),
        (c::IBV_QP_EX_WITH_SEND_WITH_IMM, Opcode::SendWithImm),
        (c::IBV_QP_EX_WITH_RDMA_READ, Opcode::Read),
        (c::IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP, Opcode::CompareSwap),
        (c::IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD, Opcode::FetchAdd),
        (c::IBV_QP_EX_WITH_LOCAL_INV, Opcode::LocalInvalidate),
        (c::IBV_QP_EX_WITH_BIND_MW, Opcode::Bind),
        (c::IBV_QP_EX_WITH_SEND_WITH_INV, Opcode::SendWithInvalidate),
        (c::IBV_QP_EX_WITH_FLUSH, Opcode::Flush),
        (c::IBV_QP_EX_WITH_ATOMIC_WRITE, Opcode::AtomicWrite),
    ]
    .into_iter()
    .filter(|(_, opcode)| opcode.allowed_on(transport))
    .fold(0, |flags, (flag, _)| flags | u64::from(flag))
}

#[inline]
pub(crate) fn send_flags(flags: u32) -> Result<SendFlags> {
    const CARRIED: u32 = c::IBV_SEND_FENCE | c::IBV_SEND_SIGNALED | c::IBV_SEND_SOLICITED;
    ensure(flags & c::IBV_SEND_IP_CSUM == 0, EOPNOTSUPP)?;
    Ok(SendFlags((flags & CARRIED) as u8))
}

#[inline]
pub(crate) fn sges(list: &[c::ibv_sge]) -> impl ExactSizeIterator<Item = Sge> + '_ {
    list.iter()
        .map(|&c::ibv_sge { addr, length, lkey }| Sge { addr, length, lkey })
}

pub(crate) fn flush(remote: Remote, length: usize, placement: u8, level: u8) -> Result<Operation> {
    const PLACEMENTS: Placement = Placement((c::IBV_FLUSH_GLOBAL | c::IBV_FLUSH_PERSISTENT) as u8);
    let placement = Placement(placement);
    ensure(
        placement != Placement::NONE && PLACEMENTS.contains(placement),
        EINVAL,
    )?;
    let whole_region = match level.into() {
        c::IBV_FLUSH_RANGE => false,
        c::IBV_FLUSH_MR => true,
        _ => return Err(EINVAL),
    };
    let length = length.try_into().map_err(|_| EINVAL)?;
    Ok(Operation::Flush {
        remote,
        length,
        placement,
        whole_region,
    })
}

/// `dgid` is the attribute's own, read out of its union.
pub(crate) fn address(attr: &c::ibv_ah_attr, dgid: [u8; 16]) -> AddressVector {
    AddressVector {
        dlid: attr.dlid,
        sl: attr.sl,
        src_path_bits: attr.src_path_bits,
        port: attr.port_num,
        grh: (attr.is_global != 0).then_some(GlobalRoute {
            dgid,
            flow_label: attr.grh.flow_label,
            sgid_index: attr.grh.sgid_index,
            hop_limit: attr.grh.hop_limit,
            traffic_class: attr.grh.traffic_class,
        }),
    }
}

/// Verbs give immediate data in network order, but a key in the host's.
#[inline]
pub(crate) fn imm_or_key(completion: &Completion) -> u32 {
    if completion.flags.contains(WcFlags::WITH_IMM) {
        completion.imm_or_key.to_be()
    } else {
        completion.imm_or_key
    }
}

#[inline]
pub(crate) fn work_completion(completion: &Completion) -> c::ibv_wc {
    c::ibv_wc {
        wr_id: completion.wr_id,
        status: completion.status as u32,
        opcode: completion.opcode as u32,
        vendor_err: completion.vendor_err,
        byte_len: completion.byte_len,
        __bindgen_anon_1: c::ibv_wc__bindgen_ty_1 {
            imm_data: imm_or_key(completion),
        },
        qp_num: completion.qpn,
        src_qp: completion.src_qp,
        wc_flags: completion.flags.0.into(),
        pkey_index: completion.pkey_index,
        slid: completion.slid,
        sl: completion.sl,
        dlid_path_bits: completion.dlid_path_bits,
    }
}
