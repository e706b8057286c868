// SPDX-License-Identifier: GPL-2.0

//! Choosing the vector instructions for line coding.
//!
//! The widest ones win on real CPUs and can lose under emulation, so they are timed at load.

use crate::loopback::Loopback;
use kernel::prelude::*;
use softib_link::Settings;
use softib_os::vector::Unit;

/// Each level's best time of this many counts, since the first runs are cold and any can be
/// interrupted.
const ROUNDS: u32 = 12;

/// The level that carries full packets over the default cable fastest.
pub(crate) fn fastest() -> Result<Unit> {
    let mut cable = Loopback::new(&Settings::default())?;
    let mut best = (u64::MAX, Unit::SCALAR);
    for unit in (0..ROUNDS).flat_map(|_| Unit::available()) {
        let start = softib_os::now();
        cable.carry(unit, Loopback::MAX_PAYLOAD);
        let time = softib_os::now() - start;
        if time < best.0 {
            best = (time, unit);
        }
    }
    pr_info!("line coding uses {} instructions\n", best.1.level().name());
    Ok(best.1)
}
