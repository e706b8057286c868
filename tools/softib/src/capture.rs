// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib capture`: taps a port until it is interrupted.

mod output;

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::PathBuf,
    thread,
    time::SystemTime,
};

use anyhow::{bail, ensure, Context, Result};
use nix::time::{clock_gettime, ClockId};
use signal_hook::iterator::Signals;
use softib_link::{capture::Tap, Coding, PortName};

use crate::{
    fabric::{Fabric, GivenPort},
    process,
};
use output::Output;

const DEVICE: &str = "/dev/softib-capture";
const BUFFER_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The port, such as softib0:1
    port: GivenPort,
    /// Where to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    write: PathBuf,
    /// Record this lane's transmitted bits instead of packets: raw, the first in bit 0 of byte 0
    #[arg(long, allow_hyphen_values = true, value_parser = clap::value_parser!(u8).range(0..=11))]
    lane: Option<u8>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let fabric = Fabric::read()?;
    let port = fabric.find_port(&args.port)?.name;
    let tap = args.lane.map_or(Tap::Packets, Tap::Lane);
    if let Tap::Lane(lane) = tap {
        let settings = fabric.cable(port)?.settings;
        let lanes = settings.mode().width().lanes();
        ensure!(
            settings.coding() != Coding::Off,
            "{port} has an ideal cable, with no lanes: set --coding on"
        );
        ensure!(
            usize::from(lane) < lanes,
            "invalid lane {lane}: expected 0 to {}",
            lanes - 1
        );
    }
    let lost_before = fabric.port(port)?.status.counters.capture_lost;
    let device = open(port, tap)?;
    let file: Box<dyn Write> = match args.write.to_str() {
        Some("-") => Box::new(io::stdout()),
        _ => Box::new(File::create(&args.write).with_context(|| args.write.display().to_string())?),
    };
    let boot = SystemTime::UNIX_EPOCH.elapsed()?;
    let boot = boot.saturating_sub(clock_gettime(ClockId::CLOCK_MONOTONIC)?.into());
    let mut output = Output::new(
        BufWriter::with_capacity(BUFFER_BYTES, file),
        tap,
        boot,
        lost_before,
    )?;
    stop_when_interrupted(device.try_clone()?)?;
    eprintln!("softib: capturing {tap} of {port} until interrupted");
    match output.copy(device) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => bail!(error),
        _ => {}
    }
    // Losses after the last record show only in the port's total, if the port is still there.
    let total = Fabric::read().and_then(|it| Ok(it.port(port)?.status.counters.capture_lost));
    let lost = total.unwrap_or(0).max(output.lost) - lost_before;
    let unit = if tap == Tap::Packets {
        "packets"
    } else {
        "bursts"
    };
    eprintln!("softib: {} {unit} captured, {lost} lost", output.records);
    Ok(())
}

fn open(port: PortName, tap: Tap) -> Result<File> {
    let device = File::options().read(true).write(true).open(DEVICE);
    let mut device = device.with_context(|| format!("cannot open {DEVICE}"))?;
    (device.write_all(format!("{port} {tap}\n").as_bytes()))
        .with_context(|| format!("cannot capture {port} (is another capture running there?)"))?;
    Ok(device)
}

/// Has SIGINT and SIGTERM end the stream, after the records that the module already holds.
fn stop_when_interrupted(mut device: File) -> Result<()> {
    let mut signals = Signals::new(process::INTERRUPTS)?;
    thread::spawn(move || {
        signals.forever().next();
        device.write_all(b"stop\n")
    });
    Ok(())
}
