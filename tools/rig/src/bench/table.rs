// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Takes the peers' samples in turns, and makes rows of their medians, spread and ratios.

use std::slice;

use anyhow::{ensure, Result};

use super::cell::{Cell, Metric};
use super::report::{figure, Ratio, Report};
use super::{group::Group, peer::Peer};

/// A peer's results in one cell. It has none if it cannot do the job.
#[derive(Default)]
pub(super) struct Samples {
    values: Vec<f64>,
    failures: u8,
}

impl FromIterator<f64> for Samples {
    fn from_iter<T: IntoIterator<Item = f64>>(values: T) -> Self {
        Self {
            values: values.into_iter().collect(),
            failures: 0,
        }
    }
}

impl Samples {
    /// The median, and half the range as a share of it.
    fn summary(&self) -> Option<(f64, f64)> {
        let mut values = self.values.clone();
        values.sort_by(f64::total_cmp);
        let range = values.last()? - values.first()?;
        let median = (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0;
        Some((median, range / 2.0 / median))
    }

    pub(super) fn text(&self) -> String {
        let text = match self.summary() {
            None if self.failures > 0 => return "failed".into(),
            None => "-".into(),
            Some((median, _)) if self.values.len() == 1 => figure(median),
            Some((median, spread)) => format!("{} ±{:.0}%", figure(median), spread * 100.0),
        };
        match self.failures {
            0 => text,
            count => format!("{text}, {count} failed"),
        }
    }

    /// Adds a sample. A rival gets a second try.
    fn take(&mut self, peer: Peer, cell: &Cell, mut sample: impl FnMut() -> Result<f64>) {
        for _ in 0..if peer.is_ours() { 1 } else { 2 } {
            match sample() {
                Ok(value) => return self.values.push(value),
                Err(error) => eprintln!("{} on {}: {error:#}", cell.name, peer.name()),
            }
        }
        self.failures += 1;
    }
}

/// Reports a table for each group, and fails if a sample of softib's did. `run` runs a cell's
/// program once, with a free TCP port, and returns what it printed.
pub(super) fn compare(
    groups: &[Group],
    report: &Report,
    mut run: impl FnMut(&Cell, Peer, u16) -> Result<String>,
) -> Result<()> {
    // A port that was just used may still be bound.
    let mut ports = (10000..30000).cycle();
    let mut sample = |cell: &Cell, peer| cell.read(&run(cell, peer, ports.next().unwrap())?);
    let mut failed = Vec::new();
    for group in groups {
        let columns = columns(group);
        header(group, &columns, report)?;
        for cell in &group.cells {
            let variants = [cell, &cell.plain()];
            let mut results = Vec::from_iter(columns.iter().map(|_| Samples::default()));
            for _ in 0..group.rounds {
                for (&(peer, is_plain), samples) in columns.iter().zip(&mut results) {
                    if !cell.absent.contains(&peer) {
                        samples.take(peer, cell, || sample(variants[usize::from(is_plain)], peer));
                    }
                }
            }
            row(group, cell, &results, report)?;
            let mut outcomes = columns.iter().zip(&results);
            if outcomes.any(|((peer, _), samples)| peer.is_ours() && samples.failures > 0) {
                failed.push(cell.name.as_str());
            }
        }
    }
    ensure!(failed.is_empty(), "softib failed in {}", failed.join(", "));
    Ok(())
}

/// Each peer, ours first, and whether it runs the plain cell. That column follows the peer's own.
fn columns(group: &Group) -> Vec<(Peer, bool)> {
    let variants = &[false, true][..=usize::from(group.against_plain)];
    let each = |&peer| variants.iter().map(move |&is_plain| (peer, is_plain));
    group.peers.iter().flat_map(each).collect()
}

fn our_peers(group: &Group) -> impl Iterator<Item = Peer> + '_ {
    group.peers.iter().copied().filter(|peer| peer.is_ours())
}

