// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `make vm`.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{ensure, Result};
use clap::{value_parser, Args, ValueEnum};

use crate::cluster::{Cluster, Plan, Task};
use crate::guest::{Guest, Job};
use crate::kernel::Flavour;
use crate::products::{self, Variant};
use crate::Common;

const DEFAULT_LIMIT: u64 = 600;
/// How long the other guests get to end, once the command has failed on one.
const GRACE: Duration = Duration::from_secs(10);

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
    #[arg(long, env = "RIG_GUESTS", default_value_t = 1, value_parser = value_parser!(u8).range(1..=16))]
    guests: u8,
}

/// Returns the command's exit status.
pub(crate) fn run(common: &Common, options: Options) -> Result<u8> {
    let products = products::build(Variant::Plain(options.kernel), &common.build)?;
    let siw = (options.kernel == Flavour::Stock).then(|| products.kernel.siw());
    let siw = siw.transpose()?;
    // `enter` mounts these if the user named them.
    let [share, topology] =
        ["/share", "/topology"].map(|p| Some(Path::new(p)).filter(|p| p.exists()));
    let terminal = options.cmd.is_none() && io::stdin().is_terminal();
    let cmd = match options.cmd {
        Some(cmd) => cmd,
        None if terminal => shell()?,
        None => io::read_to_string(io::stdin())?,
    };
    let limit = options.timeout.or((!terminal).then_some(DEFAULT_LIMIT));
    let plan = Plan {
        more_modules: &Vec::from_iter(siw.iter().map(PathBuf::as_path)),
        share,
        terminal,
        ..Plan::new(&products, common.machine, options.guests.into())
    };
    let work = Work {
        fabric: options.fabric,
        topology: topology.map(fs::read).transpose()?,
        cmd,
        limit: limit.map(Duration::from_secs),
    };
    match options.guests {
        1 => run_alone(&plan, work),
        _ => run_together(plan, work),
    }
}

struct Work {
    fabric: Fabric,
    topology: Option<Vec<u8>>,
    cmd: String,
    limit: Option<Duration>,
}

fn run_alone(plan: &Plan<'_>, work: Work) -> Result<u8> {
    let guest = Guest::new(plan.products, plan.more_modules)?;
    let fabric = match (work.fabric, &work.topology) {
        (Fabric::None, _) => "",
        (Fabric::Up, None) => "softib up >&2 &&",
        (Fabric::Up, Some(_)) => "softib up /rig/topology >&2 &&",
    };
    if let Some(topology) = work.topology {
        guest.add("topology", topology)?;
    }
    let script = if plan.terminal {
        on_terminal(&format!("{fabric} true; {}", work.cmd))
    } else {
        guest.add("cmd", work.cmd)?;
        format!("{fabric} bash /rig/cmd")
    };
    let job = Job {
        script: &script,
        limit: work.limit,
        share: plan.share,
        terminal: plan.terminal,
        ..Job::default()
    };
    let status = guest.run(plan.machine, &job)?;
    if status != 0 {
        eprintln!("Exit status {status}. {}", guest.where_logs_are());
    }
    Ok(status)
}

/// Every guest stays up until the command has ended on all. A shell is on guest 0.
fn run_together(plan: Plan<'_>, work: Work) -> Result<u8> {
    let (guests, script) = if plan.terminal {
        (1, on_terminal(&work.cmd))
    } else {
        (plan.guests, work.cmd)
    };
    let mut cluster = Cluster::boot(plan)?;
    if matches!(work.fabric, Fabric::Up) {
        cluster.bring_up(work.topology)?;
    }
    let tasks = (0..guests).map(|guest| cluster.start_aloud(guest, &script));
    let tasks = tasks.collect::<Result<Vec<_>>>()?;
    let all_ended = || tasks.iter().all(|task| task.status().is_some());
    let failure = || {
        let statuses = tasks.iter().map(Task::status).enumerate();
        let mut statuses = statuses.filter_map(|(guest, status)| Some((guest, status?)));
        statuses.find(|&(_, status)| status != 0)
    };
    let ended = cluster.wait(work.limit, || all_ended() || failure().is_some())?;
    let logs = cluster.where_logs_are();
    ensure!(ended, "the guests did not finish in time\n{logs}");
    let failure = failure();
    cluster.wait(Some(GRACE), all_ended)?;
    cluster.shut_down()?;
    let Some((guest, status)) = failure else {
        return Ok(0);
    };
    eprintln!("Exit status {status} on guest {guest}.\n{logs}");
    Ok(status)
}

fn on_terminal(script: &str) -> String {
    format!("{{ {script}; }} <>/dev/hvc0 >&0 2>&0")
}

/// Starts a shell on a terminal of the size of ours.
fn shell() -> Result<String> {
    let size = rustix::termios::tcgetwinsize(io::stdin())?;
    let (rows, columns) = (size.ws_row, size.ws_col);
    Ok(format!(
        "stty rows {rows} cols {columns}; TERM=xterm-256color bash -i; true"
    ))
}
