// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Damaged copies of the packets that two adapters exchange, into either of them.

#![no_main]

#[path = "../support/adapter.rs"]
mod adapter;

use adapter::{engine::*, Action, Scene};
use arbitrary::Arbitrary;
use cable::Fate;
use softib_fuzz::{mend_length, Edit};
use softib_wire::MAX_PACKET_BYTES;

#[derive(Arbitrary, Debug)]
enum Step {
    Client(Action),
    /// Runs one side's engine once and loses what it sends, so that a copy can take its place.
    Intercept(bool),
    /// Delivers a copy of the packet that was sent so many before the last.
    Forge {
        age: u8,
        mend: bool,
        edits: Vec<Edit>,
    },
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let mut scene = Scene::new();
    for step in steps {
        let fabric = &mut scene.victim.fabric;
        match step {
            Step::Client(action) => scene.act(action),
            Step::Intercept(side) => {
                fabric.cable.fate = Box::new(|_| Fate::Drop);
                fabric.turn(side.into());
                fabric.cable.fate = Box::new(|_| Fate::Pass);
            }
            Step::Forge { age, mend, edits } => {
                let original = fabric.cable.trace.iter().rev().cycle().nth(age.into());
                let mut packet = original.cloned().unwrap_or_default();
                Edit::apply(&edits, &mut packet, MAX_PACKET_BYTES);
                if mend {
                    mend_length(&mut packet);
                }
                for node in &mut fabric.nodes {
                    (node.adapter).receive(fabric.now, &mut node.ports[0], &packet);
                }
            }
        }
    }
    scene.check();
});
