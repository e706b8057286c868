// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A run's output. Its files are whole after each row, so a run that is cut short keeps them.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::plot;

const NAME_WIDTH: usize = 24;
const COLUMN_WIDTH: usize = 13;

/// A point of the plot.
pub(super) struct Ratio {
    pub(super) group: String,
    pub(super) cell: String,
    pub(super) is_ideal: bool,
    pub(super) value: f64,
}

/// A directory, to which the host and the guest add in turn.
pub(super) struct Report(PathBuf);

/// At least three significant digits, down to a tenth.
pub(super) fn figure(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

impl Report {
    pub(super) fn new(dir: &Path) -> Self {
        Self(dir.into())
    }

    pub(super) fn say(&self, text: &str) -> Result<()> {
        println!("{text}");
        self.append("tables.md", text)
    }

    /// Starts a Markdown table.
    pub(super) fn table(
        &self,
        name: &str,
        note: &str,
        titles: impl IntoIterator<Item = String>,
    ) -> Result<()> {
        let titles = Vec::from_iter(titles);
        let rule = vec!["-".repeat(COLUMN_WIDTH - 1) + ":"; titles.len()];
        self.say(&format!("\n## {name}\n\n{note}\n"))?;
        self.row("cell", titles)?;
        self.row(&"-".repeat(NAME_WIDTH), rule)
    }

    pub(super) fn row(&self, name: &str, texts: impl IntoIterator<Item = String>) -> Result<()> {
        let texts = texts.into_iter().map(|it| format!("{it:>COLUMN_WIDTH$} |"));
        let texts = Vec::from_iter(texts).join(" ");
        self.say(&format!("| {name:<NAME_WIDTH$} | {texts}"))
    }

    /// Adds points, and draws the plot again.
    pub(super) fn plot(&self, ratios: &[Ratio]) -> Result<()> {
        if ratios.is_empty() {
            return Ok(());
        }
        for it in ratios {
            let record = (&it.group, &it.cell, it.is_ideal, it.value);
            self.append("ratios.jsonl", &serde_json::to_string(&record)?)?;
        }
        let mut all = Vec::new();
        for line in fs::read_to_string(self.0.join("ratios.jsonl"))?.lines() {
            let (group, cell, is_ideal, value) = serde_json::from_str(line)?;
            all.push(Ratio {
                group,
                cell,
                is_ideal,
                value,
            });
        }
        Ok(fs::write(self.0.join("ratios.svg"), plot::draw(&all)?)?)
    }

    fn append(&self, name: &str, line: &str) -> Result<()> {
        let path = self.0.join(name);
        let mut file = File::options().create(true).append(true).open(path)?;
        Ok(writeln!(file, "{line}")?)
    }
}
