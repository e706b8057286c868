// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The scripts in `selftests/`, all in one boot for each kernel.

use std::fmt::Write;
use std::fs;
use std::time::Duration;

use anyhow::{ensure, Context, Result};
use clap::ValueEnum;

use super::Tally;
use crate::guest::{Guest, Job};
use crate::kernel::Flavour;
use crate::products::{self, Variant};
use crate::Common;

/// Every case has a limit of its own, so this much silence means a hung kernel.
const SILENCE_LIMIT: Duration = Duration::from_secs(600);

pub(super) struct Selftest {
    pub(super) name: String,
    pub(super) kernels: Vec<Flavour>,
    /// Whether it has a line `# last:`, which says why softib cannot be unloaded after it.
    is_last: bool,
}

pub(super) fn find() -> Result<Vec<Selftest>> {
    let mut tests = Vec::new();
    for entry in fs::read_dir("selftests")? {
        let entry = entry?;
        let file = entry.file_name().to_string_lossy().into_owned();
        let Some(name) = file.strip_suffix(".sh").filter(|name| *name != "lib") else {
            continue;
        };
        ensure!(
            name.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
            "selftests/{file}: a name has only letters, digits, - and _"
        );
        let script = fs::read_to_string(entry.path())?;
        let kernels = kernels(&script).with_context(|| {
            format!("selftests/{file} needs a line `# kernels:` with stock, debug or both")
        })?;
        tests.push(Selftest {
            name: name.into(),
            kernels,
            is_last: script.lines().any(|line| line.starts_with("# last:")),
        });
    }
    tests.sort_by(|a, b| (a.is_last, &a.name).cmp(&(b.is_last, &b.name)));
    Ok(tests)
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
    names: &[&str],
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
    for name in names {
        writeln!(script, "/rig/guest/selftest {name}")?;
    }
    let job = Job {
        script: &script,
        silence_limit: Some(SILENCE_LIMIT),
        ..Job::default()
    };
    let outcome = guest.run(common.machine, &job);
    for name in names {
        let result = |kind| guest.result(&format!("{name}.{kind}")).unwrap_or_default();
        let succeeded = result("status") == "0\n";
        tally.ktap(&format!("{name} ({flavour})"), &result("ktap"), succeeded);
    }
    outcome?;
    println!("# {}", guest.where_logs_are());
    Ok(())
}
