// SPDX-License-Identifier: GPL-2.0

//! Device memory: pages that the process reaches through a mapping.

use super::{
    context::{Caller, Offer},
    Device,
};
use kernel::prelude::*;
use softib_abi::{command::device_memory_offset, limits::MAX_DEVICE_MEMORY};
use softib_os::pages::SharedPages;
use softib_rdma::dm;

pub(crate) struct Dm {
    pub(super) pages: SharedPages,
    _offer: Offer,
}

impl dm::Operations<Device> for Dm {
    fn create(
        _: &Device,
        length: u64,
        log_alignment: u32,
        handle: u32,
        caller: Caller<'_>,
    ) -> Result<Self> {
        if length == 0 || log_alignment > MAX_DEVICE_MEMORY.ilog2() {
            return Err(EINVAL);
        }
        if length > MAX_DEVICE_MEMORY {
            return Err(ENOMEM);
        }
        let pages = SharedPages::charged(length as usize)?;
        let offer = caller
            .context()
            .offer(device_memory_offset(handle), &pages)?;
        Ok(Self {
            pages,
            _offer: offer,
        })
    }
}
