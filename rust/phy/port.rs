// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! One port's physical layer. (Interface only: the bodies follow in minutes.)
#![allow(unused, missing_docs)]
use crate::*;
use softib_simd::Vector;

/// PortInfo's PortPhysicalState; `as u8` gives its value. Has `name()` and `Display`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PhysicalState { Sleep = 1, Polling = 2, Disabled = 3, Training = 4, LinkUp = 5, LinkErrorRecovery = 6 }
impl PhysicalState { pub const fn name(self) -> &'static str { "" } }
impl core::fmt::Display for PhysicalState { fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result { f.pad(self.name()) } }

/// Working memory (about 12 KiB): allocate it zeroed. Holds nothing between calls, so ports can share one.
#[derive(zerocopy_derive::FromZeros)]
pub struct Scratch([u8; 12000]);

/// One port, under 1 KiB.
pub struct Phy(Counters, Enabled);
impl Phy {
    /// An unplugged port, in Polling.
    pub fn new(enabled: Enabled) -> Self { Self(Counters::default(), enabled) }
    pub fn state(&self) -> PhysicalState { PhysicalState::Polling }
    /// `Some` in LinkUp and LinkErrorRecovery: the logical link goes down when this is `None`.
    pub fn mode(&self) -> Option<Mode> { None }
    pub fn counters(&self) -> &Counters { &self.0 }
    pub fn enabled(&self) -> Enabled { self.1 }
    /// Takes effect at the next `plug` or `reset`, as PortInfo's fields do.
    pub fn set_enabled(&mut self, enabled: Enabled) {}
    /// A cable was plugged in: starts training, unless Disabled.
    pub fn plug(&mut self, now: u64) {}
    pub fn unplug(&mut self) {}
    /// Takes the link down and goes to Polling, from any state (also Disabled).
    pub fn reset(&mut self, now: u64) {}
    /// Goes to Disabled (owes one last burst, which takes the peer down).
    pub fn disable(&mut self) {}
    /// Goes to Sleep: silent until the peer polls.
    pub fn sleep(&mut self) {}
    /// Relocks through LinkErrorRecovery. Call it after changing skew or dead lanes; the link goes down only if the mode changes.
    pub fn recover(&mut self, now: u64) {}
    pub fn deadline(&self) -> Option<u64> { None }
    /// Does nothing before the deadline.
    pub fn expire(&mut self, now: u64) {}
    /// Whether a training burst is waiting to be sent. Can be true in LinkUp.
    pub fn owes_training(&self) -> bool { false }
    /// Writes that burst; returns its length in bytes, 0 if none is owed.
    pub fn train(&mut self, vector: Vector<'_>, scratch: &mut Scratch, slot: &mut [u8]) -> usize { 0 }
    /// Starts a burst of frames. `None` unless LinkUp with no training burst owed.
    pub fn transmit<'a>(&'a mut self, vector: Vector<'a>, scratch: &'a mut Scratch, slot: &'a mut [u8]) -> Option<Transmitter<'a>> { None }
    /// Decodes any burst, training or data. Frames of LINK_PACKET_BYTES are link packets.
    pub fn receive(&mut self, now: u64, vector: Vector<'_>, scratch: &mut Scratch, burst: &[u8], deliver: impl FnMut(&[u8])) {}
}

pub struct Transmitter<'a>(&'a mut [u8]);
impl Transmitter<'_> {
    /// Whether a frame of this many bytes (1..=MAX_FRAME_BYTES) still fits.
    pub fn fits(&self, bytes: usize) -> bool { false }
    /// Encodes a frame; false, and nothing is written, if it does not fit.
    pub fn push(&mut self, frame: &[u8]) -> bool { false }
    pub fn is_empty(&self) -> bool { true }
    /// Pads and returns the burst's length in bytes: 0 if no frame was pushed.
    pub fn finish(self) -> usize { 0 }
}
