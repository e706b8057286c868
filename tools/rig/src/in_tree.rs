// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `make test-in-tree`: the driver as part of a kernel, built in and then as a module.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{ensure, Context, Result};
use xshell::{cmd, Cmd, Shell};

use crate::cache::{self, OUT};
use crate::debian::Linux;
use crate::guest::{Guest, Job};
use crate::kernel::{Flavour, Kernel};
use crate::products::{self, Products};
use crate::progress::{during, run};
use crate::Common;

const LIMIT: Duration = Duration::from_secs(900);
/// Uses the driver as the kernel provides it, after `softib down` has taken the fabric away once.
const SCRIPT: &str = r#"set -e
    softib up; softib down; softib up; softib doctor
    KERNEL=debug CASE=xsrq /rig/selftests/verbs/pingpong.sh
    modinfo --filename softib"#;

struct Tree {
    sh: Shell,
    build: PathBuf,
}

pub(crate) fn test(common: &Common) -> Result<()> {
    let dir = Path::new(OUT).join("in-tree");
    let _lock = cache::lock(&dir)?;
    let tree = Tree::new(&dir)?;
    products::build_userspace(&common.build)?;

    println!("== CONFIG_RDMA_SOFTIB=y");
    let title = "Building the kernel (from nothing, the first time)";
    during(title, || run(tree.kunit("run").args(["--timeout", "900"])))?;
    tree.boot(common, "(builtin)")?;

    println!("== CONFIG_RDMA_SOFTIB=m");
    let build = tree
        .kunit("build")
        .arg("--kconfig_add=CONFIG_RDMA_SOFTIB=m");
    during("Building the kernel", || run(build))?;
    tree.boot(common, "/kernel/drivers/infiniband/sw/softib/softib.ko")
}

impl Tree {
    /// Adds the driver to a copy of Debian's source. The copy is of hard links, which is safe because
    /// `kernel-tree` replaces the files that it changes.
    fn new(dir: &Path) -> Result<Self> {
        let sh = Shell::new()?;
        let (original, source) = (Linux::fetch()?.source(), dir.join("source"));
        let copy = cache::beside_shared(&source).context("start the rig through make")?;
        let inode = |tree: &Path| Some(tree.join("Makefile").metadata().ok()?.ino());
        if inode(&source) != inode(&original) {
            sh.remove_path(dir)?;
            sh.create_dir(dir)?;
            run(cmd!(sh, "cp --archive --link {original} {copy}.new"))?;
            fs::rename(source.with_extension("new"), &source)?;
        }
        run(cmd!(sh, "tools/kernel-tree add {source}"))?;
        sh.change_dir(source);
        let build = dir.join("build");
        Ok(Self { sh, build })
    }

    fn kunit(&self, action: &str) -> Cmd<'_> {
        let build = &self.build;
        cmd!(
            self.sh,
            "python3 tools/testing/kunit/kunit.py {action} --arch x86_64 --build_dir {build}"
        )
        .arg("--kunitconfig=drivers/infiniband/sw/softib")
        .arg("--kunitconfig=/src/tools/rig/recipes/in-tree.config")
    }

    /// Runs a fabric on the kernel, in which the driver must be at `place`.
    fn boot(&self, common: &Common, place: &str) -> Result<()> {
        let (sh, build) = (&self.sh, &self.build);
        sh.remove_path(build.join("installed"))?;
        run(cmd!(
            sh,
            "make -s O={build} INSTALL_MOD_PATH=installed modules_install"
        ))?;
        let products = Products {
            kernel: Kernel::built(Flavour::Debug, build.clone())?,
            module: None,
        };
        let guest = Guest::new(&products, &[])?;
        let job = Job {
            script: SCRIPT,
            limit: Some(LIMIT),
            ..Job::default()
        };
        let status = guest.run(common.machine, &job)?;
        ensure!(status == 0, "the test failed. {}", guest.where_logs_are());
        let output = guest.result("stdout").unwrap_or_default();
        ensure!(output.trim().ends_with(place), "softib is not {place}");
        Ok(())
    }
}
