// SPDX-License-Identifier: GPL-2.0

//! A cable through memory that is shared with another machine.
//!
//! The link codes into a private buffer and decodes from it, so the other machine never reaches
//! bytes that are in use. That buffer holds nothing but this cable's bursts.

use super::{Cable, Event, Received, SLOTS};
use kernel::prelude::*;
use softib_ivshmem::{self as protocol, Buffer, Endpoint, Memory, Side};
use softib_link::{End, Settings};
use softib_sched::{Notice, Remote};
use softib_time::Instant;
use zerocopy::IntoBytes;

kernel::static_assert!(protocol::SLOTS == SLOTS as u64);

/// The memory of such a cable, and the way to the machine at its far end.
pub(crate) trait SharedMemory: Send + 'static {
    /// Which half of the memory is ours.
    fn side(&self) -> Side;

    /// Lends the memory to `f`, which must not sleep, unless it has gone.
    fn with<R>(&self, f: impl FnOnce(Memory<'_>) -> R) -> Option<R>;

    fn interrupt_peer(&self);
}

pub(crate) struct SharedCable<M: SharedMemory> {
    memory: M,
    endpoint: Endpoint,
    buffer: KVBox<Buffer>,
}

impl<M: SharedMemory> SharedCable<M> {
    /// Takes up our end of the cable in `memory`.
    pub(crate) fn attach(memory: M) -> Result<KBox<dyn Cable>> {
        let (buffer, random) = (softib_os::heap::zeroed()?, softib_os::random());
        let endpoint = memory.with(|words| Endpoint::attach(words, memory.side(), random));
        let cable = Self {
            endpoint: endpoint.ok_or(ENODEV)?,
            memory,
            buffer,
        };
        Ok(KBox::new(cable, GFP_KERNEL)?)
    }

    /// Lends `f` the endpoint, and interrupts the peer at once if that gave it work.
    fn with<R>(
        &mut self,
        f: impl FnOnce(&mut Endpoint, Memory<'_>, &mut Buffer) -> R,
    ) -> Option<R> {
        let (result, ring) = self.memory.with(|memory| {
            let result = f(&mut self.endpoint, memory, &mut self.buffer);
            (result, self.endpoint.take_doorbell(memory))
        })?;
        if ring {
            self.memory.interrupt_peer();
        }
        Some(result)
    }

    fn next_burst(&mut self) -> Option<&[u8]> {
        let len =
            self.with(|endpoint, memory, buffer| Some(endpoint.receive(memory, buffer)?.len()));
        self.buffer.as_bytes().get(..len??)
    }
}

impl<M: SharedMemory> Cable for SharedCable<M> {
    fn settings(&self) -> &Settings {
        self.endpoint.settings()
    }

    fn set_settings(&mut self, settings: &Settings) {
        self.with(|endpoint, memory, _| endpoint.set_settings(memory, *settings));
    }

    fn end(&self) -> Option<End> {
        (self.endpoint.is_joined()).then(|| self.memory.side().end())
    }

    fn poll(&mut self, now: Instant) -> Option<Event> {
        match self.with(|endpoint, memory, _| endpoint.poll(memory, now.as_nanos()))?? {
            protocol::Event::Joined | protocol::Event::Lost => Some(Event::Changed),
            protocol::Event::Rubbish => Some(Event::Failed),
        }
    }

    /// The peer hears of freed room by interrupt, and `sleep` finds the bursts that are left.
    fn receive(&mut self, read: &mut dyn FnMut(&[u8]) -> bool) -> Received {
        while self.next_burst().is_some_and(&mut *read) {}
        Received::default()
    }

    fn transmit(&mut self, now: Instant, write: &mut dyn FnMut(&mut [u8]) -> usize) -> usize {
        if !self.endpoint.can_send() {
            return write(&mut []);
        }
        let len = write(self.buffer.as_mut_bytes());
        match self
            .with(|endpoint, memory, buffer| endpoint.send(memory, now.as_nanos(), buffer, len))
        {
            Some(true) => len,
            _ => 0,
        }
    }

    fn is_full(&self) -> bool {
        self.endpoint.is_full()
    }

    fn unread(&self) -> usize {
        self.endpoint.unread() as usize
    }

    fn is_asked_to_drain(&self) -> bool {
        self.endpoint.is_asked_to_drain()
    }

    fn exchange(&mut self, notice: &Notice) -> Option<Remote> {
        self.with(|endpoint, memory, _| endpoint.exchange(memory, notice))?
    }

    fn sleep(&mut self, now: Instant) -> Option<Instant> {
        match self.with(|endpoint, memory, _| endpoint.sleep(memory)) {
            Some(false) => Some(now),
            _ => self.endpoint.deadline().map(Instant::from_nanos),
        }
    }
}

impl<M: SharedMemory> Drop for SharedCable<M> {
    fn drop(&mut self) {
        self.with(|endpoint, memory, _| endpoint.detach(memory));
    }
}
