// SPDX-License-Identifier: GPL-2.0

//! One end of a cable to another machine.
//!
//! The link codes into a private buffer and decodes from it, so the other machine never reaches
//! bytes that are in use. That buffer holds nothing but this cable's bursts.

use crate::{ivshmem::Device, node::NodeRef};
use kernel::{prelude::*, sync::Arc};
use softib_ivshmem::{Buffer, Endpoint, Event, Memory};
use softib_link::{End, Settings};
use softib_os::{heap, vector::Unit};
use zerocopy::IntoBytes;

pub(crate) struct Remote {
    device: Arc<Device>,
    endpoint: Endpoint,
    buffer: KVBox<Buffer>,
    /// The number in the device's name.
    pub(crate) outlet: usize,
    /// For when the other machine turns coding on.
    pub(super) fastest: Unit,
}

impl Remote {
    /// Takes up the cable of `device` for a port of `node`.
    pub(crate) fn new(
        device: &Arc<Device>,
        outlet: usize,
        node: &NodeRef,
        fastest: Unit,
    ) -> Result<KBox<Self>> {
        let (buffer, random) = (heap::zeroed()?, softib_os::random());
        let endpoint = device.with_memory(|memory| Endpoint::attach(memory, device.side, random));
        let remote = Self {
            device: device.clone(),
            endpoint: endpoint.ok_or(ENODEV)?,
            buffer,
            outlet,
            fastest,
        };
        device.set_node(Some(node.clone()));
        Ok(KBox::new(remote, GFP_KERNEL)?)
    }

    /// Lends `f` the endpoint, and interrupts the peer at once if that gave it work.
    #[inline]
    fn with<R>(
        &mut self,
        f: impl FnOnce(&mut Endpoint, Memory<'_>, &mut Buffer) -> R,
    ) -> Option<R> {
        let (result, ring) = self.device.with_memory(|memory| {
            let result = f(&mut self.endpoint, memory, &mut self.buffer);
            (result, self.endpoint.take_doorbell(memory))
        })?;
        if ring {
            self.device.interrupt_peer();
        }
        Some(result)
    }

    #[inline]
    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub(super) fn end(&self) -> End {
        self.device.side.end()
    }

    pub(super) fn set_settings(&mut self, settings: &Settings) {
        self.with(|endpoint, memory, _| endpoint.set_settings(memory, *settings));
    }

    pub(super) fn poll(&mut self, now: u64) -> Option<Event> {
        self.with(|endpoint, memory, _| endpoint.poll(memory, now))?
    }

    pub(super) fn receive(&mut self) -> Option<&[u8]> {
        let len =
            self.with(|endpoint, memory, buffer| Some(endpoint.receive(memory, buffer)?.len()));
        self.buffer.as_bytes().get(..len??)
    }

    /// Where to write the burst for [`Self::send`].
    #[inline]
    pub(super) fn slot(&mut self) -> &mut [u8] {
        self.buffer.as_mut_bytes()
    }

    pub(super) fn send(&mut self, now: u64, len: usize) -> bool {
        self.with(|endpoint, memory, buffer| endpoint.send(memory, now, buffer, len)) == Some(true)
    }

    /// Asks for an interrupt when there is work. Returns false if there is some already.
    pub(crate) fn sleep(&mut self) -> bool {
        self.with(|endpoint, memory, _| endpoint.sleep(memory)) != Some(false)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.device.set_node(None);
        self.with(|endpoint, memory, _| endpoint.detach(memory));
    }
}
