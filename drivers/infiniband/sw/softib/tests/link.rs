// SPDX-License-Identifier: GPL-2.0

use crate::fabric::loopback::{Loopback, Tally};
use kernel::{prelude::*, str::CString};
use softib_os::vector::available;
use softib_phy::Mode;
use softib_simd::Unit;

fn cable(words: &str) -> Result<Loopback> {
    Loopback::new(&words.parse().map_err(|_| EINVAL)?)
}

fn carry(cable: &mut Loopback, bursts: u32) -> Tally {
    let mut total = Tally::default();
    for _ in 0..bursts {
        let burst = cable.carry(Unit::SCALAR, Loopback::MAX_PAYLOAD);
        total.sent += burst.sent;
        total.intact += burst.intact;
        total.damaged += burst.damaged;
    }
    total
}

#[kunit_tests(softib_link)]
mod suite {
    use super::*;

    #[test]
    fn every_mode_trains_and_carries_packets_at_every_level() -> Result {
        for mode in Mode::all() {
            let (speed, width, fec) = (mode.speed().name(), mode.width().name(), mode.fec().name());
            let words = CString::try_from_fmt(fmt!("speed={speed} width={width} fec={fec}"))?;
            let mut cable = cable(words.to_str()?)?;
            assert!(cable.receiver().mode() == Some(mode));
            for (unit, payload) in available().zip([1000, 4096, 36, 2048]) {
                let tally = cable.carry(unit, payload);
                assert!(tally.sent > 0);
                assert_eq!(tally.intact, tally.sent);
            }
        }
        Ok(())
    }

    #[test]
    fn fire_code_hides_rare_bursts() -> Result {
        let mut cable = cable("fec=fire ber=2e-5 burst=11 seed=1")?;
        let tally = carry(&mut cable, 32);
        assert!(cable.receiver().counters().corrected_blocks > 0);
        assert_eq!(tally.intact, tally.sent);
        Ok(())
    }

    #[test]
    fn without_fec_damaged_packets_are_dropped() -> Result {
        let tally = carry(&mut cable("fec=none ber=2e-5 seed=1")?, 32);
        assert!(0 < tally.intact && tally.intact < tally.sent);
        assert_eq!(tally.damaged, 0);
        Ok(())
    }

    #[test]
    fn ideal_cable_carries_packets() -> Result {
        let tally = carry(&mut cable("coding=off")?, 8);
        assert!(tally.sent >= 8);
        assert_eq!(tally.intact, tally.sent);
        Ok(())
    }
}
