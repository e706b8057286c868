// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The devices under comparison, each in its fastest set-up.

use anyhow::Result;
use clap::ValueEnum;
use xshell::{cmd, Shell};

const RXE_ADDRESS: &str = "192.0.2.1";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Peer {
    /// Two HCAs and the default cable.
    Softib,
    /// The same with `--coding off`.
    Uncoded,
    /// Soft-RoCE. Both ends share a device, so packets bypass the network stack.
    Rxe,
    /// Soft-iWARP, on the loopback interface.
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

    /// Creates the devices of `peers`.
    pub(super) fn create(sh: &Shell, peers: &[Self]) -> Result<()> {
        if peers.iter().any(|peer| peer.is_ours()) {
            cmd!(sh, "softib up").read()?;
        }
        if peers.contains(&Self::Rxe) {
            cmd!(sh, "ip link add roce up mtu 9000 type dummy").read()?;
            cmd!(sh, "ip address add {RXE_ADDRESS}/24 dev roce").read()?;
            cmd!(sh, "rdma link add rxe0 type rxe netdev roce").read()?;
        }
        if peers.contains(&Self::Siw) {
            cmd!(sh, "modprobe rdma_ucm").read()?;
            cmd!(sh, "rdma link add siw0 type siw netdev lo").read()?;
        }
        Ok(())
    }

    /// Makes the peer ready for a measurement: ours share a cable.
    pub(super) fn select(self, sh: &Shell) -> Result<()> {
        if self.is_ours() {
            let coding = if self == Self::Softib { "on" } else { "off" };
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
