// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! One machine's end of the cable.
//!
//! Two ends are *joined* while each echoes the other's generation. An end that loses its peer, for
//! whatever reason, empties its ring and takes a new generation. So the peer sees the loss too,
//! and both join again from nothing.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use softib_link::{Settings, BURST_BYTES};
use softib_sched::{Notice, Remote};
use zerocopy::IntoBytes;

use crate::{
    drain::Questions,
    layout::{Area, Memory, Side, BURST_WORDS, SLOTS, WORD},
    settings::SharedSettings,
};

/// How long a peer may leave a burst unread before it counts as gone.
pub const PATIENCE_NS: u64 = 5_000_000_000;

/// Private room for one burst.
pub type Buffer = [u64; BURST_WORDS];

/// What the port must be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The ends have joined, or the peer has changed [`Endpoint::settings`].
    Joined,
    /// The peer has left, started over or stopped reading.
    Lost,
    /// The memory held something impossible, and the ends have parted.
    Rubbish,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Greeting {
    generation: u64,
    echo: u64,
}

impl Greeting {
    /// The echo comes first, so that a new one is never paired with an old generation.
    #[inline]
    fn of(area: Area<'_>) -> Self {
        let echo = area.echo().load(SeqCst);
        let generation = area.generation().load(SeqCst);
        Self { generation, echo }
    }
}

/// What lasts only while two ends stay joined.
#[derive(Default)]
struct Session {
    produced: u64,
    consumed: u64,
    /// The peer's counts, as last checked.
    peer_produced: u64,
    peer_consumed: u64,
    /// Set while bursts are unread.
    deadline: Option<u64>,
    found_rubbish: bool,
    /// Whether the peer has bursts to read, or room that it may be waiting for.
    peer_has_work: bool,
    /// The peer's ticket that has had its interrupt.
    served: u64,
    questions: Questions,
}

impl Session {
    #[inline]
    fn unread(&self) -> u64 {
        self.produced.wrapping_sub(self.peer_consumed)
    }

    /// Takes in the peer's counts.
    #[inline]
    fn advance(&mut self, now: u64, produced: u64, consumed: u64) -> Result<(), Event> {
        let freed = consumed.wrapping_sub(self.peer_consumed);
        if produced.wrapping_sub(self.consumed) > SLOTS || freed > self.unread() {
            return Err(Event::Rubbish);
        }
        (self.peer_produced, self.peer_consumed) = (produced, consumed);
        if freed > 0 {
            self.deadline = (self.unread() > 0).then_some(now.saturating_add(PATIENCE_NS));
        }
        match self.deadline {
            Some(deadline) if deadline <= now => Err(Event::Lost),
            _ => Ok(()),
        }
    }
}

/// One machine's end of the cable.
pub struct Endpoint {
    side: Side,
    generation: u64,
    /// As last seen.
    peer: Greeting,
    joined: bool,
    session: Session,
    settings: SharedSettings,
    ticket: u64,
    /// Whether the peer needs an interrupt whatever its ticket says.
    must_ring: bool,
}

impl Endpoint {
    /// Takes up one end. `random` tells this from the machine's earlier lives.
    pub fn attach(memory: Memory<'_>, side: Side, random: u64) -> Self {
        let mut endpoint = Self {
            side,
            generation: random,
            peer: Greeting::default(),
            joined: false,
            session: Session::default(),
            settings: SharedSettings::default(),
            ticket: 0,
            must_ring: false,
        };
        endpoint.restart(memory);
        endpoint
    }

    /// Tells the peer that this end is going.
    pub fn detach(&mut self, memory: Memory<'_>) {
        let (ours, _) = memory.areas(self.side);
        ours.generation().store(0, SeqCst);
        (self.joined, self.must_ring) = (false, true);
    }

    /// Whether there is a peer.
    #[inline]
    pub fn is_joined(&self) -> bool {
        self.joined
    }

    /// The cable's settings.
    pub fn settings(&self) -> &Settings {
        &self.settings.current
    }

