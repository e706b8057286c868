// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Forwarding a whole burst without copying it, when nothing is in its way.

use softib_link::{first_packet, is_coded, Context, Relay};
use softib_wire::Vl;

use crate::{ingress::Envelope, queue::Source, Allocator, Switch};

/// What [`Switch::cut_through`] has made of a burst.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// Nothing. Try again when other ports have brought credit, or give it to [`Switch::receive`].
    Declined,
    /// It had only flow control, which has been taken in.
    Absorbed,
    /// Its slot now holds a burst that the owner must send.
    Forward {
        /// The port to send it from.
        port: u8,
        /// Its length.
        len: usize,
    },
}

impl<A: Allocator> Switch<A> {
    /// Forwards the burst in the first `len` bytes of `slot`, which has come in by `port`, if it is
    /// uncoded and all its packets can leave at once by one output that `is_free`: it has room on its
    /// cable, and no capture.
    #[inline]
    pub fn cut_through(
        &mut self,
        context: Context<'_>,
        port: u8,
        (slot, len): (&mut [u8], usize),
        is_free: impl FnOnce(u8) -> bool,
    ) -> Cut {
        let Some(burst) = slot
            .get(..len)
            .filter(|it| context.sink.is_none() && !is_coded(it))
        else {
            return Cut::Declined;
        };
        let Some(first) = first_packet(burst) else {
            self.receive(context, port, burst);
            return Cut::Absorbed;
        };
        let cut = Envelope::read(first).and_then(|first| {
            let (output, vl) = self.open_way(context.now, port, &first)?;
            is_free(output).then_some(())?;
            let longest = self.ports.get(output)?.longest_packet();
            let relay = Relay {
                now: context.now,
                lrh: first.lrh,
                vl,
                follows: |packet: &[u8]| {
                    packet.len() <= longest && Envelope::pkey(first.lrh, packet) == Some(first.pkey)
                },
            };
            let mut link = self.ports.get_mut(port)?.link.take()?;
            let len =
                (self.ports.link_mut(output)).and_then(|it| link.relay(it, &relay, slot, len));
            self.ports.get_mut(port)?.link = Some(link);
            let len = len?;
            self.ports
                .get_mut(output)?
                .queues
                .outputs
                .get_mut(vl.index())?
                .timeouts = 0;
            self.follow_link(context.now, port);
            Some(Cut::Forward { port: output, len })
        });
        cut.unwrap_or(Cut::Declined)
    }

    /// The one output and VL of a data packet from `port`, if it would wait for no other packet.
    #[inline]
    fn open_way(&mut self, now: u64, port: u8, packet: &Envelope) -> Option<(u8, Vl)> {
        let source = Source {
            port,
            vl: packet.lrh.vl.get(),
        };
        let is_first = self.input(source)?.ring.is_empty()
            && self.ports.get(port)?.managed.lets_in(packet.pkey);
        (is_first && packet.lrh.dlid.is_unicast()).then_some(())?;
        let output = self.outputs(port, packet.lrh.dlid).iter().next()?;
        let vl = self.lane(now, source, output, packet).ok()?;
        let way = self
            .ports
            .get_mut(output)
            .filter(|it| !it.queues.has_output())?;
        way.managed.arbitration().next(1 << vl.get())?;
        Some((output, vl))
    }
}
