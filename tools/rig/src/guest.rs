// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! One boot of a guest, from its payload to the verdict on its console log.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, Context, Result};
use tempfile::TempDir;

use crate::cache::{on_host, OUT};
use crate::products::Products;
use crate::qemu::{Machine, Qemu, Wiring, POLL};
use crate::{console, payload};

const KEEP_LOGS: Duration = Duration::from_secs(2 * 24 * 60 * 60);
const BOOT_LIMIT: Duration = Duration::from_secs(300);

/// What a guest is to do.
#[derive(Default)]
pub(crate) struct Job<'a> {
    /// For bash, as root.
    pub(crate) script: &'a str,
    /// For the whole boot.
    pub(crate) limit: Option<Duration>,
    /// For the time between two lines of standard output.
    pub(crate) silence_limit: Option<Duration>,
    /// Becomes `/share`, the working directory.
    pub(crate) share: Option<&'a Path>,
    /// Whether the guest's `hvc0` is this terminal.
    pub(crate) terminal: bool,
}

pub(crate) struct Guest {
    kernel: PathBuf,
    payload: TempDir,
    results: PathBuf,
}

impl Guest {
    /// Takes a copy of the products, so that later builds do not reach this guest.
    pub(crate) fn new(products: &Products, more_modules: &[&Path]) -> Result<Self> {
        let runs = Path::new(OUT).join("runs");
        fs::create_dir_all(&runs)?;
        remove_old(&runs)?;
        let prefix = format!("{}-", products.kernel.flavour);
        let results = TempDir::with_prefix_in(prefix, &runs)?.keep();
        // In the sandbox's own /tmp, which even an interrupted run does not leave behind.
        let payload = TempDir::new()?;
        payload::assemble(payload.path(), products, more_modules)?;
        Ok(Self {
            kernel: products.kernel.image.clone(),
            payload,
            results,
        })
    }

    /// Gives the guest the file `/rig/NAME`.
    pub(crate) fn add(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.payload.path().join(name), contents)?)
    }

    /// The file that the guest left as `/results/NAME`.
    pub(crate) fn result(&self, name: &str) -> Option<String> {
        let bytes = fs::read(self.results.join(name)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Returns the job's exit status, or an error if the guest hung, crashed or warned.
    pub(crate) fn run(&self, machine: Machine, job: &Job<'_>) -> Result<u8> {
        self.add("job", job.script)?;
        if job.share.is_some() {
            self.add("share", "")?;
        }
        self.supervise(machine, job)
            .and_then(|()| self.verdict())
            .map_err(|error| anyhow!("{error:#}\n{}", self.where_logs_are()))
    }

    pub(crate) fn where_logs_are(&self) -> String {
        let log = on_host(&self.results.join("console.log"));
        format!("The console log is {}", log.display())
    }

    fn supervise(&self, machine: Machine, job: &Job<'_>) -> Result<()> {
        let follow = |name| {
            let path = self.results.join(name);
            File::create(&path).and_then(|_| File::open(&path))
        };
        let (mut stdout, mut stderr) = (follow("stdout")?, follow("stderr")?);
        let wiring = Wiring {
            kernel: &self.kernel,
            payload: self.payload.path(),
            results: &self.results,
            share: job.share,
            terminal: job.terminal,
        };
        let mut qemu = Qemu::start(machine, &wiring)?;
        let start = Instant::now();
        let mut last_output = start;
        loop {
            let running = qemu.is_running()?;
            if io::copy(&mut stdout, &mut io::stdout())? > 0 {
                last_output = Instant::now();
            }
            io::stdout().flush()?;
            io::copy(&mut stderr, &mut io::stderr())?;
            if !running {
                return Ok(());
            }
            let booting = !self.results.join("booted").exists();
            for (since, limit, complaint) in [
                (start, booting.then_some(BOOT_LIMIT), "did not boot in"),
                (start, job.limit, "did not finish in"),
                (last_output, job.silence_limit, "printed nothing for"),
            ] {
                if let Some(limit) = limit.filter(|limit| since.elapsed() > *limit) {
                    qemu.crash()?;
                    bail!("the guest {complaint} {} s", limit.as_secs());
                }
            }
            sleep(POLL);
        }
    }

    fn verdict(&self) -> Result<u8> {
        let log = self.result("console.log").context("QEMU did not start")?;
        if let Some(report) = console::first_report(&log) {
            bail!("the guest's kernel reported a problem:\n{report}");
        }
        self.result("status")
            .and_then(|status| status.trim().parse().ok())
            .context("the guest stopped before its job ended")
    }
}

fn remove_old(runs: &Path) -> Result<()> {
    for run in fs::read_dir(runs)?.flatten() {
        let modified = run.metadata().and_then(|metadata| metadata.modified());
        if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEEP_LOGS)) {
            // Another run may be removing it too.
            let _ = fs::remove_dir_all(run.path());
        }
    }
    Ok(())
}
