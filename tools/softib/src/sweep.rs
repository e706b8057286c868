// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib sweep`: packet loss and goodput against bit-error rate, measured through the kernel.

mod plot;
mod theory;
mod traffic;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::atomic::Ordering,
    time::Duration,
};

use anyhow::{ensure, Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use softib_link::{text, Counters, PortName, Settings};
use softib_mgmt::Kind;
use softib_phy::{Ber, Fec, Mode};

use crate::{
    fabric::Fabric,
    kernel, link,
    output::{self, ratio},
    process,
};
use traffic::{Traffic, PAYLOAD_BYTES};

const LINK_LIMIT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The sending port, whose cable must lead to another HCA
    #[arg(default_value = "softib0:1")]
    port: PortName,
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
    let fabric = Fabric::read()?;
    let (port, original) = (fabric.port(args.port)?, fabric.cable(args.port)?.settings);
    let peer = fabric
        .peer(port)
        .filter(|peer| [port.kind, peer.kind] == [Kind::Hca; 2]);
    let peer = peer.context("a sweep needs a cable between two HCAs of this machine")?;
    ensure!(port.is_active(), fabric.explain(port));
    let mut cables = Vec::new();
    for fec in &args.fec {
        let clean = format!(
            "coding=on ber=0 burst=1 lane=all dead=none seed={}",
            args.seed
        );
        cables.push(original.updated(&format!("fec={fec} {clean}"))?);
    }
    // An earlier plot stays until there is a new one.
    let picture = File::options().create(true).append(true).open(&args.svg);
    picture.with_context(|| name(&args.svg))?;
    let table = csv::Writer::from_path(&args.csv).with_context(|| name(&args.csv))?;
    let points = measure(args, peer.name, &cables, table);
    link::change(args.port, &original.to_string(), LINK_LIMIT)?;
    let points = points?;
    fs::write(&args.svg, plot::draw(&points)?).with_context(|| name(&args.svg))?;
    let rows = points.iter().map(|point| point.columns().map(|it| it.1));
    output::line(output::table(points[0].columns().map(|it| it.0), rows))
}

fn name(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn measure(
    args: &Args,
    peer: PortName,
    cables: &[Settings],
    mut table: csv::Writer<File>,
) -> Result<Vec<Point>> {
    let interrupted = process::catch_interrupts()?;
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg} ({eta})")?;
    let progress = ProgressBar::new((cables.len() * args.ber.len()) as u64).with_style(style);
    link::change(args.port, &cables[0].to_string(), LINK_LIMIT)?;
    let mut traffic = Traffic::start(args.port, peer)?;
    let mut points = Vec::new();
    for settings in cables {
        for &ber in &args.ber {
            ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
            progress.set_message(format!("{} at {ber}", settings.mode().fec()));
            // The link trains on a clean cable, and gets its noise once it is Active.
            link::change(args.port, &settings.to_string(), LINK_LIMIT)?;
            traffic.pause()?;
            kernel::set("cable", format!("{} ber={ber}", args.port))?;
            let (time, counters) = traffic.send_for(args.duration)?;
            let point = Point::between(settings.mode(), ber, time, counters);
            if points.is_empty() {
                table.write_record(point.columns().map(|it| it.0))?;
            }
            table.write_record(point.columns().map(|it| it.1))?;
            table.flush()?;
            points.push(point);
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    Ok(points)
}
