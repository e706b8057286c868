// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Decides which thread runs a node, and when.
//!
//! A node, which is an HCA or a switch, works in *turns* of bounded length, under its lock. Nobody
//! waits for that lock to take a turn: a request is left in the [`NodeState`], where the holder
//! finds it after unlocking.
//!
//! | Type | Decides |
//! |---|---|
//! | [`Run`] | what a thread does next, from a doorbell or a wake-up until it returns |
//! | [`NodeState`] | whether a request needs a thread, and whether pollers should lend theirs |
//! | [`Traffic`] | which bursts make a stream that is worth a CPU of its own |
//! | [`Workers`] | at what priority a worker runs |
//! | [`Batch`], [`Window`] | when a process may put off its doorbell, and when the driver then looks |
//! | [`Drain`] | when a timer that has run out may fire, as its packets no longer wait for a CPU |
//!
//! Each takes events and returns decisions. The caller owns the locks, threads and timers.

// Kbuild passes `no_std` itself.
#![cfg_attr(not(any(test, kernel)), no_std)]
#![forbid(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(
        clippy::arithmetic_side_effects,
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

mod batch;
mod busy_poll;
mod drain;
mod node;
mod queue;
mod run;
mod stream;
mod workers;

pub use batch::{Batch, Doorbell, Share, Window};
pub use drain::{Backlog, Drain, NextPass, Notice, Remote, REACH};
pub use node::{NodeState, Schedulable};
pub use run::{spin_for_lock, Cpu, Decision, QueueFull, Role, Run, Target};
pub use stream::{Traffic, BURSTS_PER_TURN};
pub use workers::{Pool, Workers};
