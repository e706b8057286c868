// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Bit-error rates, without floating point.

use crate::Error;
use core::{fmt, str::FromStr};

/// A bit-error rate from 0 to 0.5, in steps of 10^-15.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ber(u64);

impl Ber {
    /// No errors.
    pub const ZERO: Self = Self(0);
    /// The number of [`parts`](Self::parts) in a rate of 1.
    pub const SCALE: u64 = 10u64.pow(Self::PLACES.unsigned_abs());
    const PLACES: i32 = 15;

    /// The rate `parts` / [`Self::SCALE`].
    pub const fn from_parts(parts: u64) -> Result<Self, Error> {
        if parts <= Self::SCALE / 2 {
            Ok(Self(parts))
        } else {
            Err(Error::Ber)
        }
    }

    /// The rate times [`Self::SCALE`].
    pub const fn parts(self) -> u64 {
        self.0
    }
}

/// Reads a decimal number as a count of parts. Digits past the last place are dropped, unless
/// they are all that there is.
fn parse_parts(text: &str) -> Option<u64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut place = (exponent.parse::<i32>().ok()?)
        .checked_add(Ber::PLACES)?
        .checked_add(whole.len().try_into().ok()?)?;
    let (mut parts, mut dropped) = (None, false);
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(10)?);
        place = place.checked_sub(1)?;
        let value = match u32::try_from(place) {
            Ok(place) if digit != 0 => 10u64.checked_pow(place)?.checked_mul(digit)?,
            _ => 0,
        };
        dropped |= digit != 0 && value == 0;
        parts = Some(value.checked_add(parts.unwrap_or(0))?);
    }
    parts.filter(|&parts| parts != 0 || !dropped)
}

impl FromStr for Ber {
    type Err = Error;

    /// Reads forms such as `0`, `1e-6`, `2.5E-4` and `0.001`.
    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_parts(parse_parts(text.trim()).ok_or(Error::Ber)?)
    }
}

impl fmt::Display for Ber {
    /// Writes `0`, or the shortest exact form such as `1e-6` or `2.5e-4`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(magnitude) = self.0.checked_ilog10() else {
            return f.write_str("0");
        };
        let mut separator = ".";
        let mut rest = self.0;
        for place in (0..=magnitude).rev() {
            let unit = 10u64.wrapping_pow(place);
            write!(f, "{}", rest.checked_div(unit).unwrap_or(0))?;
            rest = rest.checked_rem(unit).unwrap_or(0);
            if rest == 0 {
                break;
            }
            f.write_str(core::mem::take(&mut separator))?;
        }
        write!(f, "e-{}", Self::PLACES.unsigned_abs().abs_diff(magnitude))
    }
}
