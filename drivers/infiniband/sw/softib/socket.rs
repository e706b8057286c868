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

/// A burst that is longer than this holds more than one message's last packet.
const STREAM_BYTES: usize = 6 * 1024;

/// What a port has given its peer to do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Load {
    None,
    /// Short bursts, or room that it was waiting for.
    Light,
    /// Long bursts on an ideal cable. Moving their bytes to another CPU would cost more than it saves.
    Stream,
    /// Long bursts that it can decode while the next are encoded.
    CodedStream,
}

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
    /// What a long burst is on this cable.
    stream: Load,
    pub(crate) plug: Option<Plug>,
    pub(crate) listener: Option<Listener>,
    load: Load,
}

impl Socket {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            buffers: heap::zeroed()?,
            unit: Unit::SCALAR,
            stream: Load::Stream,
            plug: None,
            listener: None,
            load: Load::None,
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
        (self.unit, self.stream) = if settings.coding() {
            (fastest, Load::CodedStream)
        } else {
            (Unit::SCALAR, Load::Stream)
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

    /// Lends `read` the bursts that have arrived, and returns whether any are left. It stops after a
    /// long coded one, so that the peer soon has its credit back.
    #[inline]
    pub(crate) fn receive(&mut self, now: u64, mut read: impl FnMut(Context<'_>, &[u8])) -> bool {
        let mut read = |burst: &[u8]| {
            with_context(
                self.unit,
                now,
                &mut self.buffers,
                &mut self.listener,
                |context| read(context, burst),
            );
            burst.len()
        };
        match &mut self.plug {
            Some(Plug::Local(plug)) => {
                for _ in 0..SLOTS {
                    let Some(len) = plug.incoming.consume(&mut read) else {
                        return false;
                    };
                    if plug.incoming.was_full() {
                        self.load = self.load.max(Load::Light);
                    }
                    if len > STREAM_BYTES && self.stream == Load::CodedStream {
                        break;
                    }
                }
                !plug.incoming.is_empty()
            }
            Some(Plug::Remote(remote)) => {
                while let Some(burst) = remote.receive() {
                    read(burst);
                }
                false
            }
            None => false,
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
                let len = plug.outgoing.produce(|slot| write(slot));
                self.load = self.load.max(match len {
                    0 => Load::None,
                    1..=STREAM_BYTES => Load::Light,
                    _ => self.stream,
                });
                len > 0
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

    /// What the peer has been given since [`Self::take_loaded_peer`].
    #[inline]
    pub(crate) fn load(&self) -> Load {
        self.load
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
    pub(crate) fn take_loaded_peer(&mut self) -> Option<(&NodeRef, Load)> {
        let Some(Plug::Local(plug)) = &self.plug else {
            return None;
        };
        let load = core::mem::replace(&mut self.load, Load::None);
        (load != Load::None).then_some((&plug.peer, load))
    }
}

#[inline(always)]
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
