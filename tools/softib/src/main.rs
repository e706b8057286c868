// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The `softib` command: builds a fabric, changes its cables and shows what crosses them.
//!
//! It reaches the module through configfs, debugfs and the capture device, and runs the stock
//! modprobe, opensm, ip and perftest. Its own state is in `/run/softib`.

mod capture;
mod devices;
mod doctor;
mod down;
mod fabric;
mod fault;
mod ipoib;
mod ivshmem;
mod kernel;
mod link;
mod lock;
mod manager;
mod manual;
mod output;
mod process;
mod status;
mod sweep;
mod topology;
mod up;
mod words;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Runs software InfiniBand adapters, switches and cables
///
/// softib builds a fabric of HCAs, switches and cables in this machine's kernel. Verbs programs,
/// opensm and the InfiniBand diagnostics use it as they would hardware. Packets cross each cable
/// as coded lane bits, to which you can add noise and faults.
///
/// A port is named NODE:NUMBER, as in softib0:1. A renamed HCA also goes by its device's name.
/// Every command but topology, ivshmem-server, doctor and manual needs root, and those that change
/// the fabric wait for each other. The exit status is 0 for success, 1 for a failure and 2 for a
/// bad command line.
#[derive(Parser)]
#[command(version, verbatim_doc_comment)]
enum Command {
    /// Load the modules, build the fabric, start opensm and wait for Active
    ///
    /// Without a file, the running fabric is kept, and so is its opensm unless options are given.
    /// A running fabric that has the file's nodes and cables is kept, and its cables get the file's
    /// settings. Any other is replaced. Each subnet that has no manager gets an opensm, with its
    /// log in /run/softib/PORT/. If the command fails, what ran before it runs afterwards.
    ///
    /// Example: softib up cluster.topology --ipoib -- -R ftree
    #[command(verbatim_doc_comment)]
    Up(up::Args),
    /// Stop opensm, remove the fabric and unload the module
    ///
    /// It stops only the opensm processes that "softib up" started, and unloads no other module.
    #[command(verbatim_doc_comment)]
    Down,
    /// Show the ports, cables and error counts
    ///
    /// The first table has each port's states, LID, trained mode and peer, and the settings in
    /// which its cable is not the default. The second has totals since the node was made, which
    /// perfquery does not clear, and error rates since the cable last changed. Renamed devices and
    /// fault rules, if there are any, come last.
    #[command(verbatim_doc_comment)]
    Status(status::Args),
    /// Change, pull or replug a cable
    #[command(subcommand)]
    Link(link::Command),
    /// Drop, corrupt, duplicate or delay chosen packets
    #[command(subcommand)]
    Fault(fault::Command),
    /// Record a port's packets, or a lane's bits, until interrupted
    ///
    /// Packets in both directions are written as pcap, which Wireshark reads. A capture never
    /// makes the link wait, and says at its end how much it lost. A port takes one at a time.
    ///
    /// Example: softib capture softib0:1 -w link.pcap
    #[command(verbatim_doc_comment)]
    Capture(capture::Args),
    /// Measure packet loss and goodput against bit-error rate, for each FEC
    ///
    /// It sends 4 KiB UC writes with perftest's ib_write_bw, prints the results beside the theory,
    /// writes them as a table and a plot, and restores the cable. Nothing else should use the
    /// cable meanwhile. Ctrl-C stops it, and keeps the points that were measured.
    ///
    /// Example: softib sweep --fec none,fire --ber 1e-6,1e-5,1e-4 --duration 2
    #[command(verbatim_doc_comment)]
    Sweep(sweep::Args),
    /// Print or check a topology file
    ///
    /// A topology file is what ibnetdiscover prints or ibsim reads. A cable's line may also have
    /// the settings of "softib link set", as words such as ber=1e-6.
    #[command(subcommand, verbatim_doc_comment)]
    Topology(topology::Command),
    /// Join two QEMU guests with a cable, until interrupted
    ///
    /// Run it on the host, once for each cable. Give both QEMUs the options "-chardev
    /// socket,id=cable0,path=SOCKET -device ivshmem-doorbell,chardev=cable0". Then run "softib up"
    /// in one guest, and "softib up --remote-sm" in the other.
    #[command(verbatim_doc_comment)]
    IvshmemServer(ivshmem::Args),
    /// Explain why something does not work
    ///
    /// It checks the modules, the libibverbs provider, the cables, the subnet manager and the
    /// locked-memory limit, and gives each failure's fix. Run it as root for the cables and the
    /// manager, and as the programs' user for the limit.
    #[command(verbatim_doc_comment)]
    Doctor,
    /// Write the man pages and shell completions
    Manual(manual::Args),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Up(args) => up::run(&args),
            Self::Down => down::run(),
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

fn main() -> ExitCode {
    match Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("softib: {error:#}");
            ExitCode::FAILURE
        }
    }
}
