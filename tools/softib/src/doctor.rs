// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib doctor`: the usual failures, each with its fix.

use std::{fs, path::Path};

use anyhow::{bail, ensure, Context, Result};
use nix::{
    sys::resource::{getrlimit, Resource},
    unistd::Uid,
};
use softib_link::Settings;
use softib_phy::{Ber, Lanes, PhysicalState};
use softib_wire::PortState;

use crate::{
    fabric::{Fabric, Port},
    kernel, manager, process, up,
};

const ENOUGH_LOCKED_MEMORY: u64 = 64 << 20;

type Check = fn() -> Result<()>;

pub(crate) fn run() -> Result<()> {
    let root = Uid::effective().is_root();
    // Each with whether this user can run it.
    let checks: [(&str, Check, bool); 5] = [
        ("modules", modules, true),
        ("provider", provider, true),
        ("cables", cables, root),
        ("subnet manager", subnet_manager, root),
        ("locked memory", locked_memory, true),
    ];
    let mut failures = 0;
    for (name, check, possible) in checks {
        if !possible {
            crate::print(format!("skip  {name}: only root can check this"))?;
            continue;
        }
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
    let listed = process::run("ibv_devices", &[]).context("this check needs ibverbs-utils")?;
    let is_listed = |name: &str| listed.split_whitespace().any(|word| word == name);
    let Some(missing) = hcas().find(|name| !is_listed(name)) else {
        return Ok(());
    };
    let warning = listed.lines().find(|line| line.contains("softib-rdmav"));
    bail!(
        "libibverbs does not see {missing}. The provider is missing, or was built for another ABI of \
         rdma-core: run `make install` again. {}",
        warning.unwrap_or_default()
    )
}

/// The names of the RDMA devices that are ours.
fn hcas() -> impl Iterator<Item = String> {
    let devices = fs::read_dir("/sys/class/infiniband").into_iter().flatten();
    let is_ours = |device: &fs::DirEntry| {
        let alias = fs::read_to_string(device.path().join("device/modalias"));
        alias.is_ok_and(|alias| alias.trim() == "platform:softib")
    };
    let ours = devices.flatten().filter(is_ours);
    ours.map(|device| device.file_name().to_string_lossy().into_owned())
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
        "the machine at the far end does not answer; load softib there".to_owned()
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
