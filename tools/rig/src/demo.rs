// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `make run`: stock programs on the default fabric, then a transfer over a noisy cable.

use std::fs;
use std::time::Duration;

use anyhow::{ensure, Context, Result};
use serde_json::Value;
use xshell::{cmd, Shell};

use crate::guest::{Guest, Job};
use crate::kernel::Flavour;
use crate::products::{self, Variant};
use crate::{pair, Common};

const LIMIT: Duration = Duration::from_secs(300);
const PINGPONG_PORT: u16 = 18515;
const BIT_ERROR_RATE: &str = "1e-6";

/// The host's half.
pub(crate) fn run(common: &Common) -> Result<u8> {
    let products = products::build(Variant::Plain(Flavour::Stock), &common.build)?;
    eprintln!("Booting Linux {} in QEMU", products.kernel.release);
    let job = Job {
        script: "rig guest-run",
        limit: Some(LIMIT),
        ..Job::default()
    };
    Guest::new(&products, &[])?.run(common.machine, &job)
}

/// The guest's half.
pub(crate) fn show() -> Result<()> {
    let sh = Shell::new()?;
    typed(&sh, "softib up")?;
    typed(&sh, "ibstat")?;
    for program in ["ibv_rc_pingpong", "ibv_xsrq_pingpong"] {
        let server = [program, "-d", "softib0"];
        let client = [program, "-d", "softib1", "localhost"];
        println!("\n$ {} &\n$ {}", server.join(" "), client.join(" "));
        print!("{}", pair::run(PINGPONG_PORT, &server, &client)?);
        println!("{program} passed");
    }

    let rows = [noisy_transfer(&sh, "fire")?, noisy_transfer(&sh, "none")?];
    println!("\nThe same transfer at a bit-error rate of {BIT_ERROR_RATE}:\n");
    println!("FEC   {}  data intact", Counts::TITLES.join("  "));
    for Row {
        fec,
        counts,
        intact,
    } in &rows
    {
        print!("{fec:<6}");
        for (count, title) in counts.0.iter().zip(Counts::TITLES) {
            print!("{count:>0$}  ", title.len());
        }
        println!("{:>11}", if *intact { "yes" } else { "NO" });
    }
    ensure!(rows.iter().all(|row| row.intact), "a transfer failed");
    Ok(())
}

/// Runs a command as if someone had typed it.
fn typed(sh: &Shell, line: &str) -> Result<()> {
    println!("\n$ {line}");
    let mut words = line.split(' ');
    let program = words.next().unwrap_or_default();
    Ok(cmd!(sh, "{program} {words...}").quiet().run()?)
}

struct Row {
    fec: &'static str,
    counts: Counts,
    intact: bool,
}

fn noisy_transfer(sh: &Shell, fec: &'static str) -> Result<Row> {
    let settings = format!("--fec {fec} --ber {BIT_ERROR_RATE}");
    typed(sh, &format!("softib link set softib0:1 {settings}"))?;
    let before = Counts::read(sh)?;
    let intact = typed(sh, "transfer --transport xrc --count 64 softib0 softib1").is_ok();
    let after = Counts::read(sh)?;
    let counts = Counts(std::array::from_fn(|i| after.0[i] - before.0[i]));
    Ok(Row {
        fec,
        counts,
        intact,
    })
}

/// Sums over the ports, in the order of [`Counts::TITLES`].
struct Counts([u64; 4]);

impl Counts {
    const TITLES: [&str; 4] = [
        "bits flipped",
        "blocks corrected",
        "packets dropped",
        "retransmissions",
    ];

    fn read(sh: &Shell) -> Result<Self> {
        let status: Value = serde_json::from_str(&cmd!(sh, "softib status --json").read()?)?;
        let ports = status["ports"]
            .as_array()
            .context("the status has no ports")?;
        let sum = |name| {
            let counts = ports.iter().map(|port| port["counters"][name].as_u64());
            let total: Option<u64> = counts.sum();
            total.with_context(|| format!("the status has no counter {name}"))
        };
        Ok(Self([
            sum("flipped_bits")?,
            sum("corrected_blocks")?,
            sum("rcv_errors")?,
            retransmissions("softib0")? + retransmissions("softib1")?,
        ]))
    }
}

fn retransmissions(device: &str) -> Result<u64> {
    let file = format!("/sys/class/infiniband/{device}/ports/1/hw_counters/retransmissions");
    let count = fs::read_to_string(&file).with_context(|| format!("cannot read {file}"))?;
    Ok(count.trim().parse()?)
}
