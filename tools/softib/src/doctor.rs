// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib doctor`: the usual failures, each with its fix.

mod provider;

use anyhow::{bail, ensure, Context, Result};
use nix::{
    sys::resource::{getrlimit, Resource},
    unistd::Uid,
};
use softib_link::Settings;

use crate::{
    devices,
    fabric::{Fabric, Port},
    kernel, manager, output, process,
};

const ENOUGH_LOCKED_MEMORY: u64 = 64 << 20;

type Check = fn() -> Result<()>;

pub(crate) fn run() -> Result<()> {
    let root = Uid::effective().is_root();
    let no_modules = (kernel::MODULES.iter().any(|it| !kernel::is_loaded(it)))
        .then_some("this needs the modules");
    let no_hca = (devices::ours().is_empty()).then_some("this needs an HCA");
    let no_status = no_modules.or((!root).then_some("only root can check this"));
    let no_limit = root.then_some("root has no limit, so check this as the user");
    // Each with what keeps it from running.
    let checks: [(&str, Check, Option<&str>); 5] = [
        ("modules", modules, None),
        ("provider", provider::check, no_modules.or(no_hca)),
        ("cables", cables, no_status),
        ("subnet manager", subnet_manager, no_status),
        ("locked memory", locked_memory, no_limit),
    ];
    let mut failures = 0;
    for (name, check, obstacle) in checks {
        output::line(match obstacle.map_or_else(|| Ok(check()), Err) {
            Err(obstacle) => format!("skip  {name}: {obstacle}"),
            Ok(Ok(())) => format!("ok    {name}"),
            Ok(Err(error)) => {
                failures += 1;
                format!("FAIL  {name}: {error:#}")
            }
        })?;
    }
    let all = checks.len();
    ensure!(failures == 0, "{failures} of {all} checks failed");
    Ok(())
}

fn modules() -> Result<()> {
    let Some(module) = kernel::MODULES.iter().find(|it| !kernel::is_loaded(it)) else {
        return Ok(());
    };
    // A user's PATH may well lack modinfo's folder.
    process::run("/sbin/modinfo", &[module]).with_context(|| {
        format!("{module} is not installed for the running kernel; build and install it for that")
    })?;
    bail!("{module} is not loaded; run `softib up`")
}

fn cables() -> Result<()> {
    let fabric = Fabric::read()?;
    ensure!(
        fabric.cables().next().is_some(),
        "there is no cable; run `softib down && softib up` to start again from the built-in pair"
    );
    let down = fabric.cables().filter(|(port, _)| !port.is_trained());
    let reasons: Vec<_> = down.map(|(port, _)| fabric.explain(port)).collect();
    ensure!(reasons.is_empty(), reasons.join("\n      "));
    Ok(())
}

fn subnet_manager() -> Result<()> {
    let fabric = Fabric::read()?;
    for subnet in fabric.subnets(Settings::plugged) {
        let waiting = |port: &&&Port| port.is_trained() && !port.is_active();
        if let Some(port) = subnet.iter().find(waiting) {
            bail!(fabric.explain(port));
        }
        let is_local = subnet.iter().all(|port| fabric.peer(port).is_some());
        let name = subnet[0].name;
        ensure!(
            !is_local || manager::runs_in(&fabric, &subnet),
            "none runs for {name}; run `softib up`"
        );
    }
    Ok(())
}

fn locked_memory() -> Result<()> {
    let (limit, _) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
    ensure!(
        limit >= ENOUGH_LOCKED_MEMORY,
        "only {} KiB can be registered; add the line `* - memlock unlimited` to \
         /etc/security/limits.conf, and log in again",
        limit >> 10
    );
    Ok(())
}
