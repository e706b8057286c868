// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Two adapters on a virtual clock, driven through their rings as clients drive them.

mod cable;
mod client;
mod fabric;
mod host;
mod subnet;
mod victim;

#[allow(dead_code)]
#[path = "../../../switch/tests/fabric/harness.rs"]
mod harness;
#[allow(dead_code)]
#[path = "../../../mgmt/tests/agents/manager.rs"]
mod manager;
#[allow(dead_code)]
#[path = "../../../switch/tests/fabric/row.rs"]
mod row;

mod congestion;
mod control;
mod datagram;
mod memory;
mod queues;
mod recovery;
mod rubbish;
mod scheduling;
mod simulation;
mod xrc;