    /// Changes them at both ends. An absent peer gets them when it comes.
    pub fn set_settings(&mut self, memory: Memory<'_>, settings: Settings) {
        let (ours, theirs) = memory.areas(self.side);
        self.settings.set(ours, theirs, settings);
        self.must_ring = true;
    }

    /// Starts a turn, during which the peer holds back its interrupts.
    #[inline]
    pub fn poll(&mut self, memory: Memory<'_>, now: u64) -> Option<Event> {
        let (ours, theirs) = memory.areas(self.side);
        ours.ticket().store(0, Relaxed);
        let was_joined = self.joined;
        if !was_joined && !self.greet(ours, theirs) {
            return None;
        }
        match self.follow(ours, theirs, now) {
            Ok(new_settings) => (new_settings || !was_joined).then_some(Event::Joined),
            Err(event) => {
                self.restart(memory);
                Some(event)
            }
        }
    }

    /// Copies out the next burst of those that had arrived when the turn started.
    #[inline]
    pub fn receive<'a>(&mut self, memory: Memory<'_>, buffer: &'a mut Buffer) -> Option<&'a [u8]> {
        let (ours, theirs) = memory.areas(self.side);
        let session = &mut self.session;
        if session.consumed == session.peer_produced {
            return None;
        }
        let (len, burst) = theirs.slot(session.consumed)?;
        let len = usize::try_from(len.load(Relaxed)).ok();
        let Some(len) = len.filter(|len| (1..=BURST_BYTES).contains(len)) else {
            session.found_rubbish = true;
            return None;
        };
        for (word, shared) in buffer.get_mut(..len.div_ceil(WORD))?.iter_mut().zip(burst) {
            *word = shared.load(Relaxed);
        }
        session.consumed = session.consumed.wrapping_add(1);
        ours.consumed().store(session.consumed, SeqCst);
        let waiting = theirs.produced().load(SeqCst);
        session.peer_has_work |= waiting.wrapping_sub(session.consumed) >= SLOTS - 1;
        buffer.as_bytes().get(..len)
    }

