// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Which QPs are attached to which multicast groups.

use crate::error::require;
use crate::limits::{MAX_GROUP_QPS, MAX_MULTICAST_GROUPS};
use crate::{qp::Service, Adapter, Error, Platform, QpId};
use core::ops::Range;
use softib_wire::{Gid, Lid};

pub(crate) type Group = (Gid, Lid);

/// All attachments, sorted by group and then by QP.
pub(crate) struct Groups<P: Platform> {
    attachments: P::Array<(Group, u32)>,
    len: usize,
}

impl<P: Platform> Groups<P> {
    pub(crate) fn new() -> Result<Self, Error> {
        Ok(Self {
            attachments: P::array(4, Default::default)?,
            len: 0,
        })
    }

    fn all(&self) -> &[(Group, u32)] {
        self.attachments.get(..self.len).unwrap_or_default()
    }

    /// The places of a group's members.
    pub(crate) fn members(&self, group: Group) -> Range<usize> {
        let all = self.all();
        all.partition_point(|(other, _)| *other < group)
            ..all.partition_point(|(other, _)| *other <= group)
    }

    /// The QP in a place.
    pub(crate) fn member(&self, place: usize) -> Option<u32> {
        Some(self.all().get(place)?.1)
    }

    fn attach(&mut self, group: Group, qp: u32) -> Result<(), Error> {
        let Err(place) = self.all().binary_search(&(group, qp)) else {
            return Ok(());
        };
        let full = match self.members(group).len() {
            0 => self.all().chunk_by(|a, b| a.0 == b.0).count() >= MAX_MULTICAST_GROUPS as usize,
            members => members >= MAX_GROUP_QPS as usize,
        };
        if full {
            return Err(Error::Exhausted);
        }
        if self.len == self.attachments.len() {
            let mut old = self.attachments.iter().copied();
            self.attachments = P::array(self.len.saturating_mul(2), move || {
                old.next().unwrap_or_default()
            })?;
        }
        let mut carried = (group, qp);
        self.len = self.len.saturating_add(1);
        for attachment in self
            .attachments
            .get_mut(place..self.len)
            .unwrap_or_default()
        {
            core::mem::swap(attachment, &mut carried);
        }
        Ok(())
    }

    /// Returns whether `qp` was attached to `group`.
    fn detach(&mut self, group: Group, qp: u32) -> bool {
        let Ok(place) = self.all().binary_search(&(group, qp)) else {
            return false;
        };
        let mut carried = Default::default();
        let rest = self.attachments.get_mut(place..self.len);
        for attachment in rest.unwrap_or_default().iter_mut().rev() {
            core::mem::swap(attachment, &mut carried);
        }
        self.len = self.len.saturating_sub(1);
        true
    }

    /// Takes `qp` out of every group.
    pub(crate) fn forget(&mut self, qp: u32) {
        let mut kept = 0;
        for place in 0..self.len {
            if self.member(place) != Some(qp) {
                self.attachments.swap(kept, place);
                kept = kept.saturating_add(1);
            }
        }
        self.len = kept;
    }
}

impl<P: Platform> Adapter<P> {
    /// Gives a UD QP one copy of each packet for a group, however often it is attached.
    pub fn attach_multicast(&mut self, id: QpId, gid: Gid, lid: Lid) -> Result<(), Error> {
        let qp = self.qps.get(id.0).ok_or(Error::NotFound)?;
        require(
            qp.context.service == Service::Ud,
            "only a UD QP can join a group",
        )?;
        require(
            gid.is_multicast() && lid.is_multicast(),
            "a group has a multicast GID and LID",
        )?;
        self.groups.attach((gid, lid), id.0)
    }

    /// Undoes [`Self::attach_multicast`].
    pub fn detach_multicast(&mut self, id: QpId, gid: Gid, lid: Lid) -> Result<(), Error> {
        require(
            self.groups.detach((gid, lid), id.0),
            "the QP is not attached to the group",
        )
    }
}
