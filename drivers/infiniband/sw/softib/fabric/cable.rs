// SPDX-License-Identifier: GPL-2.0

//! Laying, changing and removing cables, and the faults of a port.

use super::Topology;
use crate::{
    node::NodeRef,
    refusal::{invalid, refuse},
    socket::{Local, Plug},
};
use kernel::prelude::*;
use softib_link::{PortName, Rule, Settings};

impl Topology {
    /// Joins two ports that have no cable. One may stand for a PCI device.
    pub(crate) fn connect(&mut self, a: &PortName, b: &PortName, settings: &Settings) -> Result {
        if a == b {
            return Err(invalid(format_args!(
                "{a}: a cable needs two different ports"
            )));
        }
        for (port, far) in [(a, b), (b, a)] {
            if PortName::pci_device(far.node()).is_some() {
                return self.connect_outlet(port, far, settings);
            }
        }
        let ends = [(self.check_free(a)?, a), (self.check_free(b)?, b)];
        let [end_a, end_b] = ends.map(|(node, name)| (node.clone(), name.port()));
        for ((node, name), plug) in ends.into_iter().zip(Local::pair(end_a, end_b)?) {
            node.with_port(name.port(), |port| {
                port.socket.plug = Some(Plug::Local(plug));
                port.socket.set_cable(port.link, settings, self.unit);
            })?;
        }
        ends.iter().for_each(|(node, _)| node.schedule());
        Ok(())
    }

    /// The node that has the port `name`, unless that has a cable.
    pub(super) fn check_free(&self, name: &PortName) -> Result<&NodeRef> {
        let node = self.find(name)?;
        if self.has_outlet(name)
            || node.with_port(name.port(), |port| port.socket.plug.is_some())?
        {
            return Err(refuse(EBUSY, format_args!("{name} has a cable already")));
        }
        Ok(node)
    }

    /// Removes the cable of a port.
    pub(crate) fn disconnect(&mut self, name: &PortName) -> Result {
        if pull(self.find(name)?, name.port()).is_none() && !self.has_outlet(name) {
            return Err(no_cable(name));
        }
        self.release_outlets(|port| port == name);
        Ok(())
    }

    /// Changes the settings of a port's cable by `words`, wholly or not at all.
    pub(crate) fn change_cable(&mut self, name: &PortName, words: &str) -> Result {
        let node = self.find(name)?;
        let cable = node.with_port(name.port(), |port| {
            let peer = match port.socket.plug.as_ref()? {
                Plug::Local(plug) => Some((plug.peer.clone(), plug.peer_port)),
                Plug::Remote(_) => None,
            };
            Some((*port.socket.cable(port.link)?, peer))
        })?;
        let (settings, peer) = cable.ok_or_else(|| no_cable(name))?;
        let settings = settings.updated(words).map_err(invalid)?;
        let ends = [Some((node.clone(), name.port())), peer];
        for (node, port) in ends.iter().flatten() {
            node.with_port(*port, |port| {
                port.socket.set_cable(port.link, &settings, self.unit)
            })?;
        }
        ends.iter().flatten().for_each(|(node, _)| node.schedule());
        Ok(())
    }

    /// Takes a port to Polling from any state. No management packet can reach a disabled HCA port
    /// from outside, and the stock tools refuse to send from a port that is down.
    pub(crate) fn reset(&mut self, name: &PortName) -> Result {
        let node = self.find(name)?;
        node.with_port(name.port(), |port| port.link.reset(softib_os::now()))?;
        node.schedule();
        Ok(())
    }

    /// Adds a rule for the packets that a port sends, or with `None` clears its rules.
    pub(crate) fn set_fault(&mut self, name: &PortName, rule: Option<Rule>) -> Result {
        self.find(name)?.with_port(name.port(), |port| {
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

/// Removes a port's cable from both its ends, if it has one.
pub(super) fn pull(node: &NodeRef, port: u8) -> Option<()> {
    let unplug = |node: &NodeRef, port| {
        let plug = node.with_port(port, |port| {
            port.link.unplug();
            port.socket.plug.take()
        });
        node.schedule();
        plug.ok()?
    };
    match unplug(node, port)? {
        Plug::Local(plug) => unplug(&plug.peer, plug.peer_port).map(drop),
        Plug::Remote(_) => Some(()),
    }
}
