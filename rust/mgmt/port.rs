// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What a subnet manager has set on one port.

use softib_link::Link;
use softib_wire::{Gid, Guid, Lid, Mtu, Pkey, PortState, Sl, Vl};

use crate::{
    lifetime_ns,
    m_key::MKey,
    pma::Baselines,
    table::SlToVl,
    trap::{Event, Trap},
    Identity, Kind, PkeyTable, VlArbitration, UNLIMITED_LIFE,
};

/// The length of an end port's GUID table, and so of its GID table.
pub const GUIDS: usize = 8;
/// The largest MTU of every port.
pub const MTU_CAP: Mtu = Mtu::Bytes4096;

/// Bits of PortInfo's CapabilityMask.
mod capability {
    const TRAPS: u32 = 1 << 3;
    const SL_MAPPING: u32 = 1 << 6;
    const SYSTEM_IMAGE_GUID: u32 = 1 << 11;
    const EXTENDED_SPEEDS: u32 = 1 << 14;
    const MASK_2: u32 = 1 << 15;
    const MASK_NOTICE: u32 = 1 << 22;
    const CLIENT_REREGISTRATION: u32 = 1 << 25;
    const LOCAL_CHANGES_NOTICE: u32 = 1 << 26;

    pub(super) const SWITCH: u32 =
        TRAPS | SL_MAPPING | SYSTEM_IMAGE_GUID | EXTENDED_SPEEDS | MASK_2;
    pub(super) const HCA: u32 = SWITCH | MASK_NOTICE | CLIENT_REREGISTRATION | LOCAL_CHANGES_NOTICE;
}

/// CapabilityMask2: the port has PortInfoExtended.
pub(crate) const CAPABILITIES_2: u16 = 1 << 1;

/// How long a link stays up after the Set that takes it down, so that the reply can cross it.
const REPLY_GRACE_NS: u64 = 10_000_000;
/// The subnet timeout until a manager sets one: about a second.
const DEFAULT_SUBNET_TIMEOUT: u8 = 18;

/// A way in which a manager takes a link down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LinkCommand {
    /// Retrain, unless the port is disabled.
    Down,
    Sleep,
    Poll,
    Disable,
}

/// The managed state of an HCA's port, of a switch's port 0 or of one of its physical ports.
///
/// Its owner calls [`Self::expire`] and [`Self::take_trap`] at [`Self::deadline`].
pub struct ManagedPort {
    pub(crate) kind: Kind,
    pub(crate) lid: Lid,
    pub(crate) lmc: u8,
    pub(crate) sm_lid: Lid,
    pub(crate) sm_sl: Sl,
    pub(crate) gid_prefix: u64,
    pub(crate) guids: [Guid; GUIDS],
    pub(crate) capabilities: u32,
    pub(crate) subnet_timeout: u8,
    pub(crate) m_key: MKey,
    pub(crate) pkey_violations: u16,
    pub(crate) qkey_violations: u16,
    pub(crate) trap: Option<Trap>,
    pub(crate) trap_transaction: u64,

    pub(crate) pkeys: PkeyTable,
    pub(crate) sl_to_vl: SlToVl,
    pub(crate) arbitration: VlArbitration,
    pub(crate) mtu: Mtu,
    pub(crate) error_thresholds: u8,
    pub(crate) baselines: Baselines,
    /// What is to happen to the link, and when.
    pub(crate) command: Option<(LinkCommand, u64)>,

    pub(crate) hoq_life: u8,
    pub(crate) vl_stall_count: u8,
    pub(crate) enforces_inbound: bool,
    pub(crate) enforces_outbound: bool,
}

impl ManagedPort {
    /// Port `number` of a node, as it is at power-on.
    pub fn new(identity: &Identity, number: u8) -> Self {
        let mut guids = [Guid(0); GUIDS];
        guids[0] = identity.port_guid(number);
        Self {
            kind: identity.kind(),
            lid: Lid::UNASSIGNED,
            lmc: 0,
            sm_lid: Lid::UNASSIGNED,
            sm_sl: Sl::default(),
            gid_prefix: Gid::DEFAULT_PREFIX,
            guids,
            capabilities: match identity.kind() {
                Kind::Hca => capability::HCA,
                Kind::Switch => capability::SWITCH,
            },
            subnet_timeout: DEFAULT_SUBNET_TIMEOUT,
            m_key: MKey::default(),
            pkey_violations: 0,
            qkey_violations: 0,
            trap: None,
            trap_transaction: 0,
            pkeys: PkeyTable::new(),
            sl_to_vl: SlToVl::default(),
            arbitration: VlArbitration::new(),
            mtu: MTU_CAP,
            error_thresholds: 0,
            baselines: Baselines::new(),
            command: None,
            hoq_life: UNLIMITED_LIFE,
            vl_stall_count: 0,
            enforces_inbound: false,
            enforces_outbound: false,
        }
    }

    /// The base LID.
    #[inline]
    pub fn lid(&self) -> Lid {
        self.lid
    }

    /// How many low bits of the LID choose a path.
    #[inline]
    pub fn lmc(&self) -> u8 {
        self.lmc
    }

    /// Whether `lid` is one of the port's.
    #[inline]
    pub fn answers_to(&self, lid: Lid) -> bool {
        self.lid.covers(lid, self.lmc)
    }

