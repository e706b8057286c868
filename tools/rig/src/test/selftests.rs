// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The scripts in the folders of `selftests/`, all in one boot for each kernel.

use std::fmt::Write;
use std::fs;
use std::time::Duration;

use anyhow::{bail, ensure, Context, Result};
use clap::ValueEnum;
use xshell::{cmd, Shell};

use super::Tally;
use crate::guest::{Guest, Job};
use crate::kernel::Flavour;
use crate::products::{self, Variant};
use crate::Common;

/// Every case has a limit of its own, so this much silence means a hung kernel.
const SILENCE_LIMIT: Duration = Duration::from_secs(600);

pub(super) struct Selftest {
    pub(super) name: String,
    path: String,
    pub(super) kernels: Vec<Flavour>,
    /// Whether it has a line `# last:`, which says why softib cannot be unloaded after it.
    is_last: bool,
}

pub(super) fn find() -> Result<Vec<Selftest>> {
    let sh = Shell::new()?;
    let paths = cmd!(
        sh,
        "find selftests -mindepth 2 -name *.sh ! -path selftests/lib/*"
    )
    .read()?;
    let mut tests = paths.lines().map(read).collect::<Result<Vec<_>>>()?;
    tests.sort_by(|a, b| (a.is_last, &a.name).cmp(&(b.is_last, &b.name)));
    if let Some([a, b]) = tests.windows(2).find(|pair| pair[0].name == pair[1].name) {
        bail!("{} and {} have the same name", a.path, b.path);
    }
    Ok(tests)
}

fn read(path: &str) -> Result<Selftest> {
    let stem = path.trim_end_matches(".sh");
    ensure!(
        stem.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c)),
        "{path}: a name has only letters, digits, - and _"
    );
    let script = fs::read_to_string(path)?;
    Ok(Selftest {
        name: stem.rsplit('/').next().unwrap_or(stem).into(),
        path: path.into(),
        kernels: kernels(&script).with_context(|| {
            format!("{path} needs a line `# kernels:` with some of stock, rt and debug")
        })?,
        is_last: script.lines().any(|line| line.starts_with("# last:")),
    })
}

fn kernels(script: &str) -> Option<Vec<Flavour>> {
    let names = script.lines().find_map(|l| l.strip_prefix("# kernels:"))?;
    let kernels: Vec<_> = names
        .split_whitespace()
        .map(|name| Flavour::from_str(name, false).ok())
        .collect::<Option<_>>()?;
    (!kernels.is_empty()).then_some(kernels)
}

/// Counts the tests' cases. The result is the boot's: whether it unloaded and left a clean log.
pub(super) fn run(
    common: &Common,
    flavour: Flavour,
    tests: &[&Selftest],
    case: &str,
    tally: &mut Tally,
) -> Result<()> {
    let mut guest = Guest::new(
        &products::build(Variant::Plain(flavour), &common.build)?,
        &[],
    )?;
    // The debug kernel has no driver for it.
    if flavour == Flavour::Stock {
        guest.devices = common.machine.persistent_memory();
    }
    guest.add("case", case)?;
    let mut script = format!("export KERNEL={flavour} CASE=$(</rig/case)\n");
    for Selftest { path, .. } in tests {
        writeln!(script, "/rig/guest/selftest /rig/{path}")?;
    }
    let job = Job {
        script: &script,
        silence_limit: Some(SILENCE_LIMIT),
        ..Job::default()
    };
    let outcome = guest.run(common.machine, &job);
    for Selftest { name, .. } in tests {
        let result = |kind| guest.result(&format!("{name}.{kind}")).unwrap_or_default();
        let succeeded = result("status") == "0\n";
        tally.ktap(&format!("{name} ({flavour})"), &result("ktap"), succeeded);
    }
    outcome?;
    println!("# {}", guest.where_logs_are());
    Ok(())
}
