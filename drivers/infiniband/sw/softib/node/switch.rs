// SPDX-License-Identifier: GPL-2.0

//! A switch as a node.

use super::{Engine, NodeRef, Transceiver, Workers};
use kernel::{prelude::*, sync::Arc};
use softib_link::Link;
use softib_mgmt::Identity;
use softib_switch::Allocator;
use softib_time::Instant;
use softib_wire::Lid;
use zerocopy::FromZeros;

/// Boxed, as a node is moved across the stack while it is made.
type Switch = KBox<softib_switch::Switch<Heap>>;

struct Heap;

impl Allocator for Heap {
    type Box<T> = KVBox<T>;
    type Error = Error;

    fn boxed<T>(value: T) -> Result<KVBox<T>> {
        Ok(KVBox::new(value, GFP_KERNEL)?)
    }

    fn zeroed<T: FromZeros>() -> Result<KVBox<T>> {
        softib_os::heap::zeroed()
    }
}

/// Creates a switch with no cables. Never inlined, as its frame is large.
#[inline(never)]
pub(crate) fn new(workers: &Arc<Workers>, identity: Identity) -> Result<NodeRef> {
    let switch = KBox::new(softib_switch::Switch::new(identity)?, GFP_KERNEL)?;
    Ok(super::new::<Switch>(workers, switch, None)?)
}

/// The ports that have something to send, and room on their cables for it.
fn can_transmit<'a>(
    switch: &Switch,
    transceivers: &'a [Transceiver],
) -> impl Iterator<Item = u8> + 'a {
    switch.ready().iter().filter(|&port| {
        let transceiver = transceivers.get(usize::from(port).wrapping_sub(1));
        transceiver.is_some_and(|transceiver| !transceiver.is_blocked())
    })
}

impl Engine for Switch {
    fn identity(&self) -> &Identity {
        softib_switch::Switch::identity(self)
    }

    fn with_link(&mut self, port: u8, f: impl FnOnce(&mut Link)) {
        self.change_link(softib_os::now().as_nanos(), port, f);
    }

    fn lid(&self, _port: u8) -> Lid {
        softib_switch::Switch::lid(self)
    }

    fn step(&mut self, now: Instant, transceivers: &mut [Transceiver]) -> bool {
        let mut more = false;
        for (port, transceiver) in (1..).zip(&mut *transceivers) {
            more |= transceiver.receive(now, |context, burst| self.receive(context, port, burst));
        }
        for (port, transceiver) in (1..).zip(&mut *transceivers) {
            while self.ready().contains(port)
                && !transceiver.has_sent_enough()
                && !transceiver.is_blocked()
            {
                if !transceiver.transmit(now, |context, slot| self.transmit(context, port, slot)) {
                    break;
                }
            }
        }
        self.expire(now.as_nanos());
        more || can_transmit(self, transceivers).next().is_some()
    }

    fn deadline(&self, _: &[Transceiver]) -> Option<Instant> {
        softib_switch::Switch::deadline(self).map(Instant::from_nanos)
    }
}
