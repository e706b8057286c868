// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Identifiers and layouts of the subnet management attributes.

use crate::field::layout;

pub(crate) const NOTICE: u16 = 0x02;
pub(crate) const NODE_DESCRIPTION: u16 = 0x10;
pub(crate) const NODE_INFO: u16 = 0x11;
pub(crate) const SWITCH_INFO: u16 = 0x12;
pub(crate) const GUID_INFO: u16 = 0x14;
pub(crate) const PORT_INFO: u16 = 0x15;
pub(crate) const P_KEY_TABLE: u16 = 0x16;
pub(crate) const SL_TO_VL_TABLE: u16 = 0x17;
pub(crate) const VL_ARBITRATION_TABLE: u16 = 0x18;
pub(crate) const LINEAR_FORWARDING_TABLE: u16 = 0x19;
pub(crate) const MULTICAST_FORWARDING_TABLE: u16 = 0x1b;
pub(crate) const SM_INFO: u16 = 0x20;
pub(crate) const PORT_INFO_EXTENDED: u16 = 0x33;

layout! {
    /// Notice, with the details of traps 128 and 144.
    notice {
        IS_GENERIC: u8 = 0, 1;
        TYPE: u8 = 1, 7;
        PRODUCER: u8 = 8, 24;
        TRAP_NUMBER: u16 = 32, 16;
        ISSUER_LID: u16 = 48, 16;
        SWITCH_LID: u16 = 80, 16;
        CHANGED_LID: u16 = 96, 16;
        OTHER_LOCAL_CHANGES: u8 = 127, 1;
        CAPABILITY_MASK: u32 = 128, 32;
        DESCRIPTION_CHANGED: u8 = 175, 1;
        CAPABILITY_MASK_2: u16 = 176, 16;
    }
}

layout! {
    /// NodeInfo.
    node_info {
        BASE_VERSION: u8 = 0, 8;
        CLASS_VERSION: u8 = 8, 8;
        NODE_TYPE: u8 = 16, 8;
        PORTS: u8 = 24, 8;
        SYSTEM_IMAGE_GUID: u64 = 32, 64;
        NODE_GUID: u64 = 96, 64;
        PORT_GUID: u64 = 160, 64;
        PARTITION_CAP: u16 = 224, 16;
        DEVICE_ID: u16 = 240, 16;
        REVISION: u32 = 256, 32;
        LOCAL_PORT: u8 = 288, 8;
        VENDOR_ID: u32 = 296, 24;
    }
}

layout! {
    /// SwitchInfo.
    switch_info {
        LINEAR_CAP: u16 = 0, 16;
        MULTICAST_CAP: u16 = 32, 16;
        LINEAR_TOP: u16 = 48, 16;
        DEFAULT_MULTICAST_PRIMARY: u8 = 72, 8;
        DEFAULT_MULTICAST_NOT_PRIMARY: u8 = 80, 8;
        LIFE_TIME: u8 = 88, 5;
        PORT_STATE_CHANGE: u8 = 93, 1;
        OPTIMIZED_SL_TO_VL: u8 = 95, 1;
        PARTITION_ENFORCEMENT_CAP: u16 = 112, 16;
        INBOUND_ENFORCEMENT_CAP: u8 = 128, 1;
        OUTBOUND_ENFORCEMENT_CAP: u8 = 129, 1;
    }
}

layout! {
    /// PortInfo.
    port_info {
        M_KEY: u64 = 0, 64;
        GID_PREFIX: u64 = 64, 64;
        LID: u16 = 128, 16;
        SM_LID: u16 = 144, 16;
        CAPABILITY_MASK: u32 = 160, 32;
        M_KEY_LEASE: u16 = 208, 16;
        LOCAL_PORT: u8 = 224, 8;
        WIDTH_ENABLED: u8 = 232, 8;
        WIDTH_SUPPORTED: u8 = 240, 8;
        WIDTH_ACTIVE: u8 = 248, 8;
        SPEED_SUPPORTED: u8 = 256, 4;
        STATE: u8 = 260, 4;
        PHYSICAL_STATE: u8 = 264, 4;
        LINK_DOWN_DEFAULT: u8 = 268, 4;
        M_KEY_PROTECTION: u8 = 272, 2;
        LMC: u8 = 277, 3;
        SPEED_ACTIVE: u8 = 280, 4;
        SPEED_ENABLED: u8 = 284, 4;
        NEIGHBOR_MTU: u8 = 288, 4;
        SM_SL: u8 = 292, 4;
        VL_CAP: u8 = 296, 4;
        VL_HIGH_LIMIT: u8 = 304, 8;
        VL_ARBITRATION_HIGH_CAP: u8 = 312, 8;
        VL_ARBITRATION_LOW_CAP: u8 = 320, 8;
        MTU_CAP: u8 = 332, 4;
        VL_STALL_COUNT: u8 = 336, 3;
        HOQ_LIFE: u8 = 339, 5;
        OPERATIONAL_VLS: u8 = 344, 4;
        ENFORCE_INBOUND: u8 = 348, 1;
        ENFORCE_OUTBOUND: u8 = 349, 1;
        M_KEY_VIOLATIONS: u16 = 352, 16;
        P_KEY_VIOLATIONS: u16 = 368, 16;
        Q_KEY_VIOLATIONS: u16 = 384, 16;
        GUID_CAP: u8 = 400, 8;
        CLIENT_REREGISTER: u8 = 408, 1;
        SUBNET_TIMEOUT: u8 = 411, 5;
        RESPONSE_TIME: u8 = 419, 5;
        ERROR_THRESHOLDS: u8 = 424, 8;
        CAPABILITY_MASK_2: u16 = 480, 16;
        EXTENDED_SPEED_ACTIVE: u8 = 496, 4;
        EXTENDED_SPEED_SUPPORTED: u8 = 500, 4;
        EXTENDED_SPEED_ENABLED: u8 = 507, 5;
    }
}

layout! {
    /// PortInfoExtended.
    port_info_extended {
        CAPABILITY_MASK: u32 = 0, 32;
        FEC_ACTIVE: u16 = 32, 16;
        FDR_FEC_SUPPORTED: u16 = 48, 16;
        FDR_FEC_ENABLED: u16 = 64, 16;
        EDR_FEC_SUPPORTED: u16 = 80, 16;
        EDR_FEC_ENABLED: u16 = 96, 16;
    }
}
