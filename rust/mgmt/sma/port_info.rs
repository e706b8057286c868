// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! PortInfo. Addresses and keys belong to end ports, and queue limits to a switch's physical ports.

use core::mem::replace;

use softib_link::Link;
use softib_wire::{Lid, Sl};

use super::{
    link_info::{self, LinkUpdate},
    Agent,
};
use crate::{
    agent::{self, Change, Changes},
    attribute::port_info as info,
    m_key::Access,
    mad::{require, Request, Result, RESPONSE_TIME},
    port::CAPABILITIES_2,
    Kind, ManagedPort, GUIDS,
};

impl Agent<'_> {
    pub(super) fn port_info(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        let number = self.modifier_port(request);
        let (port, mut link) = agent::port(self.node, number)?;
        let is_end_port = port.kind == Kind::Hca || link.is_none();
        let mut access = self.access;
        if is_end_port && number != self.changes.port {
            // An HCA's other port has a key of its own.
            access = (port.m_key).check(self.now, request.m_key, !request.is_set);
            require(access != Access::Denied)?;
        }
        self.changes.port = number;
        let result = match request.is_set {
            true => {
                let link = link.as_deref_mut();
                set(self.now, request.data, port, link, &mut self.changes)
            }
            false => Ok(()),
        };

        // Even a refusal carries the port's present values.
        info::LOCAL_PORT.set(out, self.arrival);
        info::CAPABILITY_MASK.set(out, port.capabilities);
        info::CAPABILITY_MASK_2.set(out, CAPABILITIES_2);
        info::ERROR_THRESHOLDS.set(out, port.error_thresholds);
        link_info::write(port, link.as_deref(), out);
        if is_end_port {
            write_end_port(port, access, out);
            let reregister = self.changes.iter().any(|it| it == Change::ClientReregister);
            info::CLIENT_REREGISTER.set(out, reregister.into());
        } else {
            write_switch_port(port, out);
        }
        result
    }
}

fn set(
    now: u64,
    data: &[u8],
    port: &mut ManagedPort,
    link: Option<&mut Link>,
    changes: &mut Changes,
) -> Result {
    let Some(link) = link else {
        return set_end_port(data, port, changes);
    };
    let update = LinkUpdate::parse(data, port, link)?;
    match port.kind {
        Kind::Hca => set_end_port(data, port, changes)?,
        Kind::Switch => set_switch_port(data, port),
    }
    port.arbitration.high_limit = info::VL_HIGH_LIMIT.get(data);
    port.error_thresholds = info::ERROR_THRESHOLDS.get(data);
    update.apply(now, port, link)
}

fn set_end_port(data: &[u8], port: &mut ManagedPort, changes: &mut Changes) -> Result {
    let (lid, lmc) = (Lid(info::LID.get(data)), info::LMC.get(data));
    let (sm_lid, sm_sl) = (Lid(info::SM_LID.get(data)), Sl::new(info::SM_SL.get(data)));
    require(lid < Lid::FIRST_MULTICAST && sm_lid < Lid::FIRST_MULTICAST)?;

    let old = (replace(&mut port.lid, lid), replace(&mut port.lmc, lmc));
    changes.note(Change::Lid, old != (lid, lmc));
    changes.note(Change::Sm, replace(&mut port.sm_lid, sm_lid) != sm_lid);
    changes.note(Change::Sm, replace(&mut port.sm_sl, sm_sl) != sm_sl);
    let prefix = info::GID_PREFIX.get(data);
    changes.note(Change::Gid, replace(&mut port.gid_prefix, prefix) != prefix);
    let reregister = info::CLIENT_REREGISTER.get(data) != 0;
    changes.note(Change::ClientReregister, reregister);

    port.subnet_timeout = info::SUBNET_TIMEOUT.get(data);
    port.m_key.key = info::M_KEY.get(data);
    port.m_key.protection = info::M_KEY_PROTECTION.get(data);
    port.m_key.lease_seconds = info::M_KEY_LEASE.get(data);
    // A manager writes back the counts that it last read, so only 0 means anything.
    for (field, count) in [
        (info::M_KEY_VIOLATIONS, &mut port.m_key.violations),
        (info::P_KEY_VIOLATIONS, &mut port.pkey_violations),
        (info::Q_KEY_VIOLATIONS, &mut port.qkey_violations),
    ] {
        if field.get(data) == 0 {
            *count = 0;
        }
    }
    Ok(())
}

fn write_end_port(port: &ManagedPort, access: Access, out: &mut [u8]) {
    if access == Access::Full {
        info::M_KEY.set(out, port.m_key.key);
    }
    info::M_KEY_PROTECTION.set(out, port.m_key.protection);
    info::M_KEY_LEASE.set(out, port.m_key.lease_seconds);
    info::GID_PREFIX.set(out, port.gid_prefix);
    info::LID.set(out, port.lid.0);
    info::LMC.set(out, port.lmc);
    info::SM_LID.set(out, port.sm_lid.0);
    info::SM_SL.set(out, port.sm_sl.get());
    info::M_KEY_VIOLATIONS.set(out, port.m_key.violations);
    info::P_KEY_VIOLATIONS.set(out, port.pkey_violations);
    info::Q_KEY_VIOLATIONS.set(out, port.qkey_violations);
    info::GUID_CAP.set(out, GUIDS as u8);
    info::SUBNET_TIMEOUT.set(out, port.subnet_timeout);
    info::RESPONSE_TIME.set(out, RESPONSE_TIME);
}

fn set_switch_port(data: &[u8], port: &mut ManagedPort) {
    port.hoq_life = info::HOQ_LIFE.get(data);
    port.vl_stall_count = info::VL_STALL_COUNT.get(data);
    port.enforces_inbound = info::ENFORCE_INBOUND.get(data) != 0;
    port.enforces_outbound = info::ENFORCE_OUTBOUND.get(data) != 0;
}

fn write_switch_port(port: &ManagedPort, out: &mut [u8]) {
    info::HOQ_LIFE.set(out, port.hoq_life);
    info::VL_STALL_COUNT.set(out, port.vl_stall_count);
    info::ENFORCE_INBOUND.set(out, port.enforces_inbound.into());
    info::ENFORCE_OUTBOUND.set(out, port.enforces_outbound.into());
}
