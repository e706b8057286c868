// SPDX-License-Identifier: GPL-2.0

//! The whole fabric as text, in debugfs.

use crate::fabric::{Fabric, Member};
use core::fmt;
use kernel::{prelude::*, sync::Arc};
use softib_mgmt::{Guids, Identity};
use softib_os::report::File;

pub(crate) struct Status(Arc<Fabric>);

pub(crate) fn register(fabric: Arc<Fabric>) -> Result<File<Status>> {
    File::new::<crate::Softib>(c"softib", c"status", Status(fabric))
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
            write_port(out, member, &identity, number)?;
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

fn write_port(
    out: &mut fmt::Formatter<'_>,
    member: &Member,
    identity: &Identity,
    number: u8,
) -> fmt::Result {
    let snapshot = member.node.with_port(number, |port| {
        let cable = port.transceiver.settings().copied();
        (
            port.lid.0,
            port.link.status(),
            cable,
            port.link.faults().clone(),
        )
    });
    let (lid, status, cable, faults) = snapshot.map_err(|_| fmt::Error)?;
    let (name, guid) = (member.name(), identity.port_guid(number));
    writeln!(out, "port {name}:{number} lid={lid} guid={guid} {status}")?;
    if let Some((far_end, settings)) = member.far_end(number).zip(cable) {
        writeln!(out, "cable {name}:{number} {far_end} {settings}")?;
    }
    let mut rules = faults.rules();
    rules.try_for_each(|rule| writeln!(out, "fault {name}:{number} {rule}"))
}
