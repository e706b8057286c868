// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib doctor`: the usual failures, each with its fix.

use std::path::Path;

use anyhow::{bail, ensure, Context, Result};
use nix::{
    sys::resource::{getrlimit, Resource},
    unistd::Uid,
};
use softib_link::Settings;
use softib_phy::{Ber, Lanes, PhysicalState};
use softib_wire::PortState;

use crate::{
    fabric::{Fabric, Kind, Port},
    kernel, manager, process, up,
};

const ENOUGH_LOCKED_MEMORY: u64 = 64 << 20;

type Check = fn() -> Result<()>;

pub(crate) fn run() -> Result<()> {
    let checks: [(&str, Check); 5] = [
        ("modules", modules),
        ("provider", provider),
        ("cables", cables),
        ("subnet manager", subnet_manager),
        ("locked memory", locked_memory),
    ];
    let mut failures = 0;
    for (name, check) in checks {
        let result = check();
        failures += usize::from(result.is_err());
        match result {
            Ok(()) => crate::print(format!("ok    {name}"))?,
            Err(error) => crate::print(format!("FAIL  {name}: {error:#}"))?,
        }
    }
    ensure!(
        failures == 0,
        "{failures} of {} checks failed",
        checks.len()
    );
    Ok(())
}

fn modules() -> Result<()> {
    if !kernel::is_loaded("softib") {
        process::run("modinfo", &["softib"])
            .context("softib is not installed for this kernel: run `make install`")?;
        bail!("softib is not loaded: run `softib up`");
    }
    match kernel::CLIENT_MODULES
        .iter()
        .find(|it| !kernel::is_loaded(it))
    {
        Some(module) => bail!("{module} is not loaded: run `softib up`"),
        None => Ok(()),
    }
}

/// Asks libibverbs itself, which knows where it looks and which ABI it has.
fn provider() -> Result<()> {
    ensure!(
        Path::new("/etc/libibverbs.d/softib.driver").exists()
            || std::env::var_os("RDMAV_DRIVERS").is_some(),
        "/etc/libibverbs.d/softib.driver is missing: run `make install`"
    );
    let fabric = Fabric::read()?;
    let listed = process::run("ibv_devices", &[]).context("this check needs ibverbs-utils")?;
    let mut hcas = fabric.nodes.iter().filter(|node| node.kind == Kind::Hca);
    let is_listed = |guid: u64| listed.contains(&format!("{guid:016x}"));
    let Some(missing) = hcas.find(|node| !is_listed(node.guids.node.0)) else {
        return Ok(());
    };
    let warning = listed.lines().find(|line| line.contains("softib-rdmav"));
    bail!(
        "libibverbs does not see {}. The provider is missing, or was built for another ABI of \
         rdma-core: run `make install` again. {}",
        missing.name,
        warning.unwrap_or_default()
    )
}

fn cables() -> Result<()> {
    let fabric = Fabric::read()?;
    ensure!(
        fabric.cables().next().is_some(),
        "there is no cable: run `softib up`"
    );
    let down = fabric.cables().filter(|(port, _)| !is_trained(port));
    let reasons: Vec<_> = down.map(|(port, _)| explain(&fabric, port)).collect();
    ensure!(reasons.is_empty(), reasons.join("\n      "));
    Ok(())
}

fn subnet_manager() -> Result<()> {
    let fabric = Fabric::read()?;
    for subnet in fabric.subnets(Settings::plugged) {
        let waiting = |port: &&&Port| is_trained(port) && port.status.state != PortState::Active;
        if let Some(port) = subnet.iter().find(waiting) {
            bail!(explain(&fabric, port));
        }
        let is_local = subnet.iter().all(|port| fabric.peer(port).is_some());
        let name = subnet[0].name;
        ensure!(
            !is_local || up::is_managed(&subnet),
            "none runs for {name}: run `softib up`"
        );
    }
    Ok(())
}

fn locked_memory() -> Result<()> {
    let (limit, _) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
    ensure!(
        Uid::effective().is_root() || limit >= ENOUGH_LOCKED_MEMORY,
        "only {} KiB can be registered: raise memlock in /etc/security/limits.conf, and log in again",
        limit >> 10
    );
    Ok(())
}

pub(crate) fn is_trained(port: &Port) -> bool {
    port.status.physical == PhysicalState::LinkUp
}

pub(crate) fn is_disabled(port: &Port) -> bool {
    port.status.physical == PhysicalState::Disabled
}

/// Says why a port is not Active.
pub(crate) fn explain(fabric: &Fabric, port: &Port) -> String {
    let (name, state) = (port.name, port.status.state_name());
    format!(
        "{name} is {state} ({}): {}",
        port.status.physical,
        cause(fabric, port)
    )
}

fn cause(fabric: &Fabric, port: &Port) -> String {
    let name = port.name;
    let Some(cable) = port.cable else {
        return "it has no cable".to_owned();
    };
    let noise = cable.settings.impairments();
    let ends = [Some(port), fabric.peer(port)].into_iter().flatten();
    if !cable.settings.plugged() {
        format!("its cable is pulled; run `softib link up {name}`")
    } else if let Some(end) = ends.clone().find(|end| is_disabled(end)) {
        format!("{} is disabled; run `softib link up {name}`", end.name)
    } else if is_trained(port) && ends.clone().all(is_trained) {
        let logs = manager::RUN_DIR;
        format!(
            "no subnet manager has configured it; run `softib up`, or see opensm's log in {logs}"
        )
    } else if noise.dead != Lanes::NONE {
        format!("its cable has dead lanes; run `softib link set {name} --dead none`")
    } else if cable.settings.coding() && noise.ber != Ber::ZERO {
        let ber = noise.ber;
        format!("a bit-error rate of {ber} may be too high to train; run `softib link set {name} --ber 0`")
    } else if fabric.peer(port).is_none() {
        "the machine at the far end does not answer, or has another FEC".to_owned()
    } else {
        "the two ends may enable no common speed or width; compare them with ibportstate".to_owned()
    }
}

#[test]
fn explains_why_a_port_is_down() {
    let fabric = crate::fabric::tests::sample();
    let why = |name: &str| explain(&fabric, fabric.port(name.parse().unwrap()).unwrap());
    assert_eq!(
        why("switch0:3"),
        "switch0:3 is Down (Polling): it has no cable"
    );
    assert!(why("softib10:1").ends_with("`softib link up softib10:1`"));
    assert!(why("softib2:2").contains("dead lanes"));
}
