// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib down`.

use std::{fs, io};

use anyhow::{Context, Result};

use crate::{
    fabric::Fabric,
    kernel, lock,
    manager::{self, foreign, Manager},
    output,
};

pub(crate) fn run() -> Result<()> {
    let _lock = lock::take()?;
    if kernel::is_loaded("softib") {
        remove_fabric()?;
    } else {
        stop_managers()?;
    }
    match fs::remove_dir_all(manager::RUN_DIR) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        _ => {}
    }
    kernel::unload("softib").context("the fabric is gone, but the module stays loaded")
}

fn stop_managers() -> Result<()> {
    Manager::all().iter().try_for_each(Manager::stop)
}

/// Removes every node, and stops our managers. A fabric that cannot be read keeps them.
pub(crate) fn remove_fabric() -> Result<()> {
    let fabric = Fabric::read()?;
    for port in foreign::ports(&fabric) {
        output::note(format!(
            "the subnet manager that you started on {} loses its port: stop it",
            port.name
        ));
    }
    stop_managers()?;
    // The cables go first: while its link is up, an HCA waits for the manager, which has gone, to
    // let it out of its multicast groups.
    for (port, _) in fabric.cables() {
        kernel::set("disconnect", port.name)?;
    }
    kernel::remove_nodes()
}
