// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Waiting for on-demand pages.

use softib_wire::Psn;

/// The packet that last found its page absent.
///
/// A page that could not be had for one request may be there for the next, so a failure to page in
/// counts only against a packet that was already waiting.
#[derive(Clone, Copy, Default)]
pub(crate) struct PageWait(Option<Psn>);

impl PageWait {
    /// Notes that `packet` has found its page absent, and returns whether it must give up. `failed`
    /// is from [`Fault::Absent`](crate::Fault::Absent).
    #[cold]
    pub(crate) fn gives_up(&mut self, packet: Psn, failed: bool) -> bool {
        self.0.replace(packet) == Some(packet) && failed
    }
}
