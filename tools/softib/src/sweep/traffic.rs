// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A stream of one-packet UC writes from perftest, which loss neither slows nor ends.

use std::{
    io::Read,
    net::{Ipv4Addr, TcpListener},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{bail, ensure, Context, Result};
use nix::{
    sys::signal::{kill, Signal},
    unistd::Pid,
};
use softib_link::{Counters, PortName};

use crate::{
    fabric::{Fabric, Port},
    process,
};

pub(super) const PAYLOAD_BYTES: u64 = 4096;

const START_LIMIT: Duration = Duration::from_secs(30);
/// More packets than a subnet manager would send meanwhile.
const FLOWING: u64 = 1000;

pub(super) fn require_perftest() -> Result<()> {
    process::require("ib_write_bw", "perftest")
}

/// An HCA port, and the name by which perftest knows its device.
pub(super) struct End<'a> {
    pub(super) port: PortName,
    device: &'a str,
}

impl<'a> End<'a> {
    pub(super) fn new(fabric: &'a Fabric, port: &Port) -> Result<Self> {
        let (port, node) = (port.name, port.name.node());
        let device = fabric.device(node);
        let device = device.with_context(|| format!("{node} is in another network namespace"))?;
        Ok(Self { port, device })
    }
}

/// One `ib_write_bw`, which ends when this is dropped.
struct Perftest(Child);

impl Perftest {
    fn spawn(end: &End, tcp_port: u16, server: Option<&str>) -> Result<Self> {
        let size = PAYLOAD_BYTES.to_string();
        let child = Command::new("ib_write_bw")
            .args([
                "--run_infinitely",
                "-F",
                "-c",
                "UC",
                "-s",
                &size,
                "-m",
                &size,
            ])
            .args(["-d", end.device, "-i", &end.port.port().to_string()])
            .args(["-p", &tcp_port.to_string()])
            .args(server)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn();
        Ok(Self(child.context("cannot run ib_write_bw")?))
    }

    /// Its last words, if it has ended.
    fn failure(&mut self) -> Result<Option<String>> {
        let mut message = String::new();
        let Some((_, stderr)) = self.0.try_wait()?.zip(self.0.stderr.as_mut()) else {
            return Ok(None);
        };
        stderr.read_to_string(&mut message)?;
        Ok(Some(message.trim().to_owned()))
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.0.id().try_into()?), signal)?)
    }
}

impl Drop for Perftest {
    fn drop(&mut self) {
        // Either fails only if the process has gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A connected sender, stopped between measurements so that no packet is in flight at a reading.
pub(super) struct Traffic {
    ends: [PortName; 2],
    client: Perftest,
    _server: Perftest,
}

impl Traffic {
    pub(super) fn start([from, to]: &[End; 2]) -> Result<Self> {
        let ends = [from.port, to.port];
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| it.local_addr());
        let tcp_port = free
            .context("perftest needs the loopback interface")?
            .port();
        let before = counters(ends)?[0].xmit_packets;
        let mut server = Perftest::spawn(to, tcp_port, None)?;
        let connect = || Perftest::spawn(from, tcp_port, Some("127.0.0.1"));
        let (mut client, mut complaint) = (connect()?, String::new());
        let flowing = process::poll(START_LIMIT, || {
            process::check_interrupt()?;
            if let Some(message) = server.failure()? {
                bail!("ib_write_bw on {} ended: {message}", to.port);
            }
            // The client gives up at once if the server is not listening yet.
            if let Some(message) = client.failure()? {
                (client, complaint) = (connect()?, message);
            }
            Ok(counters(ends)?[0].xmit_packets - before > FLOWING)
        })?;
        ensure!(
            flowing,
            "ib_write_bw on {} sends nothing. {complaint}",
            from.port
        );
        let traffic = Self {
            ends,
            client,
            _server: server,
        };
        traffic.pause()?;
        Ok(traffic)
    }

    /// Returns how long it sent, and both ports' counters before and after. Heavy noise destroys
    /// the credits too, so it may have sent nothing.
    pub(super) fn send_for(&mut self, time: Duration) -> Result<(Duration, [[Counters; 2]; 2])> {
        let (before, start) = (counters(self.ends)?, Instant::now());
        self.client.signal(Signal::SIGCONT)?;
        process::poll(time, || process::check_interrupt().and(Ok(false)))?;
        let time = start.elapsed();
        let after = self.pause()?;
        if let Some(message) = self.client.failure()? {
            bail!("ib_write_bw on {} ended. {message}", self.ends[0]);
        }
        Ok((time, [before, after]))
    }

    /// Stops the sender, and returns the counters once its queue has drained.
    pub(super) fn pause(&self) -> Result<[Counters; 2]> {
        self.client.signal(Signal::SIGSTOP)?;
        let packets = |[from, to]: [Counters; 2]| (from.xmit_packets, to.rcv_packets);
        let mut last = None;
        let drained = process::poll(START_LIMIT, || {
            let now = Some(packets(counters(self.ends)?));
            Ok(std::mem::replace(&mut last, now) == now)
        })?;
        ensure!(drained, "other programs are sending on {}", self.ends[0]);
        counters(self.ends)
    }
}

fn counters([from, to]: [PortName; 2]) -> Result<[Counters; 2]> {
    let fabric = Fabric::read()?;
    Ok([
        fabric.port(from)?.status.counters,
        fabric.port(to)?.status.counters,
    ])
}
