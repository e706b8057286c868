// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Prints the frames in a capture of a 1X FDR or EDR lane with the Fire code or no FEC, in hex,
//! one a line. It uses only the tests' bit-serial reference.

#[allow(dead_code, unreachable_pub)]
#[path = "../tests/common/reference.rs"]
mod reference;

use anyhow::{ensure, Context};
use std::io::Write;

fn main() -> anyhow::Result<()> {
    let path = std::env::args().nth(1).context("usage: decode_lane FILE")?;
    let bytes = std::fs::read(&path).with_context(|| format!("cannot read {path}"))?;
    let frames = reference::decode_lane(&reference::bits(&bytes));
    ensure!(
        !frames.is_empty(),
        "{path} has no frames: it must be a 1X 64b/66b lane, with the Fire code or no FEC"
    );
    let mut out = std::io::stdout().lock();
    for frame in frames {
        frame
            .iter()
            .try_for_each(|byte| write!(out, "{byte:02x}"))?;
        writeln!(out)?;
    }
    Ok(())
}
