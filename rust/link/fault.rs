// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Rules that drop, corrupt, duplicate or delay chosen packets as a port sends them.

use core::{fmt, str::FromStr};

use softib_phy::Ber;
use softib_wire::{Bth, Grh, Lrh, NextHeader, Opcode, Qpn};

use crate::text::{self, TextError};

/// How many rules a port can have.
pub const MAX_RULES: usize = 4;

const MAX_DELAY_NS: u64 = 60_000_000_000;
const DEFAULT_DELAY_NS: u64 = 10_000_000;
const TIME_UNITS: [(&str, u64); 4] = [
    ("ns", 1),
    ("us", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
];

/// What happens to a chosen packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It is not sent.
    Drop,
    /// One bit is flipped after the CRCs are computed.
    Corrupt,
    /// It is sent twice.
    Duplicate,
    /// It is held for this many nanoseconds, while later packets pass it.
    Delay(u64),
}

impl Action {
    fn name(self) -> &'static str {
        match self {
            Self::Drop => "drop",
            Self::Corrupt => "corrupt",
            Self::Duplicate => "duplicate",
            Self::Delay(_) => "delay",
        }
    }
}

/// Which of the matching packets are chosen. They count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    /// That one alone.
    Nth(u64),
    /// Each whose number is a multiple of this.
    Every(u64),
    /// Each with a probability. The same seed chooses the same packets.
    Share {
        /// The probability.
        rate: Ber,
        /// The seed.
        seed: u64,
    },
}

impl Selection {
    fn chooses(self, number: u64) -> bool {
        match self {
            Self::Nth(n) => number == n,
            Self::Every(n) => number.checked_rem(n) == Some(0),
            Self::Share { rate, seed } => {
                let draw = u128::from(mix(seed, number)).wrapping_mul(Ber::SCALE.into());
                ((draw >> 64) as u64) < rate.parts()
            }
        }
    }
}

