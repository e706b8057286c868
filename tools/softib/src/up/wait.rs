// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Waits for the fabric to come up.

use std::time::Duration;

use anyhow::{bail, Result};
use softib_link::Settings;
use softib_wire::PortState;

use crate::{
    fabric::{Fabric, Port},
    manager::{self, Starting},
    process,
};

/// Waits until the ports that a manager can reach are at `goal`, and other cabled ones at Init.
pub(super) fn until(
    goal: PortState,
    remote_sm: bool,
    starting: &mut [Starting],
    limit: Duration,
) -> Result<Fabric> {
    for_ports(|_| true, goal, remote_sm, starting, limit)
}

/// The same for the `chosen` ports alone. Either way, new managers must have set their routes.
pub(super) fn for_ports(
    chosen: impl Fn(&Port) -> bool,
    goal: PortState,
    remote_sm: bool,
    starting: &mut [Starting],
    limit: Duration,
) -> Result<Fabric> {
    let (mut fabric, mut late, mut routing) = (Fabric::default(), Vec::new(), None);
    process::poll(limit, || {
        process::check_interrupt()?;
        starting.iter_mut().try_for_each(Starting::check)?;
        fabric = Fabric::read()?;
        (late, routing) = (Vec::new(), None);
        for subnet in fabric.subnets(Settings::plugged) {
            // A process that has only just started shows no command line yet.
            let new = (starting.iter()).find(|it| subnet.iter().any(|port| port.name == it.port));
            let is_managed = new.is_some()
                || manager::runs_in(&fabric, &subnet)
                || remote_sm && subnet.iter().any(|port| fabric.peer(port).is_none());
            let goal = if is_managed { goal } else { PortState::Init };
            let behind = subnet
                .iter()
                .filter(|it| chosen(it) && it.status.state < goal);
            late.extend(behind.map(|it| it.name));
            routing = routing.or(new.filter(|it| it.is_taking_over()).map(|it| it.port));
        }
        Ok(late.is_empty() && routing.is_none())
    })?;
    if let Some(&first) = late.first() {
        let (count, why) = (late.len(), fabric.explain(fabric.port(first)?));
        bail!("after {limit:?}, ports not yet {goal:?}: {count}. {why}");
    }
    if let Some(manager) = starting.iter().find(|it| Some(it.port) == routing) {
        let (port, why) = (manager.port, manager.reason());
        bail!("after {limit:?}, opensm on {port} has not routed its subnet: {why}");
    }
    Ok(fabric)
}
