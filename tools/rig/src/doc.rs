// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `make doc`: rustdoc for every crate, private items included, with warnings denied.

use anyhow::Result;
use xshell::{cmd, Shell};

use crate::cache::{on_host, OUT};
use crate::kernel::{Flavour, Kernel};
use crate::products::kbuild;
use crate::progress::{during, run};

const PRIVATE: &str = "--document-private-items";
/// Links to private items work, as those are documented too.
const LINTS: &str = "-Dwarnings -Arustdoc::private_intra_doc_links";

pub(crate) fn build() -> Result<()> {
    host()?;
    kernel(&Kernel::get(Flavour::Stock)?, "stock", &[])?;
    let page = format!("{OUT}/target/doc/softib_driver/index.html");
    println!("Start at {}", on_host(page.as_ref()).display());
    Ok(())
}

pub(crate) fn host() -> Result<()> {
    let sh = Shell::new()?;
    let cargo = cmd!(sh, "cargo doc --quiet --workspace --no-deps --keep-going");
    during("Running rustdoc", || {
        run(cargo.arg(PRIVATE).env("RUSTDOCFLAGS", LINTS))
    })
}

/// Adds the crates that only Kbuild can compile, from the objects that `name` and `options` give.
pub(crate) fn kernel(kernel: &Kernel, name: &str, options: &[&str]) -> Result<()> {
    let flags = format!("SOFTIB_RUSTDOC=--out-dir {OUT}/target/doc {PRIVATE} {LINTS}");
    kbuild(kernel, name, "objects", &[options, &[&flags]].concat())
}
