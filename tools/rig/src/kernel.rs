// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The guest kernels.

use std::collections::HashMap;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{ensure, Context, Result};
use clap::ValueEnum;
use xshell::{cmd, Shell};

use crate::cache;
use crate::debian::Linux;
use crate::progress::{jobs, run};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Flavour {
    /// Debian's own.
    Stock,
    /// Debian's, with `PREEMPT_RT`.
    Rt,
    /// With KUnit, KASAN, lockdep and kmemleak.
    Debug,
}

impl fmt::Display for Flavour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stock => "stock",
            Self::Rt => "rt",
            Self::Debug => "debug",
        })
    }
}

pub(crate) struct Kernel {
    pub(crate) flavour: Flavour,
    /// What modules are built against.
    pub(crate) tree: PathBuf,
    pub(crate) image: PathBuf,
    /// Holds `lib/modules/RELEASE`.
    pub(crate) modules: PathBuf,
    pub(crate) release: String,
}

impl Kernel {
    /// Builds the kernel, unless it is cached.
    pub(crate) fn get(flavour: Flavour) -> Result<Self> {
        let sh = Shell::new()?;
        let linux = match flavour {
            Flavour::Rt => Linux::fetch()?.real_time()?,
            _ => Linux::fetch()?,
        };
        let rustc = cmd!(sh, "rustc --version").read()?;
        match flavour {
            Flavour::Stock | Flavour::Rt => {
                let name = cache::key(&flavour.to_string(), &[&linux.release, &rustc]);
                let title = "Preparing Debian's kernel for Rust modules (once, about a minute)";
                let tree = cache::entry(&name, title, |dir| prepare(&linux, &rustc, dir))?;

                let names = words(include_str!("../recipes/stock.modules"));
                let name = cache::key("modules", &[&linux.release, &names.join(" ")]);
                let modules = cache::entry(&name, "Unpacking modules", |dir| {
                    unpack_modules(&linux, &names, dir)
                })?;
                Ok(Self {
                    flavour,
                    tree,
                    image: linux.binaries().join("vmlinuz"),
                    modules,
                    release: linux.release,
                })
            }
            Flavour::Debug => {
                let config = include_str!("../recipes/debug.config");
                let settings: Vec<_> = config.lines().filter(|l| l.contains("CONFIG_")).collect();
                let name = cache::key("debug", &[&linux.release, &rustc, &settings.join("\n")]);
                let title = "Building the debug kernel (once, about 10 minutes on 2 cores)";
                let tree = cache::entry(&name, title, |dir| build_debug(&linux, &settings, dir))?;
                Self::built(flavour, tree)
            }
        }
    }

    /// The kernel that was built in `tree`, and whose modules were installed in `installed` there.
    pub(crate) fn built(flavour: Flavour, tree: PathBuf) -> Result<Self> {
        let release = fs::read_to_string(tree.join("include/config/kernel.release"))?;
        Ok(Self {
            flavour,
            image: tree.join("arch/x86/boot/bzImage"),
            modules: tree.join("installed"),
            release: release.trim().into(),
            tree,
        })
    }

    /// What Kbuild must be told to build a module for this kernel.
    pub(crate) fn make_options(&self) -> &'static [&'static str] {
        match self.flavour {
            Flavour::Stock | Flavour::Rt => &[],
            Flavour::Debug => &["LLVM=1"],
        }
    }

    /// Soft-iWARP, which Debian's kernel leaves out.
    pub(crate) fn siw(&self) -> Result<PathBuf> {
        let tree = &self.tree;
        let name = cache::key("siw", &[&tree.to_string_lossy()]);
        let dir = cache::entry(&name, "Building Soft-iWARP", |dir| {
            let (sh, jobs) = (Shell::new()?, jobs());
            let no_btf = "CONFIG_DEBUG_INFO_BTF_MODULES=";
            let source = tree
                .join("source/drivers/infiniband/sw/siw")
                .canonicalize()?;
            run(cmd!(
                sh,
                "make -s {jobs} -C {tree} M={source} MO={dir} CONFIG_RDMA_SIW=m {no_btf} modules"
            ))?;
            run(cmd!(sh, "strip --strip-debug {dir}/siw.ko"))
        })?;
        Ok(dir.join("siw.ko"))
    }
}

