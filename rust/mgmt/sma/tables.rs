// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A port's tables: GUIDs, P_Keys, SL-to-VL and VL arbitration.

use softib_wire::{Guid, Pkey, Vl};

use super::Agent;
use crate::{
    agent::{self, Change},
    arbitration::Entry,
    mad::{require, Refusal, Request, Result, SMP_DATA_BYTES},
    table::SlToVl,
};

/// The blocks of VLArbitrationTable that hold the first 32 entries of each table.
const LOW_PRIORITY_BLOCK: u32 = 1;
const HIGH_PRIORITY_BLOCK: u32 = 3;

/// A table's entry, which takes `N` bytes of an attribute.
pub(super) trait Element<const N: usize>: Copy {
    fn decode(bytes: [u8; N]) -> Self;
    fn encode(self) -> [u8; N];
}

/// Implements [`Element`] for a newtype around an integer.
macro_rules! integer_element {
    ($($name:ident($int:ty)),*) => {$(
        impl Element<{ size_of::<$int>() }> for $name {
            fn decode(bytes: [u8; size_of::<$int>()]) -> Self {
                Self(<$int>::from_be_bytes(bytes))
            }

            fn encode(self) -> [u8; size_of::<$int>()] {
                self.0.to_be_bytes()
            }
        }
    )*};
}
pub(super) use integer_element;

integer_element!(Guid(u64), Pkey(u16), SlToVl(u64));

impl Element<2> for Entry {
    fn decode([vl, weight]: [u8; 2]) -> Self {
        let vl = Vl::new(vl);
        Self { vl, weight }
    }

    fn encode(self) -> [u8; 2] {
        [self.vl.get(), self.weight]
    }
}

/// Block `number` of `table`: as many entries as fill an attribute.
pub(super) fn block<const N: usize, T: Element<N>>(
    table: &mut [T],
    number: u32,
) -> Result<&mut [T]> {
    let mut blocks = table.chunks_mut(const { SMP_DATA_BYTES / N });
    blocks.nth(number as usize).ok_or(Refusal::InvalidValue)
}

/// Sets `entries` if `request` is a Set, writes them to `out`, and returns whether any changed.
pub(super) fn exchange<const N: usize, T: Element<N>>(
    entries: &mut [T],
    request: &Request<'_>,
    out: &mut [u8],
) -> bool {
    let mut changed = false;
    let places = request.data.chunks_exact(N).zip(out.chunks_exact_mut(N));
    for (entry, (sent, out)) in entries.iter_mut().zip(places) {
        if let (true, Ok(sent)) = (request.is_set, sent.try_into()) {
            changed |= entry.encode() != sent;
            *entry = T::decode(sent);
        }
        out.copy_from_slice(&entry.encode());
    }
    changed
}

impl Agent<'_> {
    /// The port whose table is meant: a switch is told its `number`, and an HCA is asked through it.
    fn table_port(&self, number: u32) -> Result<u8> {
        match self.is_switch() {
            true => u8::try_from(number).map_err(|_| Refusal::InvalidValue),
            false => Ok(self.arrival),
        }
    }

    pub(super) fn guid_info(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        require(request.modifier == 0)?;
        let number = self.table_port(0)?;
        let (port, _) = agent::port(self.node, number)?;
        let before = port.guids;
        exchange(&mut port.guids, request, out);
        // The first GUID is the port's own, whatever the request says.
        port.guids[0] = before[0];
        exchange(&mut port.guids, &request.as_get(), out);
        self.changes.note(Change::Gid, port.guids != before);
        Ok(())
    }

    pub(super) fn pkey_table(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        let number = self.table_port(request.modifier >> 16)?;
        let (port, _) = agent::port(self.node, number)?;
        let keys = block(&mut port.pkeys.0, request.modifier & 0xffff)?;
        self.changes
            .note(Change::Pkey, exchange(keys, request, out));
        Ok(())
    }

    pub(super) fn sl_to_vl(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        let (port, _) = agent::port(self.node, self.arrival)?;
        exchange(core::slice::from_mut(&mut port.sl_to_vl), request, out);
        Ok(())
    }

    pub(super) fn vl_arbitration(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        let number = self.table_port(request.modifier & 0xffff)?;
        let (port, _) = self.node.port(number).ok_or(Refusal::InvalidValue)?;
        let table = match request.modifier >> 16 {
            LOW_PRIORITY_BLOCK => &mut port.arbitration.low,
            HIGH_PRIORITY_BLOCK => &mut port.arbitration.high,
            _ => return Err(Refusal::InvalidValue),
        };
        exchange(&mut table.entries, request, out);
        self.changes.port = number;
        Ok(())
    }
}
