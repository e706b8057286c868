// SPDX-License-Identifier: GPL-2.0

//! A switch as a node.

use super::{Engine, NodeRef};
use crate::socket::Socket;
use kernel::{prelude::*, sync::Arc};
use softib_link::Link;
use softib_mgmt::Identity;
use softib_os::worker::Queue;
use softib_switch::Allocator;
use softib_wire::Lid;
use zerocopy::FromZeros;

type Switch = softib_switch::Switch<Heap>;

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
pub(crate) fn new(queue: &Arc<Queue>, identity: Identity) -> Result<NodeRef> {
    Ok(super::new(queue, Switch::new(identity)?)?)
}

/// The ports that have something to send, and room on their cables for it.
fn can_transmit<'a>(switch: &Switch, sockets: &'a [Socket]) -> impl Iterator<Item = u8> + 'a {
    switch.ready().iter().filter(|&port| {
        let socket = sockets.get(usize::from(port).wrapping_sub(1));
        socket.is_some_and(|socket| !socket.is_blocked())
    })
}

impl Engine for Switch {
    fn identity(&self) -> &Identity {
        Switch::identity(self)
    }

    fn with_link(&mut self, port: u8, f: impl FnOnce(&mut Link)) {
        self.change_link(softib_os::now(), port, f);
    }

    fn lid(&self, _port: u8) -> Lid {
        Switch::lid(self)
    }

    fn step(&mut self, now: u64, sockets: &mut [Socket]) -> bool {
        let mut more = false;
        for (port, socket) in (1..).zip(&mut *sockets) {
            more |= socket.receive(now, |context, burst| self.receive(context, port, burst));
        }
        for (port, socket) in (1..).zip(&mut *sockets) {
            while self.ready().contains(port) && !socket.is_blocked() {
                if !socket.transmit(now, |context, slot| self.transmit(context, port, slot)) {
                    break;
                }
            }
        }
        self.expire(now);
        more || can_transmit(self, sockets).next().is_some()
    }

    fn deadline(&self, _: &[Socket]) -> Option<u64> {
        Switch::deadline(self)
    }
}
