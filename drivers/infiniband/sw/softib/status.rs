// SPDX-License-Identifier: GPL-2.0

//! The whole fabric as text, in debugfs.

use crate::{
    fabric::{Fabric, Member, Topology},
    node::Port,
    socket::Plug,
};
use core::fmt;
use kernel::{prelude::*, sync::Arc};
use softib_mgmt::{Guids, Identity};
use softib_os::report::{File, Report};

pub(crate) struct Status(Arc<Fabric>);

pub(crate) fn register(fabric: Arc<Fabric>) -> Result<File<Status>> {
    File::new(c"softib", c"status", Status(fabric))
}

impl Report for Status {
    type Module = crate::Softib;
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write(&self.0, out)
    }
}

fn write(fabric: &Fabric, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    let topology = fabric.lock();
    for member in topology.members() {
        let identity = member.node.identity();
        write_node(out, member.name(), &identity)?;
        for number in 1..=identity.ports() {
            let line = Line {
                topology: &topology,
                member,
                identity: &identity,
                number,
            };
            member
                .node
                .with_port(number, |port| line.write(out, &port))
                .map_err(|_| fmt::Error)??;
        }
    }
    Ok(())
}

fn write_node(out: &mut fmt::Formatter<'_>, name: &str, identity: &Identity) -> fmt::Result {
    let (kind, ports) = (identity.kind(), identity.ports());
    let Guids { node, system, .. } = identity.guids();
    write!(
        out,
        "node {name} kind={kind} ports={ports} guid={node} system_guid={system} description="
    )?;
    // Anything can be written to a description through sysfs, and it must stay on its line.
    let description = identity
        .description
        .split(|byte| byte.is_ascii_control())
        .next();
    for chunk in description.unwrap_or_default().utf8_chunks() {
        out.write_str(chunk.valid())?;
    }
    writeln!(out)
}

/// The lines of one port.
struct Line<'a> {
    topology: &'a Topology,
    member: &'a Member,
    identity: &'a Identity,
    number: u8,
}

impl Line<'_> {
    fn write_peer(&self, out: &mut fmt::Formatter<'_>, plug: &Plug) -> fmt::Result {
        match plug {
            Plug::Local(plug) => {
                let mut members = self.topology.members().iter();
                let peer = members.find(|other| Arc::ptr_eq(&other.node, &plug.peer));
                write!(out, "{}:{}", peer.ok_or(fmt::Error)?.name(), plug.peer_port)
            }
            Plug::Remote(plug) => write!(out, "pci{}:1", plug.outlet),
        }
    }

    fn write(&self, out: &mut fmt::Formatter<'_>, port: &Port<'_>) -> fmt::Result {
        let (name, number) = (self.member.name(), self.number);
        let (lid, guid) = (port.lid.0, self.identity.port_guid(number));
        writeln!(
            out,
            "port {name}:{number} lid={lid} guid={guid} {}",
            port.link.status()
        )?;
        if let Some((plug, settings)) = port.socket.plug.as_ref().zip(port.socket.cable(port.link))
        {
            write!(out, "cable {name}:{number} ")?;
            self.write_peer(out, plug)?;
            writeln!(out, " {settings}")?;
        }
        port.link
            .faults()
            .rules()
            .try_for_each(|rule| writeln!(out, "fault {name}:{number} {rule}"))
    }
}
