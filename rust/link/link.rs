// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A port's states, and what management and the cable can change.

use core::fmt;

use softib_phy::{Ber, Channel, Enabled, Mode, Phy, PhysicalState};
use softib_simd::Unit;
use softib_wire::{PortState, Vl};
use zerocopy_derive::FromZeros;

use crate::{
    capture::Sink,
    credit::{blocks, DataVls},
    delay::{self, DelayLine},
    fault::{mix, Faults},
    logical::Logical,
    Counters, Discard, Recent, Settings, Status, DATA_VLS, MAX_FRAME_BYTES,
};

/// One port's working memory, about 80 KiB. Allocate it zeroed, and give it to that port alone.
#[derive(FromZeros)]
pub struct Buffers {
    pub(crate) phy: softib_phy::Scratch,
    pub(crate) frame: [u8; MAX_FRAME_BYTES],
    pub(crate) delayed: delay::Storage,
}

/// What a port borrows to send or receive a burst.
pub struct Context<'a> {
    /// Nanoseconds on the monotonic clock.
    pub now: u64,
    /// The instructions for line coding and CRCs. Their registers are held for nothing else: never
    /// while the owner's closures or the capture run.
    pub unit: Unit,
    /// The port's memory.
    pub buffers: &'a mut Buffers,
    /// The port's capture, if one is open.
    pub sink: Option<&'a mut dyn Sink>,
}

/// One end of a cable. The two directions have different errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// One end.
    A,
    /// The other.
    B,
}

/// The refusal of a state that the port cannot reach from its present one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InvalidTransition;

impl fmt::Display for InvalidTransition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a port goes from Init to Armed to Active, or from any state to Down")
    }
}

impl core::error::Error for InvalidTransition {}

/// One port.
pub struct Link {
    pub(crate) phy: Phy,
    pub(crate) channel: Channel,
    pub(crate) logical: Logical,
    pub(crate) cable: Option<Settings>,
    /// The totals when the cable's settings last changed.
    baseline: Recent,
    /// The physical layer's count of downs, when the logical state last followed it.
    downs: u64,
    ups_and_downs: u64,
    reported: PortState,
    unreported_down: bool,
}

impl Link {
    /// A port with no cable, whose owner can hold `capacity` blocks for each data VL.
    ///
    /// That must cover a largest packet. An owner that holds nothing gives [`crate::MAX_BLOCKS`].
    pub fn new(capacity: u16) -> Self {
        Self {
            phy: Phy::new(Enabled::up_to(Mode::DEFAULT)),
            channel: Channel::new(),
            logical: Logical {
                state: PortState::Down,
                operational_vls: DATA_VLS as u8,
                credits: DataVls::new(capacity),
                counters: Counters::default(),
                faults: Faults::default(),
                delayed: DelayLine::default(),
            },
            cable: None,
            baseline: Recent::default(),
            downs: 0,
            ups_and_downs: 0,
            reported: PortState::Down,
            unreported_down: false,
        }
    }

    /// Plugs in a cable, or changes its settings. Each end needs this call.
    ///
    /// A new speed, width or FEC enables all that the cable supports, and retrains. New skew or dead
    /// lanes make the link recover. Noise and coding change under a running link.
    pub fn plug(&mut self, now: u64, settings: &Settings, end: End) {
        let old = self.cable.replace(*settings);
        if old != self.cable {
            self.baseline = Recent::since(&Recent::default(), &self.counters());
        }
        let new = settings.direction(mix(settings.impairments().seed, end as u64));
        let before = self.channel.impairments();
        let lanes_moved = (before.skew, before.dead) != (new.skew, new.dead);
        // `Settings` holds only what a channel accepts.
        let _ = self.channel.set(new);
        self.logical.credits.expect_losses(new.ber != Ber::ZERO);
        let new_mode = old.map(|it| it.mode()) != Some(settings.mode());
        if new_mode {
            self.phy.set_enabled(self.supported());
        }
        if !settings.plugged() {
            self.phy.unplug();
        } else if !old.is_some_and(|it| it.plugged()) {
            self.phy.plug(now);
        } else if new_mode {
            self.retrain(now);
        } else if lanes_moved {
            self.phy.recover(now);
        }
        self.follow_phy();
    }