    /// The master subnet manager's LID.
    pub fn sm_lid(&self) -> Lid {
        self.sm_lid
    }

    /// The service level that reaches it.
    pub fn sm_sl(&self) -> Sl {
        self.sm_sl
    }

    /// The code of the longest time that a packet takes through the subnet.
    pub fn subnet_timeout(&self) -> u8 {
        self.subnet_timeout
    }

    /// The most payload that the link carries.
    #[inline]
    pub fn mtu(&self) -> Mtu {
        self.mtu
    }

    /// An entry of the GID table, or `None` if it is unassigned or past the end.
    #[inline]
    pub fn gid(&self, index: u8) -> Option<Gid> {
        let guid = *self.guids.get(usize::from(index))?;
        (guid != Guid(0)).then_some(Gid::new(self.gid_prefix, guid))
    }

    /// The P_Key table.
    #[inline]
    pub fn pkeys(&self) -> &PkeyTable {
        &self.pkeys
    }

    /// The lane on which an HCA sends at service level `sl`. VL15 means that it must not.
    #[inline]
    pub fn vl(&self, sl: Sl) -> Vl {
        self.sl_to_vl.vl(sl)
    }

    /// The arbiter of the port's data VLs.
    #[inline]
    pub fn arbitration(&mut self) -> &mut VlArbitration {
        &mut self.arbitration
    }

    /// PortInfo's CapabilityMask.
    pub fn capabilities(&self) -> u32 {
        self.capabilities
    }

    /// PortInfo's CapabilityMask2.
    pub fn capabilities_2(&self) -> u16 {
        CAPABILITIES_2
    }

    /// Sets and then clears bits of the capability mask. A change raises trap 144.
    pub fn modify_capabilities(&mut self, now: u64, set: u32, clear: u32) {
        let new = (self.capabilities | set) & !clear;
        if core::mem::replace(&mut self.capabilities, new) != new {
            self.raise(now, Event::LocalChange { description: false });
        }
    }

    /// Tells the subnet manager, by trap 144, to read the node's description again.
    pub fn announce_description(&mut self, now: u64) {
        self.raise(now, Event::LocalChange { description: true });
    }

    /// Tells a subnet manager that runs on this port, by trap 144, that its link has trained. With
    /// no switch at the far end, nothing else would.
    pub fn announce_link(&mut self, now: u64) {
        if self.answers_to(self.sm_lid) {
            self.raise(now, Event::LocalChange { description: false });
        }
    }

    /// How many packets were dropped for their P_Key.
    pub fn pkey_violations(&self) -> u16 {
        self.pkey_violations
    }

    /// Counts one more.
    pub fn count_pkey_violation(&mut self) {
        self.pkey_violations = self.pkey_violations.saturating_add(1);
    }

    /// How many datagrams were dropped for their Q_Key.
    pub fn qkey_violations(&self) -> u16 {
        self.qkey_violations
    }

    /// Counts one more.
    pub fn count_qkey_violation(&mut self) {
        self.qkey_violations = self.qkey_violations.saturating_add(1);
    }

    /// Whether a switch lets a data packet with `pkey` in through this port.
    #[inline]
    pub fn lets_in(&self, pkey: Pkey) -> bool {
        !self.enforces_inbound || self.pkeys.grants(pkey)
    }

    /// Whether it lets one out.
    #[inline]
    pub fn lets_out(&self, pkey: Pkey) -> bool {
        !self.enforces_outbound || self.pkeys.matching(pkey).is_some()
    }

    /// How long a packet may wait at the head of one of a switch port's queues.
    #[inline]
    pub fn head_of_queue_ns(&self) -> Option<u64> {
        lifetime_ns(self.hoq_life)
    }

    /// How many such timeouts in a row stall a lane. With 0, it never stalls.
    pub fn vl_stall_count(&self) -> u8 {
        self.vl_stall_count
    }

    /// When the port has a trap to send or a link to take down. An idle port has no deadline.
    #[inline]
    pub fn deadline(&self) -> Option<u64> {
        let command = self.command.map(|(_, at)| at);
        command.into_iter().chain(self.trap.map(|it| it.due)).min()
    }

    /// Takes `link` down, if a Set asked for that and its reply has had time to leave. Call this
    /// after transmitting, so that an owner that runs late still sends the reply first.
    #[inline]
    pub fn expire(&mut self, now: u64, link: &mut Link) {
        match self.command.take_if(|(_, at)| *at <= now) {
            None => {}
            // Every state can go to Down.
            Some((LinkCommand::Down, _)) => _ = link.set_state(now, PortState::Down),
            Some((LinkCommand::Sleep, _)) => link.sleep(),
            Some((LinkCommand::Poll, _)) => link.reset(now),
            Some((LinkCommand::Disable, _)) => link.disable(),
        }
    }

    /// Carries out `command`: at once if the link is down, since then no reply needs it.
    pub(crate) fn command_link(&mut self, now: u64, link: &mut Link, command: LinkCommand) {
        let grace = match link.state() {
            PortState::Down => 0,
            _ => REPLY_GRACE_NS,
        };
        // Down does not enable a port, so it must not cancel a pending Disable either.
        if command != LinkCommand::Down || self.command.is_none() {
            self.command = Some((command, now.saturating_add(grace)));
        }
        self.expire(now, link);
    }
}
