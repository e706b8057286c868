// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A cable's settings and their text.

use core::{fmt, str::FromStr};

use softib_phy::{
    Ber, Error, Impairments, Lanes, Mode, Speed, MAX_ERROR_BURST, MAX_LANES, MAX_SKEW,
};

use crate::text::{self, TextError};

const KEYS: &str = "speed, width, fec, coding, ber, burst, seed, lane, skew, dead or plugged";

/// When a cable's packets are line-coded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    /// Always.
    On,
    /// Only where that can change the outcome. The packets and the counters are those of `On`.
    Auto,
    /// Never. The cable is ideal, with no noise or CRCs.
    Off,
}

impl Coding {
    /// Its name in a cable's settings.
    pub const fn name(self) -> &'static str {
        match self {
            Self::On => "on",
            Self::Auto => "auto",
            Self::Off => "off",
        }
    }

    fn parse(value: &str) -> Result<Self, TextError> {
        let all = [Self::On, Self::Auto, Self::Off];
        match value {
            "0" => Ok(Self::Off),
            "1" => Ok(Self::On),
            _ => text::choice("coding", value, &all, Self::name, "on, auto or off"),
        }
    }
}

/// What a cable is like. The default is a clean, coded 4X FDR cable with the Fire code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    mode: Mode,
    coding: Coding,
    plugged: bool,
    impairments: Impairments,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::DEFAULT,
            coding: Coding::On,
            plugged: true,
            impairments: Impairments::NONE,
        }
    }
}

impl Settings {
    /// The default for a cable within one machine, which is [`Coding::Auto`] if it `meets_switch`.
    pub fn usual(meets_switch: bool) -> Self {
        let coding = if meets_switch {
            Coding::Auto
        } else {
            Coding::On
        };
        Self {
            coding,
            ..Self::default()
        }
    }

    /// The cable's FEC, and the best speed and width that its ports can train to.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// When packets are encoded.
    #[inline]
    pub fn coding(&self) -> Coding {
        self.coding
    }

    /// Whether the cable is in its sockets.
    pub fn plugged(&self) -> bool {
        self.plugged
    }

    /// The noise, skew and dead lanes. An ideal cable keeps its noise for when it is coded again.
    pub fn impairments(&self) -> &Impairments {
        &self.impairments
    }

    /// What one direction does to the bits, with errors chosen by `seed`.
    pub(crate) fn direction(&self, seed: u64) -> Impairments {
        let ber = match self.coding {
            Coding::On | Coding::Auto => self.impairments.ber,
            Coding::Off => Ber::ZERO,
        };
        Impairments {
            ber,
            seed,
            ..self.impairments
        }
    }

    /// These settings with the `key=value` `words` applied. A speed that comes without a FEC
    /// brings its default one.
    pub fn updated(mut self, words: &str) -> Result<Self, TextError> {
        let (mut speed, mut width, mut fec) = (None, self.mode.width(), None);
        let noise = &mut self.impairments;
        for pair in text::pairs(words) {
            let (key, value) = pair?;
            match key {
                "speed" => speed = Some(text::physical("speed", value)?),
                "width" => width = text::physical("width", value)?,
                "fec" => fec = Some(text::physical("fec", value)?),
                "coding" => self.coding = Coding::parse(value)?,
                "plugged" => self.plugged = parse_switch("plugged", value)?,
                "ber" => noise.ber = text::physical("ber", value)?,
                "burst" => {
                    let refusal = || TextError::physical("burst", value, Error::Burst);
                    let bits = value
                        .parse()
                        .ok()
                        .filter(|it| (1..=MAX_ERROR_BURST).contains(it));
                    noise.burst = bits.ok_or_else(refusal)?;
                }
                "seed" => noise.seed = text::wide("seed", value)?,
                "lane" => noise.noisy = parse_lanes("lane", value)?,
                "dead" => noise.dead = parse_lanes("dead", value)?,
                "skew" => noise.skew = parse_skew(value)?,
                _ => return Err(TextError::new("key", key, KEYS)),
            }
        }
        let fec = fec
            .or(speed.map(Speed::default_fec))
            .unwrap_or(self.mode.fec());
        let mode = Mode::new(speed.unwrap_or(self.mode.speed()), width, fec);
        self.mode = mode.map_err(|error| TextError::physical("fec", fec.name(), error))?;
        Ok(self)
    }
}

fn switch_name(on: bool) -> &'static str {
    if on {
        "on"
    } else {
        "off"
    }
}

fn parse_switch(what: &'static str, value: &str) -> Result<bool, TextError> {
    match value {
        "0" | "1" => Ok(value == "1"),
        _ => text::choice(what, value, &[true, false], switch_name, "on or off"),
    }
}

fn parse_lanes(what: &'static str, list: &str) -> Result<Lanes, TextError> {
    let add = |lanes: Lanes, number: &str| {
        let lane = Lanes::only(number.parse().ok()?).ok()?;
        Some(Lanes::from_bits(lanes.bits() | lane.bits()))
    };
    let lanes = match list {
        "all" => Some(Lanes::ALL),
        "none" => Some(Lanes::NONE),
        _ => list.split(',').try_fold(Lanes::NONE, add),
    };
    lanes.ok_or_else(|| TextError::new(what, list, "all, none, or lanes from 0 to 11 such as 0,2"))
}

fn parse_skew(list: &str) -> Result<[u16; MAX_LANES], TextError> {
    let mut skew = [0; MAX_LANES];
    for (lane, bits) in list.split(',').enumerate() {
        let too_many = || TextError::new("skew", list, "at most 12 numbers, one for each lane");
        let refusal = || TextError::physical("skew", bits, Error::Skew);
        let bits = bits.parse().ok().filter(|&it| it <= MAX_SKEW);
        *skew.get_mut(lane).ok_or_else(too_many)? = bits.ok_or_else(refusal)?;
    }
    Ok(skew)
}

fn write_list(f: &mut fmt::Formatter<'_>, values: impl Iterator<Item = usize>) -> fmt::Result {
    values.enumerate().try_for_each(|(i, value)| match i {
        0 => write!(f, "{value}"),
        _ => write!(f, ",{value}"),
    })
}

fn write_lanes(f: &mut fmt::Formatter<'_>, key: &str, lanes: Lanes) -> fmt::Result {
    write!(f, " {key}=")?;
    match lanes {
        Lanes::ALL => f.write_str("all"),
        Lanes::NONE => f.write_str("none"),
        _ => write_list(f, lanes.iter()),
    }
}

impl FromStr for Settings {
    type Err = TextError;

    fn from_str(words: &str) -> Result<Self, TextError> {
        Self::default().updated(words)
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Impairments {
            ber,
            burst,
            seed,
            noisy,
            skew,
            dead,
        } = self.impairments;
        let (mode, coding) = (self.mode, self.coding.name());
        write!(
            f,
            "{mode} coding={coding} ber={ber} burst={burst} seed={seed}"
        )?;
        write_lanes(f, "lane", noisy)?;
        f.write_str(" skew=")?;
        let last = skew.iter().rposition(|&bits| bits != 0).unwrap_or(0);
        write_list(
            f,
            skew.into_iter()
                .take(last.saturating_add(1))
                .map(usize::from),
        )?;
        write_lanes(f, "dead", dead)?;
        write!(f, " plugged={}", switch_name(self.plugged))
    }
}