    /// Whether nothing can be sent until the peer has read something.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.session.unread() >= SLOTS
    }

    /// How many bursts the peer had yet to read when the turn started, with those sent since.
    pub fn unread(&self) -> u64 {
        self.session.unread()
    }

    /// Whether the peer waits for this machine to drain.
    #[inline]
    pub fn is_asked_to_drain(&self) -> bool {
        self.session.questions.any_is_open()
    }

    /// Tells the peer, if there is one, of `notice`, and returns the questions that are still open.
    pub fn exchange(&mut self, memory: Memory<'_>, notice: &Notice) -> Option<Remote> {
        let (ours, theirs) = self.joined.then(|| memory.areas(self.side))?;
        let (remote, has_news) = self.session.questions.exchange(ours, theirs, notice);
        self.must_ring |= has_news;
        Some(remote)
    }

    /// Whether there is a peer, and room for a burst.
    #[inline]
    pub fn can_send(&self) -> bool {
        self.joined && !self.is_full()
    }

    /// Sends the first `len` bytes of `buffer`, and the rest of their last word. Returns whether it
    /// did: a burst is not empty, and needs [`Self::can_send`].
    #[inline]
    pub fn send(&mut self, memory: Memory<'_>, now: u64, buffer: &Buffer, len: usize) -> bool {
        let (ours, _) = memory.areas(self.side);
        let words = buffer.get(..len.div_ceil(WORD));
        let words = words.filter(|words| !words.is_empty() && self.can_send());
        let session = &mut self.session;
        let Some((words, (length, burst))) = words.zip(ours.slot(session.produced)) else {
            return false;
        };
        for (word, shared) in words.iter().zip(burst) {
            shared.store(*word, Relaxed);
        }
        length.store(len as u64, Relaxed);
        session.produced = session.produced.wrapping_add(1);
        ours.produced().store(session.produced, SeqCst);
        session.deadline = session.deadline.or(Some(now.saturating_add(PATIENCE_NS)));
        session.peer_has_work = true;
        true
    }

    /// Asks for one interrupt when there is work. Returns false if there is some already.
    #[inline]
    pub fn sleep(&mut self, memory: Memory<'_>) -> bool {
        let (ours, theirs) = memory.areas(self.side);
        self.ticket = self.ticket.wrapping_add(1).max(1);
        ours.ticket().store(self.ticket, SeqCst);
        let session = &self.session;
        let has_work = self.joined
            && (theirs.produced().load(SeqCst) != session.consumed
                || self.is_full() && theirs.consumed().load(SeqCst) != session.peer_consumed
                || self.settings.has_news(theirs)
                || session.questions.has_news(theirs));
        !has_work && Greeting::of(theirs) == self.peer
    }

    /// Whether to interrupt the peer now. One that is at work, or about to be, is left alone.
    #[inline]
    pub fn take_doorbell(&mut self, memory: Memory<'_>) -> bool {
        let (_, theirs) = memory.areas(self.side);
        let session = &mut self.session;
        let is_waiting = core::mem::take(&mut session.peer_has_work) && {
            let ticket = theirs.ticket().load(SeqCst);
            ticket != 0 && core::mem::replace(&mut session.served, ticket) != ticket
        };
        core::mem::take(&mut self.must_ring) || is_waiting
    }

    /// When to take a turn to see whether the peer still reads. An idle cable has no deadline.
    #[inline]
    pub fn deadline(&self) -> Option<u64> {
        self.session.deadline
    }

    /// Answers the peer's greeting, and returns whether that joins the ends.
    #[cold]
    fn greet(&mut self, ours: Area<'_>, theirs: Area<'_>) -> bool {
        let peer = Greeting::of(theirs);
        if core::mem::replace(&mut self.peer, peer) != peer || !self.is_intact(ours) {
            self.publish(ours);
        }
        self.joined = peer.generation != 0 && peer.echo == self.generation;
        self.joined
    }

    /// Takes in what the peer has done, and returns whether it changed the settings.
    #[inline]
    fn follow(&mut self, ours: Area<'_>, theirs: Area<'_>, now: u64) -> Result<bool, Event> {
        let produced = theirs.produced().load(SeqCst);
        let consumed = theirs.consumed().load(SeqCst);
        if self.session.found_rubbish || !self.is_intact(ours) {
            return Err(Event::Rubbish);
        }
        // After the counts, which a peer that starts over resets only once it has said so.
        if Greeting::of(theirs) != self.peer {
            return Err(Event::Lost);
        }
        self.session.advance(now, produced, consumed)?;
        self.session.questions.follow(theirs, now);
        Ok(self.settings.has_news(theirs) && self.settings.follow(ours, theirs, self.side)?)
    }

    #[cold]
    fn restart(&mut self, memory: Memory<'_>) {
        let (ours, theirs) = memory.areas(self.side);
        self.detach(memory);
        self.generation = self.generation.wrapping_add(1).max(1);
        self.peer = Greeting::of(theirs);
        self.session = Session::default();
        self.settings.restart(ours);
        self.publish(ours);
    }

    fn publish(&mut self, ours: Area<'_>) {
        ours.produced().store(self.session.produced, SeqCst);
        ours.consumed().store(self.session.consumed, SeqCst);
        ours.echo().store(self.peer.generation, SeqCst);
        ours.generation().store(self.generation, SeqCst);
        self.must_ring = true;
    }

    /// Whether our own words are as we left them.
    #[inline]
    fn is_intact(&self, ours: Area<'_>) -> bool {
        ours.generation().load(Relaxed) == self.generation
            && ours.echo().load(Relaxed) == self.peer.generation
            && ours.produced().load(Relaxed) == self.session.produced
            && ours.consumed().load(Relaxed) == self.session.consumed
    }
}
