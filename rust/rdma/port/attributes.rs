// SPDX-License-Identifier: GPL-2.0

//! A port's attributes.

use crate::bindings::{self, ib_port_attr};

/// The signalling rate of each lane.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Speed {
    /// 2.5 Gb/s.
    Sdr = bindings::IB_SPEED_SDR,
    /// 5 Gb/s.
    Ddr = bindings::IB_SPEED_DDR,
    /// 10 Gb/s.
    Qdr = bindings::IB_SPEED_QDR,
    /// 14 Gb/s.
    Fdr = bindings::IB_SPEED_FDR,
    /// 25 Gb/s.
    Edr = bindings::IB_SPEED_EDR,
}

/// The number of lanes.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Width {
    /// One.
    X1 = bindings::IB_WIDTH_1X,
    /// Four.
    X4 = bindings::IB_WIDTH_4X,
    /// Eight.
    X8 = bindings::IB_WIDTH_8X,
    /// Twelve.
    X12 = bindings::IB_WIDTH_12X,
}

/// A port's attributes, under their C names.
pub struct Attributes {
    /// The speed of its link.
    pub active_speed: Speed,
    /// The width of its link.
    pub active_width: Width,
    /// The logical state, as PortInfo has it.
    pub state: u32,
    /// The physical state, as PortInfo has it.
    pub phys_state: u8,
    /// The upper half of its GIDs.
    pub subnet_prefix: u64,
    /// The code of the largest MTU that it has.
    pub max_mtu: u32,
    /// The code of the MTU in use.
    pub active_mtu: u32,
    /// The longest message.
    pub max_msg_sz: u32,
    /// PortInfo's VLCap.
    pub max_vl_num: u8,
    /// PortInfo's CapabilityMask.
    pub port_cap_flags: u32,
    /// PortInfo's CapabilityMask2.
    pub port_cap_flags2: u16,
    /// The packets that were dropped for their P_Key.
    pub bad_pkey_cntr: u32,
    /// The datagrams that were dropped for their Q_Key.
    pub qkey_viol_cntr: u32,
    /// Its base LID.
    pub lid: u32,
    /// How many low bits of the LID choose a path.
    pub lmc: u8,
    /// The subnet manager's LID.
    pub sm_lid: u32,
    /// The service level that reaches it.
    pub sm_sl: u8,
    /// The code of the longest time that a packet takes.
    pub subnet_timeout: u8,
}

impl Attributes {
    pub(super) fn to_raw(&self) -> ib_port_attr {
        ib_port_attr {
            active_speed: self.active_speed as u16,
            active_width: self.active_width as u8,
            state: self.state,
            phys_state: self.phys_state,
            subnet_prefix: self.subnet_prefix,
            max_mtu: self.max_mtu,
            active_mtu: self.active_mtu,
            max_msg_sz: self.max_msg_sz,
            max_vl_num: self.max_vl_num,
            port_cap_flags: self.port_cap_flags,
            port_cap_flags2: self.port_cap_flags2,
            bad_pkey_cntr: self.bad_pkey_cntr,
            qkey_viol_cntr: self.qkey_viol_cntr,
            lid: self.lid,
            lmc: self.lmc,
            sm_lid: self.sm_lid,
            sm_sl: self.sm_sl,
            subnet_timeout: self.subnet_timeout,
            ..Default::default()
        }
    }
}
