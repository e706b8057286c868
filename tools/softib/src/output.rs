// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! What the command prints.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Result;
use comfy_table::{presets, Table};

/// Writes a line to standard output, whose reader may have gone.
pub(crate) fn line(line: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

/// Tells the user of something that is no failure, but may be a surprise.
pub(crate) fn note(text: impl Display) {
    eprintln!("softib: note: {text}");
}

/// Columns, with no rules between them.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A share to show, if there is a whole to take it of.
pub(crate) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole != 0).then(|| part as f64 / whole as f64)
}
