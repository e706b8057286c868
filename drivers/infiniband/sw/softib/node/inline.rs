// SPDX-License-Identifier: GPL-2.0

//! Running a node on the thread of a process that rings a doorbell.

use super::{take_turn, AnyNode, Engine, Node, Relay, Stay};

/// How long a doorbell spins for a locked node: about one step for a small message. The two threads of
/// a ping-pong then overlap, where otherwise one would do the work of both.
const SPIN_NANOSECONDS: u64 = 20_000;

/// Gives a node work from a system call, and follows it through the fabric without ever sleeping:
/// by `directly` if the node is free, and else by `leave_note` for whoever holds it. `directly` says
/// whether it found any work.
///
/// Returns whether the node is busy, so that the process should call again rather than only poll.
#[inline]
pub(crate) fn run<E: Engine>(
    node: &Node<E>,
    directly: impl FnOnce(&mut E) -> bool,
    leave_note: impl FnOnce(),
) -> bool {
    let spin = || {
        let give_up = softib_os::now() + SPIN_NANOSECONDS;
        core::iter::repeat_with(softib_os::now)
            .take_while(|&now| now < give_up)
            .find_map(|_| node.state.try_lock())
    };
    let completions = node.company.completions();
    let (mut stay, mut is_polling) = (Stay::begin(node), false);
    Relay::run(node, |relay| match node.state.try_lock().or_else(spin) {
        Some(mut state) => {
            is_polling = !directly(&mut state.engine);
            let again = take_turn(node, state, relay);
            stay = stay.take().or_else(|| Stay::begin(node));
            again
        }
        None => {
            leave_note();
            node.turn(relay)
        }
    });
    if let Some(stay) = stay.or_else(|| Stay::begin(node)) {
        stay.until_completion(completions, is_polling);
    }
    node.company.is_busy()
}
