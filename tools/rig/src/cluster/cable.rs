// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A cable between two guests, which `softib ivshmem-server` serves.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{ensure, Context, Result};

use crate::process::{end, wait_until};
use crate::products;

/// Guest N's cable is in this PCI slot plus N.
const FIRST_SLOT: usize = 0xf;

pub(crate) struct Cable {
    server: Child,
    guest: usize,
    socket: PathBuf,
}

impl Cable {
    /// Starts the server for the cable to `guest`, with its files in `dir`.
    pub(super) fn serve(dir: &Path, guest: usize) -> Result<Self> {
        let socket = dir.join(format!("cable{guest}"));
        let server = Command::new(products::dir().join("bin/softib"))
            .args(["ivshmem-server", "--memory"])
            .args([&socket.with_extension("memory"), &socket])
            .spawn()
            .context("cannot start softib ivshmem-server")?;
        let mut cable = Self {
            server,
            guest,
            socket,
        };
        wait_until(super::LIMIT, || {
            cable.socket.exists() || !matches!(cable.server.try_wait(), Ok(None))
        });
        ensure!(cable.socket.exists(), "softib ivshmem-server did not start");
        Ok(cable)
    }

    /// QEMU's name for the device, and for its socket.
    fn id(&self) -> String {
        format!("cable{}", self.guest)
    }

    pub(super) fn chardev(&self) -> String {
        format!("socket,id={},path={}", self.id(), self.socket.display())
    }

    pub(super) fn device(&self) -> String {
        let (id, slot) = (self.id(), FIRST_SLOT + self.guest);
        format!("ivshmem-doorbell,id={id},chardev={id},addr={slot:x}")
    }

    /// The memory that the two guests share.
    pub(crate) fn memory(&self) -> Result<File> {
        let path = self.socket.with_extension("memory");
        Ok(File::options().read(true).write(true).open(path)?)
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        end(&mut self.server);
    }
}
