// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The parts of PortInfo that belong to the link, and PortInfoExtended.

use softib_link::{
    phy::{Choice, Enabled, Fec, Mode, PhysicalState, Set, Speed, Width},
    Link, DATA_VLS,
};
use softib_wire::{Mtu, PortState};

use super::Agent;
use crate::{
    agent,
    arbitration::ENTRIES,
    attribute::{port_info as info, port_info_extended as extended},
    mad::{require, Refusal, Request, Result},
    port::LinkCommand,
    ManagedPort, MTU_CAP,
};

/// In a Set, 0 leaves a state or a set of enabled values alone.
const NO_CHANGE: u8 = 0;
/// The values that enable all that is supported.
const ALL_WIDTHS: u8 = 0xff;
const ALL_SPEEDS: u8 = 0xf;
const ALL_EXTENDED_SPEEDS: u8 = 0x1f;
const NO_EXTENDED_SPEEDS: u8 = 0x1e;

/// PortInfo keeps SDR, DDR and QDR in one field, and the speeds above them in another.
const BASE_SPEEDS: u8 = Speed::Fdr as u8;
const BASE_SPEED_MASK: u8 = (1 << BASE_SPEEDS) - 1;

/// PortInfoExtended's capability bit for the FEC fields.
const HAS_FEC_MODE: u32 = 1;

/// The code for a `count` of data VLs that is a power of two.
const fn vl_code(count: u8) -> u8 {
    (count.trailing_zeros() as u8).saturating_add(1)
}

/// The base and the extended field for `speeds`.
fn split(speeds: Set<Speed>) -> (u8, u8) {
    (
        speeds.bits() & BASE_SPEED_MASK,
        speeds.bits() >> BASE_SPEEDS,
    )
}

/// The `requested` bits of a field of enabled values, in which `all` stands for the `supported`.
fn choose(requested: u8, all: u8, supported: u8, current: u8) -> Result<u8> {
    match requested {
        NO_CHANGE => Ok(current),
        _ if requested == all => Ok(supported),
        _ => require(requested & !supported == 0).map(|()| requested),
    }
}

/// The link's part of a Set of PortInfo, checked.
pub(super) struct LinkUpdate {
    enabled: Enabled,
    mtu: Mtu,
    operational_vls: u8,
    state: Option<PortState>,
    command: Option<LinkCommand>,
}

impl LinkUpdate {
    pub(super) fn parse(data: &[u8], port: &ManagedPort, link: &Link) -> Result<Self> {
        let state = match info::STATE.get(data) {
            NO_CHANGE => None,
            code => Some(PortState::from_code(code).ok_or(Refusal::InvalidValue)?),
        };
        let command = match info::PHYSICAL_STATE.get(data) {
            NO_CHANGE => (state == Some(PortState::Down)).then_some(LinkCommand::Down),
            1 => Some(LinkCommand::Sleep),
            2 => Some(LinkCommand::Poll),
            3 => Some(LinkCommand::Disable),
            _ => return Err(Refusal::InvalidValue),
        };
        let state = state.filter(|&state| state != PortState::Down);
        let stays_up = command.is_none() && port.command.is_none();
        require(state.is_none_or(|state| stays_up && link.can_enter(state)))?;
        // A link that goes down always polls.
        let default = info::LINK_DOWN_DEFAULT.get(data);
        require(default == NO_CHANGE || default == PhysicalState::Polling as u8)?;
        let vls = info::OPERATIONAL_VLS.get(data);
        require(vls <= vl_code(DATA_VLS as u8))?;
        Ok(Self {
            enabled: parse_enabled(data, link)?,
            mtu: Mtu::from_code(info::NEIGHBOR_MTU.get(data)).ok_or(Refusal::InvalidValue)?,
            operational_vls: match vls {
                NO_CHANGE => link.operational_vls(),
                code => (1 << code) >> 1,
            },
            state,
            command,
        })
    }

    pub(super) fn apply(self, now: u64, port: &mut ManagedPort, link: &mut Link) -> Result {
        port.mtu = self.mtu;
        link.set_enabled(self.enabled);
        link.set_operational_vls(self.operational_vls);
        if let Some(command) = self.command {
            port.command_link(now, link, command);
        }
        require(self.state.is_none_or(|it| link.set_state(now, it).is_ok()))
    }
}

