// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `make test` and `make lint`.

mod guests;
mod layers;
mod lint;
mod selftests;
mod tally;

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{ensure, Context, Result};
use clap::{Args, ValueEnum};

use crate::guest::{Guest, Job};
use crate::kernel::Flavour;
use crate::products::{self, Variant};
use crate::Common;
use selftests::Selftest;
use tally::Tally;

const WITHOUT_SELFTESTS: [&str; 3] = ["lint", "host", "kunit"];
const KUNIT_LIMIT: Duration = Duration::from_secs(600);
/// Prints the results of the suites that came with the module, and not of the kernel's own.
const KUNIT_SCRIPT: &str = "cd /sys/kernel/debug/kunit && ls >/run/builtin && modprobe softib &&
    ls | comm -13 /run/builtin - | xargs -I SUITE cat SUITE/results";

#[derive(Args)]
pub(crate) struct Options {
    /// lint, host, kunit or selftests' names.
    #[arg(long, env = "RIG_TEST", value_delimiter = ',')]
    test: Vec<String>,
    /// The only kernels on which to run selftests.
    #[arg(long, env = "RIG_KERNEL", value_delimiter = ',')]
    kernel: Vec<Flavour>,
    /// Only the host tests or selftest cases whose names contain this.
    #[arg(long, env = "RIG_CASE", default_value = "")]
    case: String,
}

pub(crate) fn run(common: &Common, options: &Options) -> Result<u8> {
    let scripts = selftests::find()?;
    let mut known = Vec::from(WITHOUT_SELFTESTS);
    known.extend(scripts.iter().map(|script| script.name.as_str()));
    known.extend(guests::SUITES.iter().map(|suite| suite.name));
    for name in &options.test {
        let choices = known.join(", ");
        ensure!(
            known.contains(&name.as_str()),
            "TEST={name} is not one of {choices}"
        );
    }
    let mut tally = Tally::default();
    if options.test.is_empty() && options.kernel.is_empty() {
        everything(common, &known, &scripts, &options.case, &mut tally)?;
    } else {
        parts(common, options, &scripts, &mut tally)?;
    }
    Ok(report(&tally))
}

/// Runs the tests on Debian's kernels here and the others beside them, as neither half keeps two CPUs
/// busy. The second half's output is held back until the end.
fn everything(
    common: &Common,
    known: &[&str],
    scripts: &[Selftest],
    case: &str,
    tally: &mut Tally,
) -> Result<()> {
    println!("Lint, the host tests and the debug kernel's tests run meanwhile, and report last.");
    let mut second = Command::new(env::current_exe()?);
    second
        .args(["test", "--kernel", "debug", "--case", case])
        .stderr(Stdio::inherit());
    let first = Options {
        test: known[WITHOUT_SELFTESTS.len()..]
            .iter()
            .map(|&name| name.into())
            .collect(),
        kernel: vec![Flavour::Stock, Flavour::Rt],
        case: case.into(),
    };
    let second = thread::scope(|scope| {
        let second = scope.spawn(|| second.output());
        parts(common, &first, scripts, tally)?;
        anyhow::Ok(second.join().expect("the waiting thread panicked")?)
    })?;
    let output = String::from_utf8_lossy(&second.stdout);
    println!("{}", tally.absorb(&output, second.status.success()));
    Ok(())
}

fn parts(
    common: &Common,
    options: &Options,
    scripts: &[Selftest],
    tally: &mut Tally,
) -> Result<()> {
    let wanted = |name: &str| options.test.is_empty() || options.test.iter().any(|t| t == name);
    let runs_on = |flavour| options.kernel.is_empty() || options.kernel.contains(&flavour);
    if wanted("lint") {
        println!("== Lint");
        lint::all(tally);
    }
    if wanted("host") {
        println!("== Host tests");
        host(&options.case, tally)?;
    }
    if wanted("kunit") {
        println!("== KUnit");
        let outcome = kunit(common, tally);
        tally.step("KUnit leaves a clean log", outcome);
    }
    for &flavour in Flavour::value_variants() {
        let tests: Vec<_> = scripts
            .iter()
            .filter(|script| wanted(&script.name) && script.kernels.contains(&flavour))
            .collect();
        if !tests.is_empty() && runs_on(flavour) {
            println!("== Selftests on the {flavour} kernel");
            let outcome = selftests::run(common, flavour, &tests, &options.case, tally);
            tally.step(
                &format!("the {flavour} kernel unloads softib and has a clean log"),
                outcome,
            );
        }
    }
    for suite in guests::SUITES.iter().filter(|suite| wanted(suite.name)) {
        if runs_on(suite.kernel) {
            println!("== {}, on the {} kernel", suite.name, suite.kernel);
            let outcome = suite.run(common, &options.case, tally);
            tally.step(&format!("{} leaves clean logs", suite.name), outcome);
        }
    }
    Ok(())
}

pub(crate) fn lint() -> u8 {
    let mut tally = Tally::default();
    lint::all(&mut tally);
    report(&tally)
}

/// Prints the summary and returns the exit status.
fn report(tally: &Tally) -> u8 {
    println!("\n{tally}");
    u8::from(!tally.is_good())
}

fn host(filter: &str, tally: &mut Tally) -> Result<()> {
    // The ignored tests are those that need the public vectors.
    let ignored = env::var_os("SOFTIB_VECTORS").map(|_| "--include-ignored");
    let mut cargo = Command::new("timeout")
        .args([
            "--foreground",
            "--verbose",
            "20m",
            "cargo",
            "test",
            "--workspace",
        ])
        .args(["--no-fail-fast", "--", filter])
        .args(ignored)
        .stdout(Stdio::piped())
        .spawn()?;
    let mut output = String::new();
    for line in BufReader::new(cargo.stdout.take().context("no pipe")?).lines() {
        let line = line? + "\n";
        print!("{line}");
        output += &line;
    }
    tally.cargo(&output, cargo.wait()?.success());
    Ok(())
}

fn kunit(common: &Common, tally: &mut Tally) -> Result<()> {
    let guest = Guest::new(&products::build(Variant::Kunit, &common.build)?, &[])?;
    let job = Job {
        script: KUNIT_SCRIPT,
        limit: Some(KUNIT_LIMIT),
        ..Job::default()
    };
    let outcome = guest.run(common.machine, &job);
    tally.kunit(&guest.result("stdout").unwrap_or_default());
    ensure!(outcome? == 0, "no results. {}", guest.where_logs_are());
    Ok(())
}
