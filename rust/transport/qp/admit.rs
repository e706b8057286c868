// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The checks that a packet must pass at a QP: state, path, partition and Q_Key.

use super::{Context, Migration, Path, Service};
use crate::{adapter::Shared, Config, Counter, Platform, Port, QpEvent, QpObserver};
use softib_abi::QpState;
use softib_wire::{Deth, Grh, Packet, Qkey, Transport};

impl Path {
    /// Whether `packet` came from the far end of this path.
    #[inline(always)]
    fn carried(&self, port: &impl Port, packet: &Packet<'_>) -> bool {
        let sgid = packet
            .grh
            .and_then(|grh| Grh::parse(grh))
            .map(|grh| grh.sgid.0);
        self.port == port.number()
            && self.address.dlid == packet.lrh.slid.0
            && self
                .address
                .grh
                .zip(sgid)
                .is_none_or(|(grh, sgid)| grh.dgid == sgid)
    }
}

#[inline]
fn in_partition(port: &impl Port, index: u16, packet: &Packet<'_>) -> bool {
    port.pkey(index)
        .is_some_and(|pkey| pkey.matches(packet.bth.pkey))
}

impl<P: Platform> Context<P> {
    /// Returns the index of the P_Key under which the QP takes `packet`, or why it does not.
    #[inline(always)]
    pub(crate) fn admit(
        &mut self,
        shared: &mut Shared<P>,
        config: &Config,
        port: &mut impl Port,
        packet: &Packet<'_>,
    ) -> Result<u16, Counter> {
        let transport = packet.layout.transport;
        if transport != self.transport() {
            return Err(Counter::DropNoQp);
        }
        if matches!(
            self.attributes.state,
            QpState::Reset | QpState::Init | QpState::Error
        ) {
            return Err(Counter::DropQpState);
        }
        if transport != Transport::Ud {
            self.follow_peer(shared, port, packet)?;
        } else if self.port() != port.number() {
            return Err(Counter::DropAddress);
        }
        let Some(pkey_index) = self.pkey_index(config, port, packet) else {
            port.pkey_violation();
            return Err(Counter::DropPkey);
        };
        if !self.accepts_qkey(packet) {
            port.qkey_violation();
            return Err(Counter::DropQkey);
        }
        if self.attributes.migration == Migration::Rearm && !packet.bth.migrated {
            self.attributes.migration = Migration::Armed;
        }
        if core::mem::take(&mut self.owed.established) {
            self.observer.event(QpEvent::CommunicationEstablished);
        }
        self.count(shared, Counter::received(transport));
        Ok(pkey_index)
    }

    /// Checks that the peer sent `packet`, and moves to the alternate path if the peer has.
    #[inline(always)]
    fn follow_peer(
        &mut self,
        shared: &mut Shared<P>,
        port: &impl Port,
        packet: &Packet<'_>,
    ) -> Result<(), Counter> {
        if self.attributes.migration == Migration::Armed && packet.bth.migrated {
            let matches = |path: Path| {
                path.carried(port, packet) && in_partition(port, path.pkey_index, packet)
            };
            if !self.attributes.alternate.is_some_and(matches) {
                self.observer.event(QpEvent::PathMigrationError);
                return Err(Counter::DropAddress);
            }
            self.migrate(shared);
        }
        self.attributes
            .path
            .carried(port, packet)
            .then_some(())
            .ok_or(Counter::DropAddress)
    }

    #[inline(always)]
    fn pkey_index(&self, config: &Config, port: &impl Port, packet: &Packet<'_>) -> Option<u16> {
        let own = self.attributes.path.pkey_index;
        match self.service {
            Service::Smi => Some(own),
            Service::Gsi => (0..config.pkeys).find(|&index| in_partition(port, index, packet)),
            _ => in_partition(port, own, packet).then_some(own),
        }
    }

    #[inline]
    fn accepts_qkey(&self, packet: &Packet<'_>) -> bool {
        let expected = match self.service {
            Service::Ud => self.attributes.qkey,
            Service::Gsi => Qkey::GSI,
            _ => return true,
        };
        packet
            .get::<Deth>()
            .is_some_and(|deth| deth.qkey == expected)
    }
}
