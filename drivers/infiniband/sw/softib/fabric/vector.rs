// SPDX-License-Identifier: GPL-2.0

//! Choosing the vector instructions for line coding.
//!
//! The widest ones win on real CPUs and can lose under emulation, so they are timed at load.

use super::{invalid, loopback::Loopback, Member, Topology};
use kernel::prelude::*;
use softib_link::Settings;
use softib_os::vector::available;
use softib_simd::{Level, Unit};
use softib_time::Duration;

/// Each level's best time of this many counts, since the first runs are cold and any can be
/// interrupted.
const ROUNDS: u32 = 12;

/// The level that carries full packets over the default cable fastest.
pub(super) fn fastest() -> Result<Unit> {
    let mut cable = Loopback::new(&Settings::default())?;
    let mut times = [Duration::from_millis(u64::MAX); Level::ALL.len()];
    for _ in 0..ROUNDS {
        for (unit, best) in available().zip(&mut times) {
            let start = softib_os::now();
            cable.carry(unit, Loopback::MAX_PAYLOAD);
            *best = softib_os::now().since(start).min(*best);
        }
    }
    // Saving the vector registers slows small messages, so they must gain a third.
    times[0] = times[0].scaled(3, 4);
    let fastest = available().zip(times).min_by_key(|&(_, time)| time);
    let unit = fastest.map_or(Unit::SCALAR, |(unit, _)| unit);
    pr_info!("line coding uses {} instructions\n", unit.level().name());
    Ok(unit)
}

impl Member {
    pub(super) fn set_unit(&self, unit: Unit) {
        for port in self.ports() {
            // The port exists, so this cannot fail.
            let _ = self
                .node
                .with_port(port, |port| port.transceiver.set_unit(unit));
        }
    }
}

impl Topology {
    /// The level that line coding uses.
    pub(crate) fn vector_level(&self) -> Level {
        self.unit.level()
    }

    /// Makes every port use the level called `name`, if the CPU has it.
    pub(crate) fn set_vector_level(&mut self, name: &str) -> Result {
        let Some(unit) = available().find(|unit| unit.level().name() == name) else {
            let highest = available().last().unwrap_or(Unit::SCALAR).level().name();
            return Err(invalid(format_args!(
                "vector is {name:?}, but must be scalar, pclmul, avx2 or avx512, and at most this CPU's {highest}"
            )));
        };
        self.unit = unit;
        self.members.iter().for_each(|member| member.set_unit(unit));
        Ok(())
    }
}
