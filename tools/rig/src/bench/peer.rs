// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The devices under comparison, each in its fastest set-up.

use anyhow::Result;
use clap::ValueEnum;
use xshell::{cmd, Shell};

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

    /// The guest's own address at which the client finds the server.
    pub(super) fn address(self) -> &'static str {
        match self {
            Self::Softib | Self::Uncoded => "127.0.0.1",
            Self::Rxe => "192.0.2.1",
            Self::Siw => "192.0.2.2",
        }
    }

    /// Creates the devices of `peers`.
    pub(super) fn create(sh: &Shell, peers: &[Self]) -> Result<()> {
        if peers.iter().any(|peer| peer.is_ours()) {
            cmd!(sh, "softib up").read()?;
        }
        for peer in peers.iter().filter(|peer| !peer.is_ours()) {
            let (name, address) = (peer.name(), peer.address());
            cmd!(sh, "modprobe rdma_ucm").read()?;
            cmd!(sh, "ip link add {name}-net up mtu 65520 type dummy").read()?;
            cmd!(sh, "ip address add {address}/32 dev {name}-net").read()?;
            cmd!(sh, "rdma link add {name}0 type {name} netdev {name}-net").read()?;
        }
        Ok(())
    }

    /// The setting of the cable, if the peer is one of ours.
    pub(super) fn coding(self) -> Option<&'static str> {
        self.is_ours()
            .then_some(if self == Self::Softib { "on" } else { "off" })
    }

    /// Makes the peer ready for a measurement: ours share a cable.
    pub(super) fn select(self, sh: &Shell) -> Result<()> {
        if let Some(coding) = self.coding() {
            cmd!(sh, "softib link set softib0:1 --coding {coding}").read()?;
        }
        Ok(())
    }

    /// perftest's options for the server and for the client.
    pub(super) fn options(self) -> [&'static [&'static str]; 2] {
        match self {
            Self::Softib | Self::Uncoded => [&["-d", "softib0"], &["-d", "softib1"]],
            Self::Rxe => [&["-d", "rxe0", "-x", "1"]; 2],
            Self::Siw => [&["-d", "siw0", "-R"]; 2],
        }
    }
}
