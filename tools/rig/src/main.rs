// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The rig behind `make run`, `make test`, `make vm` and most other targets.
//!
//! It runs in the toolchain root that `enter` sets up, where the checkout is `/src`, the cache
//! `/cache` and the checkout's build output `/out`. It builds kernels and products there, and
//! loads modules only in QEMU guests. Its `guest-` commands run in those guests.

mod bench;
mod cache;
mod cluster;
mod console;
mod debian;
mod demo;
mod doc;
mod fuzz;
mod guest;
mod in_tree;
mod kernel;
mod packages;
mod pair;
mod payload;
mod process;
mod products;
mod progress;
mod qemu;
mod test;
mod vm;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use kernel::Flavour;
use products::{Part, Variant};

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    common: Common,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct Common {
    #[arg(long, env = "RIG_BUILD", value_delimiter = ',')]
    #[arg(default_value = "module,tools,clients")]
    build: Vec<Part>,
    #[command(flatten)]
    machine: qemu::Machine,
}

#[derive(Subcommand)]
enum Command {
    /// Build the products for Debian's kernel.
    Build,
    /// Show softib at work in a guest.
    Run,
    /// The guest's half of `run`.
    GuestRun,
    /// Run a command or a shell in a guest.
    Vm(vm::Options),
    /// Run the tests.
    Test(test::Options),
    /// Run rustfmt, clippy, rustdoc and shellcheck.
    Lint,
    /// Build the rustdoc.
    Doc,
    /// Build the Debian packages.
    Deb,
    /// Install, use and purge the Debian packages in a clean guest.
    TestDeb,
    /// Build the driver in a kernel tree, and test it.
    TestInTree,
    /// Fuzz the parsers.
    Fuzz(fuzz::Options),
    /// Compare softib with Soft-RoCE and Soft-iWARP.
    Bench(bench::Options),
    /// The guest's half of `bench`.
    GuestBench(bench::Options),
}

fn run(Cli { common, command }: Cli) -> Result<u8> {
    match command {
        Command::Build => {
            let products = products::build(Variant::Plain(Flavour::Stock), &common.build)?;
            let dir = cache::on_host(&products::dir());
            println!(
                "Built for Linux {} in {}",
                products.kernel.release,
                dir.display()
            );
        }
        Command::Run => return demo::run(&common),
        Command::GuestRun => demo::show()?,
        Command::Vm(options) => return vm::run(&common, options),
        Command::Test(options) => return test::run(&common, &options),
        Command::Lint => return Ok(test::lint()),
        Command::Doc => doc::build()?,
        Command::Deb => drop(packages::build(&common)?),
        Command::TestDeb => packages::test(&common)?,
        Command::TestInTree => in_tree::test(&common)?,
        Command::Fuzz(options) => fuzz::run(&options)?,
        Command::Bench(options) => return bench::run(&common, &options),
        Command::GuestBench(options) => bench::measure(&options)?,
    }
    Ok(0)
}

fn main() -> ExitCode {
    run(Cli::parse()).map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        ExitCode::from,
    )
}
