// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Medians, spread and ratios, as a Markdown table.

use super::cell::{Cell, Metric};
use super::peer::Peer;

/// A peer's results in one cell.
pub(super) enum Samples {
    Unsupported,
    Failed,
    Taken(Vec<f64>),
}

impl Samples {
    /// The median, and half the range as a share of it.
    fn summary(&self) -> Option<(f64, f64)> {
        let Self::Taken(values) = self else {
            return None;
        };
        let mut values = values.clone();
        values.sort_by(f64::total_cmp);
        let range = values.last()? - values.first()?;
        let median = (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0;
        Some((median, range / 2.0 / median))
    }

    pub(super) fn text(&self) -> String {
        match (self, self.summary()) {
            (Self::Taken(values), Some((median, _))) if values.len() == 1 => format!("{median:.2}"),
            (_, Some((median, spread))) => format!("{median:.2} ±{:.0}%", spread * 100.0),
            (Self::Failed, _) => "failed".into(),
            _ => "-".into(),
        }
    }
}

fn line(name: &str, unit: &str, columns: impl Iterator<Item = String>) -> String {
    let columns: Vec<_> = columns.map(|text| format!("{text:>13} |")).collect();
    format!("| {name:<19} | {unit:<4} | {}", columns.join(" "))
}

pub(super) fn header(peers: &[Peer]) -> String {
    let ours = peers.iter().filter(|peer| peer.is_ours());
    let titles: Vec<_> = (peers.iter().map(|peer| peer.name().to_string()))
        .chain(ours.map(|peer| format!("{} ratio", peer.name())))
        .collect();
    let rule = titles.iter().map(|_| "-".repeat(12) + ":");
    let rule = line(&"-".repeat(19), "----", rule);
    format!("{}\n{rule}", line("cell", "unit", titles.into_iter()))
}

pub(super) fn row(cell: &Cell, results: &[(Peer, Samples)]) -> String {
    let ours = results.iter().filter(|(peer, _)| peer.is_ours());
    let ratios = ours.map(|(_, samples)| {
        ratio(cell.metric, samples, results).map_or("-".into(), |ratio| format!("{ratio:.2}×"))
    });
    let medians = results.iter().map(|(_, samples)| samples.text());
    line(&cell.name(), cell.unit(), medians.chain(ratios))
}

/// How many times better `ours` is than the better rival. Unknown if a rival failed.
fn ratio(metric: Metric, ours: &Samples, results: &[(Peer, Samples)]) -> Option<f64> {
    let (ours, _) = ours.summary()?;
    let ratios: Vec<_> = results
        .iter()
        .filter(|(peer, samples)| !peer.is_ours() && !matches!(samples, Samples::Unsupported))
        .map(|(_, samples)| {
            let (theirs, _) = samples.summary()?;
            Some(match metric {
                Metric::Latency => theirs / ours,
                _ => ours / theirs,
            })
        })
        .collect::<Option<_>>()?;
    ratios.into_iter().reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ratio_is_against_the_better_rival() {
        let ours = Samples::Taken(vec![9.0, 4.0, 1.0]);
        let mut rivals = [
            (Peer::Rxe, Samples::Taken(vec![2.0])),
            (Peer::Siw, Samples::Taken(vec![8.0])),
        ];
        assert_eq!(ours.text(), "4.00 ±100%");
        assert_eq!(ratio(Metric::Rate, &ours, &rivals), Some(0.5));
        rivals[1].1 = Samples::Taken(vec![12.0]);
        assert_eq!(ratio(Metric::Latency, &ours, &rivals), Some(0.5));
        rivals[1].1 = Samples::Unsupported;
        assert_eq!(ratio(Metric::Rate, &ours, &rivals), Some(2.0));
        rivals[1].1 = Samples::Failed;
        assert_eq!(ratio(Metric::Rate, &ours, &rivals), None);
    }
}