fn parse_enabled(data: &[u8], link: &Link) -> Result<Enabled> {
    let (supported, current) = (link.supported(), link.enabled());
    let widths = info::WIDTH_ENABLED.get(data);
    let widths = choose(
        widths,
        ALL_WIDTHS,
        supported.widths.bits(),
        current.widths.bits(),
    )?;
    let (can, now) = (split(supported.speeds), split(current.speeds));
    let base = choose(info::SPEED_ENABLED.get(data), ALL_SPEEDS, can.0, now.0)?;
    let extended = match info::EXTENDED_SPEED_ENABLED.get(data) {
        NO_EXTENDED_SPEEDS => 0,
        requested => choose(requested, ALL_EXTENDED_SPEEDS, can.1, now.1)?,
    };
    Ok(Enabled {
        speeds: Set::from_bits(base | (extended << BASE_SPEEDS)),
        widths: Set::from_bits(widths),
        ..current
    })
}

/// Writes the link's part of PortInfo. A port 0, which has no `link`, shows a default one.
pub(super) fn write(port: &ManagedPort, link: Option<&Link>, out: &mut [u8]) {
    // The reply to a Set that takes the link down already shows it so.
    let (state, physical) = match (link, port.command) {
        (None, _) => (PortState::Active, PhysicalState::LinkUp),
        (Some(link), None) => (link.state(), link.physical_state()),
        (_, Some((LinkCommand::Sleep, _))) => (PortState::Down, PhysicalState::Sleep),
        (_, Some((LinkCommand::Disable, _))) => (PortState::Down, PhysicalState::Disabled),
        (_, Some(_)) => (PortState::Down, PhysicalState::Polling),
    };
    info::STATE.set(out, state.code());
    info::PHYSICAL_STATE.set(out, physical as u8);
    info::LINK_DOWN_DEFAULT.set(out, PhysicalState::Polling as u8);
    write_rates(link, out);
    info::NEIGHBOR_MTU.set(out, port.mtu.code());
    info::MTU_CAP.set(out, MTU_CAP.code());
    info::VL_CAP.set(out, vl_code(DATA_VLS as u8));
    let vls = link.map_or(DATA_VLS as u8, Link::operational_vls);
    info::OPERATIONAL_VLS.set(out, vl_code(vls));
    if link.is_some() {
        info::VL_HIGH_LIMIT.set(out, port.arbitration.high_limit);
        info::VL_ARBITRATION_HIGH_CAP.set(out, ENTRIES as u8);
        info::VL_ARBITRATION_LOW_CAP.set(out, ENTRIES as u8);
    }
}

fn write_rates(link: Option<&Link>, out: &mut [u8]) {
    let default = Enabled::up_to(Mode::DEFAULT);
    let supported = link.map_or(default, Link::supported);
    let enabled = link.map_or(default, Link::enabled);
    // These fields have no value for a link that is down. Hardware shows 4X SDR.
    let (width, speed) = link
        .map_or(Some(Mode::DEFAULT), Link::mode)
        .map_or((Width::X4, Speed::Sdr), |mode| (mode.width(), mode.speed()));
    info::WIDTH_SUPPORTED.set(out, supported.widths.bits());
    info::WIDTH_ENABLED.set(out, enabled.widths.bits());
    info::WIDTH_ACTIVE.set(out, Set::only(width).bits());
    info::SPEED_SUPPORTED.set(out, split(supported.speeds).0);
    info::SPEED_ENABLED.set(out, split(enabled.speeds).0);
    info::SPEED_ACTIVE.set(out, Set::only(speed.min(Speed::Qdr)).bits());
    info::EXTENDED_SPEED_SUPPORTED.set(out, split(supported.speeds).1);
    info::EXTENDED_SPEED_ENABLED.set(out, split(enabled.speeds).1);
    info::EXTENDED_SPEED_ACTIVE.set(out, split(Set::only(speed)).1);
}

impl Agent<'_> {
    /// The FEC mode. It is the cable's, so a manager cannot set it.
    pub(super) fn port_info_extended(&mut self, request: &Request<'_>, out: &mut [u8]) -> Result {
        request.read_only()?;
        let number = self.modifier_port(request);
        let (_, Some(link)) = agent::port(self.node, number)? else {
            return Ok(());
        };
        let active = link.mode().map_or(Fec::None, Mode::fec);
        let fecs = |set: Enabled, speed| match set.speeds.contains(speed) {
            true => set.fecs.bits().into(),
            false => 0,
        };
        extended::CAPABILITY_MASK.set(out, HAS_FEC_MODE);
        extended::FEC_ACTIVE.set(out, active.index().into());
        extended::FDR_FEC_SUPPORTED.set(out, fecs(link.supported(), Speed::Fdr));
        extended::FDR_FEC_ENABLED.set(out, fecs(link.enabled(), Speed::Fdr));
        extended::EDR_FEC_SUPPORTED.set(out, fecs(link.supported(), Speed::Edr));
        extended::EDR_FEC_ENABLED.set(out, fecs(link.enabled(), Speed::Edr));
        Ok(())
    }
}
