// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! One port: its physical state, and the training that moves it.
//!
//! A port's stage follows from the last message that it heard, and it answers only when what it
//! has to say changes. So an exchange always ends, and only the deadline can start another.

use crate::burst::Slot;
use crate::coding::Scramblers;
use crate::counters::add;
use crate::receive::{Receiver, Sink};
use crate::training::{self, Agreement, Message, Stage};
use crate::{Burst, Counters, Enabled, Extent, Lanes, Mode, Scrambler, Scratch, Transmitter};
use core::fmt;
use softib_simd::Unit;

/// The first wait for an answer, in nanoseconds. It doubles [`MAX_DOUBLINGS`] times.
const FIRST_TIMEOUT: u64 = 10_000_000;
const MAX_DOUBLINGS: u32 = 6;

/// The timeouts after which training starts over, and a recovery has failed.
const TIMEOUTS_PER_ATTEMPT: u32 = 4;

/// PortInfo's PortPhysicalState. `as u8` gives the field's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PhysicalState {
    /// Silent until the peer polls.
    Sleep = 1,
    /// Looking for a peer.
    Polling = 2,
    /// Silent and deaf.
    Disabled = 3,
    /// Agreeing on a mode with the peer, and locking to it.
    Training = 4,
    /// Carrying frames.
    LinkUp = 5,
    /// Locking again, while the layers above stay up.
    LinkErrorRecovery = 6,
}

impl PhysicalState {
    /// The state's name.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sleep => "Sleep",
            Self::Polling => "Polling",
            Self::Disabled => "Disabled",
            Self::Training => "Training",
            Self::LinkUp => "LinkUp",
            Self::LinkErrorRecovery => "LinkErrorRecovery",
        }
    }
}

impl fmt::Display for PhysicalState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One port's physical layer.
#[derive(Debug)]
pub struct Phy {
    enabled: Enabled,
    plugged: bool,
    /// Why the stage is [`Stage::Off`]: Disabled or Sleep.
    resting: PhysicalState,
    stage: Stage,
    /// The mode that the layers above are using.
    in_service: Option<Mode>,
    attempt: u8,
    /// The peer's attempt, once heard.
    echo: Option<u8>,
    heard: Lanes,
    agreement: Option<Agreement>,
    /// Present from [`Stage::Locked`] on.
    receiver: Option<Receiver>,
    scramblers: Scramblers,
    owes_training: bool,
    deadline: Option<u64>,
    timeouts: u32,
    counters: Counters,
}

/// Lanes that started alike would carry the same bits while idle.
fn first_scramblers() -> Scramblers {
    core::array::from_fn(|lane| Scrambler(!crate::lock::marker(lane)))
}

impl Phy {
    /// An unplugged port, in Polling.
    pub fn new(enabled: Enabled) -> Self {
        Self {
            enabled,
            plugged: false,
            resting: PhysicalState::Disabled,
            stage: Stage::Polling,
            in_service: None,
            attempt: 0,
            echo: None,
            heard: Lanes::NONE,
            agreement: None,
            receiver: None,
            scramblers: first_scramblers(),
            owes_training: false,
            deadline: None,
            timeouts: 0,
            counters: Counters::default(),
        }
    }

    /// The physical state.
    #[inline]
    pub fn state(&self) -> PhysicalState {
        match self.stage {
            Stage::Up => PhysicalState::LinkUp,
            Stage::Off => self.resting,
            _ if self.in_service.is_some() => PhysicalState::LinkErrorRecovery,
            Stage::Polling => PhysicalState::Polling,
            _ => PhysicalState::Training,
        }
    }

    /// The active mode, in LinkUp and LinkErrorRecovery. Without one the logical link is down.
    #[inline]
    pub fn mode(&self) -> Option<Mode> {
        self.in_service
    }

    /// What the receiver has seen.
    #[inline]
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// What the port is willing to train to.
    pub fn enabled(&self) -> Enabled {
        self.enabled
    }

    /// Changes that. A link that is up stays as it is until it next trains.
    pub fn set_enabled(&mut self, enabled: Enabled) {
        self.enabled = enabled;
    }

    /// A cable was plugged in. Training starts, unless the port is in Disabled or Sleep.
    pub fn plug(&mut self, now: u64) {
        self.plugged = true;
        if self.stage != Stage::Off {
            self.reset(now);
        }
    }

    /// The cable was pulled out.
    pub fn unplug(&mut self) {
        self.plugged = false;
        self.go_down();
        self.start_over(self.stage.min(Stage::Polling));
        self.deadline = None;
    }

    /// Takes the link down and goes to Polling, from any state.
    pub fn reset(&mut self, now: u64) {
        self.go_down();
        self.poll(now);
    }

    /// Locks again by way of LinkErrorRecovery, as after a change of skew or a lane's death. The
    /// link goes down only if that fails or changes the mode.
    pub fn recover(&mut self, now: u64) {
        if self.stage != Stage::Off {
            self.poll(now);
        }
    }

