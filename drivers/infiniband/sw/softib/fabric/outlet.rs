// SPDX-License-Identifier: GPL-2.0

//! The PCI devices through which cables leave this machine.
//!
//! Outlet N goes by the port name `pciN:1`. It gets an HCA of its own, unless it is connected to a
//! port. It keeps its number and that connection while its device is away.

use super::{Blueprint, Topology};
use crate::{
    ivshmem::Device,
    refusal::{invalid, refuse},
    socket::{Plug, Remote},
};
use kernel::{prelude::*, str::CString, sync::Arc};
use softib_link::{PortName, Settings};

pub(super) struct Outlet {
    address: CString,
    is_bound: bool,
    /// Present while it is bound, if its memory is of use.
    device: Option<Arc<Device>>,
    user: Option<User>,
}

#[derive(Clone, Copy)]
enum User {
    OwnHca(PortName),
    Connected(PortName),
}

impl Topology {
    /// Takes in the device at a PCI address, and returns its outlet's number.
    pub(crate) fn add_outlet(
        &mut self,
        address: &CStr,
        device: Option<Arc<Device>>,
    ) -> Result<usize> {
        let known = self.outlets.iter().position(|it| *it.address == *address);
        let number = known.unwrap_or(self.outlets.len());
        if known.is_none() {
            let outlet = Outlet {
                address: address.try_into()?,
                is_bound: false,
                device: None,
                user: None,
            };
            self.outlets.push(outlet, GFP_KERNEL)?;
        }
        let outlet = &mut self.outlets[number];
        (outlet.is_bound, outlet.device) = (true, device);
        match outlet.user {
            Some(User::Connected(port)) => self.plug_outlet(number, &port, None),
            _ => self.add_own_hca(number),
        }
        .inspect_err(|_| self.remove_outlet(number))?;
        Ok(number)
    }

    /// Stops using an outlet's device.
    pub(crate) fn remove_outlet(&mut self, number: usize) {
        self.remove_own_hca(number);
        let outlet = &mut self.outlets[number];
        (outlet.is_bound, outlet.device) = (false, None);
        if let Some(User::Connected(port)) = outlet.user {
            if let Ok(node) = self.find(&port) {
                super::cable::pull(node, port.port());
            }
        }
    }

    /// Joins `port` to the outlet that `far` names, in place of the outlet's own HCA.
    pub(super) fn connect_outlet(
        &mut self,
        port: &PortName,
        far: &PortName,
        settings: &Settings,
    ) -> Result {
        let usable = |&it: &usize| self.outlets.get(it).is_some_and(|it| it.device.is_some());
        let Some(number) =
            PortName::pci_device(far.node()).filter(|it| usable(it) && far.port() == 1)
        else {
            return Err(refuse(
                ENODEV,
                format_args!("{far}: there is no such PCI cable"),
            ));
        };
        if let Some(User::Connected(other)) = self.outlets[number].user {
            return Err(refuse(
                EBUSY,
                format_args!("{far} is connected to {other} already"),
            ));
        }
        self.check_free(port)?;
        if matches!(self.outlets[number].user, Some(User::OwnHca(own)) if own == *port) {
            return self.plug_outlet(number, port, Some(settings));
        }
        self.remove_own_hca(number);
        self.plug_outlet(number, port, Some(settings))?;
        self.outlets[number].user = Some(User::Connected(*port));
        Ok(())
    }

    /// Whether an outlet is connected to `port`, even one whose device is away.
    pub(super) fn has_outlet(&self, port: &PortName) -> bool {
        let mut users = self.outlets.iter().map(|outlet| outlet.user);
        users.any(|user| matches!(user, Some(User::Connected(it)) if it == *port))
    }

    /// Forgets the connections of outlets to the ports that are `gone`.
    pub(super) fn release_outlets(&mut self, gone: impl Fn(&PortName) -> bool) {
        for outlet in self.outlets.iter_mut() {
            (outlet.user).take_if(|user| matches!(user, User::Connected(port) if gone(port)));
        }
    }

    pub(super) fn has_bound_outlets(&self) -> bool {
        self.outlets.iter().any(|outlet| outlet.is_bound)
    }

    pub(super) fn has_own_hcas(&self) -> bool {
        let mut users = self.outlets.iter().map(|outlet| outlet.user);
        users.any(|user| matches!(user, Some(User::OwnHca(_))))
    }

    /// Gives each unused outlet an HCA of its own, or takes those away.
    pub(super) fn set_own_hcas(&mut self, wanted: bool) -> Result {
        for number in 0..self.outlets.len() {
            let outlet = &self.outlets[number];
            if !wanted {
                self.remove_own_hca(number);
            } else if outlet.is_bound && outlet.user.is_none() {
                self.add_own_hca(number)?;
            }
        }
        Ok(())
    }

    /// A number that differs between the machines of a fabric: 0 if this one has no such cable.
    pub(super) fn machine_id(&self) -> u64 {
        let device = self.outlets.iter().find_map(|it| it.device.as_ref());
        device.map_or(0, |it| (it.header.cable << 1) | it.side as u64)
    }

    fn add_own_hca(&mut self, number: usize) -> Result {
        let mut names = (0..).map(|index: usize| CString::try_from_fmt(fmt!("softib{index}")));
        let is_taken = |name: &CString| self.members.iter().any(|it| *it.name == **name);
        let name = names.find(|name| !name.as_ref().is_ok_and(is_taken));
        let name = name.ok_or(ENOSPC)??;
        let port = PortName::new(name.to_str()?, 1).map_err(invalid)?;
        self.add(&Blueprint::plain_hca(port.node()))?;
        self.outlets[number].user = Some(User::OwnHca(port));
        self.plug_outlet(number, &port, None)
    }

    fn remove_own_hca(&mut self, number: usize) {
        if let Some(User::OwnHca(port)) = self.outlets[number].user {
            self.outlets[number].user = None;
            self.remove(port.node());
        }
    }

    /// Without `settings`, the cable keeps those that the other machine has for it.
    fn plug_outlet(&self, number: usize, port: &PortName, settings: Option<&Settings>) -> Result {
        let Some(device) = &self.outlets[number].device else {
            return Ok(());
        };
        let node = self.find(port)?;
        let remote = Remote::new(device, number, node, self.unit)?;
        node.with_port(port.port(), |port| {
            port.socket.plug = Some(Plug::Remote(remote));
            if let Some(settings) = settings {
                port.socket.set_cable(port.link, settings, self.unit);
            }
        })?;
        node.schedule();
        Ok(())
    }
}
