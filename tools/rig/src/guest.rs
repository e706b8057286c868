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
use crate::kernel::Kernel;
use crate::process::POLL;
use crate::products::Products;
use crate::qemu::{Machine, Qemu, Wiring};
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
    /// More arguments for QEMU.
    pub(crate) devices: Vec<String>,
}

/// A guest that has been started.
pub(crate) struct Boot {
    pub(crate) qemu: Qemu,
    stdout: File,
    stderr: File,
    last_output: Instant,
}

impl Boot {
    /// Passes on the job's new output, and returns whether the guest still runs.
    pub(crate) fn tend(&mut self) -> Result<bool> {
        let running = self.qemu.is_running()?;
        if io::copy(&mut self.stdout, &mut io::stdout())? > 0 {
            self.last_output = Instant::now();
        }
        io::stdout().flush()?;
        io::copy(&mut self.stderr, &mut io::stderr())?;
        Ok(running)
    }
}

impl Guest {
    /// Takes a copy of the products, so that later builds do not reach this guest.
    pub(crate) fn new(products: &Products, more_modules: &[&Path]) -> Result<Self> {
        let guest = Self::empty(&products.kernel)?;
        payload::assemble(guest.payload.path(), products, more_modules)?;
        Ok(guest)
    }

    /// A guest without the products, which has each of `files` as `/rig/NAME`. One of them is its
    /// first process, `guest/init`.
    pub(crate) fn bare(kernel: &Kernel, files: &[(&str, &Path)]) -> Result<Self> {
        let guest = Self::empty(kernel)?;
        payload::bare(guest.payload.path(), kernel, files)?;
        Ok(guest)
    }

    fn empty(kernel: &Kernel) -> Result<Self> {
        let runs = Path::new(OUT).join("runs");
        fs::create_dir_all(&runs)?;
        remove_old(&runs)?;
        let prefix = format!("{}-", kernel.flavour);
        let results = TempDir::with_prefix_in(prefix, &runs)?.keep();
        // In the sandbox's own /tmp, which even an interrupted run does not leave behind.
        let payload = TempDir::new()?;
        Ok(Self {
            kernel: kernel.image.clone(),
            payload,
            results,
            devices: Vec::new(),
        })
    }

    /// Gives the guest the file `/rig/NAME`.
    pub(crate) fn add(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.payload.path().join(name), contents)?)
    }

    /// Where the guest's `/results/NAME` is.
    pub(crate) fn result_path(&self, name: &str) -> PathBuf {
        self.results.join(name)
    }

    /// The file that the guest left as `/results/NAME`.
    pub(crate) fn result(&self, name: &str) -> Option<String> {
        let bytes = fs::read(self.results.join(name)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Returns the job's exit status, or an error if the guest hung, crashed or warned.
    pub(crate) fn run(&self, machine: Machine, job: &Job<'_>) -> Result<u8> {
        self.supervise(machine, job)
            .and_then(|()| self.verdict())
            .map_err(|error| anyhow!("{error:#}\n{}", self.where_logs_are()))
    }

    pub(crate) fn where_logs_are(&self) -> String {
        let log = on_host(&self.results.join("console.log"));
        format!("The console log is {}", log.display())
    }

    /// Boots the guest. The job's limits are left to the caller.
    pub(crate) fn start(&self, machine: Machine, job: &Job<'_>) -> Result<Boot> {
        self.add("job", job.script)?;
        if job.share.is_some() {
            self.add("share", "")?;
        }
        let follow = |name| {
            let path = self.results.join(name);
            File::create(&path).and_then(|_| File::open(&path))
        };
        let (stdout, stderr) = (follow("stdout")?, follow("stderr")?);
        let wiring = Wiring {
            kernel: &self.kernel,
            payload: self.payload.path(),
            results: &self.results,
            share: job.share,
            terminal: job.terminal,
            devices: &self.devices,
        };
        Ok(Boot {
            qemu: Qemu::start(machine, &wiring)?,
            stdout,
            stderr,
            last_output: Instant::now(),
        })
    }

    fn supervise(&self, machine: Machine, job: &Job<'_>) -> Result<()> {
        let mut boot = self.start(machine, job)?;
        let start = Instant::now();
        while boot.tend()? {
            let booting = !self.results.join("booted").exists();
            for (since, limit, complaint) in [
                (start, booting.then_some(BOOT_LIMIT), "did not boot in"),
                (start, job.limit, "did not finish in"),
                (boot.last_output, job.silence_limit, "printed nothing for"),
            ] {
                if let Some(limit) = limit.filter(|limit| since.elapsed() > *limit) {
                    // An earlier report is the likely cause, and the crash adds one of its own.
                    let earlier = self.check_log();
                    boot.qemu.crash()?;
                    let overrun = format!("the guest {complaint} {} s", limit.as_secs());
                    earlier.context(overrun.clone())?;
                    bail!(overrun);
                }
            }
            sleep(POLL);
        }
        Ok(())
    }

    /// Fails if the guest's kernel has warned.
    pub(crate) fn check_log(&self) -> Result<()> {
        match console::first_report(&self.result("console.log").unwrap_or_default()) {
            Some(report) => bail!(report),
            None => Ok(()),
        }
    }

    /// The job's exit status, once the guest has stopped.
    pub(crate) fn verdict(&self) -> Result<u8> {
        self.result("console.log").context("QEMU did not start")?;
        self.check_log()?;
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