    /// Goes to Disabled. One last training burst takes the peer down.
    pub fn disable(&mut self) {
        self.rest(PhysicalState::Disabled);
    }

    /// Goes to Sleep. One last training burst takes the peer down.
    pub fn sleep(&mut self) {
        self.rest(PhysicalState::Sleep);
    }

    /// When to call [`Self::expire`]. Only a port that is trying to train has a deadline.
    #[inline]
    pub fn deadline(&self) -> Option<u64> {
        self.deadline
    }

    /// Tries again if the deadline has passed.
    #[inline]
    pub fn expire(&mut self, now: u64) {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.time_out(now);
        }
    }

    /// Whether a training burst is waiting to be sent. The last one is sent in LinkUp.
    #[inline]
    pub fn owes_training(&self) -> bool {
        self.owes_training
    }

    /// Writes the training burst that is owed into a slot of at least
    /// [`MIN_SLOT_BYTES`](crate::MIN_SLOT_BYTES). Returns its length in bytes: 0 if there is none.
    pub fn train(&mut self, unit: Unit, scratch: &mut Scratch, slot: &mut [u8]) -> usize {
        let owed = core::mem::take(&mut self.owes_training);
        Slot::new(slot).filter(|_| owed).map_or(0, |slot| {
            // A damaged training burst is decoded as data. What that counts must not depend on whether
            // earlier bursts were coded.
            self.scramblers = first_scramblers();
            let message = self.message();
            message.write(self.agreement, unit, &mut self.scramblers, scratch, slot)
        })
    }

    /// Starts a burst of frames, if the port [is ready](Self::is_ready).
    #[inline]
    pub fn transmit<'a>(
        &'a mut self,
        unit: Unit,
        scratch: &'a mut Scratch,
        slot: &'a mut [u8],
    ) -> Option<Transmitter<'a>> {
        let is_ready = self.is_ready();
        let receiver = self.receiver.as_ref().filter(|_| is_ready)?;
        let link = (&receiver.layout, receiver.alignment.lanes);
        let (scramblers, slot) = (&mut self.scramblers, Slot::new(slot)?);
        Some(Transmitter::new(unit, link, scramblers, scratch, slot, 0))
    }

    /// The extent with which [`Self::transmit`] would start a burst in `slot`.
    #[inline]
    pub fn extent(&self, slot: &mut [u8]) -> Option<Extent> {
        let receiver = self.receiver.as_ref().filter(|_| self.is_ready())?;
        let words = Slot::new(slot)?.capacity(receiver.layout.lanes);
        Some(Extent::new(
            &receiver.layout,
            receiver.alignment.lanes,
            words,
        ))
    }

    /// Whether the port is in LinkUp and owes no training burst.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.stage == Stage::Up && !self.owes_training
    }

    /// Takes in a burst of so many [groups](Extent::groups) that was spared its coding. Returns
    /// whether [`Self::receive`] would have delivered its frames.
    #[inline]
    pub fn receive_intact(&mut self, groups: u32) -> bool {
        let receiver = self.receiver.as_mut().filter(|_| self.stage == Stage::Up);
        receiver
            .map(|it| it.count_intact(groups, &mut self.counters))
            .is_some()
    }

    /// Takes a burst, which may be anything, and calls `deliver` for each frame in which the line
    /// coding found nothing wrong. Only the packet CRCs can tell that a frame is right. The vector
    /// registers are never held during that call.
    #[inline]
    pub fn receive(
        &mut self,
        now: u64,
        unit: Unit,
        scratch: &mut Scratch,
        burst: &[u8],
        mut deliver: impl FnMut(&[u8]),
    ) {
        let Some(burst) = Burst::parse(burst) else {
            return;
        };
        let mut delivered = false;
        let searched = self.receive_burst(now, unit, scratch, &burst, &mut |frame| {
            delivered = true;
            deliver(frame);
        });
        // If the lanes have moved, the quick test misses the peer's call for training.
        if !searched && !delivered && training::has_ts1(&burst) {
            self.receive_training(now, unit, scratch, &burst);
        }
    }

    /// Returns whether it searched the burst for a training message.
    fn receive_burst(
        &mut self,
        now: u64,
        unit: Unit,
        scratch: &mut Scratch,
        burst: &Burst<'_>,
        deliver: &mut dyn FnMut(&[u8]),
    ) -> bool {
        let locked = self.receiver.as_ref().filter(|_| self.stage == Stage::Up);
        let suspect = locked.is_none_or(|it| training::may_be_training(burst, &it.alignment));
        if suspect && self.receive_training(now, unit, scratch, burst) {
            return true;
        }
        let Some(receiver) = self.receiver.as_mut().filter(|_| self.stage == Stage::Up) else {
            return true;
        };
        let counters = &mut self.counters;
        add(
            &mut counters.bits,
            (burst.words.len() as u64).wrapping_mul(64),
        );
        let mut sink = Sink {
            unit,
            scratch,
            counters,
            deliver,
        };
        if !receiver.decode(burst, 0, &mut sink) {
            self.recover(now);
        }
        suspect
    }

    /// Returns whether the burst was for training.
    #[inline(never)]
    fn receive_training(
        &mut self,
        now: u64,
        unit: Unit,
        scratch: &mut Scratch,
        burst: &Burst<'_>,
    ) -> bool {
        let listening = self.plugged && self.state() != PhysicalState::Disabled;
        let Some((peer, lanes)) = listening.then(|| Message::read(burst)).flatten() else {
            return false;
        };
        let restarted = peer.stage == Stage::Polling || self.echo != Some(peer.attempt);
        match (self.stage, peer.stage) {
            (Stage::Off, Stage::Polling) => self.advance(now, &peer, lanes, |_| None),
            (Stage::Off, _) | (Stage::Polling, Stage::Off) if self.in_service.is_none() => {}
            (_, Stage::Off) => self.reset(now),
            // The peer may have missed our last word.
            (Stage::Up, Stage::Locked) if !restarted => self.owes_training = true,
            (Stage::Up, Stage::Up) if !restarted => {}
            _ => self.advance(now, &peer, lanes, |agreement| {
                let usable = peer.stage >= Stage::Agreed && burst.lanes == agreement.lanes;
                usable.then(|| training::lock(agreement.mode, burst, unit, scratch))?
            }),
        }
        true
    }

    /// Works out our stage from the peer's message, which came on `lanes`.
    fn advance(
        &mut self,
        now: u64,
        peer: &Message,
        lanes: Lanes,
        lock: impl FnOnce(Agreement) -> Option<crate::lock::Alignment>,
    ) {
        let before = self.message();
        if peer.stage == Stage::Polling || self.echo != Some(peer.attempt) {
            (self.echo, self.heard, self.agreement) = (Some(peer.attempt), Lanes::NONE, None);
            self.owes_training = true;
        }
        self.heard = Lanes::from_bits(self.heard.bits() | lanes.bits());
        let agreement = self.agree(peer);
        if agreement.is_none() || agreement != self.agreement {
            self.receiver = None;
        }
        self.agreement = agreement;
        if !peer.in_service || agreement.is_some_and(|it| Some(it.mode) != self.in_service) {
            self.go_down();
        }
        if let (Some(agreement), None) = (agreement, &self.receiver) {
            self.receiver = lock(agreement).map(|found| Receiver::new(agreement.mode, found));
        }
        self.stage = match (agreement, &self.receiver) {
            (None, _) => Stage::Heard,
            (Some(_), None) => Stage::Agreed,
            _ if peer.stage < Stage::Locked => Stage::Locked,
            (Some(Agreement { mode, .. }), _) => {
                let recovered = self.in_service.replace(mode).is_some();
                add(&mut self.counters.recoveries, recovered.into());
                Stage::Up
            }
        };
        if self.stage == Stage::Up {
            self.deadline = None;
        } else if self.deadline.is_none() {
            self.wait(now, 0);
        }
        self.owes_training |= self.message() != before;
    }

    /// The mode and lanes to use, if the message answers our present attempt and there are any.
    fn agree(&self, peer: &Message) -> Option<Agreement> {
        let answers = peer.stage != Stage::Polling && peer.echo == self.attempt;
        let working = Lanes::from_bits(self.heard.bits() & peer.heard.bits());
        let mode = self.enabled.negotiate(peer.enabled, working.count())?;
        let lanes = working.lowest(mode.width().lanes());
        answers.then_some(Agreement { mode, lanes })
    }

    fn message(&self) -> Message {
        Message {
            stage: self.stage,
            in_service: self.in_service.is_some(),
            attempt: self.attempt,
            echo: self.echo.unwrap_or(0),
            enabled: self.enabled,
            heard: self.heard,
        }
    }

    fn go_down(&mut self) {
        let was_up = self.in_service.take().is_some();
        add(&mut self.counters.link_downs, was_up.into());
    }

    /// Forgets all that training has found.
    fn start_over(&mut self, stage: Stage) {
        self.stage = stage;
        self.attempt = self.attempt.wrapping_add(1);
        (self.echo, self.heard) = (None, Lanes::NONE);
        (self.agreement, self.receiver) = (None, None);
        self.owes_training = self.plugged;
    }

    fn poll(&mut self, now: u64) {
        self.start_over(Stage::Polling);
        self.wait(now, 0);
    }

    fn rest(&mut self, state: PhysicalState) {
        self.go_down();
        self.start_over(Stage::Off);
        (self.resting, self.deadline) = (state, None);
    }

    fn wait(&mut self, now: u64, timeouts: u32) {
        let timeout = FIRST_TIMEOUT << timeouts.min(MAX_DOUBLINGS);
        self.timeouts = timeouts;
        self.deadline = self.plugged.then_some(now.saturating_add(timeout));
    }

    fn time_out(&mut self, now: u64) {
        self.wait(now, self.timeouts.wrapping_add(1));
        self.owes_training = true;
        if self.timeouts % TIMEOUTS_PER_ATTEMPT == 0 {
            self.go_down();
            self.start_over(Stage::Polling);
        }
    }
}
