// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The devices under comparison, each in its fastest set-up.

use anyhow::Result;
use clap::ValueEnum;
use xshell::{cmd, Shell};

use super::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Peer {
    /// Two HCAs and the default cable.
    Softib,
    /// The same with `--coding off`.
    Uncoded,
    /// Soft-RoCE. Both ends share a device, so packets bypass the network stack.
    Rxe,
    /// Soft-iWARP. Both ends share an address, so TCP takes the loopback interface.
    Siw,
}

impl Peer {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Softib => "softib",
            Self::Uncoded => "uncoded",
            Self::Rxe => "rxe",
            Self::Siw => "siw",
        }
    }

    pub(super) fn is_ours(self) -> bool {
        matches!(self, Self::Softib | Self::Uncoded)
    }

    /// The addresses of the server's and the client's device. Ours need IPoIB.
    pub(super) fn addresses(self) -> [&'static str; 2] {
        match self {
            Self::Softib | Self::Uncoded => ["10.73.0.1", "10.73.0.2"],
            Self::Rxe => ["192.0.2.1"; 2],
            Self::Siw => ["192.0.2.2"; 2],
        }
    }

    /// The guest's own address at which perftest's client finds its server.
    pub(super) fn host(self) -> &'static str {
        match self {
            Self::Softib | Self::Uncoded => "127.0.0.1",
            Self::Rxe | Self::Siw => self.addresses()[0],
        }
    }

    /// Creates a rival's device.
    pub(super) fn create(self, sh: &Shell) -> Result<()> {
        let (name, address) = (self.name(), self.host());
        cmd!(sh, "modprobe rdma_ucm").read()?;
        cmd!(sh, "ip link add {name}-net up mtu 65520 type dummy").read()?;
        cmd!(sh, "ip address add {address}/32 dev {name}-net").read()?;
        cmd!(sh, "rdma link add {name}0 type {name} netdev {name}-net").read()?;
        Ok(())
    }

    /// The options of `softib link set` for one of ours.
    pub(super) fn cable(self, cell: &Cell) -> String {
        let coding = if self == Self::Uncoded { "off" } else { "on" };
        format!("{} --coding {coding}", cell.cable)
    }

    /// perftest's options for the server and for the client.
    pub(super) fn options(self) -> [&'static str; 2] {
        match self {
            Self::Softib | Self::Uncoded => ["-d softib0", "-d softib1"],
            Self::Rxe => ["-d rxe0 -x 1"; 2],
            Self::Siw => ["-d siw0 -R"; 2],
        }
    }
}
