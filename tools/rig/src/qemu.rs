// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! QEMU's command line and process.

use std::env;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{ensure, Context, Result};
use clap::{value_parser, Args};

use crate::process::{end, wait_until};

/// The console shows warnings from the start, any oops ends the guest, and an NMI prints what
/// is stuck. Under emulation the TSC is sound, though the kernel's checks of it can fail.
const KERNEL_ARGUMENTS: &str = "console=ttyS0 loglevel=5 printk.devkmsg=on oops=panic panic=-1 \
    unknown_nmi_panic panic_sys_info=blocked_tasks,all_bt nokaslr mitigations=off \
    tsc=reliable no_timer_check cryptomgr.notests";

const SIGABRT: i32 = 6;
const MAX_RESTARTS: u8 = 2;
const MONITOR_LIMIT: Duration = Duration::from_secs(120);

/// A guest's size.
#[derive(Args, Clone, Copy)]
pub(crate) struct Machine {
    #[arg(long, env = "RIG_CPUS", default_value_t = 2, value_parser = value_parser!(u8).range(1..=16))]
    cpus: u8,
    /// In MiB.
    #[arg(long, env = "RIG_MEMORY", default_value_t = 2048, value_parser = value_parser!(u32).range(256..))]
    memory: u32,
}

impl Machine {
    /// QEMU's arguments for a small `/dev/pmem0`. A file on it is memory that cannot be pinned.
    pub(crate) fn persistent_memory(self) -> Vec<String> {
        const MEBIBYTES: u64 = 32;
        let total = u64::from(self.memory) + MEBIBYTES;
        vec![
            "-m".into(),
            format!("maxmem={total}M"),
            "-object".into(),
            format!("memory-backend-memfd,id=pmem,size={MEBIBYTES}M"),
            "-device".into(),
            "virtio-pmem-pci,memdev=pmem".into(),
        ]
    }
}

/// What a guest is connected to. No network device leads out of it.
pub(crate) struct Wiring<'a> {
    pub(crate) kernel: &'a Path,
    pub(crate) payload: &'a Path,
    /// Takes the console log, and what the guest writes to `/results`.
    pub(crate) results: &'a Path,
    pub(crate) share: Option<&'a Path>,
    /// Whether the guest's `hvc0` is this terminal.
    pub(crate) terminal: bool,
    /// More arguments for QEMU.
    pub(crate) devices: &'a [String],
}

/// A running QEMU, which ends when this is dropped.
pub(crate) struct Qemu {
    child: Child,
    command: Command,
    /// The file that the guest makes when it has booted.
    booted: PathBuf,
    restarts: u8,
    monitor: PathBuf,
}

impl Qemu {
    pub(crate) fn start(machine: Machine, wiring: &Wiring<'_>) -> Result<Self> {
        let Wiring {
            kernel,
            payload,
            results,
            ..
        } = wiring;
        let image = env::var("SOFTIB_IMAGE").context("start the rig through make")?;
        let monitor = payload.with_extension("monitor");
        let mut qemu = command(kvm_works(kernel), kernel, &results.join("console.log"));
        let arguments = format!("{KERNEL_ARGUMENTS} tsc_early_khz={}", tsc_kilohertz()?);
        qemu.args(["-append", &arguments])
            .args(["-smp", &machine.cpus.to_string()])
            .args(["-m", &machine.memory.to_string()])
            .arg("-initrd")
            .arg(payload.join("initramfs.cpio"))
            .arg("-monitor")
            .arg(format!("unix:{},server,nowait", monitor.display()))
            // Writes go to an overlay in TMPDIR, and are lost with it.
            .env("TMPDIR", results)
            .arg("-drive")
            .arg(format!("file={image},format=raw,if=virtio,snapshot=on"));
        let shares = [
            ("payload", Some(*payload), "on"),
            ("results", Some(*results), "off"),
            ("share", wiring.share, "off"),
        ];
        for (tag, path, readonly) in shares {
            let Some(path) = path else { continue };
            qemu.arg("-virtfs").arg(format!(
                "local,path={},mount_tag={tag},security_model=none,multidevs=remap,readonly={readonly}",
                path.display()
            ));
        }
        if wiring.terminal {
            qemu.args(["-chardev", "stdio,id=terminal,signal=off"])
                .args(["-device", "virtio-serial"])
                .args(["-device", "virtconsole,chardev=terminal"])
                .stdin(Stdio::inherit());
        }
        qemu.args(wiring.devices);
        let child = qemu.spawn().context("cannot start QEMU")?;
        Ok(Self {
            child,
            command: qemu,
            booted: results.join("booted"),
            restarts: 0,
            monitor,
        })
    }

