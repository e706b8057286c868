// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Builds the module, the command, the provider and the test clients, through `build.mk`.

use std::path::{Path, PathBuf};
use std::thread;

use anyhow::Result;
use clap::ValueEnum;
use xshell::{cmd, Shell};

use crate::cache::{self, OUT};
use crate::kernel::{Flavour, Kernel};
use crate::progress::{self, jobs};

/// What to bring up to date. For the rest, a guest gets the last good build.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    No,
    Module,
    Tools,
    Clients,
}

/// A configuration of the module.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Variant {
    Plain(Flavour),
    /// For the debug kernel, running its KUnit suites as it loads.
    Kunit,
}

impl Variant {
    fn flavour(self) -> Flavour {
        match self {
            Self::Plain(flavour) => flavour,
            Self::Kunit => Flavour::Debug,
        }
    }

    fn name(self) -> String {
        match self {
            Self::Plain(flavour) => flavour.to_string(),
            Self::Kunit => "kunit".into(),
        }
    }
}

pub(crate) const KUNIT: &str = "CONFIG_RDMA_SOFTIB_KUNIT_TEST=y";

/// A kernel, and the module that goes with it.
pub(crate) struct Products {
    pub(crate) kernel: Kernel,
    /// None if the kernel has its own, or if it was never built.
    pub(crate) module: Option<PathBuf>,
}

/// Where `build.mk` leaves the products.
pub(crate) fn dir() -> PathBuf {
    Path::new(OUT).join("products")
}

pub(crate) fn build(variant: Variant, parts: &[Part]) -> Result<Products> {
    thread::scope(|scope| {
        let userspace = scope.spawn(|| build_userspace(parts));
        let kernel = Kernel::get(variant.flavour())?;
        let name = variant.name();
        if parts.contains(&Part::Module) {
            let options: &[_] = if variant == Variant::Kunit {
                &[KUNIT]
            } else {
                &[]
            };
            kbuild(&kernel, &name, "module", options)?;
        }
        userspace.join().expect("the build thread panicked")?;
        let module = Some(dir().join(format!("softib-{name}.ko"))).filter(|it| it.exists());
        Ok(Products { kernel, module })
    })
}

pub(crate) fn build_userspace(parts: &[Part]) -> Result<()> {
    if parts.contains(&Part::Tools) {
        make("the command and the provider", "tools", &["tools"])?;
    }
    if parts.contains(&Part::Clients) {
        make("the test clients", "clients", &["clients"])?;
    }
    Ok(())
}

/// Makes `target` with the module's objects in a directory of their own, called `name`.
pub(crate) fn kbuild(kernel: &Kernel, name: &str, target: &str, options: &[&str]) -> Result<()> {
    let variant = format!("VARIANT={name}");
    let tree = format!("KDIR={}", kernel.tree.display());
    let arguments = [&[target, &variant, &tree], kernel.make_options(), options].concat();
    make(&format!("the module ({name})"), name, &arguments)
}

fn make(title: &str, lock: &str, arguments: &[&str]) -> Result<()> {
    progress::during(&format!("Building {title}"), || {
        let _lock = cache::lock(&Path::new(OUT).join(lock))?;
        let (sh, jobs) = (Shell::new()?, jobs());
        progress::run(cmd!(
            sh,
            "make -s {jobs} -f tools/rig/build.mk OUT={OUT} {arguments...}"
        ))
    })
}
