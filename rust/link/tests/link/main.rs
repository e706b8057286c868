// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The link layer's tests: its CRCs and text, and two ports on a virtual clock.

mod auto;
mod capture;
mod crc;
mod credit;
mod fault;
mod pair;
mod registers;
mod states;
mod text;
mod traffic;
