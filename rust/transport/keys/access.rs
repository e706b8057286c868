// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Reaching memory through a key. Every byte that the engine moves is checked here.

use super::{Class, Entry, Grant, Keys, Object};
use crate::{Fault, Memory, Owner, Pd, Platform};
use core::ops::Range;
use softib_abi::{Access, Sge, WindowType};
use softib_wire::{Key, Reth};

/// The queue that presents an L_Key.
#[derive(Clone, Copy)]
pub(crate) struct Holder {
    pub(crate) pd: Pd,
    pub(crate) owner: Owner,
}

/// The way by which an R_Key arrives.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub(crate) pd: Pd,
    pub(crate) qp: u32,
}

/// Why bytes were not moved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Denied {
    /// A key does not grant the access, or its memory has failed.
    Key,
    /// The buffers end too soon.
    Length,
    /// As [`Fault::Absent`].
    Absent { failed: bool },
}

impl From<Fault> for Denied {
    #[inline]
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Failed => Self::Key,
            Fault::Absent { failed } => Self::Absent { failed },
        }
    }
}

impl<P: Platform> Keys<P> {
    #[inline(always)]
    pub(super) fn valid(&self, pd: Pd, key: Key) -> Option<(&Object<P>, &Grant)> {
        let Entry { object, grant, .. } = self
            .table
            .get(key.index())
            .filter(|entry| entry.tag == key.tag() && entry.pd == pd)?;
        Some((object, grant.as_ref()?))
    }

    #[inline(always)]
    fn local(&self, holder: Holder, sge: Sge, access: Access) -> Option<(&P::Memory, u64)> {
        let (Object::Region { memory, class, .. }, grant) = self.valid(holder.pd, Key(sge.lkey))?
        else {
            return None;
        };
        if *class == Class::Dma && holder.owner != Owner::Kernel {
            return None;
        }
        Some((memory, grant.offset(sge.addr, sge.length.into(), access)?))
    }

    /// The memory that `range` names, and the offset there, if the peer has `access` to all of it.
    #[inline(always)]
    pub(crate) fn remote(
        &self,
        peer: Peer,
        range: Reth,
        access: Access,
    ) -> Result<(&P::Memory, u64), Denied> {
        self.find_remote(peer, range, access).ok_or(Denied::Key)
    }

    #[inline(always)]
    fn find_remote(&self, peer: Peer, range: Reth, access: Access) -> Option<(&P::Memory, u64)> {
        let (object, grant) = self.valid(peer.pd, range.rkey)?;
        let offset = grant.offset(range.address, range.length.into(), access)?;
        match object {
            Object::Region { memory, class, .. } => {
                (*class != Class::Dma).then_some((memory, offset))
            }
            Object::Window { kind, binding } => {
                let binding = binding.filter(|to| *kind == WindowType::One || to.qp == peer.qp)?;
                let Object::Region { memory, .. } = &self.table.get(binding.region)?.object else {
                    return None;
                };
                Some((memory, binding.offset.checked_add(offset)?))
            }
        }
    }

    /// Whether the peer has `access` to the whole of what `rkey` names.
    pub(crate) fn permits(&self, peer: Peer, rkey: Key, access: Access) -> bool {
        self.valid(peer.pd, rkey)
            .is_some_and(|(_, grant)| grant.access.contains(access))
    }

    /// Calls `visit` for each piece of `len` bytes that start `skip` bytes into the buffers, with
    /// the piece's place in memory and among those bytes.
    #[inline(always)]
    fn walk(
        &self,
        holder: Holder,
        mut sges: impl Iterator<Item = Sge>,
        access: Access,
        (mut skip, len): (u32, usize),
        mut visit: impl FnMut(&P::Memory, u64, Range<usize>) -> Result<(), Denied>,
    ) -> Result<(), Denied> {
        let mut done = 0;
        while done < len {
            let sge = sges.next().ok_or(Denied::Length)?;
            let room = sge.length.saturating_sub(skip);
            if room != 0 {
                let (memory, offset) = self.local(holder, sge, access).ok_or(Denied::Key)?;
                let end = len.min(done.saturating_add(room as usize));
                visit(memory, offset.saturating_add(skip.into()), done..end)?;
                done = end;
            }
            skip = skip.saturating_sub(sge.length);
        }
        Ok(())
    }

    /// Fills `bytes` from the buffers, starting `skip` bytes into them.
    #[inline(always)]
    pub(crate) fn gather(
        &self,
        holder: Holder,
        sges: impl Iterator<Item = Sge>,
        skip: u32,
        bytes: &mut [u8],
    ) -> Result<(), Denied> {
        self.walk(
            holder,
            sges,
            Access::NONE,
            (skip, bytes.len()),
            |memory, offset, piece| {
                Ok(memory.read(offset, bytes.get_mut(piece).ok_or(Denied::Length)?)?)
            },
        )
    }

    /// Stores `bytes` in the buffers, starting `skip` bytes into them.
    #[inline(always)]
    pub(crate) fn scatter(
        &self,
        holder: Holder,
        sges: impl Iterator<Item = Sge>,
        skip: u32,
        bytes: &[u8],
    ) -> Result<(), Denied> {
        self.walk(
            holder,
            sges,
            Access::LOCAL_WRITE,
            (skip, bytes.len()),
            |memory, offset, piece| {
                Ok(memory.write(offset, bytes.get(piece).ok_or(Denied::Length)?)?)
            },
        )
    }
}