    /// Takes the cable away.
    pub fn unplug(&mut self) {
        self.cable = None;
        self.phy.unplug();
        self.follow_phy();
    }

    /// The settings of the port's cable.
    pub fn cable(&self) -> Option<&Settings> {
        self.cable.as_ref()
    }

    /// The logical state.
    #[inline]
    pub fn state(&self) -> PortState {
        self.logical.state
    }

    /// The physical state.
    pub fn physical_state(&self) -> PhysicalState {
        self.phy.state()
    }

    /// What the link trained to, while it is up.
    pub fn mode(&self) -> Option<Mode> {
        self.phy.mode()
    }

    /// Whether [`Self::set_state`] would accept `state`.
    pub fn can_enter(&self, state: PortState) -> bool {
        use PortState::{Active, Armed, Down, Init};
        matches!(
            (self.state(), state),
            (_, Down) | (Init | Armed, Armed) | (Armed | Active, Active)
        )
    }

    /// Sets the logical state. Down retrains the link, which brings both ends to Init.
    pub fn set_state(&mut self, now: u64, state: PortState) -> Result<(), InvalidTransition> {
        match state {
            _ if !self.can_enter(state) => return Err(InvalidTransition),
            PortState::Down => self.retrain(now),
            _ => self.logical.state = state,
        }
        Ok(())
    }

    /// Goes to Polling from any state, which enables a port or resets it.
    pub fn reset(&mut self, now: u64) {
        self.phy.reset(now);
        self.follow_phy();
    }

    /// Goes to Disabled, until [`Self::reset`].
    pub fn disable(&mut self) {
        self.phy.disable();
        self.follow_phy();
    }

    /// Goes to Sleep, until the peer polls.
    pub fn sleep(&mut self) {
        self.phy.sleep();
        self.follow_phy();
    }

    /// The speeds, widths and FEC that the cable allows: with none, those of the default cable.
    pub fn supported(&self) -> Enabled {
        Enabled::up_to(self.cable.map_or(Mode::DEFAULT, |it| it.mode()))
    }

    /// Those of them that the port offers in training.
    pub fn enabled(&self) -> Enabled {
        self.phy.enabled()
    }

    /// Offers the supported part of `enabled`, from the next training on.
    pub fn set_enabled(&mut self, enabled: Enabled) {
        self.phy.set_enabled(enabled.intersection(self.supported()));
    }

    /// How many data VLs are in use, from VL0 up.
    pub fn operational_vls(&self) -> u8 {
        self.logical.operational_vls
    }

    /// Uses `count` data VLs, or the nearest from 1 to [`DATA_VLS`].
    pub fn set_operational_vls(&mut self, count: u8) {
        self.logical.operational_vls = count.clamp(1, DATA_VLS as u8);
    }

    /// Whether the port is in a state to send on `vl`. If not, it discards what it is given.
    #[inline]
    pub fn can_send(&self, vl: Vl) -> bool {
        self.logical.can_send(vl)
    }

    /// Gives back the space of a packet that was [`Held`](crate::Disposition::Held).
    #[inline]
    pub fn release(&mut self, vl: Vl, packet_bytes: usize) {
        if let Some(credits) = self.logical.credits.get_mut(vl) {
            credits.release(blocks(packet_bytes));
        }
    }

    /// Counts a packet that the owner threw away.
    pub fn count(&mut self, reason: Discard) {
        self.logical.counters.discarded(reason);
    }

    /// Counts rubbish in the memory of a cable to another machine.
    pub fn count_cable_error(&mut self) {
        crate::counters::add(&mut self.logical.counters.cable_errors, 1);
    }

