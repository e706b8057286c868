// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The subnet management agent.
//!
//! A Set is checked whole before any of it takes effect, and is answered as a Get would then be.

mod link_info;
mod port_info;
mod switch;
mod tables;

use crate::{
    agent::{self, Changes, Node},
    attribute::{self, node_info},
    m_key::Access,
    mad::{Refusal, Request, Result, VERSION},
    Kind, PKEYS, REVISION, VENDOR_ID,
};

/// The agent, for the span of one request.
pub(crate) struct Agent<'a> {
    pub(crate) now: u64,
    pub(crate) node: &'a mut dyn Node,
    pub(crate) arrival: u8,
    pub(crate) access: Access,
    pub(crate) changes: Changes,
}

impl Agent<'_> {
    /// Carries out `request`, and writes its attribute into `out`.
    pub(crate) fn serve(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        let serve = match request.attribute {
            attribute::NODE_DESCRIPTION => Self::node_description,
            attribute::NODE_INFO => Self::node_info,
            attribute::PORT_INFO => Self::port_info,
            attribute::PORT_INFO_EXTENDED => Self::port_info_extended,
            attribute::GUID_INFO => Self::guid_info,
            attribute::P_KEY_TABLE => Self::pkey_table,
            attribute::SL_TO_VL_TABLE if self.is_switch() => Self::switch_sl_to_vl,
            attribute::SL_TO_VL_TABLE => Self::sl_to_vl,
            attribute::VL_ARBITRATION_TABLE => Self::vl_arbitration,
            attribute::SWITCH_INFO => Self::switch_info,
            attribute::LINEAR_FORWARDING_TABLE => Self::linear_forwarding,
            attribute::MULTICAST_FORWARDING_TABLE => Self::multicast_forwarding,
            _ => return Err(Refusal::UnsupportedAttribute),
        };
        serve(self, request, out)
    }

    fn is_switch(&self) -> bool {
        self.node.identity().kind() == Kind::Switch
    }

    fn node_description(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        request.read_only()?;
        softib_simd::copy(out, &self.node.identity().description);
        Ok(())
    }

    fn node_info(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        request.read_only()?;
        let identity = self.node.identity();
        node_info::BASE_VERSION.set(out, VERSION);
        node_info::CLASS_VERSION.set(out, VERSION);
        node_info::NODE_TYPE.set(out, identity.kind() as u8);
        node_info::PORTS.set(out, identity.ports());
        node_info::SYSTEM_IMAGE_GUID.set(out, identity.guids().system.0);
        node_info::NODE_GUID.set(out, identity.guid().0);
        node_info::PORT_GUID.set(out, identity.port_guid(self.arrival).0);
        node_info::PARTITION_CAP.set(out, PKEYS as u16);
        node_info::DEVICE_ID.set(out, identity.kind().device_id());
        node_info::REVISION.set(out, REVISION);
        node_info::LOCAL_PORT.set(out, self.arrival);
        node_info::VENDOR_ID.set(out, VENDOR_ID);
        Ok(())
    }

    /// The port that the low byte of PortInfo's or PortInfoExtended's modifier names.
    fn modifier_port(&self, request: &Request<'_>) -> u8 {
        agent::selected_port(self.node, self.arrival, request.modifier as u8)
    }
}
