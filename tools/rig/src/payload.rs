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
    if let Some(module) = &products.module {
        sh.copy_file(module, updates.join("softib.ko"))?;
    }
    for module in more_modules {
        sh.copy_file(module, &updates)?;
    }
    initramfs(dir, dir, release).context("cannot build the initramfs")
}

/// Fills `dir` with nothing of the checkout's but `files`, each under its name.
pub(crate) fn bare(dir: &Path, kernel: &Kernel, files: &[(&str, &Path)]) -> Result<()> {
    let sh = Shell::new()?;
    sh.create_dir(dir.join("guest"))?;
    for (name, file) in files {
        cmd!(sh, "cp -r {file} {dir}/{name}").output()?;
    }
    let (base, modules) = (sh.create_temp_dir()?, &kernel.modules);
    let base = base.path();
    cmd!(sh, "cp -r {modules}/lib {base}").output()?;
    initramfs(dir, base, &kernel.release).context("cannot build the initramfs")
}

/// Indexes the modules under `base`, and writes `initramfs.cpio` in `dir`, with those that mounting
/// the root and the payload takes.
fn initramfs(dir: &Path, base: &Path, release: &str) -> Result<()> {
    let sh = Shell::new()?;
    cmd!(
        sh,
        "depmod --basedir {base} --moduledir lib/modules {release}"
    )
    .output()?;
    let init = sh.current_dir().join("tools/rig/guest/initramfs");
    let tree = sh.create_temp_dir()?;
    sh.change_dir(tree.path());
    sh.copy_file("/usr/bin/busybox", "busybox")?;
    sh.copy_file(init, "init")?;
    let modules = sh.create_dir("modules")?;

    let needed = ["virtio_blk", "ext4", "9pnet_virtio", "9p"];
    let plan = cmd!(
        sh,
        "modprobe -d {base} -S {release} --show-depends --all {needed...}"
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