    /// The lifetime totals.
    pub fn counters(&self) -> Counters {
        self.logical
            .counters
            .with(self.phy.counters(), &self.channel)
    }

    /// How many packets the port has ever sent.
    pub fn packets_sent(&self) -> u64 {
        self.logical.counters.xmit_packets
    }

    /// Since when a VL has been short of credit, if one is.
    pub fn blocked_since(&self) -> Option<u64> {
        self.logical.credits.waiting_since()
    }

    /// The physical layer's own totals, with those of each lane.
    pub fn phy_counters(&self) -> &softib_phy::Counters {
        self.phy.counters()
    }

    /// The states and totals together.
    pub fn status(&self) -> Status {
        let counters = self.counters();
        Status {
            state: self.state(),
            physical: self.physical_state(),
            mode: self.mode(),
            counters,
            recent: Recent::since(&self.baseline, &counters),
        }
    }

    /// The rules for the packets that this port sends.
    pub fn faults(&self) -> &Faults {
        &self.logical.faults
    }

    /// The rules, to add to or clear.
    pub fn faults_mut(&mut self) -> &mut Faults {
        &mut self.logical.faults
    }

    /// How often the port has entered or left Down: what a switch's PortStateChange follows.
    #[inline]
    pub fn ups_and_downs(&self) -> u64 {
        self.ups_and_downs
    }

    /// The next state that the driver has not heard of. Call it until it gives `None`: a port that
    /// went down and came back gives Down first.
    #[inline]
    pub fn take_state_change(&mut self) -> Option<PortState> {
        let fell = core::mem::take(&mut self.unreported_down) && self.reported != PortState::Down;
        let next = if fell { PortState::Down } else { self.state() };
        (core::mem::replace(&mut self.reported, next) != next).then_some(next)
    }

    /// When to call [`Self::expire`] and then, if it wants, [`Self::transmit`]. An idle link has
    /// no deadline. One that has passed stays until the port gets a slot.
    #[inline]
    pub fn deadline(&self) -> Option<u64> {
        if self.phy.state() != PhysicalState::LinkUp {
            return self.phy.deadline();
        }
        let waits = self.logical.credits.deadline().into_iter();
        waits
            .chain(self.logical.delayed.deadline())
            .chain(self.phy.deadline())
            .min()
    }

    /// Runs the training timer. Does nothing before the deadline.
    #[inline]
    pub fn expire(&mut self, now: u64) {
        self.phy.expire(now);
        self.follow_phy();
    }

    /// Whether the link has something of its own to send: training, credits or a delayed packet.
    #[inline]
    pub fn wants_to_transmit(&self, now: u64) -> bool {
        let Logical {
            credits, delayed, ..
        } = &self.logical;
        self.phy.owes_training()
            || (self.phy.state() == PhysicalState::LinkUp
                && (delayed.is_due(now) || credits.with_news(now, false).is_some()))
    }

    fn retrain(&mut self, now: u64) {
        if self.phy.state() != PhysicalState::Disabled {
            self.reset(now);
        }
    }

    /// Brings the logical state into line with the physical one.
    #[inline]
    pub(crate) fn follow_phy(&mut self) {
        let (up, downs) = (self.phy.mode().is_some(), self.phy.counters().link_downs);
        let bounced = core::mem::replace(&mut self.downs, downs) != downs;
        if self.state() != PortState::Down && (bounced || !up) {
            self.cross_to(PortState::Down);
            self.unreported_down = true;
        }
        if self.state() == PortState::Down && up {
            self.cross_to(PortState::Init);
        }
    }

    #[cold]
    fn cross_to(&mut self, state: PortState) {
        self.logical.state = state;
        self.logical.credits.restart();
        self.logical.delayed = DelayLine::default();
        self.ups_and_downs = self.ups_and_downs.wrapping_add(1);
    }
}
