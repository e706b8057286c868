// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Prints the frames in a capture of a 1X FDR or EDR lane with the Fire code or no FEC, in hex,
//! one a line. It uses only the tests' bit-serial reference.

#[allow(dead_code, unreachable_pub)]
#[path = "../tests/common/reference.rs"]
mod reference;

use std::{io::Write, process::ExitCode};

fn decode() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: decode_lane FILE")?;
    let bytes = std::fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let frames = reference::decode_lane(&reference::bits(&bytes));
    if frames.is_empty() {
        let wanted = "a 1X 64b/66b lane, with the Fire code or no FEC";
        return Err(format!("{path} has no frames: it must be {wanted}").into());
    }
    let mut out = std::io::stdout().lock();
    for frame in frames {
        frame
            .iter()
            .try_for_each(|byte| write!(out, "{byte:02x}"))?;
        writeln!(out)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let outcome = decode().inspect_err(|error| eprintln!("decode_lane: {error}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
