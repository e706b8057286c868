// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib sweep`: packet loss and goodput against bit-error rate, measured through the kernel.

mod plot;
mod results;
mod theory;
mod traffic;

use std::{path::PathBuf, time::Duration};

use anyhow::{ensure, Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use softib_link::{text, Counters, Settings};
use softib_mgmt::Kind;
use softib_phy::{Ber, Fec, Mode};

use crate::{
    fabric::{Fabric, GivenPort},
    kernel, link, lock,
    output::ratio,
    process,
};
use results::Results;
use traffic::{End, Traffic, PAYLOAD_BYTES};

const LINK_LIMIT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The sending port, whose cable must lead to another HCA
    #[arg(default_value = "softib0:1")]
    port: GivenPort,
    /// The FEC modes to measure
    #[arg(long, value_delimiter = ',', default_value = "none,fire,rs528,rs271")]
    fec: Vec<Fec>,
    /// The bit-error rates to measure, each 0 or 1e-15 to 0.5
    #[arg(
        long,
        value_delimiter = ',',
        allow_hyphen_values = true,
        default_value = "1e-7,3e-7,1e-6,3e-6,1e-5,3e-5,1e-4,2e-4,3e-4,5e-4,7e-4,1e-3"
    )]
    ber: Vec<Ber>,
    /// How long to send at each point
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = process::seconds, allow_hyphen_values = true)]
    duration: Duration,
    /// The seed of the errors
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1,
        allow_hyphen_values = true
    )]
    #[arg(value_parser = |text: &str| text::wide("seed", text))]
    seed: u64,
    /// Where to write the table
    #[arg(long, value_name = "FILE", default_value = "sweep.csv")]
    csv: PathBuf,
    /// Where to write the plot
    #[arg(long, value_name = "FILE", default_value = "sweep.svg")]
    svg: PathBuf,
}

/// One measurement.
struct Point {
    mode: Mode,
    ber: f64,
    seconds: f64,
    sent: u64,
    received: u64,
    bits: u64,
    flipped: u64,
    blocks: u64,
    uncorrectable: u64,
    link_downs: u64,
}

impl Point {
    /// The difference between two readings of the sending and the receiving port.
    fn between(mode: Mode, ber: Ber, time: Duration, [old, new]: [[Counters; 2]; 2]) -> Self {
        let gain = |end: usize, read: fn(&Counters) -> u64| read(&new[end]) - read(&old[end]);
        Self {
            mode,
            ber: ber.parts() as f64 / Ber::SCALE as f64,
            seconds: time.as_secs_f64(),
            sent: gain(0, |it| it.xmit_packets),
            received: gain(1, |it| it.rcv_packets),
            bits: gain(0, |it| it.xmit_bits),
            flipped: gain(0, |it| it.flipped_bits),
            blocks: gain(1, |it| it.fec_blocks),
            uncorrectable: gain(1, |it| it.uncorrectable_blocks),
            link_downs: gain(1, |it| it.link_downs),
        }
    }

    fn loss(&self) -> Option<f64> {
        ratio(self.sent.saturating_sub(self.received), self.sent)
    }

    /// The payload that arrived, in Gb/s.
    fn goodput(&self) -> f64 {
        (self.received * PAYLOAD_BYTES * 8) as f64 / self.seconds / 1e9
    }

    fn columns(&self) -> [(&'static str, String); 11] {
        let rate = |rate: Option<f64>| rate.map_or(String::new(), |it| format!("{it:.3e}"));
        let fec = self.mode.fec();
        [
            ("fec", fec.to_string()),
            ("ber", format!("{:e}", self.ber)),
            ("measured_ber", rate(ratio(self.flipped, self.bits))),
            ("sent", self.sent.to_string()),
            ("received", self.received.to_string()),
            ("loss", rate(self.loss())),
            (
                "theory_loss",
                rate(Some(theory::packet_loss(self.mode, self.ber))),
            ),
            ("block_errors", rate(ratio(self.uncorrectable, self.blocks))),
            (
                "theory_block_errors",
                rate(theory::block_failure(fec, self.ber)),
            ),
            ("goodput_gbps", format!("{:.3}", self.goodput())),
            ("link_downs", self.link_downs.to_string()),
        ]
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let _lock = lock::take()?;
    let fabric = Fabric::read()?;
    let port = fabric.find_port(&args.port)?;
    let original = fabric.cable(port.name)?.settings;
    let peer = fabric
        .peer(port)
        .filter(|peer| [port.kind, peer.kind] == [Kind::Hca; 2]);
    let peer = peer.context("a sweep needs a cable between two HCAs of this machine")?;
    ensure!(port.is_active(), fabric.explain(port));
    let ends = [End::new(&fabric, port)?, End::new(&fabric, peer)?];
    traffic::require_perftest()?;
    let clean = format!(
        "coding=on ber=0 burst=1 lane=all dead=none seed={}",
        args.seed
    );
    let cables = (args.fec.iter()).map(|fec| original.updated(&format!("fec={fec} {clean}")));
    let cables = cables.collect::<Result<Vec<_>, _>>()?;
    let mut results = Results::new(&args.csv, &args.svg)?;

    process::catch_interrupts()?;
    let measured = measure(args, &ends, &cables, &mut results);
    // Ctrl-C reaches perftest too, whose complaint would hide the cause.
    let measured = process::check_interrupt().and(measured);
    let restored = link::change(port.name, &original.to_string(), LINK_LIMIT);
    let (done, all) = (results.finish()?, cables.len() * args.ber.len());
    restored?;
    measured.with_context(|| format!("stopped after {done} of {all} points"))
}

fn measure(args: &Args, ends: &[End; 2], cables: &[Settings], results: &mut Results) -> Result<()> {
    let port = ends[0].port;
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg} ({eta})")?;
    let progress = ProgressBar::new((cables.len() * args.ber.len()) as u64).with_style(style);
    link::change(port, &cables[0].to_string(), LINK_LIMIT)?;
    let mut traffic = Traffic::start(ends)?;
    for settings in cables {
        for &ber in &args.ber {
            progress.set_message(format!("{} at {ber}", settings.mode().fec()));
            // The link trains on a clean cable, and gets its noise once it is Active.
            link::change(port, &settings.to_string(), LINK_LIMIT)?;
            traffic.pause()?;
            kernel::set("cable", format!("{port} ber={ber}"))?;
            let (time, counters) = traffic.send_for(args.duration)?;
            results.add(Point::between(settings.mode(), ber, time, counters))?;
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    Ok(())
}
