// SPDX-License-Identifier: GPL-2.0

//! What the outside touches, besides the verbs: the administrator's files, and the PCI bus.

pub(crate) mod capture;
pub(crate) mod configfs;
pub(crate) mod pci;
pub(crate) mod status;
