// SPDX-License-Identifier: GPL-2.0

//! Laying, changing and removing cables, and the faults of a port.

use super::Topology;
use crate::{
    node::{NodeRef, Port},
    refusal::{invalid, refuse},
    socket::Plug,
};
use kernel::prelude::*;
use softib_link::{PortName, Rule, Settings};
use softib_os::vector::Unit;

impl Topology {
    /// Joins two ports that have no cable.
    pub(crate) fn connect(&mut self, a: &PortName, b: &PortName, settings: &Settings) -> Result {
        if a == b {
            return Err(invalid(format_args!(
                "{a}: a cable needs two different ports"
            )));
        }
        let ends = [(self.find(a)?, a), (self.find(b)?, b)];
        for (node, name) in ends {
            if node.with_port(name.port(), |port| port.socket.plug.is_some())? {
                return Err(refuse(EBUSY, format_args!("{name} has a cable already")));
            }
        }
        let [end_a, end_b] = ends.map(|(node, name)| (node.clone(), name.port()));
        for ((node, name), plug) in ends.into_iter().zip(Plug::pair(end_a, end_b)?) {
            node.with_port(name.port(), |port| {
                port.socket.plug = Some(plug);
                apply(port, settings, self.unit);
            })?;
        }
        ends.iter().for_each(|(node, _)| node.schedule());
        Ok(())
    }

    /// Removes the cable of a port.
    pub(crate) fn disconnect(&mut self, name: &PortName) -> Result {
        pull(self.find(name)?, name.port()).ok_or_else(|| no_cable(name))
    }

    /// Changes the settings of a port's cable by `words`, wholly or not at all.
    pub(crate) fn change_cable(&mut self, name: &PortName, words: &str) -> Result {
        let node = self.find(name)?;
        let cable = node.with_port(name.port(), |port| {
            let plug = port.socket.plug.as_ref()?;
            Some((*port.link.cable()?, plug.peer.clone(), plug.peer_port))
        })?;
        let (settings, peer, peer_port) = cable.ok_or_else(|| no_cable(name))?;
        let settings = settings.updated(words).map_err(invalid)?;
        let ends = [(node, name.port()), (&peer, peer_port)];
        for (node, port) in ends {
            node.with_port(port, |port| apply(port, &settings, self.unit))?;
        }
        ends.iter().for_each(|(node, _)| node.schedule());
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

fn apply(port: Port<'_>, settings: &Settings, unit: Unit) {
    if let Some(plug) = &port.socket.plug {
        port.link.plug(softib_os::now(), settings, plug.end);
        // Saving the vector registers would cost an ideal cable more than all its other work.
        port.socket.unit = if settings.coding() {
            unit
        } else {
            Unit::SCALAR
        };
    }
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
    let plug = unplug(node, port)?;
    unplug(&plug.peer, plug.peer_port).map(drop)
}
