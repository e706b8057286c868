// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `make vm`.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::{value_parser, Args, ValueEnum};

use crate::guest::{Guest, Job};
use crate::kernel::Flavour;
use crate::products::{self, Variant};
use crate::Common;

const DEFAULT_LIMIT: u64 = 600;

#[derive(Clone, Copy, ValueEnum)]
enum Fabric {
    Up,
    None,
}

#[derive(Args)]
pub(crate) struct Options {
    /// For bash. Without it, a shell reads standard input.
    #[arg(long, env = "RIG_CMD")]
    cmd: Option<String>,
    #[arg(long, env = "RIG_KERNEL", default_value = "stock")]
    kernel: Flavour,
    #[arg(long, env = "RIG_FABRIC", default_value = "up")]
    fabric: Fabric,
    /// In seconds, from the start of the boot. A shell on a terminal has none by default.
    #[arg(long, env = "RIG_TIMEOUT", value_parser = value_parser!(u64).range(1..))]
    timeout: Option<u64>,
}

/// Returns the command's exit status.
pub(crate) fn run(common: &Common, options: Options) -> Result<u8> {
    let products = products::build(Variant::Plain(options.kernel), &common.build)?;
    let guest = match options.kernel {
        Flavour::Stock => Guest::new(&products, &[&products.kernel.siw()?]),
        Flavour::Debug => Guest::new(&products, &[]),
    }?;
    // `enter` mounts these if the user named them.
    let [share, topology] =
        ["/share", "/topology"].map(|p| Some(Path::new(p)).filter(|p| p.exists()));

    let fabric = match (options.fabric, topology) {
        (Fabric::None, _) => "",
        (Fabric::Up, None) => "softib up >&2 &&",
        (Fabric::Up, Some(_)) => "softib up /rig/topology >&2 &&",
    };
    if let Some(topology) = topology {
        guest.add("topology", fs::read(topology)?)?;
    }
    let terminal = options.cmd.is_none() && io::stdin().is_terminal();
    let script = if terminal {
        format!("{{ {fabric} true; {}; }} <>/dev/hvc0 >&0 2>&0", shell()?)
    } else {
        let cmd = options
            .cmd
            .map_or_else(|| io::read_to_string(io::stdin()), Ok)?;
        guest.add("cmd", cmd)?;
        format!("{fabric} bash /rig/cmd")
    };
    let limit = options.timeout.or((!terminal).then_some(DEFAULT_LIMIT));
    let job = Job {
        script: &script,
        limit: limit.map(Duration::from_secs),
        share,
        terminal,
        ..Job::default()
    };
    let status = guest.run(common.machine, &job)?;
    if status != 0 {
        eprintln!("Exit status {status}. {}", guest.where_logs_are());
    }
    Ok(status)
}

/// Starts a shell on a terminal of the size of ours.
fn shell() -> Result<String> {
    let size = rustix::termios::tcgetwinsize(io::stdin())?;
    let (rows, columns) = (size.ws_row, size.ws_col);
    Ok(format!(
        "stty rows {rows} cols {columns}; TERM=xterm-256color bash -i; true"
    ))
}