fn header(group: &Group, columns: &[(Peer, bool)], report: &Report) -> Result<()> {
    let peers = columns.iter().map(|(peer, is_plain)| match is_plain {
        true => format!("{} plain", peer.name()),
        false => peer.name().into(),
    });
    let ratios = our_peers(group).map(|peer| format!("{} ratio", peer.name()));
    let rounds = match group.rounds {
        1 => "One sample each.".into(),
        count => format!("Medians of {count}, ± half their range."),
    };
    let note = format!("{} {rounds} A ratio above 1 is better.", group.note);
    let titles = ["unit".into()].into_iter().chain(peers).chain(ratios);
    report.table(group.name, &note, titles)
}

fn row(group: &Group, cell: &Cell, results: &[Samples], report: &Report) -> Result<()> {
    let mut texts = vec![cell.metric.unit().into()];
    texts.extend(results.iter().map(Samples::text));
    let mut ratios = Vec::new();
    for (index, peer) in our_peers(group).enumerate() {
        let (ours, others) = match group.against_plain {
            true => (
                &results[2 * index],
                slice::from_ref(&results[2 * index + 1]),
            ),
            false => (&results[index], &results[our_peers(group).count()..]),
        };
        let value = ratio(cell.metric, ours, others);
        texts.push(value.map_or("-".into(), |value| format!("{value:.2}×")));
        ratios.extend(value.map(|value| Ratio {
            group: group.name.into(),
            cell: cell.name.clone(),
            is_ideal: peer == Peer::Uncoded,
            value,
        }));
    }
    report.row(&cell.name, texts)?;
    // The plot has one baseline.
    report.plot(if group.against_plain { &[] } else { &ratios })
}

/// How many times better `ours` is than the best of `others`. Unknown if one of them only failed.
fn ratio(metric: Metric, ours: &Samples, others: &[Samples]) -> Option<f64> {
    let (ours, _) = ours.summary()?;
    let ratios: Vec<_> = others
        .iter()
        .filter(|samples| !samples.values.is_empty() || samples.failures > 0)
        .map(|samples| Some(metric.ratio(ours, samples.summary()?.0)))
        .collect::<Option<_>>()?;
    ratios.into_iter().reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    #[test]
    fn the_ratio_is_against_the_better_rival() {
        let ours = Samples::from_iter([9.0, 4.0, 1.0]);
        let mut rivals = [Samples::from_iter([2.0]), Samples::from_iter([8.0])];
        assert_eq!(ours.text(), "4.00 ±100%");
        assert_eq!(ratio(Metric::Rate, &ours, &rivals), Some(0.5));
        rivals[1] = Samples::from_iter([12.0]);
        assert_eq!(ratio(Metric::Latency, &ours, &rivals), Some(0.5));
        rivals[1] = Samples::default();
        assert_eq!(ratio(Metric::Rate, &ours, &rivals), Some(2.0));
        rivals[1].failures = 1;
        assert_eq!(ratio(Metric::Rate, &ours, &rivals), None);
    }

    #[test]
    fn only_a_rival_gets_a_second_try_and_may_fail() {
        let outcome = |peer, script: &[Option<&str>]| {
            let dir = tempfile::tempdir().unwrap();
            let mut group = super::super::group::between_guests();
            (group.peers, group.rounds) = (vec![peer], 2);
            group.cells = vec![Cell::command("cell", "", Metric::Rate, 1)];
            let mut script = script.iter();
            let outcome = compare(&[group], &Report::new(dir.path()), |_, _, _| {
                script.next().unwrap().map(String::from).context("no")
            });
            let table = std::fs::read_to_string(dir.path().join("tables.md")).unwrap();
            assert!(table.contains("5.00, 1 failed") && script.next().is_none());
            outcome
        };
        assert!(outcome(Peer::Siw, &[None, None, None, Some("5")]).is_ok());
        assert!(outcome(Peer::Softib, &[None, Some("5")]).is_err());
    }
}
