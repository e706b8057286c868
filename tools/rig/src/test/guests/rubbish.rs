// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Shared memory that holds what it should not.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{ensure, Result};
use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_ivshmem::{Side, MEMORY_BYTES, VERSION};

use super::{case, traffic, Case, Guests};
use crate::cluster::address;

const SCRIBBLES: u32 = 500;
/// Spreads them over many turns of the guests.
const PAUSE: Duration = Duration::from_millis(2);
/// The counts and other single words at the start of each side's area.
const CONTROL_WORDS: usize = 40;

/// These leave the cable out of use.
pub(super) fn headers() -> Vec<Case> {
    let version = VERSION + 1;
    vec![
        case("another version is named, and left alone", move |guests| {
            left_alone(guests, 8, version, &format!("names_version {version}"))
        }),
        case("other software's device is left alone", |guests| {
            left_alone(guests, 0, 0, "refuses_device")
        }),
    ]
}

/// With one word of the header changed, `check` passes on guest 1 and writes nothing.
fn left_alone(guests: &mut Guests<'_>, offset: u64, value: u64, check: &str) -> Result<()> {
    guests.run(0, "softib down")?;
    guests.run(1, "[ ! -e $DRIVER/$DEVICE ] || unbind")?;
    let memory = guests.cluster.cable(1).memory()?;
    memory.write_all_at(&value.to_le_bytes(), offset)?;
    let before = contents(&memory)?;
    guests.run(1, check)?;
    ensure!(contents(&memory)? == before, "the memory was written to");
    Ok(())
}

fn contents(memory: &File) -> Result<Vec<u8>> {
    let mut bytes = vec![0; MEMORY_BYTES];
    memory.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}

pub(super) fn scribbles() -> Vec<Case> {
    let cases = [(1, "on"), (2, "off")].map(|(seed, coding)| {
        let name = format!("rubbish from seed {seed} during traffic, coding {coding}");
        case(name, move |guests| scribble(guests, seed, coding))
    });
    cases.into()
}

fn scribble(guests: &mut Guests<'_>, seed: u64, coding: &str) -> Result<()> {
    let errors = |guests: &mut Guests<'_>| -> Result<u64> {
        Ok(guests.counter(0, "cable_errors")? + guests.counter(1, "cable_errors")?)
    };
    let mut random = SmallRng::seed_from_u64(seed);
    let memory = guests.cluster.cable(1).memory()?;
    guests.run(0, &format!("softib link set softib0:1 --coding {coding}"))?;
    let flood = guests.script(&format!("flood {}", address(0)));
    let flood = guests.cluster.start(1, &flood)?;
    let before = errors(guests)?;
    guests.run(0, "wait_for_traffic ud")?;
    // Bursts first, as rubbish in the counts stops the traffic for a while.
    for round in 0..2 * SCRIBBLES {
        let side = [Side::A, Side::B][random.random_range(0..2)];
        let (word, words) = match round {
            ..SCRIBBLES => (random.random_range(CONTROL_WORDS..40_000), 64),
            _ => (random.random_range(0..CONTROL_WORDS), 1),
        };
        // Small numbers are the more plausible ones.
        let values = (0..words).map(|_| random.random::<u64>() >> random.random_range(0..64));
        let bytes = Vec::from_iter(values.flat_map(u64::to_le_bytes));
        memory.write_all_at(&bytes, (side.generation_offset() + 8 * word) as u64)?;
        sleep(PAUSE);
    }
    guests.run(0, "wait_for_traffic ud")?;
    let mut everything = vec![0; MEMORY_BYTES];
    random.fill(&mut everything[..]);
    memory.write_all_at(&everything, 0)?;
    guests.run(0, "wait_for_traffic ud")?;
    ensure!(errors(guests)? > before, "no rubbish was counted");
    guests.cluster.stop(&flood)?;
    traffic::pingpong(guests, 0, 1)
}
