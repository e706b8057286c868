// SPDX-License-Identifier: GPL-2.0

//! A switch as a node.

use super::{Engine, NodeRef, Step, Transceivers, Workers};
use kernel::{prelude::*, sync::Arc};
use softib_link::Link;
use softib_mgmt::Identity;
use softib_sched::{Backlog, Notice};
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

    fn step(&mut self, now: Instant, drained: Instant, transceivers: &mut Transceivers) -> Step {
        // A burst that lacks credit at the first try may get it from a later port.
        for is_last_try in [false, true] {
            for port in transceivers.due().iter() {
                transceivers.hand_over(now, port, |context, slot, others| {
                    self.cut_through(context, port, slot, |output| {
                        others.get(output).is_some_and(|it| it.can_adopt())
                    })
                });
                if is_last_try {
                    transceivers.receive(now, port, |context, burst| {
                        self.receive(context, port, burst)
                    });
                }
            }
        }
        for port in self.ready().iter() {
            let Some(transceiver) = transceivers.get_mut(port) else {
                continue;
            };
            while self.ready().contains(port)
                && !transceiver.has_sent_enough()
                && !transceiver.is_blocked()
                && transceiver.transmit(now, |context, slot| self.transmit(context, port, slot))
            {
            }
        }
        let awaits_drain = self.expire(now.as_nanos(), drained.as_nanos());
        let more = self.ready().iter().any(|port| transceivers.has_room(port));
        Step { more, awaits_drain }
    }

    fn survey(&self, transceivers: &mut Transceivers, notice: &Notice) -> Backlog {
        let mut backlog = Backlog {
            queued: self.queued_since().map(Instant::from_nanos),
            blocked: self.blocked_since().map(Instant::from_nanos),
            is_switch: true,
            ..Backlog::default()
        };
        for port in 1..=Engine::identity(self).ports() {
            if let Some((link, transceiver)) = self.link(port).zip(transceivers.get_mut(port)) {
                transceiver.survey(link, notice, &mut backlog);
            }
        }
        backlog
    }

    fn deadline(&self, _: &Transceivers) -> Option<Instant> {
        softib_switch::Switch::deadline(self).map(Instant::from_nanos)
    }
}
