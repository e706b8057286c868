// SPDX-License-Identifier: GPL-2.0

//! Address handles. Each request carries its own copy of the address, so a handle is only counted.

use super::{allowance::Share, context::Caller, refusal, Device};
use crate::node::hca;
use softib_abi::{AddressVector, GlobalRoute};
use softib_rdma::{
    ah::{self, Address},
    Verdict,
};

pub(crate) struct Ah {
    _share: Share,
}

impl ah::Operations<Device> for Ah {
    fn create(device: &Device, address: &Address, caller: Option<Caller<'_>>) -> Verdict<Self> {
        let config = hca::config(device.identity.ports());
        config.check_address(&to_vector(address)).map_err(refusal)?;
        Ok(Self {
            _share: device.allowances.ahs.take(caller.is_some())?,
        })
    }
}

pub(super) fn to_vector(address: &Address) -> AddressVector {
    AddressVector {
        dlid: address.dlid,
        sl: address.sl,
        src_path_bits: address.source_path_bits,
        port: address.port.try_into().unwrap_or(u8::MAX),
        grh: address.global.map(|global| GlobalRoute {
            dgid: global.dgid,
            flow_label: global.flow_label,
            sgid_index: global.sgid_index,
            hop_limit: global.hop_limit,
            traffic_class: global.traffic_class,
        }),
    }
}

pub(super) fn from_vector(vector: &AddressVector) -> Address {
    Address {
        port: vector.port.into(),
        dlid: vector.dlid,
        sl: vector.sl,
        source_path_bits: vector.src_path_bits,
        static_rate: 0,
        global: vector.grh.map(|grh| ah::GlobalRoute {
            dgid: grh.dgid,
            flow_label: grh.flow_label,
            sgid_index: grh.sgid_index,
            hop_limit: grh.hop_limit,
            traffic_class: grh.traffic_class,
        }),
    }
}
