// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! How a switch moves a directed-route SMP along its path. For an HCA, ib_mad does this.
//!
//! A path may begin and end with a LID-routed part. DrSLID and DrDLID then name its far ends, and
//! are otherwise permissive.

use softib_wire::Lid;

use crate::mad::{class, header, Mad};

/// Where each path lies in the MAD. Entry 0 of either is unused.
const INITIAL_PATH: usize = 128;
const RETURN_PATH: usize = 192;
const MAX_HOPS: u8 = 63;

/// Where an SMP goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hop {
    /// To the switch's own agent.
    Agent,
    /// Out of this port, with permissive LIDs.
    Port(u8),
    /// To this LID, by the forwarding table.
    Lid(Lid),
}

/// Whether `mad` is a directed-route SMP.
pub fn is_directed(mad: &Mad) -> bool {
    header::CLASS.get(mad) == class::SUBNET_DIRECTED
}

/// Whether `mad` is one whose path has no LID-routed part at its end.
pub fn ends_directed(mad: &Mad) -> bool {
    is_directed(mad) && Lid(header::DR_DLID.get(mad)) == Lid::PERMISSIVE
}

/// Takes `mad`, which came in by port `arrival`, one step on. `None` means that it is discarded.
pub fn step(mad: &mut Mad, arrival: u8) -> Option<Hop> {
    let (pointer, count) = (header::HOP_POINTER.get(mad), header::HOP_COUNT.get(mad));
    if count > MAX_HOPS || pointer > count.saturating_add(1) {
        return None;
    }
    if header::RETURNING.get(mad) != 0 {
        return step_back(mad);
    }
    if pointer > count {
        return Some(Hop::Agent);
    }
    if pointer != 0 {
        *entry(mad, RETURN_PATH, pointer)? = arrival;
    }
    let next = pointer.saturating_add(1);
    header::HOP_POINTER.set(mad, next);
    Some(match Lid(header::DR_DLID.get(mad)) {
        _ if next <= count => Hop::Port(*entry(mad, INITIAL_PATH, next)?),
        Lid::PERMISSIVE => Hop::Agent,
        lid => Hop::Lid(lid),
    })
}

/// Takes a reply one step back along the directed part of its path.
pub fn step_back(mad: &mut Mad) -> Option<Hop> {
    let next = header::HOP_POINTER.get(mad).checked_sub(1)?;
    header::HOP_POINTER.set(mad, next);
    match Lid(header::DR_SLID.get(mad)) {
        _ if next != 0 => Some(Hop::Port(*entry(mad, RETURN_PATH, next)?)),
        // That would be a reply to this switch, which asks nothing.
        Lid::PERMISSIVE => None,
        lid => Some(Hop::Lid(lid)),
    }
}

fn entry(mad: &mut Mad, path: usize, hop: u8) -> Option<&mut u8> {
    mad.get_mut(path..)?.get_mut(usize::from(hop))
}
