// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The scheduler's tests: each policy by itself, and whole machines on a virtual clock.

mod batch;
mod fabric;
mod machine;
mod simulation;
mod workers;
