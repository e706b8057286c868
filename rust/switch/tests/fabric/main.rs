// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Switches in a fabric, on a virtual clock.

mod forwarding;
#[allow(dead_code)]
mod harness;
mod management;
#[path = "../../../mgmt/tests/agents/manager.rs"]
mod manager;
mod row;

use manager::*;
use row::*;
use softib_mgmt::Datagram;
use softib_wire::Lid;
