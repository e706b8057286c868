// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `make fuzz`. Corpora and failing inputs stay with the build output.

use std::path::Path;

use anyhow::{ensure, Context, Result};
use clap::{value_parser, Args};
use xshell::{cmd, Shell};

use crate::cache;
use crate::progress::{self, during};

const CARGO_FUZZ: &str = "cargo-fuzz@0.13.1";
const OUT: &str = "/out/fuzz";
const TRIPLE: &str = "x86_64-unknown-linux-gnu";
/// The targets that read text, which they get further in with real words and files.
const TEXT_TARGETS: [&str; 2] = ["settings", "topology"];
const TEXT_OPTIONS: [&str; 2] = ["-dict=fuzz/text.dict", "tools/softib/samples"];

#[derive(Args)]
pub(crate) struct Options {
    /// The targets to run [default: all]
    #[arg(long, env = "RIG_TARGET", value_delimiter = ',')]
    target: Vec<String>,
    /// How long each one runs.
    #[arg(long, env = "RIG_SECONDS", default_value_t = 600)]
    #[arg(value_parser = value_parser!(i32).range(1..))]
    seconds: i32,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let sh = Shell::new()?;
    during("Installing cargo-fuzz", || {
        progress::run(cmd!(sh, "cargo install --debug --locked {CARGO_FUZZ}"))
    })?;
    let known = cmd!(sh, "cargo fuzz list").read()?;
    let mut targets = Vec::from_iter(known.lines());
    for name in &options.target {
        let choices = targets.join(", ");
        let exists = targets.contains(&name.as_str());
        ensure!(exists, "TARGET={name} is not one of {choices}");
    }
    targets.retain(|&name| options.target.is_empty() || options.target.iter().any(|t| t == name));
    (targets.iter()).try_for_each(|target| fuzz(&sh, target, options.seconds))
}

fn fuzz(sh: &Shell, target: &str, seconds: i32) -> Result<()> {
    // No sanitizer could see into the only unsafe code here, which is assembly.
    let build = cmd!(sh, "cargo fuzz build --sanitizer none {target}");
    during(&format!("Building {target}"), || {
        progress::run(build.env("CARGO_TARGET_DIR", OUT))
    })?;
    let corpus = sh.create_dir(format!("{OUT}/corpus/{target}"))?;
    let text = TEXT_TARGETS.contains(&target).then_some(TEXT_OPTIONS);
    let (seconds, text) = (seconds.to_string(), text.into_iter().flatten());
    let fuzzer = cmd!(sh, "{OUT}/{TRIPLE}/release/{target} {corpus} {text...}").args([
        // Inputs are lists of steps, and need to grow faster than by default.
        "-len_control=10".to_owned(),
        "-timeout=120".to_owned(),
        format!("-max_total_time={seconds}"),
        format!("-artifact_prefix={OUT}/{target}-"),
    ]);
    fuzzer.quiet().run().with_context(|| {
        let out = cache::on_host(Path::new(OUT));
        format!("{target} failed, and its input is in {}", out.display())
    })
}
