// SPDX-License-Identifier: GPL-2.0

//! The verbs that concern a port, and the way to its management agents.

use super::Device;
use crate::node::{hca::HcaPort, Control};
use kernel::prelude::*;
use softib_link::phy::{Speed, Width};
use softib_mgmt::{Change, GUIDS, MTU_CAP, PKEYS};
use softib_rdma::{
    event::PortEvent,
    port::{self, Attributes, Disposition, Mad},
    Refusal, Verdict,
};
use softib_wire::Gid;

const NO_PORT: Refusal = Refusal::invalid("the device has no such port");
const NO_ENTRY: Refusal = Refusal::invalid("the index is past the end of the table");

impl Device {
    fn with_port<R: Send>(
        &self,
        port: u32,
        f: impl FnOnce(&mut HcaPort) -> R + Send,
    ) -> Verdict<R> {
        self.node
            .control(|hca| hca.port(port).map(f).ok_or(NO_PORT))
    }
}

#[vtable]
impl port::Operations for Device {
    const PKEYS: u16 = PKEYS as u16;
    const GIDS: u16 = GUIDS as u16;

    fn query_port(&self, port: u32) -> Verdict<Attributes> {
        self.with_port(port, |port| attributes(port))
    }

    fn modify_capabilities(&self, port: u32, set: u32, clear: u32) -> Verdict {
        self.node.change(|hca| {
            hca.port(port).ok_or(NO_PORT)?.managed.modify_capabilities(
                softib_os::now().as_nanos(),
                set,
                clear,
            );
            Ok(())
        })
    }

    fn pkey(&self, port: u32, index: u16) -> Verdict<u16> {
        let pkey = self.with_port(port, |port| port.managed.pkeys().get(index))?;
        Ok(pkey.ok_or(NO_ENTRY)?.0)
    }

    fn gid(&self, port: u32, index: u16) -> Verdict<[u8; 16]> {
        let index = u8::try_from(index)
            .ok()
            .filter(|&index| usize::from(index) < GUIDS)
            .ok_or(NO_ENTRY)?;
        let gid = self.with_port(port, |port| port.managed.gid(index))?;
        Ok(gid.map_or([0; 16], |gid| gid.0))
    }

    fn process_mad(&self, port: u32, mad: &mut Mad) -> Disposition {
        self.node.change(|hca| {
            match softib_mgmt::process(softib_os::now().as_nanos(), hca, port as u8, mad) {
                softib_mgmt::Verdict::Reply(changes) => {
                    if let Some(events) = &hca.events {
                        changes
                            .iter()
                            .for_each(|change| events.report(changes.port.into(), event(change)));
                    }
                    Disposition::Reply
                }
                softib_mgmt::Verdict::PassOn => Disposition::PassOn,
                softib_mgmt::Verdict::Drop => Disposition::Consumed,
            }
        })
    }

    fn read_counters(&self, port: u32, values: &mut [u64]) -> Verdict {
        self.node.control(|hca| {
            let port = hca.port(port).ok_or(NO_PORT)?.number;
            for (value, (_, count)) in values.iter_mut().zip(hca.adapter.counters(port).iter()) {
                *value = count;
            }
            Ok(())
        })
    }
}

fn event(change: Change) -> PortEvent {
    match change {
        Change::Lid => PortEvent::LidChange,
        Change::Pkey => PortEvent::PkeyChange,
        Change::Gid => PortEvent::GidChange,
        Change::Sm => PortEvent::SmChange,
        Change::ClientReregister => PortEvent::ClientReregister,
    }
}

fn attributes(HcaPort { managed, link, .. }: &HcaPort) -> Attributes {
    // Hardware reports some rate while its link is down, and sysfs refuses to show none.
    let (speed, width) = link
        .mode()
        .map_or((Speed::Sdr, Width::X4), |mode| (mode.speed(), mode.width()));
    Attributes {
        state: link.state().code().into(),
        phys_state: link.physical_state() as u8,
        active_speed: match speed {
            Speed::Sdr => port::Speed::Sdr,
            Speed::Ddr => port::Speed::Ddr,
            Speed::Qdr => port::Speed::Qdr,
            Speed::Fdr => port::Speed::Fdr,
            Speed::Edr => port::Speed::Edr,
        },
        active_width: match width {
            Width::X1 => port::Width::X1,
            Width::X4 => port::Width::X4,
            Width::X8 => port::Width::X8,
            Width::X12 => port::Width::X12,
        },
        subnet_prefix: managed.gid(0).map_or(0, Gid::prefix),
        max_mtu: MTU_CAP.code().into(),
        active_mtu: managed.mtu().code().into(),
        max_msg_sz: softib_abi::limits::MAX_MESSAGE,
        // VLCap counts 1, 2, 4, 8 and 15 lanes as 1 to 5.
        max_vl_num: softib_link::DATA_VLS.ilog2() as u8 + 1,
        port_cap_flags: managed.capabilities(),
        port_cap_flags2: managed.capabilities_2(),
        bad_pkey_cntr: managed.pkey_violations().into(),
        qkey_viol_cntr: managed.qkey_violations().into(),
        lid: managed.lid().0.into(),
        lmc: managed.lmc(),
        sm_lid: managed.sm_lid().0.into(),
        sm_sl: managed.sm_sl().get(),
        subnet_timeout: managed.subnet_timeout(),
    }
}
