// SPDX-License-Identifier: GPL-2.0

//! Choosing the vector instructions for line coding.
//!
//! The widest ones win on real CPUs and can lose under emulation, so they are timed at load.

use crate::loopback::Loopback;
use kernel::prelude::*;
use softib_link::Settings;
use softib_os::vector::Unit;
use softib_simd::Level;

/// Each level's best time of this many counts, since the first runs are cold and any can be
/// interrupted.
const ROUNDS: u32 = 12;

/// The level that carries full packets over the default cable fastest.
pub(crate) fn fastest() -> Result<Unit> {
    let mut cable = Loopback::new(&Settings::default())?;
    let mut times = [u64::MAX; Level::ALL.len()];
    for _ in 0..ROUNDS {
        for (unit, best) in Unit::available().zip(&mut times) {
            let start = softib_os::now();
            cable.carry(unit, Loopback::MAX_PAYLOAD);
            *best = (softib_os::now() - start).min(*best);
        }
    }
    // Saving the vector registers slows small messages, so they must gain a third.
    times[0] -= times[0] / 4;
    let fastest = Unit::available().zip(times).min_by_key(|&(_, time)| time);
    let unit = fastest.map_or(Unit::SCALAR, |(unit, _)| unit);
    pr_info!("line coding uses {} instructions\n", unit.level().name());
    Ok(unit)
}
