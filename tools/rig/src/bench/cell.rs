// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What is measured: a row of the table.

use anyhow::{Context, Result};

use super::peer::Peer;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Metric {
    Bandwidth,
    Rate,
    Latency,
}

#[derive(Clone, Copy)]
pub(super) struct Cell {
    transport: &'static str,
    operation: &'static str,
    pub(super) metric: Metric,
    bytes: u32,
    pub(super) between_guests: bool,
}

pub(super) fn all() -> Vec<Cell> {
    use Metric::{Bandwidth, Latency, Rate};
    let mut cells = Vec::new();
    let mut add = |transport, operations: &[&'static str], sizes: &[(Metric, u32)]| {
        for &(metric, bytes) in sizes {
            cells.extend(operations.iter().map(|&operation| Cell {
                transport,
                operation,
                metric,
                bytes,
                between_guests: false,
            }));
        }
    };
    let usual = [(Bandwidth, 65536), (Rate, 64), (Latency, 64)];
    add("RC", &["send", "write", "read"], &usual);
    add(
        "RC",
        &["write"],
        &[(Bandwidth, 1 << 20), (Rate, 256), (Latency, 256)],
    );
    add("RC", &["atomic"], &[(Rate, 8), (Latency, 8)]);
    add("XRC", &["write"], &usual);
    add("UC", &["write"], &usual);
    add("UD", &["send"], &[(Latency, 64)]);
    let across = cells
        .iter()
        .filter(|cell| cell.transport == "RC" && usual.contains(&(cell.metric, cell.bytes)));
    let across = Vec::from_iter(across.map(|&cell| Cell {
        between_guests: true,
        ..cell
    }));
    [cells, across].concat()
}

impl Cell {
    pub(super) fn name(&self) -> String {
        let metric = match self.metric {
            Metric::Bandwidth => "bw",
            Metric::Rate => "rate",
            Metric::Latency => "lat",
        };
        let transport = self.transport.to_lowercase();
        let place = if self.between_guests {
            "pci"
        } else {
            &transport
        };
        format!("{place}-{}-{metric}-{}", self.operation, self.bytes)
    }

    pub(super) fn unit(&self) -> &'static str {
        match self.metric {
            Metric::Bandwidth => "Gb/s",
            Metric::Rate => "k/s",
            Metric::Latency => "µs",
        }
    }

    /// The transport on which `peer` does this job, if it can. Only softib has XRC.
    pub(super) fn transport(&self, peer: Peer) -> Option<&'static str> {
        match (peer, self.transport, self.operation) {
            (Peer::Siw, "UC" | "UD", _) | (Peer::Siw, _, "atomic") => None,
            (Peer::Rxe | Peer::Siw, "XRC", _) => Some("RC"),
            _ => Some(self.transport),
        }
    }

    /// What the server's and the client's command lines start with.
    pub(super) fn command(&self, transport: &str, port: u16) -> Vec<String> {
        let (kind, length) = match self.metric {
            Metric::Latency => ("lat", "--iters=2000"),
            _ => ("bw", "--duration=1"),
        };
        let program = format!("ib_{}_{kind}", self.operation);
        let (size, port_option) = (format!("--size={}", self.bytes), format!("--port={port}"));
        let mut common = vec![&program, "-F", "-c", transport, length, &port_option];
        // The size of an atomic is fixed, and perftest refuses to be told it.
        if self.operation != "atomic" {
            common.push(&size);
        }
        common.into_iter().map(String::from).collect()
    }

    /// The result in what the client printed.
    pub(super) fn read(&self, output: &str) -> Result<f64> {
        self.parse(output)
            .with_context(|| format!("perftest printed no result:\n{output}"))
    }

    /// The fifth column is the median latency, or millions of messages a second.
    fn parse(&self, output: &str) -> Option<f64> {
        let (_, table) = output.split_once("#bytes")?;
        let value: f64 = table
            .lines()
            .find(|row| row.split_whitespace().next() == Some(&self.bytes.to_string()))?
            .split_whitespace()
            .nth(4)?
            .parse()
            .ok()
            .filter(|value| *value > 0.0)?;
        Some(match self.metric {
            Metric::Bandwidth => value * f64::from(self.bytes) * 8.0 / 1e3,
            Metric::Rate => value * 1e3,
            Metric::Latency => value,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bandwidth_comes_from_the_message_rate() {
        let cell = all()[0];
        let header = " #bytes #iterations BW peak[MiB/sec] BW average[MiB/sec] MsgRate[Mpps]\n";
        let gigabits = cell.parse(&format!("{header} 65536 2000 0.00 125.00 0.002000\n"));
        assert_eq!(gigabits.map(|value| (value * 1e3).round()), Some(1049.0));
        assert_eq!(cell.parse(header), None);
    }
}
