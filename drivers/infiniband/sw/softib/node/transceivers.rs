// SPDX-License-Identifier: GPL-2.0

//! All the transceivers of a node. A turn looks only at those that have work, as a switch has dozens.

use super::{Neighbour, Transceiver};
use kernel::prelude::*;
use softib_link::Context;
use softib_mgmt::PortSet;
use softib_sched::Traffic;
use softib_switch::Cut;
use softib_time::Instant;

/// A node's transceivers, by the numbers of their ports.
pub(crate) struct Transceivers {
    all: KVec<Transceiver>,
    /// Those whose cables leave this machine, which are looked at in every turn.
    remote: PortSet,
    /// Those at which bursts may be waiting.
    due: PortSet,
    /// Those that have been used in this turn.
    used: PortSet,
}

/// The transceivers other than one that is receiving.
pub(super) struct Others<'a> {
    below: &'a mut [Transceiver],
    above: &'a mut [Transceiver],
    used: &'a mut PortSet,
}

impl Others<'_> {
    #[inline]
    pub(super) fn get(&mut self, port: u8) -> Option<&mut Transceiver> {
        self.used.set(port, true);
        let index = usize::from(port).wrapping_sub(1);
        match index.checked_sub(self.below.len()) {
            None => self.below.get_mut(index),
            Some(beyond) => self.above.get_mut(beyond.wrapping_sub(1)),
        }
    }
}

impl Transceivers {
    pub(super) fn new(ports: u8) -> Result<Self> {
        let mut all = KVec::new();
        for _ in 0..ports {
            all.push(Transceiver::new()?, GFP_KERNEL)?;
        }
        Ok(Self {
            all,
            remote: PortSet::default(),
            due: PortSet::default(),
            used: PortSet::default(),
        })
    }

    /// Whether the port could send, as its cable is not full.
    #[inline]
    pub(super) fn has_room(&self, port: u8) -> bool {
        (self.all.get(usize::from(port).wrapping_sub(1))).is_some_and(|it| !it.is_blocked())
    }

    #[inline]
    pub(super) fn get_mut(&mut self, port: u8) -> Option<&mut Transceiver> {
        self.used.set(port, true);
        self.all.get_mut(usize::from(port).wrapping_sub(1))
    }

    /// Lends `change` a transceiver, whose cable it may replace.
    pub(super) fn change(&mut self, port: u8, change: impl FnOnce(&mut Transceiver)) {
        if let Some(transceiver) = self.get_mut(port) {
            change(transceiver);
            let is_remote = transceiver.is_remote();
            self.remote.set(port, is_remote);
            self.due.set(port, true);
        }
    }

    /// The ports whose cables leave this machine.
    #[inline]
    pub(super) fn remote(&self) -> PortSet {
        self.remote
    }

    /// Starts a turn, before which neighbours have sent to the ports in `arrivals`.
    #[inline]
    pub(super) fn begin_turn(&mut self, arrivals: PortSet) {
        self.due = self.due.union(arrivals).union(self.remote);
    }

    /// The ports at which bursts may be waiting.
    #[inline]
    pub(super) fn due(&self) -> PortSet {
        self.due
    }

    /// As [`Transceiver::receive`], if the port is due.
    #[inline]
    pub(super) fn receive(&mut self, now: Instant, port: u8, read: impl FnMut(Context<'_>, &[u8])) {
        if self.due.contains(port) {
            let has_more = self.get_mut(port).is_some_and(|it| it.receive(now, read));
            self.due.set(port, has_more);
        }
    }

    /// As [`Transceiver::hand_over`].
    #[inline]
    pub(super) fn hand_over(
        &mut self,
        now: Instant,
        port: u8,
        cut: impl FnMut(Context<'_>, (&mut [u8], usize), &mut Others<'_>) -> Cut,
    ) {
        let Some((below, [own, above @ ..])) = self
            .all
            .split_at_mut_checked(usize::from(port).wrapping_sub(1))
        else {
            return self.due.set(port, false);
        };
        self.used.set(port, true);
        let used = &mut self.used;
        let has_more = own.hand_over(now, &mut Others { below, above, used }, cut);
        self.due.set(port, has_more);
    }

    /// Ends a turn, and tells `give` of each neighbour that has been given work in it.
    #[inline]
    pub(super) fn end_turn(&mut self, mut give: impl FnMut(&Neighbour, Traffic)) {
        for port in core::mem::take(&mut self.used).iter() {
            let transceiver = self.all.get_mut(usize::from(port).wrapping_sub(1));
            if let Some((neighbour, traffic)) = transceiver.and_then(Transceiver::end_turn) {
                give(neighbour, traffic);
            }
        }
    }
}
