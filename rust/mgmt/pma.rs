// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The performance management agent.
//!
//! A link's counters only ever grow. A Set clears one by taking its total as the new baseline, in
//! every attribute that shows it.

mod rows;

use core::ops::RangeInclusive;

use softib_link::{phy::Fec, Link};

use self::rows::{Row, Totals, COUNTERS};
use crate::{
    agent::{self, Node},
    field::layout,
    mad::{require, Refusal, Request, Result, RESPONSE_TIME, VERSION},
    Kind,
};

const CLASS_PORT_INFO: u16 = 0x01;
const PORT_COUNTERS: u16 = 0x12;
const PORT_COUNTERS_EXTENDED: u16 = 0x1d;
const PORT_EXTENDED_SPEEDS_COUNTERS: u16 = 0x1f;

/// The PortSelect that sums, or clears, all of a switch's ports.
const ALL_PORTS: u8 = 0xff;

/// Bits of ClassPortInfo's CapabilityMask.
const HAS_ALL_PORT_SELECT: u16 = 1 << 8;
const HAS_EXTENDED_WIDTH: u16 = 1 << 9;
const HAS_XMIT_WAIT: u16 = 1 << 12;
const HAS_RS_FEC_COUNTERS: u16 = 1 << 14;
/// The bit of its CapabilityMask2 for 64-bit error counters.
const HAS_EXTENDED_ERRORS: u32 = 1 << 1;

layout! {
    /// ClassPortInfo.
    class_port_info {
        BASE_VERSION: u8 = 0, 8;
        CLASS_VERSION: u8 = 8, 8;
        CAPABILITY_MASK: u16 = 16, 16;
        CAPABILITY_MASK_2: u32 = 32, 27;
        RESPONSE_TIME: u8 = 59, 5;
    }
}

layout! {
    /// How the attributes of counters say which port they are about, and which counters to clear.
    select {
        PORT: u8 = 8, 8;
        COUNTERS: u64 = 16, 16;
        COUNTERS_2: u64 = 144, 8;
        EXTENDED_COUNTERS_2: u64 = 32, 32;
        SPEEDS_COUNTERS: u64 = 64, 64;
    }
}

/// Each counter's total when it was last cleared.
pub(crate) struct Baselines(Totals);

impl Baselines {
    pub(crate) fn new() -> Self {
        Self([0; COUNTERS])
    }
}

/// Carries out `request`, and writes its attribute into `out`.
pub(crate) fn serve(
    node: &mut dyn Node,
    arrival: u8,
    request: &Request<'_>,
    out: &mut [u8],
) -> Result {
    let ports = selected_ports(node, arrival, select::PORT.get(request.data));
    let (rows, selects): (&[Row], &[_]) = match request.attribute {
        CLASS_PORT_INFO => return describe(node.identity().kind(), request, out),
        PORT_COUNTERS => (rows::BASIC, &[select::COUNTERS, select::COUNTERS_2]),
        PORT_COUNTERS_EXTENDED => (
            rows::EXTENDED,
            &[select::COUNTERS, select::EXTENDED_COUNTERS_2],
        ),
        PORT_EXTENDED_SPEEDS_COUNTERS => {
            let mut links = ports.clone()?;
            let rs = links.all(|port| node.port(port).is_some_and(|(_, it)| has_rs_layout(it)));
            let rows = if rs { rows::RS_FEC } else { rows::SPEEDS };
            (rows, &[select::SPEEDS_COUNTERS])
        }
        _ => return Err(Refusal::UnsupportedAttribute),
    };
    let mut cleared = 0;
    for field in selects.iter().rev() {
        field.set(out, field.get(request.data));
        // The bits of CounterSelect2 follow the 16 of CounterSelect.
        cleared = (cleared << 16) | field.get(request.data);
    }
    if !request.is_set {
        cleared = 0;
    }
    select::PORT.set(out, select::PORT.get(request.data));
    for number in ports? {
        if let Some((port, link)) = node.port(number) {
            let totals = rows::totals(link);
            let cells = || rows.iter().flat_map(Row::cells);
            cells().for_each(|cell| cell.clear(cleared, &totals, &mut port.baselines.0));
            cells().for_each(|cell| cell.add(&totals, &port.baselines.0, out));
        }
    }
    Ok(())
}

/// The ports that PortSelect names. A switch's port 0 has no link, and counts nothing.
fn selected_ports(node: &dyn Node, arrival: u8, select: u8) -> Result<RangeInclusive<u8>> {
    let identity = node.identity();
    if select == ALL_PORTS && identity.kind() == Kind::Switch {
        return Ok(1..=identity.ports());
    }
    let port = agent::selected_port(node, arrival, select);
    require(port <= identity.ports()).map(|()| port..=port)
}

/// Readers expect the Reed-Solomon layout for RS(528,514), but not for the low-latency code.
fn has_rs_layout(link: &Link) -> bool {
    link.mode().is_some_and(|mode| mode.fec() == Fec::Rs528)
}

fn describe(kind: Kind, request: &Request<'_>, out: &mut [u8]) -> Result {
    request.read_only()?;
    let all_ports = match kind {
        Kind::Hca => 0,
        Kind::Switch => HAS_ALL_PORT_SELECT,
    };
    let capabilities = all_ports | HAS_EXTENDED_WIDTH | HAS_XMIT_WAIT | HAS_RS_FEC_COUNTERS;
    class_port_info::BASE_VERSION.set(out, VERSION);
    class_port_info::CLASS_VERSION.set(out, VERSION);
    class_port_info::CAPABILITY_MASK.set(out, capabilities);
    class_port_info::CAPABILITY_MASK_2.set(out, HAS_EXTENDED_ERRORS);
    class_port_info::RESPONSE_TIME.set(out, RESPONSE_TIME);
    Ok(())
}
