// SPDX-License-Identifier: GPL-2.0

//! Uplinks: the devices through which cables leave this machine.
//!
//! Uplink N goes by the port name `pciN:1`. It gets an HCA of its own, unless it is connected to a
//! port. It keeps its number and that connection while its device is away.

use super::{invalid, refuse, Blueprint, FarEnd, Topology};
use crate::{
    cable::Cable,
    node::{NodeRef, Plug},
};
use kernel::{prelude::*, str::CString};
use softib_link::{PortName, Settings};

/// A device that has one end of a cable to another machine.
pub(crate) trait UplinkDevice: Send {
    /// A number that differs between the machines of a fabric.
    fn machine_id(&self) -> u64;

    /// Takes up the cable for a port of `node`, which it wakes whenever the far end gives it work.
    fn attach(&self, node: &NodeRef) -> Result<KBox<dyn Cable>>;
}

pub(super) struct Uplink {
    address: CString,
    is_bound: bool,
    /// Present while it is bound, if its memory is of use.
    device: Option<KBox<dyn UplinkDevice>>,
    user: Option<User>,
}

#[derive(Clone, Copy)]
enum User {
    OwnHca(PortName),
    Connected(PortName),
}

impl Topology {
    /// Takes in the device at a PCI address, and returns its uplink's number.
    pub(crate) fn add_uplink(
        &mut self,
        address: &CStr,
        device: Option<KBox<dyn UplinkDevice>>,
    ) -> Result<usize> {
        let known = self.uplinks.iter().position(|it| *it.address == *address);
        let number = known.unwrap_or(self.uplinks.len());
        if known.is_none() {
            let uplink = Uplink {
                address: address.try_into()?,
                is_bound: false,
                device: None,
                user: None,
            };
            self.uplinks.push(uplink, GFP_KERNEL)?;
        }
        let uplink = &mut self.uplinks[number];
        (uplink.is_bound, uplink.device) = (true, device);
        match uplink.user {
            Some(User::Connected(port)) => self.plug_uplink(number, &port, None),
            _ => self.add_own_hca(number),
        }
        .inspect_err(|_| self.remove_uplink(number))?;
        Ok(number)
    }

    /// Stops using an uplink's device.
    pub(crate) fn remove_uplink(&mut self, number: usize) {
        self.remove_own_hca(number);
        let uplink = &mut self.uplinks[number];
        (uplink.is_bound, uplink.device) = (false, None);
        if let Some(User::Connected(port)) = uplink.user {
            // A connection ends with its node, so the port exists.
            let _ = self.pull(&port);
        }
    }

    /// Joins `port` to the uplink that `far` names, in place of the uplink's own HCA.
    pub(super) fn connect_uplink(
        &mut self,
        port: &PortName,
        far: &PortName,
        settings: &Settings,
    ) -> Result {
        let usable = |&it: &usize| self.uplinks.get(it).is_some_and(|it| it.device.is_some());
        let Some(number) =
            PortName::pci_device(far.node()).filter(|it| usable(it) && far.port() == 1)
        else {
            return Err(refuse(
                ENODEV,
                format_args!("{far}: there is no such PCI cable"),
            ));
        };
        if let Some(User::Connected(other)) = self.uplinks[number].user {
            return Err(refuse(
                EBUSY,
                format_args!("{far} is connected to {other} already"),
            ));
        }
        self.check_free(port)?;
        if matches!(self.uplinks[number].user, Some(User::OwnHca(own)) if own == *port) {
            return self.plug_uplink(number, port, Some(settings));
        }
        self.remove_own_hca(number);
        self.plug_uplink(number, port, Some(settings))?;
        self.uplinks[number].user = Some(User::Connected(*port));
        Ok(())
    }

    /// Whether an uplink is connected to `port`, even one whose device is away.
    pub(super) fn has_uplink(&self, port: &PortName) -> bool {
        let mut users = self.uplinks.iter().map(|uplink| uplink.user);
        users.any(|user| matches!(user, Some(User::Connected(it)) if it == *port))
    }

    /// Forgets the connections of uplinks to the ports that are `gone`.
    pub(super) fn release_uplinks(&mut self, gone: impl Fn(&PortName) -> bool) {
        for uplink in self.uplinks.iter_mut() {
            (uplink.user).take_if(|user| matches!(user, User::Connected(port) if gone(port)));
        }
    }

    pub(super) fn has_bound_uplinks(&self) -> bool {
        self.uplinks.iter().any(|uplink| uplink.is_bound)
    }

    pub(super) fn has_own_hcas(&self) -> bool {
        let mut users = self.uplinks.iter().map(|uplink| uplink.user);
        users.any(|user| matches!(user, Some(User::OwnHca(_))))
    }

    /// Gives each unused uplink an HCA of its own, or takes those away.
    pub(super) fn set_own_hcas(&mut self, wanted: bool) -> Result {
        for number in 0..self.uplinks.len() {
            let uplink = &self.uplinks[number];
            if !wanted {
                self.remove_own_hca(number);
            } else if uplink.is_bound && uplink.user.is_none() {
                self.add_own_hca(number)?;
            }
        }
        Ok(())
    }

    /// A number that differs between the machines of a fabric: 0 if this one has no such cable.
    pub(super) fn machine_id(&self) -> u64 {
        let device = self.uplinks.iter().find_map(|it| it.device.as_ref());
        device.map_or(0, |it| it.machine_id())
    }

    fn add_own_hca(&mut self, number: usize) -> Result {
        let mut names = (0..).map(|index: usize| CString::try_from_fmt(fmt!("softib{index}")));
        let is_taken = |name: &CString| self.members.iter().any(|it| *it.name == **name);
        let name = names.find(|name| !name.as_ref().is_ok_and(is_taken));
        let name = name.ok_or(ENOSPC)??;
        let port = PortName::new(name.to_str()?, 1).map_err(invalid)?;
        self.add(&Blueprint::plain_hca(port.node()))?;
        self.uplinks[number].user = Some(User::OwnHca(port));
        self.plug_uplink(number, &port, None)
    }

    fn remove_own_hca(&mut self, number: usize) {
        if let Some(User::OwnHca(port)) = self.uplinks[number].user {
            self.uplinks[number].user = None;
            self.remove(port.node());
        }
    }

    /// Without `settings`, the cable keeps those that the other machine has for it.
    fn plug_uplink(
        &mut self,
        number: usize,
        port: &PortName,
        settings: Option<&Settings>,
    ) -> Result {
        let Some(device) = &self.uplinks[number].device else {
            return Ok(());
        };
        let mut cable = device.attach(&self.find(port)?.node)?;
        if let Some(settings) = settings {
            cable.set_settings(settings);
        }
        let plug = Plug {
            cable,
            neighbour: None,
        };
        self.replace_plug(port, Some((plug, FarEnd::Uplink(number))))?;
        self.wake(port)
    }
}
