// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A boot's private copy of the products and scripts, which its guest sees as `/rig`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use xshell::{cmd, Shell};

use crate::kernel::Kernel;
use crate::products::{self, Products};

const PROVIDER_DIR: &str = "root/usr/lib/x86_64-linux-gnu/libibverbs";

/// Fills `dir`. Whatever is under its `root` appears at that place in the guest's root.
pub(crate) fn assemble(dir: &Path, products: &Products, more_modules: &[&Path]) -> Result<()> {
    let sh = Shell::new()?;
    let Kernel {
        modules, release, ..
    } = &products.kernel;
    let local = sh.create_dir(dir.join("root/usr/local"))?;
    cmd!(sh, "cp -r tools/rig/guest selftests {modules}/lib {dir}").output()?;

    let built = sh.create_dir(products::dir())?;
    sh.create_dir(built.join("bin"))?;
    cmd!(sh, "cp -r {built}/bin {local}").output()?;
    // The file may have been replaced since this process started.
    sh.copy_file("/proc/self/exe", local.join("bin/rig"))?;
    for file in sh.read_dir(&built)? {
        if file.extension().is_some_and(|kind| kind == "so") {
            sh.copy_file(file, sh.create_dir(dir.join(PROVIDER_DIR))?)?;
            let drivers = sh.create_dir(dir.join("root/etc/libibverbs.d"))?;
            sh.copy_file("tools/provider/softib.driver", drivers)?;
        }
    }

    let updates = sh.create_dir(dir.join("lib/modules").join(release).join("updates"))?;
    if products.module.exists() {
        sh.copy_file(&products.module, updates.join("softib.ko"))?;
    }
    for module in more_modules {
        sh.copy_file(module, &updates)?;
    }
    cmd!(
        sh,
        "depmod --basedir {dir} --moduledir lib/modules {release}"
    )
    .output()?;
    initramfs(dir, release).context("cannot build the initramfs")
}

/// Writes `initramfs.cpio`, with the modules that mounting the root and the payload takes.
fn initramfs(dir: &Path, release: &str) -> Result<()> {
    let sh = Shell::new()?;
    let tree = sh.create_temp_dir()?;
    sh.change_dir(tree.path());
    sh.copy_file("/usr/bin/busybox", "busybox")?;
    sh.copy_file(dir.join("guest/initramfs"), "init")?;
    let modules = sh.create_dir("modules")?;

    let needed = ["virtio_blk", "ext4", "9pnet_virtio", "9p"];
    let plan = cmd!(
        sh,
        "modprobe -d {dir} -S {release} --show-depends --all {needed...}"
    )
    .read()?;
    let mut files = Vec::new();
    for file in plan.lines().filter_map(|line| line.strip_prefix("insmod ")) {
        if !files.contains(&file) {
            sh.copy_file(file.trim(), modules.join(format!("{:02}.ko", files.len())))?;
            files.push(file);
        }
    }
    let names = cmd!(sh, "find .").read()?;
    let archive = cmd!(sh, "cpio --quiet -o -H newc -R 0:0").stdin(names);
    Ok(fs::write(
        dir.join("initramfs.cpio"),
        archive.output()?.stdout,
    )?)
}
