// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What a fat tree costs as it grows: time to Active, memory, and CPU while idle.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use xshell::{cmd, Shell};

use super::{report::Report, table::Samples};

/// The sizes, in HCAs.
pub(super) const SIZES: [u32; 2] = [16, 160];
/// For `ib_core`'s own queries to a new subnet administrator, which it repeats.
const SETTLING: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(5);
const COLUMNS: [&str; 5] = [
    "ports",
    "to Active, s",
    "memory, MiB",
    "KiB a port",
    "idle, ms/s",
];

pub(super) fn name(hcas: u32) -> String {
    format!("fabric-{hcas}-hcas")
}

pub(super) fn measure(sh: &Shell, sizes: &[u32], rounds: u8, report: &Report) -> Result<()> {
    let note = "Fat trees, routed by minhop. Memory is all that the kernel allocates, ib_core's included.\n\
                Idle is the CPU time of all the kernel's workers, while opensm does not sweep.";
    report.table("fabric", note, COLUMNS.map(String::from))?;
    for &hcas in sizes {
        let samples = (0..rounds).map(|_| sample(sh, hcas));
        let samples = samples.collect::<Result<Vec<_>>>()?;
        let column = |index| match index {
            0 => samples[0][0].to_string(),
            _ => Samples::from_iter(samples.iter().map(|it| it[index])).text(),
        };
        report.row(&name(hcas), (0..COLUMNS.len()).map(column))?;
    }
    Ok(())
}

/// Builds the tree from nothing, and returns a value for each column.
fn sample(sh: &Shell, hcas: u32) -> Result<[f64; COLUMNS.len()]> {
    let hcas = hcas.to_string();
    sh.write_file(
        "/run/tree",
        cmd!(sh, "softib topology fat-tree {hcas}").read()?,
    )?;
    cmd!(sh, "softib down").read()?;
    cmd!(sh, "softib up --no-sm").read()?;
    sh.write_file("/sys/kernel/config/softib/pair", "0")?;
    let before = kernel_kibibytes()?;

    let start = Instant::now();
    let summary = cmd!(sh, "softib up /run/tree -- --sweep 0").read()?;
    let seconds = start.elapsed().as_secs_f64();
    let ports: f64 = summary.rsplit(' ').next().unwrap_or_default().parse()?;

    thread::sleep(SETTLING);
    let memory = kernel_kibibytes()? - before;
    Ok([
        ports,
        seconds,
        memory / 1024.0,
        memory / ports,
        idle_load()?,
    ])
}

fn kernel_kibibytes() -> Result<f64> {
    let text = fs::read_to_string("/proc/meminfo")?;
    let field = |name| {
        let mut words = text.split_whitespace().skip_while(|&word| word != name);
        words.nth(1)?.parse::<f64>().ok()
    };
    let fields = ["Slab:", "VmallocUsed:", "Percpu:"].map(field);
    fields
        .into_iter()
        .sum::<Option<_>>()
        .context("/proc/meminfo lacks a field")
}

/// The milliseconds for which workers run in each second.
fn idle_load() -> Result<f64> {
    let before = worker_nanoseconds()?;
    thread::sleep(IDLE);
    let after = worker_nanoseconds()?;
    let spent = after
        .iter()
        .map(|(task, total)| total - before.get(task).unwrap_or(&0.0));
    Ok(spent.sum::<f64>() / 1e6 / IDLE.as_secs_f64())
}

fn worker_nanoseconds() -> Result<HashMap<PathBuf, f64>> {
    let mut workers = HashMap::new();
    for entry in fs::read_dir("/proc")? {
        let task = entry?.path();
        if fs::read_to_string(task.join("comm")).is_ok_and(|name| name.starts_with("kworker/")) {
            let times = fs::read_to_string(task.join("schedstat"))?;
            workers.insert(task, times.split(' ').next().unwrap_or_default().parse()?);
        }
    }
    Ok(workers)
}
