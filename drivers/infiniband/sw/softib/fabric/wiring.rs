// SPDX-License-Identifier: GPL-2.0

//! Laying, changing and removing cables, and the faults of a port.

use super::{invalid, refuse, Topology};
use crate::{
    cable::LocalCable,
    node::{Neighbour, Plug},
};
use core::fmt;
use kernel::prelude::*;
use softib_link::{PortName, Rule, Settings};

/// Where a port's cable leads.
#[derive(Clone, Copy)]
pub(crate) enum FarEnd {
    Port(PortName),
    /// The uplink with this number.
    Uplink(usize),
}

impl fmt::Display for FarEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(name) => write!(f, "{name}"),
            Self::Uplink(number) => write!(f, "pci{number}:1"),
        }
    }
}

impl Topology {
    /// Joins two ports that have no cable, by one with the settings in `words`. One port may stand for
    /// an uplink.
    pub(crate) fn connect(&mut self, a: &PortName, b: &PortName, words: &str) -> Result {
        if a == b {
            return Err(invalid(format_args!(
                "{a}: a cable needs two different ports"
            )));
        }
        for (port, far) in [(a, b), (b, a)] {
            if PortName::pci_device(far.node()).is_some() {
                return self.connect_uplink(port, far, &words.parse().map_err(invalid)?);
            }
        }
        let meets_switch = self.find(a)?.is_switch() || self.find(b)?.is_switch();
        let settings = Settings::usual(meets_switch)
            .updated(words)
            .map_err(invalid)?;
        self.check_free(a)?;
        self.check_free(b)?;
        for ((port, far), cable) in [(a, b), (b, a)]
            .into_iter()
            .zip(LocalCable::ends(&settings)?)
        {
            let neighbour = Some(Neighbour {
                node: self.find(far)?.node.clone(),
                port: far.port(),
            });
            self.replace_plug(port, Some((Plug { cable, neighbour }, FarEnd::Port(*far))))?;
        }
        [a, b].into_iter().try_for_each(|port| self.wake(port))
    }

    /// Refuses a port that does not exist, or has a cable.
    pub(super) fn check_free(&self, name: &PortName) -> Result {
        if self.find(name)?.far_end(name.port()).is_some() || self.has_uplink(name) {
            return Err(refuse(EBUSY, format_args!("{name} has a cable already")));
        }
        Ok(())
    }

    /// Changes one end of a cable, and returns where the old one led. The port then needs a
    /// [wake](Self::wake).
    pub(super) fn replace_plug(
        &mut self,
        name: &PortName,
        new: Option<(Plug, FarEnd)>,
    ) -> Result<Option<FarEnd>> {
        let (plug, far_end) = new.unzip();
        let index = self.index_of(name)?;
        let member = &mut self.members[index];
        (member.node).with_port(name.port(), |port| {
            port.transceiver.replace_plug(port.link, plug)
        })?;
        let place = &mut member.far_ends[usize::from(name.port()) - 1];
        Ok(core::mem::replace(place, far_end))
    }

    pub(super) fn wake(&self, name: &PortName) -> Result {
        self.find(name).map(|member| member.node.wake())
    }

    /// Removes a port's cable from both its ends, and returns whether it had one.
    pub(super) fn pull(&mut self, name: &PortName) -> Result<bool> {
        let far_end = self.replace_plug(name, None)?;
        self.wake(name)?;
        if let Some(FarEnd::Port(far)) = &far_end {
            self.replace_plug(far, None)?;
            self.wake(far)?;
        }
        Ok(far_end.is_some())
    }

    /// Removes the cable of a port.
    pub(crate) fn disconnect(&mut self, name: &PortName) -> Result {
        if !self.pull(name)? && !self.has_uplink(name) {
            return Err(no_cable(name));
        }
        self.release_uplinks(|port| port == name);
        Ok(())
    }

    /// Changes the settings of a port's cable by `words`, wholly or not at all.
    pub(crate) fn change_cable(&mut self, name: &PortName, words: &str) -> Result {
        let member = self.find(name)?;
        let settings =
            (member.node).with_port(name.port(), |port| port.transceiver.settings().copied())?;
        let settings = settings.ok_or_else(|| no_cable(name))?;
        let settings = settings.updated(words).map_err(invalid)?;
        let far = match member.far_end(name.port()) {
            Some(FarEnd::Port(far)) => Some(far),
            _ => None,
        };
        let ends = [Some(name), far].into_iter().flatten();
        for end in ends.clone() {
            (self.find(end)?.node).with_port(end.port(), |port| {
                port.transceiver.set_settings(port.link, &settings)
            })?;
        }
        ends.into_iter().try_for_each(|end| self.wake(end))
    }

    /// Takes a port to Polling from any state. No management packet can reach a disabled HCA port
    /// from outside, and the stock tools refuse to send from a port that is down.
    pub(crate) fn reset(&mut self, name: &PortName) -> Result {
        let node = &self.find(name)?.node;
        node.with_port(name.port(), |port| {
            port.link.reset(softib_os::now().as_nanos())
        })?;
        node.wake();
        Ok(())
    }

    /// Adds a rule for the packets that a port sends, or with `None` clears its rules.
    pub(crate) fn set_fault(&mut self, name: &PortName, rule: Option<Rule>) -> Result {
        self.find(name)?.node.with_port(name.port(), |port| {
            let faults = port.link.faults_mut();
            match rule {
                Some(rule) => faults
                    .add(rule)
                    .map_err(|full| refuse(ENOSPC, format_args!("{name}: {full}"))),
                None => {
                    faults.clear();
                    Ok(())
                }
            }
        })?
    }
}

fn no_cable(name: &PortName) -> Error {
    refuse(ENOLINK, format_args!("{name} has no cable"))
}
