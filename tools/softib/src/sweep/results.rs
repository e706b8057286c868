// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A sweep's points and its two files. Those of an earlier sweep stay until there is a new point.

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::{Context, Result};

use super::{plot, Point};
use crate::output;

pub(super) struct Results<'a> {
    csv: &'a Path,
    svg: &'a Path,
    /// Open from the first point on.
    table: Option<csv::Writer<File>>,
    points: Vec<Point>,
}

impl<'a> Results<'a> {
    /// Fails if either file cannot be written.
    pub(super) fn new(csv: &'a Path, svg: &'a Path) -> Result<Self> {
        for path in [csv, svg] {
            let tried = match File::create_new(path) {
                Ok(_) => fs::remove_file(path),
                Err(_) => File::options()
                    .create(true)
                    .append(true)
                    .open(path)
                    .map(drop),
            };
            tried.with_context(|| cannot_write(path))?;
        }
        Ok(Self {
            csv,
            svg,
            table: None,
            points: Vec::new(),
        })
    }

    pub(super) fn add(&mut self, point: Point) -> Result<()> {
        let columns = point.columns();
        self.points.push(point);
        self.write_row(&columns)
            .with_context(|| cannot_write(self.csv))
    }

    fn write_row(&mut self, columns: &[(&str, String)]) -> Result<()> {
        let table = match &mut self.table {
            Some(table) => table,
            None => {
                let table = self.table.insert(csv::Writer::from_path(self.csv)?);
                table.write_record(columns.iter().map(|it| it.0))?;
                table
            }
        };
        table.write_record(columns.iter().map(|it| &it.1))?;
        Ok(table.flush()?)
    }

    /// Prints and plots the points, and returns how many there are.
    pub(super) fn finish(self) -> Result<usize> {
        if let Some(first) = self.points.first() {
            let rows = self.points.iter().map(|it| it.columns().map(|it| it.1));
            output::line(output::table(first.columns().map(|it| it.0), rows))?;
            let picture = plot::draw(&self.points)?;
            fs::write(self.svg, picture).with_context(|| cannot_write(self.svg))?;
        }
        Ok(self.points.len())
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