    /// QEMU 10.0's emulator can fail an assertion if one CPU touches its APIC while another sizes a PCI
    /// BAR, as the kernel does while it boots. No job has begun by then, so this starts it again.
    pub(crate) fn is_running(&mut self) -> Result<bool> {
        let Some(status) = self.child.try_wait()? else {
            return Ok(true);
        };
        let restarts = status.signal() == Some(SIGABRT)
            && !self.booted.exists()
            && self.restarts < MAX_RESTARTS;
        if restarts {
            eprintln!("QEMU aborted while the guest booted: starting it again");
            self.child = self.command.spawn().context("cannot start QEMU")?;
            self.restarts += 1;
        }
        Ok(restarts)
    }

    /// How often it has been started again.
    pub(crate) fn restarts(&self) -> u8 {
        self.restarts
    }

    /// Runs a command of QEMU's monitor, of the kind that answers only if it fails.
    pub(crate) fn monitor(&self, command: &str) -> Result<()> {
        let mut monitor = UnixStream::connect(&self.monitor)?;
        monitor.set_read_timeout(Some(MONITOR_LIMIT))?;
        writeln!(monitor, "{command}")?;
        let (mut text, mut bytes) = (String::new(), [0; 4096]);
        // One prompt comes before the command, and one after its answer.
        while text.matches("(qemu) ").count() < 2 {
            let count = monitor.read(&mut bytes)?;
            ensure!(count > 0, "QEMU ended at `{command}`");
            text += &String::from_utf8_lossy(&bytes[..count]);
        }
        let answer = text.lines().skip(2).filter(|line| *line != "(qemu) ");
        let answer = Vec::from_iter(answer).join("\n");
        ensure!(answer.is_empty(), "QEMU refused `{command}`: {answer}");
        Ok(())
    }

    /// Makes the kernel panic, so that its console shows what was stuck.
    pub(crate) fn crash(&mut self) -> Result<()> {
        self.monitor("nmi")?;
        wait_until(Duration::from_secs(20), || {
            !matches!(self.is_running(), Ok(true))
        });
        Ok(())
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        end(&mut self.child);
    }
}

/// A guest has the host's TSC, and on a loaded host can mistake its rate several times over.
fn tsc_kilohertz() -> Result<u64> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let line = cpus.lines().find(|line| line.starts_with("bogomips"));
    let value = line.and_then(|line| line.split_whitespace().last());
    let bogomips: f64 = value.context("/proc/cpuinfo has no bogomips")?.parse()?;
    Ok((bogomips * 500.0) as u64)
}

fn command(kvm: bool, kernel: &Path, console: &Path) -> Command {
    let (accelerator, cpu) = if kvm {
        ("kvm", "host")
    } else {
        // Five-level paging makes every emulated TLB miss dearer.
        ("tcg,thread=multi", "max,la57=off")
    };
    let mut qemu = Command::new("qemu-system-x86_64");
    qemu.args(["-nodefaults", "-no-reboot", "-display", "none"])
        .args(["-accel", accelerator, "-cpu", cpu])
        .args(["-serial", &format!("file:{}", console.display())])
        .arg("-kernel")
        .arg(kernel)
        .stdin(Stdio::null());
    qemu
}

/// `/dev/kvm` can open and still run nothing, so this waits for a kernel's first words.
fn kvm_works(kernel: &Path) -> bool {
    let trial = || -> Result<bool> {
        let cpus = fs::read_to_string("/proc/cpuinfo")?;
        if !cpus.split_whitespace().any(|f| f == "vmx" || f == "svm") {
            return Ok(false);
        }
        File::options().read(true).write(true).open("/dev/kvm")?;
        let console = tempfile::NamedTempFile::new()?;
        let mut child = command(true, kernel, console.path())
            .args(["-m", "512", "-append", "earlyprintk=ttyS0"])
            .stderr(Stdio::null())
            .spawn()?;
        let answered = wait_until(Duration::from_secs(3), || {
            fs::read_to_string(&console).is_ok_and(|text| text.contains("Linux version"))
        });
        end(&mut child);
        Ok(answered)
    };
    trial().unwrap_or(false)
}
