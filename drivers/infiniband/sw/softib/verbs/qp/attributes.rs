// SPDX-License-Identifier: GPL-2.0

//! A QP's attributes, between the integers of the verbs and the types of the transport engine.

use crate::verbs::ah::{from_vector, to_vector};
use softib_abi::{Access, QpState};
use softib_rdma::{
    qp::{AlternatePath, Attributes},
    Refusal, Verdict,
};
use softib_transport::{Migration, Modify, Path, PortNumber};
use softib_wire::{Mtu, Psn, Qkey, Qpn};

/// Converts an attribute that is present, and refuses it with `rule` if `convert` does.
fn checked<T, U>(
    value: Option<T>,
    convert: impl FnOnce(T) -> Option<U>,
    rule: &'static str,
) -> Verdict<Option<U>> {
    (value.map(|value| convert(value).ok_or(Refusal::invalid(rule)))).transpose()
}

fn migration(raw: u32) -> Option<Migration> {
    [Migration::Migrated, Migration::Rearm, Migration::Armed]
        .into_iter()
        .find(|&state| state as u32 == raw)
}

fn path(alternate: AlternatePath) -> Option<Path> {
    Some(Path {
        port: PortNumber::new(alternate.port)?,
        address: to_vector(&alternate.address),
        pkey_index: alternate.pkey_index,
        timeout: alternate.timeout,
    })
}

pub(super) fn change(new: &Attributes) -> Verdict<Modify> {
    Ok(Modify {
        state: checked(new.qp_state, QpState::from_raw, "no such qp_state")?,
        current_state: checked(new.cur_qp_state, QpState::from_raw, "no such cur_qp_state")?,
        notify_drained: new.en_sqd_async_notify.is_some_and(|notify| notify != 0),
        access: new.qp_access_flags.map(|flags| Access(flags as u32)),
        qkey: new.qkey.map(Qkey),
        dest_qp: checked(new.dest_qp_num, Qpn::checked, "no such dest_qp_num")?,
        mtu: checked(
            new.path_mtu,
            |code| Mtu::from_code(code.try_into().ok()?),
            "no such path_mtu",
        )?,
        port: checked(new.port_num, PortNumber::new, "no such port_num")?,
        address: new.address.as_ref().map(to_vector),
        pkey_index: new.pkey_index,
        timeout: new.timeout,
        alternate: checked(new.alternate, path, "no such alt_port_num")?,
        migration: checked(new.path_mig_state, migration, "no such path_mig_state")?,
        rq_psn: new.rq_psn.map(Psn::new),
        sq_psn: new.sq_psn.map(Psn::new),
        retry_count: new.retry_cnt,
        rnr_retry: new.rnr_retry,
        min_rnr_timer: new.min_rnr_timer,
        max_rd_atomic: new.max_rd_atomic,
        max_dest_rd_atomic: new.max_dest_rd_atomic,
    })
}

pub(super) fn report(now: &softib_transport::Attributes) -> Attributes {
    Attributes {
        qp_state: Some(now.state as u32),
        cur_qp_state: Some(now.state as u32),
        en_sqd_async_notify: None,
        draining: now.draining,
        qp_access_flags: Some(now.access.0 as i32),
        qkey: Some(now.qkey.0),
        dest_qp_num: Some(now.dest_qp.get()),
        path_mtu: Some(now.mtu.code().into()),
        port_num: Some(now.path.port.get().into()),
        address: Some(from_vector(&now.path.address)),
        pkey_index: Some(now.path.pkey_index),
        timeout: Some(now.path.timeout),
        alternate: now.alternate.map(|path| AlternatePath {
            address: from_vector(&path.address),
            port: path.port.get().into(),
            pkey_index: path.pkey_index,
            timeout: path.timeout,
        }),
        path_mig_state: Some(now.migration as u32),
        rq_psn: Some(now.rq_psn.get()),
        sq_psn: Some(now.sq_psn.get()),
        retry_cnt: Some(now.retry_count),
        rnr_retry: Some(now.rnr_retry),
        min_rnr_timer: Some(now.min_rnr_timer),
        max_rd_atomic: Some(now.max_rd_atomic),
        max_dest_rd_atomic: Some(now.max_dest_rd_atomic),
    }
}
