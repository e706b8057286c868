// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A port's states and totals, as debugfs shows them.

use core::{fmt, str::FromStr};

use softib_phy::{Mode, PhysicalState};
use softib_wire::PortState;

use crate::{
    text::{self, TextError},
    Counters, Recent,
};

/// A snapshot of a port, written as in `state=Active phys=LinkUp speed=fdr ... xmit_packets=7 ...`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The logical state.
    pub state: PortState,
    /// The physical state.
    pub physical: PhysicalState,
    /// What the link trained to, while it is up.
    pub mode: Option<Mode>,
    /// The lifetime totals.
    pub counters: Counters,
    /// Their growth since the cable's settings last changed.
    pub recent: Recent,
}

impl Status {
    /// The name of the logical state.
    pub fn state_name(&self) -> &'static str {
        state_name(self.state)
    }
}

fn state_name(state: PortState) -> &'static str {
    match state {
        PortState::Down => "Down",
        PortState::Init => "Init",
        PortState::Armed => "Armed",
        PortState::Active => "Active",
    }
}

fn parse_state(name: &str) -> Result<PortState, TextError> {
    use PortState::{Active, Armed, Down, Init};
    let (all, allowed) = ([Down, Init, Armed, Active], "Down, Init, Armed or Active");
    text::choice("state", name, &all, state_name, allowed)
}

fn parse_physical(name: &str) -> Result<PhysicalState, TextError> {
    use PhysicalState::{Disabled, LinkErrorRecovery, LinkUp, Polling, Sleep, Training};
    let all = [
        Sleep,
        Polling,
        Disabled,
        Training,
        LinkUp,
        LinkErrorRecovery,
    ];
    text::choice("phys", name, &all, PhysicalState::name, "a physical state")
}

impl FromStr for Status {
    type Err = TextError;

    fn from_str(words: &str) -> Result<Self, TextError> {
        let (mut state, mut physical, mut counters) = (None, None, Counters::default());
        let (mut speed, mut width, mut fec) = (None, None, None);
        let mut recent = Recent::default();
        for pair in text::pairs(words) {
            let (key, value) = pair?;
            match (key, counters.named(key).or(recent.named(key))) {
                (_, Some(counter)) => *counter = text::wide("count", value)?,
                ("state", _) => state = Some(parse_state(value)?),
                ("phys", _) => physical = Some(parse_physical(value)?),
                ("speed", _) => speed = Some(text::physical("speed", value)?),
                ("width", _) => width = Some(text::physical("width", value)?),
                ("fec", _) => fec = Some(text::physical("fec", value)?),
                _ => return Err(TextError::new("key", key, "a state, a mode or a counter")),
            }
        }
        let incomplete = || TextError::new("status", words, "state and phys");
        let mode = (speed.zip(width).zip(fec))
            .map(|((speed, width), fec)| Mode::new(speed, width, fec))
            .transpose();
        Ok(Self {
            state: state.ok_or_else(incomplete)?,
            physical: physical.ok_or_else(incomplete)?,
            mode: mode.map_err(|error| TextError::physical("status", words, error))?,
            counters,
            recent,
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "state={} phys={}", self.state_name(), self.physical)?;
        if let Some(mode) = self.mode {
            write!(f, " {mode}")?;
        }
        let mut counts = self.counters.iter().chain(self.recent.iter());
        counts.try_for_each(|(name, count)| write!(f, " {name}={count}"))
    }
}
