// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! rustfmt, clippy, rustdoc and shellcheck, with warnings denied, and the driver's layers.

use std::fs;

use anyhow::Result;
use xshell::{cmd, Shell};

use super::{layers, Tally};
use crate::doc;
use crate::kernel::{Flavour, Kernel};
use crate::products::KUNIT;
use crate::progress::{during, run};

pub(super) fn all(tally: &mut Tally) {
    tally.step("rustfmt", rustfmt());
    tally.step("shellcheck", shellcheck());
    tally.step("the driver's layers", layers::check());
    tally.step("clippy on the host code", host_clippy("Cargo.toml"));
    tally.step("clippy on the fuzz targets", host_clippy("fuzz/Cargo.toml"));
    tally.step("rustdoc on the host code", doc::host());
    tally.step(
        "clippy, rustdoc and the examples of the module",
        kernel_clippy(),
    );
}

fn files(sh: &Shell) -> Result<Vec<String>> {
    let found = cmd!(
        sh,
        "find . ( -name .git -o -name target ) -prune -o -type f -print"
    )
    .read()?;
    Ok(found.lines().map(String::from).collect())
}

fn rustfmt() -> Result<()> {
    let sh = Shell::new()?;
    let mut sources = files(&sh)?;
    sources.retain(|file| file.ends_with(".rs"));
    run(cmd!(sh, "rustfmt --check {sources...}"))
}

fn shellcheck() -> Result<()> {
    let sh = Shell::new()?;
    let mut scripts = files(&sh)?;
    scripts.retain(|file| {
        let text = fs::read_to_string(file).unwrap_or_default();
        let first = text.lines().next().unwrap_or_default();
        file.ends_with(".sh") || first.starts_with("#!") && first.ends_with("sh")
    });
    run(cmd!(sh, "shellcheck -x -P SCRIPTDIR {scripts...}"))
}

fn host_clippy(manifest: &str) -> Result<()> {
    let sh = Shell::new()?;
    during("Running clippy", || {
        run(cmd!(
            sh,
            "cargo clippy --quiet --manifest-path {manifest} --workspace --all-targets -- -D warnings"
        ))
    })
}

/// Against the debug kernel, so that the KUnit suites are checked too.
fn kernel_clippy() -> Result<()> {
    let options = ["CLIPPY=1", "KRUSTFLAGS=-Dwarnings", KUNIT];
    doc::kernel(&Kernel::get(Flavour::Debug)?, "clippy", &options)
}