/// Value `number` of the SplitMix64 sequence that starts from `seed`.
pub(crate) fn mix(seed: u64, number: u64) -> u64 {
    let z = seed.wrapping_add(number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// A fault, written as in `action=drop nth=3 opcode=0x11 qp=18`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    /// What to do.
    pub action: Action,
    /// To which matching packets.
    pub selection: Selection,
    /// The opcode to match, or any.
    pub opcode: Option<Opcode>,
    /// The destination QP to match, or any but QP0, so that the subnet stays managed.
    pub qp: Option<Qpn>,
}

impl Rule {
    fn matches(&self, bth: &Bth) -> bool {
        self.opcode.is_none_or(|opcode| opcode == bth.opcode)
            && (self.qp).map_or(bth.dest_qp != Qpn::SMI, |qp| qp == bth.dest_qp)
    }
}

impl FromStr for Rule {
    type Err = TextError;

    fn from_str(words: &str) -> Result<Self, TextError> {
        use Action::{Corrupt, Delay, Drop, Duplicate};
        const ACTIONS: &str = "drop, corrupt, duplicate or delay";
        const KEYS: &str = "action, nth, every, share, seed, delay, opcode or qp";

        let (mut action, mut selection, mut opcode, mut qp) = (None, None, None, None);
        let (mut delay, mut seed) = (None, None);
        for pair in text::pairs(words) {
            let (key, value) = pair?;
            match key {
                "action" => {
                    let all = [Drop, Corrupt, Duplicate, Delay(DEFAULT_DELAY_NS)];
                    action = Some(text::choice("action", value, &all, Action::name, ACTIONS)?);
                }
                "nth" | "every" | "share" if selection.is_some() => {
                    let allowed = "only one of nth, every and share";
                    return Err(TextError::new("key", key, allowed));
                }
                "nth" | "every" | "share" => selection = Some(parse_selection(key, value)?),
                "seed" => seed = Some(text::wide("seed", value)?),
                "delay" => delay = Some(parse_delay(value)?),
                "opcode" => opcode = Some(text::number("opcode", value, 0..=0xff, "0 to 0xff")?),
                "qp" => qp = Some(text::number("qp", value, 0..=0xff_ffff, "0 to 0xffffff")?),
                _ => return Err(TextError::new("key", key, KEYS)),
            }
        }
        let action = match (action, delay) {
            (None, _) => return Err(TextError::new("action", "", ACTIONS)),
            (Some(action), None) => action,
            (Some(Delay(_)), Some(delay)) => Delay(delay),
            _ => {
                return Err(TextError::new(
                    "key",
                    "delay",
                    "it only with the delay action",
                ))
            }
        };
        let selection = match (selection, seed) {
            (selection, None) => selection.unwrap_or(Selection::Every(1)),
            (Some(Selection::Share { rate, .. }), Some(seed)) => Selection::Share { rate, seed },
            _ => return Err(TextError::new("key", "seed", "it only with share")),
        };
        Ok(Self {
            action,
            selection,
            opcode: opcode.map(Opcode),
            qp: qp.map(Qpn::new),
        })
    }
}

fn parse_selection(key: &str, value: &str) -> Result<Selection, TextError> {
    let count = |what| text::number(what, value, 1..=u64::MAX, "1 or more");
    match key {
        "nth" => count("nth").map(Selection::Nth),
        "every" => count("every").map(Selection::Every),
        _ => match value.parse() {
            Ok(rate) => Ok(Selection::Share { rate, seed: 1 }),
            Err(_) => Err(TextError::new("share", value, "0 to 0.5, such as 0.01")),
        },
    }
}

fn parse_delay(text: &str) -> Result<u64, TextError> {
    let in_unit = |&(unit, ns): &(&str, u64)| {
        let count: u64 = text.strip_suffix(unit)?.parse().ok()?;
        count.checked_mul(ns)
    };
    let delay = TIME_UNITS.iter().find_map(in_unit);
    let allowed = "a whole number of ns, us, ms or s, such as 10ms, up to 60s";
    (delay.filter(|&ns| ns <= MAX_DELAY_NS)).ok_or_else(|| TextError::new("delay", text, allowed))
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "action={}", self.action.name())?;
        if let Action::Delay(delay) = self.action {
            let mut units = TIME_UNITS.iter().rev();
            if let Some(&(unit, ns)) = units.find(|(_, ns)| delay.checked_rem(*ns) == Some(0)) {
                write!(f, " delay={}{unit}", delay.checked_div(ns).unwrap_or(0))?;
            }
        }
        match self.selection {
            Selection::Nth(n) => write!(f, " nth={n}")?,
            Selection::Every(n) => write!(f, " every={n}")?,
            Selection::Share { rate, seed } => write!(f, " share={rate} seed={seed}")?,
        }
        if let Some(opcode) = self.opcode {
            write!(f, " opcode={:#04x}", opcode.0)?;
        }
        self.qp.map_or(Ok(()), |qp| write!(f, " qp={qp}"))
    }
}

/// The refusal of a rule past [`MAX_RULES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyRules;

impl fmt::Display for TooManyRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a port takes at most {MAX_RULES} fault rules")
    }
}

impl core::error::Error for TooManyRules {}

/// A port's rules, each with the number of packets that it has matched.
#[derive(Clone, Debug, Default)]
pub struct Faults([Option<(Rule, u64)>; MAX_RULES]);

impl Faults {
    /// Adds a rule after the others.
    pub fn add(&mut self, rule: Rule) -> Result<(), TooManyRules> {
        let free = self.0.iter_mut().find(|entry| entry.is_none());
        *free.ok_or(TooManyRules)? = Some((rule, 0));
        Ok(())
    }

    /// Removes every rule.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// The rules, oldest first.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.0.iter().flatten().map(|(rule, _)| rule)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self.0, [None, ..])
    }

    /// Counts `packet` against every rule. The oldest that chooses it decides.
    pub(crate) fn judge(&mut self, packet: &[u8]) -> Option<Action> {
        let bth_at = match Lrh::parse(packet)?.next {
            NextHeader::Bth => Lrh::BYTES,
            NextHeader::Grh => Lrh::BYTES + Grh::BYTES,
        };
        let bth = Bth::parse(packet.get(bth_at..)?)?;
        let mut verdict = None;
        for (rule, matched) in self.0.iter_mut().flatten() {
            if rule.matches(&bth) {
                *matched = matched.wrapping_add(1);
                verdict = verdict.or(rule.selection.chooses(*matched).then_some(rule.action));
            }
        }
        verdict
    }
}
