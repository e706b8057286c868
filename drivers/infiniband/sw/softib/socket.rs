// SPDX-License-Identifier: GPL-2.0

//! Where a port meets its cable: the bursts that come and go, and who listens to them.

use crate::{capture::Listener, node::NodeRef};
use kernel::prelude::*;
use softib_link::{capture::Sink, Buffers, Context, End, BURST_BYTES};
use softib_os::{heap, slots, vector::Unit};

/// Bursts that one direction of a cable holds: more than a full window of credit.
const SLOTS: usize = 8;

/// One end of a cable between two ports of this machine.
pub(crate) struct Plug {
    outgoing: slots::Producer<SLOTS, BURST_BYTES>,
    incoming: slots::Consumer<SLOTS, BURST_BYTES>,
    pub(crate) end: End,
    pub(crate) peer: NodeRef,
    pub(crate) peer_port: u8,
}

impl Plug {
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
    pub(crate) unit: Unit,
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

    /// Lends `read` the bursts that have arrived, up to a cable's worth. The peer asks for another
    /// turn for any that it adds meanwhile.
    #[inline]
    pub(crate) fn receive(&mut self, now: u64, mut read: impl FnMut(Context<'_>, &[u8])) {
        let Some(plug) = &mut self.plug else {
            return;
        };
        for _ in 0..SLOTS {
            let arrived = plug.incoming.consume(|burst| {
                with_context(
                    self.unit,
                    now,
                    &mut self.buffers,
                    &mut self.listener,
                    |context| read(context, burst),
                );
            });
            if !arrived {
                break;
            }
            self.peer_has_work |= plug.incoming.was_full();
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
        let outgoing = self.plug.as_mut().map(|plug| &mut plug.outgoing);
        let sent = match outgoing.filter(|outgoing| !outgoing.is_full()) {
            Some(outgoing) => outgoing.produce(|slot| write(slot)) > 0,
            None => {
                write(&mut []);
                false
            }
        };
        self.peer_has_work |= sent;
        sent
    }

    /// Whether nothing can be sent until the peer has read something, and asked for a turn.
    #[inline]
    pub(crate) fn is_blocked(&self) -> bool {
        self.plug
            .as_ref()
            .is_some_and(|plug| plug.outgoing.is_full())
    }

    /// The peer, if it has been given work since this was last asked.
    #[inline]
    pub(crate) fn take_busy_peer(&mut self) -> Option<&NodeRef> {
        let plug = self.plug.as_ref()?;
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
