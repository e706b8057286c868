// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The module, and its files in configfs and debugfs.

use std::{fs, io, path::Path, time::Duration};

use anyhow::{ensure, Context, Result};
use nix::{
    mount::{mount, MsFlags},
    unistd::Uid,
};

use crate::{fabric::Node, process};

const CONFIG: &str = "/sys/kernel/config/softib";
const STATUS: &str = "/sys/kernel/debug/softib/status";
const RELEASE_LIMIT: Duration = Duration::from_secs(5);

/// softib, and the modules through which programs reach an RDMA device.
pub(crate) const MODULES: [&str; 4] = ["softib", "ib_uverbs", "ib_umad", "rdma_ucm"];

/// Whether a module is loaded or built in. Most built-in ones are not in `/sys/module`, so those
/// that a fabric needs are known by what they register.
pub(crate) fn is_loaded(module: &str) -> bool {
    let registered = match module {
        "softib" => "/sys/class/misc/softib-capture",
        "ib_uverbs" => "/sys/class/infiniband_verbs",
        "ib_umad" => "/sys/class/infiniband_mad",
        "rdma_ucm" => "/sys/class/misc/rdma_cm",
        _ => return Path::new("/sys/module").join(module).exists(),
    };
    Path::new(registered).exists()
}

pub(crate) fn require_root() -> Result<()> {
    ensure!(
        Uid::effective().is_root(),
        "this needs root: run it with sudo"
    );
    Ok(())
}

/// Loads those of `modules` that are not loaded.
pub(crate) fn load(modules: &[&str]) -> Result<()> {
    let mut args = vec!["--all"];
    args.extend(modules.iter().filter(|it| !is_loaded(it)));
    if args.len() > 1 {
        process::run("modprobe", &args)?;
    }
    Ok(())
}

/// Unloads a module, unless it is not loaded or is built into the kernel.
pub(crate) fn unload(module: &str) -> Result<()> {
    let users = Path::new("/sys/module").join(module).join("refcnt");
    if !users.exists() {
        return Ok(());
    }
    // A capture holds softib until it has seen its port go. If a user stays, rmmod says so.
    process::poll(RELEASE_LIMIT, || Ok(fs::read(&users)? == b"0\n"))?;
    process::run("rmmod", &[module]).map(drop)
}

/// A numeric parameter of a module: the one in force, or else any that modprobe would give it.
/// Fails if the module is neither loaded nor installed.
pub(crate) fn parameter(module: &str, name: &str) -> Result<Option<usize>> {
    if is_loaded(module) {
        let value = fs::read_to_string(format!("/sys/module/{module}/parameters/{name}"));
        return Ok(value.ok().and_then(|it| it.trim().parse().ok()));
    }
    let commands = process::run("modprobe", &["--show-depends", module])
        .with_context(|| format!("{module} is not installed for the running kernel"))?;
    let mut words = commands.split_whitespace().rev();
    Ok(words.find_map(|word| word.strip_prefix(name)?.strip_prefix('=')?.parse().ok()))
}

/// Makes sure that the module's files can be reached.
pub(crate) fn attach() -> Result<()> {
    require_root()?;
    ensure!(
        is_loaded("softib"),
        "the module is not loaded: run `softib up`"
    );
    for (file, kind, at) in [
        (CONFIG, "configfs", "/sys/kernel/config"),
        (STATUS, "debugfs", "/sys/kernel/debug"),
    ] {
        if !Path::new(file).exists() {
            mount(Some(kind), at, Some(kind), MsFlags::empty(), None::<&str>)
                .with_context(|| format!("{file} is missing, and {kind} cannot be mounted"))?;
        }
    }
    Ok(())
}

pub(crate) fn status() -> Result<String> {
    let bytes = fs::read(STATUS).with_context(|| format!("cannot read {STATUS}"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Writes a line to one of the module's attributes.
pub(crate) fn set(attribute: &str, value: impl std::fmt::Display) -> Result<()> {
    fs::write(Path::new(CONFIG).join(attribute), format!("{value}\n")).with_context(|| {
        format!("the module refused \"{value}\" for {attribute} (dmesg has the reason)")
    })
}

/// Whether the built-in pair exists.
pub(crate) fn has_pair() -> Result<bool> {
    Ok(fs::read_to_string(Path::new(CONFIG).join("pair"))?.trim() == "1")
}

/// How many PCI cables this machine has.
pub(crate) fn pci_cables() -> Result<usize> {
    Ok(glob::glob("/sys/bus/pci/drivers/softib/*:*")?.count())
}

/// The nodes that were made in configfs, which the built-in pair and PCI devices were not.
pub(crate) fn configured_nodes() -> Result<Vec<String>> {
    let entries = fs::read_dir(CONFIG)?.collect::<io::Result<Vec<_>>>()?;
    let folders = entries.iter().filter(|entry| entry.path().is_dir());
    Ok(folders
        .map(|it| it.file_name().to_string_lossy().into_owned())
        .collect())
}

pub(crate) fn add_node(node: &Node) -> Result<()> {
    let name = &node.name;
    fs::create_dir(Path::new(CONFIG).join(name)).with_context(|| format!("cannot make {name}"))?;
    set(&format!("{name}/kind"), node.kind)?;
    set(&format!("{name}/ports"), node.ports)?;
    set(&format!("{name}/guid"), node.guids.node)?;
    set(&format!("{name}/system_guid"), node.guids.system)?;
    let [first, second] = node.guids.ports;
    set(&format!("{name}/port_guids"), format!("{first} {second}"))?;
    set(&format!("{name}/description"), &node.description)?;
    set(&format!("{name}/power"), 1)
}

/// Removes the configured nodes and the built-in pair, with their cables.
pub(crate) fn remove_nodes() -> Result<()> {
    for name in configured_nodes()? {
        let removed = fs::remove_dir(Path::new(CONFIG).join(&name));
        removed.with_context(|| format!("cannot remove {name}"))?;
    }
    set("pair", 0)
}
