// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The codecs natively: runs the criterion benchmarks of `softib-phy`, and compares their times.

use std::path::Path;

use anyhow::{ensure, Context, Result};
use serde_json::Value;
use xshell::{cmd, Shell};

use super::report::{figure, Ratio, Report};
use crate::progress::during;

/// The kernel has no vector registers outside the codecs' own loops.
const FLAGS: &str = "-Cno-vectorize-loops -Cno-vectorize-slp";
const CRC: &str = "crc32/slicing-by-8";
/// A cell, our benchmark without its vector level, the baseline, and the target.
const CELLS: [(&str, &str, &str, f64); 5] = [
    ("fdr-transmit", "4x-fdr-fire/transmit", CRC, 2.5),
    ("fdr-receive", "4x-fdr-fire/receive", CRC, 2.5),
    ("rs528-encode", "rs528/encode", "rs528/encode/libfec", 30.0),
    ("rs528-clean", "rs528/clean", "rs528/clean/libfec", 30.0),
    (
        "rs528-7-errors",
        "rs528/7-errors",
        "rs528/7-errors/libfec",
        5.0,
    ),
];

pub(super) fn measure(sh: &Shell, report: &Report) -> Result<()> {
    let results = sh.create_temp_dir()?;
    let filter = format!("^({CRC}|4x-fdr-fire/|rs528/)");
    let bench = cmd!(
        sh,
        "cargo bench --quiet --package softib-phy --bench codecs -- {filter}"
    )
    .env("RUSTFLAGS", FLAGS)
    .env("CARGO_TARGET_DIR", "/out/codecs")
    .env("CRITERION_HOME", results.path());
    let output = during("Timing the codecs", || bench.ignore_status().output())?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "cargo bench failed:\n{errors}");
    let rates = rates(sh, results.path())?;

    let note = "On one core of the host: the whole FDR chain against a slicing-by-8 CRC-32, \
                and RS(528,514) against libfec. The plot has the fastest instructions.";
    let titles = ["instructions", "Gb/s", "baseline Gb/s", "ratio"];
    report.table("codecs", note, titles.map(String::from))?;
    for (cell, ours, baseline, target) in CELLS {
        let theirs = rates.iter().find(|(id, _)| id == baseline);
        let (_, theirs) = theirs.with_context(|| format!("{baseline} did not run"))?;
        let mut best = None;
        for (id, rate) in rates.iter().filter(|(id, _)| id != baseline) {
            if let Some((_, level)) = id.rsplit_once('/').filter(|&(name, _)| name == ours) {
                let ratio = format!("{:.2}×", rate / theirs);
                report.row(cell, [level.into(), figure(*rate), figure(*theirs), ratio])?;
                best = Some(rate / theirs);
            }
        }
        report.plot(&[Ratio {
            group: "codecs".into(),
            cell: cell.into(),
            is_coded: true,
            value: best.with_context(|| format!("{ours} did not run"))?,
            target: Some(target),
        }])?;
    }
    Ok(())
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
