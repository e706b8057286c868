// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The codecs and whole adapters natively: runs their criterion benchmarks, and compares the times.

use std::path::Path;

use anyhow::{ensure, Context, Result};
use serde_json::Value;
use xshell::{cmd, Shell};

use super::report::{figure, Report};
use crate::progress::during;

/// The kernel has no vector registers outside the codecs' own loops.
const FLAGS: &str = "-Cno-vectorize-loops -Cno-vectorize-slp";
const CRC: &str = "crc32/slicing-by-8";
/// A cell, our benchmark without its vector level, and the baseline.
const CELLS: [(&str, &str, &str); 5] = [
    ("fdr-transmit", "4x-fdr-fire/transmit", CRC),
    ("fdr-receive", "4x-fdr-fire/receive", CRC),
    ("rs528-encode", "rs528/encode", "rs528/encode/libfec"),
    ("rs528-clean", "rs528/clean", "rs528/clean/libfec"),
    ("rs528-7-errors", "rs528/7-errors", "rs528/7-errors/libfec"),
];

pub(super) fn codecs(sh: &Shell, report: &Report) -> Result<()> {
    let filter = format!("^({CRC}|4x-fdr-fire/|rs528/)");
    let rates = run(sh, "softib-phy", "codecs", &filter)?;
    let note = "On one core of the host: the whole FDR chain against a slicing-by-8 CRC-32, \
                and RS(528,514) against libfec.";
    let titles = ["instructions", "Gb/s", "baseline Gb/s", "ratio"];
    report.table("codecs", note, titles.map(String::from))?;
    for (cell, ours, baseline) in CELLS {
        let theirs = rates.iter().find(|(id, _)| id == baseline);
        let (_, theirs) = theirs.with_context(|| format!("{baseline} did not run"))?;
        for (id, rate) in rates.iter().filter(|(id, _)| id != baseline) {
            if let Some((_, level)) = id.rsplit_once('/').filter(|&(name, _)| name == ours) {
                let ratio = format!("{:.2}×", rate / theirs);
                report.row(cell, [level.into(), figure(*rate), figure(*theirs), ratio])?;
            }
        }
    }
    Ok(())
}

pub(super) fn adapters(sh: &Shell, report: &Report) -> Result<()> {
    let mut rates = run(sh, "softib-transport", "adapters", "")?;
    rates.sort_by(|a, b| a.0.cmp(&b.0));
    let note =
        "RC writes of 64 KiB between two adapters on a coded cable, on two cores of the host.";
    report.table("adapters", note, ["instructions", "Gb/s"].map(String::from))?;
    for (id, rate) in rates {
        let (cell, level) = id.split_once('/').context("a benchmark has no level")?;
        report.row(cell, [level.into(), figure(rate)])?;
    }
    Ok(())
}

fn run(sh: &Shell, package: &str, bench: &str, filter: &str) -> Result<Vec<(String, f64)>> {
    let results = sh.create_temp_dir()?;
    let cargo = cmd!(
        sh,
        "cargo bench --quiet --package {package} --bench {bench} -- {filter}"
    )
    .env("RUSTFLAGS", FLAGS)
    .env("CARGO_TARGET_DIR", "/out/codecs")
    .env("CRITERION_HOME", results.path());
    let output = during(&format!("Timing the {bench}"), || {
        cargo.ignore_status().output()
    })?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "cargo bench failed:\n{errors}");
    rates(sh, results.path())
}

/// Each benchmark's name and median Gb/s, slowest first.
fn rates(sh: &Shell, results: &Path) -> Result<Vec<(String, f64)>> {
    let mut rates = Vec::new();
    for dir in cmd!(sh, "find {results} -name new").read()?.lines() {
        let read = |name| -> Result<Value> {
            Ok(serde_json::from_str(
                &sh.read_file(Path::new(dir).join(name))?,
            )?)
        };
        let (about, estimates) = (read("benchmark.json")?, read("estimates.json")?);
        let bits = about["throughput"]["Elements"].as_f64();
        let nanoseconds = estimates["median"]["point_estimate"].as_f64();
        let fields = about["full_id"].as_str().zip(bits.zip(nanoseconds));
        let (id, (bits, nanoseconds)) = fields.with_context(|| format!("{dir} lacks a field"))?;
        rates.push((id.to_owned(), bits / nanoseconds));
    }
    rates.sort_by(|a, b| a.1.total_cmp(&b.1));
    Ok(rates)
}
