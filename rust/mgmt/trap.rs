// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Traps: what an end port tells its subnet manager unasked.

use softib_wire::Route;

use crate::{
    attribute::{notice, NOTICE},
    mad::{self, class, header, method, MAD_BYTES},
    port::{ManagedPort, CAPABILITIES_2},
    timeout_ns, Datagram,
};

/// How often a trap that nobody represses is sent.
const ATTEMPTS: u8 = 8;
/// A trap is repeated after the subnet timeout, kept within these codes: 67 ms to 4.3 s.
const REPEAT_CODES: (u8, u8) = (14, 20);

/// Notice types.
const URGENT: u8 = 1;
const INFORMATIONAL: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// Trap 128: a port of the switch has come up or gone down.
    LinkState,
    /// Trap 144: the capability mask or the link has changed, or also the node's `description`.
    LocalChange { description: bool },
}

/// A trap that has not been repressed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trap {
    event: Event,
    attempts_left: u8,
    pub(crate) due: u64,
}

impl ManagedPort {
    /// Starts a trap in place of any earlier one. A manager that has not yet configured the port
    /// needs none.
    pub(crate) fn raise(&mut self, now: u64, event: Event) {
        if !self.lid.is_unicast() || !self.sm_lid.is_unicast() {
            return;
        }
        let event = match self.trap.map(|trap| trap.event) {
            Some(earlier @ Event::LocalChange { description: true }) => earlier,
            _ => event,
        };
        self.trap_transaction = self.trap_transaction.wrapping_add(1);
        self.trap = Some(Trap {
            event,
            attempts_left: ATTEMPTS,
            due: now,
        });
    }

    /// Ends the trap that was sent as `transaction`.
    pub(crate) fn repress(&mut self, transaction: u64) {
        if transaction == self.trap_transaction {
            self.trap = None;
        }
    }

    /// Whether [`Self::take_trap`] has a packet.
    #[inline]
    pub fn has_trap(&self, now: u64) -> bool {
        self.trap.is_some_and(|trap| trap.due <= now)
    }

    /// The trap to send now, if any. It comes again, a few times, until the manager represses it.
    pub fn take_trap(&mut self, now: u64) -> Option<Datagram> {
        let trap = self.trap.take_if(|trap| trap.due <= now)?;
        let pause = timeout_ns(self.subnet_timeout.clamp(REPEAT_CODES.0, REPEAT_CODES.1));
        self.trap = (trap.attempts_left > 1).then_some(Trap {
            attempts_left: trap.attempts_left.saturating_sub(1),
            due: now.saturating_add(pause),
            ..trap
        });

        let mut mad = [0; MAD_BYTES];
        header::BASE_VERSION.set(&mut mad, mad::VERSION);
        header::CLASS.set(&mut mad, class::SUBNET_LID_ROUTED);
        header::CLASS_VERSION.set(&mut mad, mad::VERSION);
        header::METHOD.set(&mut mad, method::TRAP);
        header::TRANSACTION.set(&mut mad, self.trap_transaction);
        header::ATTRIBUTE.set(&mut mad, NOTICE);
        self.write_notice(trap.event, mad::data_mut(&mut mad));
        let route = Route {
            sl: self.sm_sl,
            dlid: self.sm_lid,
            slid: self.lid,
            ..Route::default()
        };
        Some(Datagram::smp(route, mad))
    }

    fn write_notice(&self, event: Event, out: &mut [u8]) {
        notice::IS_GENERIC.set(out, 1);
        notice::PRODUCER.set(out, self.kind as u8);
        notice::ISSUER_LID.set(out, self.lid.0);
        match event {
            Event::LinkState => {
                notice::TYPE.set(out, URGENT);
                notice::TRAP_NUMBER.set(out, 128);
                notice::SWITCH_LID.set(out, self.lid.0);
            }
            Event::LocalChange { description } => {
                notice::TYPE.set(out, INFORMATIONAL);
                notice::TRAP_NUMBER.set(out, 144);
                notice::CHANGED_LID.set(out, self.lid.0);
                notice::CAPABILITY_MASK.set(out, self.capabilities);
                notice::CAPABILITY_MASK_2.set(out, CAPABILITIES_2);
                notice::OTHER_LOCAL_CHANGES.set(out, description.into());
                notice::DESCRIPTION_CHANGED.set(out, description.into());
            }
        }
    }
}
