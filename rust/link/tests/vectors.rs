// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The CRCs against example packets from the folder in `SOFTIB_VECTORS`.

use std::{env, fs, path::Path};

use softib_link::{FlowControl, Trailer, TRAILER_BYTES};
use softib_simd::Vector;

fn example(section: &str) -> Vec<u8> {
    let folder = env::var_os("SOFTIB_VECTORS").expect("SOFTIB_VECTORS names a folder");
    let text = fs::read_to_string(Path::new(&folder).join("ib_spec_crc_examples.txt")).unwrap();
    let mut lines = text
        .lines()
        .skip_while(|line| *line != format!("[{section}]"));
    let hex = lines.nth(1).unwrap();
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}

/// The specification's two examples (Volume 1, 7.8.4), as a public repository quotes them.
#[test]
#[ignore = "needs SOFTIB_VECTORS"]
fn packet_crcs() {
    for frame in ["local", "global"].map(example) {
        let (packet, crcs) = frame.split_last_chunk::<TRAILER_BYTES>().unwrap();
        for vector in Vector::available() {
            assert_eq!(
                Trailer::of(vector.into(), packet).to_bytes(),
                *crcs,
                "{vector:?}"
            );
        }
    }
}

/// A packet that a model recalled. Nobody has checked it against the specification's text.
#[test]
#[ignore = "needs SOFTIB_VECTORS"]
fn flow_control_crc() {
    let frame = example("link_recalled");
    assert_eq!(FlowControl::parse(&frame).unwrap().to_bytes(), frame[..]);
}
