// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Addresses for the ports' IPoIB interfaces, which rdma_cm needs.

use std::{collections::HashMap, fs, net::Ipv4Addr, time::Duration};

use anyhow::{ensure, Context, Result};
use softib_link::PortName;
use softib_mgmt::Kind;
use softib_wire::Guid;

use crate::{fabric::Fabric, kernel, output, process};

pub(crate) const MODULE: &str = "ib_ipoib";
const DEFAULT_FIRST: Ipv4Addr = Ipv4Addr::new(10, 73, 0, 1);

/// Let interfaces of one machine find each other over the cable, each answering for itself alone.
const SYSCTLS: [(&str, &str); 3] = [
    ("accept_local", "1"),
    ("arp_ignore", "1"),
    ("rp_filter", "0"),
];

#[derive(clap::Args)]
#[group(id = "ipoib_options")]
pub(crate) struct Args {
    /// Give the ports' IPoIB interfaces consecutive addresses in a /16, from 10.73.0.1 or FIRST
    #[arg(long, value_name = "FIRST", num_args = 0..=1, require_equals = true)]
    #[arg(value_parser = first_address)]
    ipoib: Option<Option<Ipv4Addr>>,
    /// Like --ipoib, but bring up only these HCAs' interfaces, such as softib0,softib5
    #[arg(long, value_name = "HCAS", value_delimiter = ',')]
    ipoib_on: Vec<String>,
}

impl Args {
    pub(crate) fn is_wanted(&self) -> bool {
        self.ipoib.is_some() || !self.ipoib_on.is_empty()
    }

    /// The chosen ports of `fabric`. Each has the address that it would have if all were chosen.
    pub(crate) fn addresses(&self, fabric: &Fabric) -> Result<Vec<(PortName, Ipv4Addr)>> {
        let mut hcas = Vec::new();
        for name in &self.ipoib_on {
            let hca = fabric.find_node(name).filter(|it| it.kind == Kind::Hca);
            hcas.push(
                &*hca
                    .with_context(|| format!("the fabric has no HCA {name:?}"))?
                    .name,
            );
        }
        let is_chosen = |node: &str| hcas.contains(&node) || hcas.is_empty();
        let first = self.ipoib.flatten().unwrap_or(DEFAULT_FIRST);
        let ports = (first.to_bits()..).zip(fabric.hca_ports().map(|port| port.name));
        let chosen = ports.filter(|(_, port)| is_chosen(port.node()));
        let checked = chosen.map(|(bits, port)| {
            let address = Ipv4Addr::from_bits(bits);
            ensure!(
                is_host(&address) && address.octets()[..2] == first.octets()[..2],
                "the /16 of {first} has no address left for {port}: start at a lower one"
            );
            Ok((port, address))
        });
        checked.collect()
    }
}

fn is_host(address: &Ipv4Addr) -> bool {
    !matches!(
        address.octets(),
        [0 | 127 | 224.., ..] | [.., 0, 0] | [.., 255, 255]
    )
}

/// Reads the first port's address from the command line.
fn first_address(text: &str) -> Result<Ipv4Addr, &'static str> {
    let address = text.parse().ok().filter(is_host);
    address.ok_or("expected the IPv4 address of a host in a /16, such as 10.73.0.1")
}

pub(crate) fn configure(
    fabric: &Fabric,
    addresses: &[(PortName, Ipv4Addr)],
    limit: Duration,
) -> Result<()> {
    kernel::load(&[MODULE])?;
    let interfaces = interfaces()?;
    let mut found = Vec::new();
    for &(port, address) in addresses {
        let port = fabric.port(port)?;
        let name = interfaces.get(&port.guid);
        let name = name.with_context(|| {
            format!(
                "{} has no IPoIB interface in this network namespace",
                port.name
            )
        })?;
        found.push((port, name, address));
    }
    let mut joining = Vec::new();
    for (port, name, address) in found {
        for (key, value) in SYSCTLS {
            let path = format!("/proc/sys/net/ipv4/conf/{name}/{key}");
            fs::write(&path, value).with_context(|| format!("cannot write {path}"))?;
        }
        process::run(
            "ip",
            &["address", "replace", &format!("{address}/16"), "dev", name],
        )?;
        process::run("ip", &["link", "set", "dev", name, "up"])?;
        output::line(format!("{} {name} {address}", port.name))?;
        if port.is_active() {
            joining.push(name);
        }
    }
    // The carrier comes when the interface has joined the broadcast group.
    let has_carrier = |name: &String| {
        fs::read(format!("/sys/class/net/{name}/carrier")).is_ok_and(|it| it == b"1\n")
    };
    let joined = process::poll(limit, || {
        process::check_interrupt()?;
        joining.retain(|name| !has_carrier(name));
        Ok(joining.is_empty())
    })?;
    ensure!(
        joined,
        "{} has not joined its broadcast group after {limit:?}",
        joining[0]
    );
    Ok(())
}

/// The IPoIB interfaces by their ports' GUIDs, without the children that partitions have.
fn interfaces() -> Result<HashMap<Guid, String>> {
    let mut found = HashMap::new();
    for entry in fs::read_dir("/sys/class/net")? {
        let entry = entry?;
        let address = fs::read_to_string(entry.path().join("address")).unwrap_or_default();
        if let Some(guid) = port_guid(&address).filter(|_| !entry.path().join("parent").exists()) {
            found.insert(guid, entry.file_name().to_string_lossy().into_owned());
        }
    }
    Ok(found)
}

/// An IPoIB hardware address is 4 bytes for the QP, then the port's GID.
fn port_guid(address: &str) -> Option<Guid> {
    let digits = address.trim().replace(':', "");
    u64::from_str_radix(digits.get(24..).filter(|it| it.len() == 16)?, 16)
        .ok()
        .map(Guid)
}

#[test]
fn finds_the_guid_in_a_hardware_address() {
    let address = "80:00:00:48:fe:80:00:00:00:00:00:00:02:00:00:00:00:00:0a:01\n";
    assert_eq!(port_guid(address), Some(Guid(0x0200_0000_0000_0a01)));
    assert_eq!(port_guid("52:54:00:12:34:56\n"), None);
}
