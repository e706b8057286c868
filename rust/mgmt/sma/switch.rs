// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The attributes that only a switch has.

use super::{
    tables::{block, exchange, integer_element, Element},
    Agent,
};
use crate::{
    attribute::switch_info as info,
    forwarding::{Egress, LINEAR_CAP, MULTICAST_CAP},
    mad::{require, Refusal, Request, Result, SMP_DATA_BYTES},
    Forwarding, SwitchState, PKEYS,
};

/// Bits of SLtoVLMappingTable's modifier that make a Set apply to many ports.
const ALL_OUTPUTS: u32 = 1 << 16;
const ALL_INPUTS: u32 = 1 << 17;

/// A block of the multicast table has a 16-port mask for each of its groups.
const MASK_PORTS: u32 = u16::BITS;
const GROUPS_IN_BLOCK: usize = SMP_DATA_BYTES / size_of::<u16>();

impl Element<1> for Egress {
    fn decode([port]: [u8; 1]) -> Self {
        Self::new(port)
    }

    fn encode(self) -> [u8; 1] {
        [self.port()]
    }
}

/// Sixteen ports of a multicast group.
#[derive(Clone, Copy)]
struct PortMask(u16);
integer_element!(PortMask(u16));

impl Agent<'_> {
    fn switch(&mut self) -> Result<(&mut SwitchState, &mut Forwarding)> {
        self.node.switch().ok_or(Refusal::UnsupportedAttribute)
    }

    pub(super) fn switch_info(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        let (switch, tables) = self.switch()?;
        let data = request.data;
        let result = require(!request.is_set || info::LINEAR_TOP.get(data) < LINEAR_CAP);
        let defaults = [
            info::DEFAULT_MULTICAST_PRIMARY,
            info::DEFAULT_MULTICAST_NOT_PRIMARY,
        ];
        if request.is_set && result.is_ok() {
            tables.linear_top = info::LINEAR_TOP.get(data);
            tables.default_multicast = defaults.map(|field| Egress::new(field.get(data)));
            switch.life_time = info::LIFE_TIME.get(data);
            // Writing a one clears this bit.
            switch.port_state_change &= info::PORT_STATE_CHANGE.get(data) == 0;
        }
        info::LINEAR_CAP.set(out, LINEAR_CAP);
        info::MULTICAST_CAP.set(out, MULTICAST_CAP);
        info::LINEAR_TOP.set(out, tables.linear_top);
        for (field, egress) in defaults.iter().zip(tables.default_multicast) {
            field.set(out, egress.port());
        }
        info::LIFE_TIME.set(out, switch.life_time);
        info::PORT_STATE_CHANGE.set(out, switch.port_state_change.into());
        info::OPTIMIZED_SL_TO_VL.set(out, 1);
        info::PARTITION_ENFORCEMENT_CAP.set(out, PKEYS as u16);
        info::INBOUND_ENFORCEMENT_CAP.set(out, 1);
        info::OUTBOUND_ENFORCEMENT_CAP.set(out, 1);
        result
    }

    pub(super) fn linear_forwarding(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        let (_, tables) = self.switch()?;
        exchange(block(&mut tables.linear, request.modifier)?, request, out);
        Ok(())
    }

    pub(super) fn multicast_forwarding(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        let ports = self.node.identity().ports();
        let (_, tables) = self.switch()?;
        let first_port = (request.modifier >> 28).saturating_mul(MASK_PORTS);
        require(first_port <= ports.into())?;
        let groups = (tables.multicast.chunks_mut(GROUPS_IN_BLOCK))
            .nth(request.modifier as usize & 0x1ff)
            .ok_or(Refusal::InvalidValue)?;
        let mut masks = [PortMask(0); GROUPS_IN_BLOCK];
        for (mask, group) in masks.iter_mut().zip(&*groups) {
            mask.0 = (group.0 >> first_port) as u16;
        }
        exchange(&mut masks, request, out);
        for (mask, group) in masks.iter().zip(groups) {
            group.0 &= !(u64::from(u16::MAX) << first_port);
            group.0 |= u64::from(mask.0) << first_port;
        }
        Ok(())
    }

    pub(super) fn switch_sl_to_vl(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        let ports = self.node.identity().ports();
        let (_, tables) = self.switch()?;
        let [.., input, output] = request.modifier.to_be_bytes();
        let span = |port: u8, all: u32| match request.is_set && request.modifier & all != 0 {
            true => Ok(0..=usize::from(ports)),
            false => require(port <= ports).map(|()| usize::from(port)..=usize::from(port)),
        };
        let (inputs, outputs) = (span(input, ALL_INPUTS)?, span(output, ALL_OUTPUTS)?);
        for maps in tables.sl_to_vl.get_mut(outputs).unwrap_or_default() {
            for map in maps.get_mut(inputs.clone()).unwrap_or_default() {
                exchange(core::slice::from_mut(map), request, out);
            }
        }
        Ok(())
    }
}