/// A list's words, without its comments.
fn words(list: &str) -> Vec<&str> {
    list.lines()
        .filter(|line| !line.starts_with('#'))
        .flat_map(str::split_whitespace)
        .collect()
}

/// Rebuilds the Rust metadata that Debian does not ship. Symbols match only with the same rustc.
fn prepare(linux: &Linux, rustc: &str, dir: &Path) -> Result<()> {
    let (sh, jobs) = (Shell::new()?, jobs());
    let (source, release) = (linux.source(), &linux.release);
    let config = sh.read_file(linux.headers().join(".config"))?;
    let theirs = config
        .lines()
        .find_map(|line| line.strip_prefix("CONFIG_RUSTC_VERSION_TEXT="))
        .context("Debian's kernel was built without Rust")?;
    ensure!(
        theirs.trim_matches('"') == rustc,
        "Linux {release} was built by {theirs}, but the toolchain has \"{rustc}\""
    );
    sh.write_file(dir.join(".config"), &config)?;
    run(cmd!(
        sh,
        "make -s {jobs} -C {source} O={dir} KERNELRELEASE={release} olddefconfig modules_prepare"
    ))?;
    Ok(sh.copy_file(linux.headers().join("Module.symvers"), dir)?)
}

/// Decompresses the named modules and their dependencies: an emulated guest is slow at that.
fn unpack_modules(linux: &Linux, names: &[&str], dir: &Path) -> Result<()> {
    let sh = Shell::new()?;
    let binaries = linux.binaries();
    let files = cmd!(sh, "find {binaries} -name '*.ko.xz'").read()?;
    let mut packed: HashMap<_, _> = files
        .lines()
        .filter_map(|file| Some((file.strip_suffix(".ko.xz")?.rsplit_once('/')?.1, file)))
        .collect();
    for name in names {
        ensure!(packed.contains_key(name), "Debian has no module {name}");
    }
    let target = sh.create_dir(dir.join("lib/modules").join(&linux.release))?;
    let mut wanted: Vec<_> = names.iter().map(ToString::to_string).collect();
    while let Some(name) = wanted.pop() {
        let Some(file) = packed.remove(name.as_str()) else {
            continue;
        };
        let module = target.join(format!("{name}.ko"));
        fs::write(&module, cmd!(sh, "xzcat {file}").output()?.stdout)?;
        let depends = cmd!(sh, "modinfo -F depends {module}").read()?;
        wanted.extend(depends.split(',').map(String::from));
    }
    for index in ["order", "builtin", "builtin.modinfo"] {
        sh.write_file(target.join(format!("modules.{index}")), "")?;
    }
    Ok(())
}

fn build_debug(linux: &Linux, settings: &[&str], dir: &Path) -> Result<()> {
    let (sh, jobs, source) = (Shell::new()?, jobs(), linux.source());
    let make = || cmd!(sh, "make -s {jobs} -C {source} O={dir} LLVM=1");
    let file = dir.join(".config");
    make().arg("tinyconfig").output()?;
    let tiny = sh.read_file(&file)?;
    sh.write_file(&file, format!("{tiny}{}\n", settings.join("\n")))?;
    make().arg("olddefconfig").output()?;
    let config = sh.read_file(&file)?;
    for setting in settings.iter().filter(|line| !line.starts_with('#')) {
        ensure!(
            config.lines().any(|line| line == *setting),
            "{setting} did not take effect"
        );
    }
    run(make().args(["bzImage", "modules"]))?;
    run(make().args(["INSTALL_MOD_PATH=installed", "modules_install"]))
}
