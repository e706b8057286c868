// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What is measured: a row of a table.

use anyhow::{Context, Result};

use super::peer::Peer;

const DEFAULT_CABLE: &str = "--speed fdr --fec fire --ber 0";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Metric {
    Bandwidth,
    Rate,
    Latency,
    Memory,
}

impl Metric {
    fn name(self) -> &'static str {
        match self {
            Self::Bandwidth => "bw",
            Self::Rate => "rate",
            Self::Latency => "lat",
            Self::Memory => "size",
        }
    }

    pub(super) fn unit(self) -> &'static str {
        match self {
            Self::Bandwidth => "Gb/s",
            Self::Rate => "k/s",
            Self::Latency => "µs",
            Self::Memory => "KiB",
        }
    }

    /// How many times better `ours` is than `theirs`.
    pub(super) fn ratio(self, ours: f64, theirs: f64) -> f64 {
        match self {
            Self::Bandwidth | Self::Rate => ours / theirs,
            Self::Latency | Self::Memory => theirs / ours,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Program {
    Perftest(Perftest),
    /// Takes an amount and two IP addresses, and prints the result.
    Command(&'static str),
}

#[derive(Clone, Copy)]
pub(super) struct Perftest {
    transport: &'static str,
    operation: &'static str,
    /// How long it runs, and whatever else sets the cell apart.
    options: &'static str,
}

/// What softib's two HCAs are part of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fabric {
    Pair,
    Ipoib,
    /// So many switches in a row, with this `coding` on every cable.
    Row(u8, &'static str),
    /// A fat tree of 64 HCAs.
    Tree,
}

#[derive(Clone)]
pub(super) struct Cell {
    pub(super) name: String,
    pub(super) program: Program,
    pub(super) metric: Metric,
    /// The size of a message, unless the name says otherwise.
    pub(super) amount: u32,
    /// That of the [plain](Self::plain) cell.
    pub(super) plain_amount: u32,
    pub(super) fabric: Fabric,
    /// Options for `softib link set`.
    pub(super) cable: &'static str,
    /// The peers that cannot do the job, or would only repeat another's figure.
    pub(super) absent: &'static [Peer],
}

impl Cell {
    pub(super) fn perftest(
        transport: &'static str,
        operation: &'static str,
        (metric, bytes): (Metric, u32),
    ) -> Self {
        let options = match metric {
            Metric::Latency => "--iters=2000",
            _ => "--duration=1",
        };
        let siw_can = matches!(transport, "RC" | "XRC") && operation != "atomic";
        let prefix = transport.to_lowercase();
        Self {
            name: format!("{prefix}-{operation}-{}-{bytes}", metric.name()),
            program: Program::Perftest(Perftest {
                transport,
                operation,
                options,
            }),
            metric,
            amount: bytes,
            plain_amount: bytes,
            fabric: Fabric::Pair,
            cable: DEFAULT_CABLE,
            absent: if siw_can { &[] } else { &[Peer::Siw] },
        }
    }

    pub(super) fn command(name: &str, command: &'static str, metric: Metric, amount: u32) -> Self {
        Self {
            name: name.into(),
            program: Program::Command(command),
            metric,
            amount,
            plain_amount: amount,
            fabric: Fabric::Ipoib,
            cable: DEFAULT_CABLE,
            absent: &[],
        }
    }

    /// Puts `prefix` in place of the name's first word.
    pub(super) fn called(self, prefix: &str) -> Self {
        let (_, rest) = self.name.split_once('-').unwrap_or_default();
        let name = format!("{prefix}-{rest}");
        Self { name, ..self }
    }

    /// Replaces perftest's options.
    pub(super) fn with(mut self, options: &'static str) -> Self {
        if let Program::Perftest(perftest) = &mut self.program {
            perftest.options = options;
        }
        self
    }

    pub(super) fn without(self, absent: &'static [Peer]) -> Self {
        Self { absent, ..self }
    }

    /// The job that this is compared with: on RC, the default cable and perhaps fewer QPs.
    pub(super) fn plain(&self) -> Self {
        let mut plain = self.clone();
        (plain.cable, plain.amount) = (DEFAULT_CABLE, self.plain_amount);
        if let Program::Perftest(perftest) = &mut plain.program {
            perftest.transport = "RC";
        }
        plain
    }

    /// The command line, less the devices and addresses. Only perftest takes the TCP port.
    pub(super) fn command_line(&self, port: u16) -> String {
        let amount = self.amount;
        let perftest = match self.program {
            Program::Command(command) => return format!("{command} {amount}"),
            Program::Perftest(perftest) => perftest,
        };
        let kind = match self.metric {
            Metric::Latency => "lat",
            _ => "bw",
        };
        // The size of an atomic is fixed, and perftest refuses to be told it.
        let size = match perftest.operation {
            "atomic" => String::new(),
            _ => format!("--size={amount}"),
        };
        format!(
            "ib_{}_{kind} -F -c {} {} --port={port} {size}",
            perftest.operation, perftest.transport, perftest.options
        )
    }

    /// The result in what the client printed.
    pub(super) fn read(&self, output: &str) -> Result<f64> {
        let value = match self.program {
            Program::Perftest(_) => self.parse_perftest(output),
            Program::Command(_) => output.trim().parse().ok(),
        };
        (value.filter(|value| value.is_normal() && *value > 0.0))
            .with_context(|| format!("there is no result in:\n{output}"))
    }

    /// The fifth column is the median latency, or millions of messages a second.
    fn parse_perftest(&self, output: &str) -> Option<f64> {
        let (_, table) = output.split_once("#bytes")?;
        let value: f64 = table
            .lines()
            .find(|row| row.split_whitespace().next() == Some(&self.amount.to_string()))?
            .split_whitespace()
            .nth(4)?
            .parse()
            .ok()?;
        Some(match self.metric {
            Metric::Bandwidth => value * f64::from(self.amount) * 8.0 / 1e3,
            Metric::Rate => value * 1e3,
            _ => value,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bandwidth_comes_from_the_message_rate() {
        let cell = Cell::perftest("RC", "send", (Metric::Bandwidth, 65536));
        let header = " #bytes #iterations BW peak[MiB/sec] BW average[MiB/sec] MsgRate[Mpps]\n";
        let gigabits = cell.read(&format!("{header} 65536 2000 0.00 125.00 0.002000\n"));
        assert_eq!((gigabits.unwrap() * 1e3).round(), 1049.0);
        assert!(cell.read(header).is_err());
    }
}
