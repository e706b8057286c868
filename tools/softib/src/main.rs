// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The `softib` command: builds a fabric, changes its cables and shows what crosses them.
//!
//! It reaches the module through configfs, debugfs and the capture device, and runs the stock
//! modprobe, opensm, ip and perftest. Its own state is in `/run/softib`.

mod cable;
mod capture;
mod doctor;
mod fabric;
mod ipoib;
mod ivshmem;
mod kernel;
mod manager;
mod manual;
mod process;
mod status;
mod sweep;
mod topology;
mod up;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::Parser;

/// Runs software InfiniBand adapters, switches and cables
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Load the modules, build the fabric, start opensm and wait for Active
    Up(up::Args),
    /// Stop opensm, remove the fabric and unload the module
    Down,
    /// Show the ports, cables and error counts
    Status(status::Args),
    /// Change, pull or replug a cable
    #[command(subcommand)]
    Link(cable::Link),
    /// Drop, corrupt, duplicate or delay chosen packets
    #[command(subcommand)]
    Fault(cable::Fault),
    /// Record a port's packets, or a lane's bits, until interrupted
    Capture(capture::Args),
    /// Measure packet loss and goodput against bit-error rate, for each FEC
    Sweep(sweep::Args),
    /// Print or check a topology file
    #[command(subcommand)]
    Topology(topology::Command),
    /// Join two QEMU guests with a cable, until interrupted
    IvshmemServer(ivshmem::Args),
    /// Explain why something does not work
    Doctor,
    /// Write the man pages and shell completions
    Manual(manual::Args),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Up(args) => up::up(&args),
            Self::Down => up::down(),
            Self::Status(args) => status::run(&args),
            Self::Link(command) => command.run(),
            Self::Fault(command) => command.run(),
            Self::Capture(args) => capture::run(&args),
            Self::Sweep(args) => sweep::run(&args),
            Self::Topology(command) => command.run(),
            Self::IvshmemServer(args) => ivshmem::serve(&args),
            Self::Doctor => doctor::run(),
            Self::Manual(args) => manual::run(&args),
        }
    }
}

/// Writes a line to standard output, whose reader may have gone.
fn print(line: impl std::fmt::Display) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

fn main() -> ExitCode {
    match Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("softib: {error:#}");
            ExitCode::FAILURE
        }
    }
}
