// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The RDMA devices of this network namespace, as sysfs lists them.
//!
//! An HCA's device starts with its node's name, which udev or `rdma dev set` may change.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use softib_wire::Guid;

const CLASS: &str = "/sys/class/infiniband";

/// The names of every driver's devices.
pub(crate) fn all() -> BTreeSet<String> {
    let entries = fs::read_dir(CLASS).into_iter().flatten().flatten();
    BTreeSet::from_iter(entries.map(|it| it.file_name().to_string_lossy().into_owned()))
}

/// The names of softib's devices, by node GUID. Real hardware has the same GUIDs as its copy.
pub(crate) fn ours() -> BTreeMap<Guid, String> {
    let is_ours =
        |name: &String| read(name, "device/modalias").is_some_and(|it| it == "platform:softib");
    let with_guid = |name: String| {
        let digits = read(&name, "node_guid")?.replace(':', "");
        Some((Guid(u64::from_str_radix(&digits, 16).ok()?), name))
    };
    BTreeMap::from_iter(all().into_iter().filter(is_ours).filter_map(with_guid))
}

/// One of a device's attributes, unless the device has gone.
pub(crate) fn read(device: &str, attribute: &str) -> Option<String> {
    let text = fs::read_to_string(format!("{CLASS}/{device}/{attribute}")).ok()?;
    Some(text.trim().to_owned())
}
