// SPDX-License-Identifier: GPL-2.0

//! Where a port meets its cable: the bursts that come and go, and who listens to them.

mod remote;

pub(crate) use remote::Remote;

use crate::{capture::Listener, node::NodeRef};
use kernel::prelude::*;
use softib_ivshmem::Event;
use softib_link::{capture::Sink, Buffers, Context, End, Link, Settings, BURST_BYTES};
use softib_os::{heap, slots, vector::Unit};

/// Bursts that one direction of a cable holds: more than a full window of credit.
const SLOTS: usize = 8;

/// One end of a cable.
pub(crate) enum Plug {
    Local(Local),
    Remote(KBox<Remote>),
}

/// One end of a cable between two ports of this machine.
pub(crate) struct Local {
    outgoing: slots::Producer<SLOTS, BURST_BYTES>,
    incoming: slots::Consumer<SLOTS, BURST_BYTES>,
    end: End,
    pub(crate) peer: NodeRef,
    pub(crate) peer_port: u8,
}

impl Local {
    /// Makes a cable, and returns its plugs for port `a` and for port `b`.
    pub(crate) fn pair(a: (NodeRef, u8), b: (NodeRef, u8)) -> Result<[Self; 2]> {
        let ((from_a, to_b), (from_b, to_a)) = (slots::queue()?, slots::queue()?);
        let plug = |outgoing, incoming, end, (peer, peer_port)| Self {
            outgoing,
            incoming,
            end,
            peer,
            peer_port,
        };
        Ok([plug(from_a, to_a, End::A, b), plug(from_b, to_b, End::B, a)])
    }
}

/// What a port has besides its protocol state.
pub(crate) struct Socket {
    buffers: KVBox<Buffers>,
    /// The vector instructions that line coding uses.
    unit: Unit,
    pub(crate) plug: Option<Plug>,
    pub(crate) listener: Option<Listener>,
    /// Whether the peer has bursts to read, or room that it was waiting for.
    peer_has_work: bool,
}

impl Socket {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            buffers: heap::zeroed()?,
            unit: Unit::SCALAR,
            plug: None,
            listener: None,
            peer_has_work: false,
        })
    }

    /// The settings of the port's cable.
    pub(crate) fn cable<'a>(&'a self, link: &'a Link) -> Option<&'a Settings> {
        match self.plug.as_ref()? {
            Plug::Local(_) => link.cable(),
            Plug::Remote(remote) => Some(remote.endpoint().settings()),
        }
    }

    /// Changes them at this end, and in another machine at the far end too.
    pub(crate) fn set_cable(&mut self, link: &mut Link, settings: &Settings, fastest: Unit) {
        let end = match &mut self.plug {
            Some(Plug::Local(plug)) => Some(plug.end),
            Some(Plug::Remote(remote)) => {
                remote.set_settings(settings);
                remote.endpoint().is_joined().then(|| remote.end())
            }
            None => None,
        };
        if let Some(end) = end {
            self.apply(link, settings, end, fastest);
        }
    }

    fn apply(&mut self, link: &mut Link, settings: &Settings, end: End, fastest: Unit) {
        link.plug(softib_os::now(), settings, end);
        // Saving the vector registers would cost an ideal cable more than all its other work.
        self.unit = if settings.coding() {
            fastest
        } else {
            Unit::SCALAR
        };
    }

    /// The plug, if its cable leads to another machine.
    #[inline]
    pub(crate) fn remote(&mut self) -> Option<&mut Remote> {
        match &mut self.plug {
            Some(Plug::Remote(remote)) => Some(remote),
            _ => None,
        }
    }

    /// What another machine has done to the cable, for [`Self::follow`].
    #[inline]
    pub(crate) fn poll(&mut self, now: u64) -> Option<Event> {
        self.remote()?.poll(now)
    }

    /// To the link, the cable is there only while the other machine is.
    #[cold]
    pub(crate) fn follow(&mut self, link: &mut Link, event: Event) {
        match (event, self.remote()) {
            (Event::Joined, Some(remote)) => {
                let settings = *remote.endpoint().settings();
                let (end, fastest) = (remote.end(), remote.fastest);
                self.apply(link, &settings, end, fastest);
            }
            (Event::Rubbish, _) => {
                link.count_cable_error();
                link.unplug();
            }
            _ => link.unplug(),
        }
    }

    /// Lends `read` the bursts that have arrived, up to a cable's worth. The peer asks for another
    /// turn for any that it adds meanwhile.
    #[inline]
    pub(crate) fn receive(&mut self, now: u64, mut read: impl FnMut(Context<'_>, &[u8])) {
        let mut read = |burst: &[u8]| {
            with_context(
                self.unit,
                now,
                &mut self.buffers,
                &mut self.listener,
                |context| read(context, burst),
            );
        };
        match &mut self.plug {
            Some(Plug::Local(plug)) => {
                for _ in 0..SLOTS {
                    if !plug.incoming.consume(&mut read) {
                        break;
                    }
                    self.peer_has_work |= plug.incoming.was_full();
                }
            }
            Some(Plug::Remote(remote)) => {
                while let Some(burst) = remote.receive() {
                    read(burst);
                }
            }
            None => {}
        }
    }

    /// Lets `write` fill a slot, and returns whether it did. With no cable, or a full one, the slot is
    /// empty: a port still has packets to loop back or to discard.
    #[inline]
    pub(crate) fn transmit(
        &mut self,
        now: u64,
        write: impl FnOnce(Context<'_>, &mut [u8]) -> usize,
    ) -> bool {
        let write = |slot: &mut [u8]| {
            with_context(
                self.unit,
                now,
                &mut self.buffers,
                &mut self.listener,
                |context| write(context, slot),
            )
        };
        match &mut self.plug {
            Some(Plug::Local(plug)) if !plug.outgoing.is_full() => {
                let sent = plug.outgoing.produce(|slot| write(slot)) > 0;
                self.peer_has_work |= sent;
                sent
            }
            Some(Plug::Remote(remote)) if remote.endpoint().can_send() => {
                let len = write(remote.slot());
                remote.send(now, len)
            }
            _ => {
                write(&mut []);
                false
            }
        }
    }

    /// Whether nothing can be sent until the peer has read something, and asked for a turn.
    #[inline]
    pub(crate) fn is_blocked(&self) -> bool {
        match &self.plug {
            Some(Plug::Local(plug)) => plug.outgoing.is_full(),
            Some(Plug::Remote(remote)) => remote.endpoint().is_full(),
            None => false,
        }
    }

    /// The peer in this machine, if it has been given work since this was last asked.
    #[inline]
    pub(crate) fn take_busy_peer(&mut self) -> Option<&NodeRef> {
        let Some(Plug::Local(plug)) = &self.plug else {
            return None;
        };
        core::mem::take(&mut self.peer_has_work).then_some(&plug.peer)
    }
}

#[inline]
fn with_context<R>(
    unit: Unit,
    now: u64,
    buffers: &mut Buffers,
    listener: &mut Option<Listener>,
    f: impl FnOnce(Context<'_>) -> R,
) -> R {
    unit.with(|vector| {
        let sink = listener
            .as_mut()
            .map(|listener| -> &mut dyn Sink { listener });
        f(Context {
            now,
            vector,
            buffers,
            sink,
        })
    })
}
