// SPDX-License-Identifier: GPL-2.0

//! Device memory: pages that the process reaches through a mapping.

use super::{
    context::{Caller, MmapEntry},
    Device,
};
use kernel::prelude::*;
use softib_abi::{command::device_memory_offset, limits::MAX_DEVICE_MEMORY};
use softib_os::pages::SharedPages;
use softib_rdma::{dm, Refusal, Verdict};

pub(crate) struct Dm {
    pub(super) pages: SharedPages,
    _entry: MmapEntry,
}

impl dm::Operations<Device> for Dm {
    fn create(_: &Device, init: dm::Init, caller: Caller<'_>) -> Verdict<Self> {
        Refusal::at_most(
            "log_align_req",
            init.log_alignment,
            MAX_DEVICE_MEMORY.ilog2(),
        )?;
        if init.length == 0 {
            return Err(Refusal::invalid("device memory cannot be empty"));
        }
        if init.length > MAX_DEVICE_MEMORY {
            return Err(Refusal::new(ENOMEM, "the length is above max_dm_size"));
        }
        let pages = SharedPages::charged(init.length as usize)?;
        let offset = device_memory_offset(init.handle);
        Ok(Self {
            _entry: caller.context().add(offset, &pages)?,
            pages,
        })
    }
}
