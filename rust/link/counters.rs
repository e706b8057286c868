// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A port's counters. Each is a lifetime total: management clears them by keeping baselines.

use softib_wire::{Lid, ICRC_BYTES};

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a port has counted. The lanes' own counts are in [`softib_phy::Counters`].
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Counters {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Counters {
            /// Each counter's name and value.
            pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> + '_ {
                const FIELDS: &[(&str, fn(&Counters) -> u64)] =
                    &[$((stringify!($name), |it| it.$name),)*];
                FIELDS.iter().map(|&(name, get)| (name, get(self)))
            }

            pub(crate) fn named(&mut self, name: &str) -> Option<&mut u64> {
                match name {
                    $(stringify!($name) => Some(&mut self.$name),)*
                    _ => None,
                }
            }
        }
    };
}

counters! {
    /// Packets sent, on all VLs.
    xmit_packets,
    /// Their size from the LRH through the ICRC, in 4-byte words.
    xmit_data,
    /// Those to one port.
    unicast_xmit_packets,
    /// Those to a group.
    multicast_xmit_packets,
    /// Valid packets received, on all VLs.
    rcv_packets,
    /// Their size from the LRH through the ICRC, in 4-byte words.
    rcv_data,
    /// Those to one port.
    unicast_rcv_packets,
    /// Those to a group.
    multicast_rcv_packets,
    /// Invalid symbols, sync headers and control blocks.
    symbol_errors,
    /// Times that the link lost lock and regained it without going down.
    link_recoveries,
    /// Times that the link went down.
    link_downs,
    /// Frames with an error in their coding, CRCs, length or VL.
    rcv_errors,
    /// Those of them that only a CRC caught.
    crc_errors,
    /// Packets that were sent to this port without credit.
    buffer_overruns,
    /// Packets that the port was in no state to send, or that waited too long.
    xmit_discards,
    /// Packets not sent because of their P_Key.
    xmit_constraint_errors,
    /// Packets not received because of their P_Key.
    rcv_constraint_errors,
    /// Packets that a switch could not forward.
    switch_relay_errors,
    /// Management packets for which there was no room.
    vl15_dropped,
    /// The time that VLs have waited for credit, in ticks of 4 ns.
    xmit_wait,
    /// Flow control packets sent.
    xmit_flow_packets,
    /// Valid flow control packets received.
    rcv_flow_packets,
    /// Bits that the port has put on the lanes.
    xmit_bits,
    /// Those of them that the cable flipped.
    flipped_bits,
    /// Bits received while the link was up.
    rcv_bits,
    /// Those of them that FEC corrected.
    corrected_bits,
    /// FEC blocks received.
    fec_blocks,
    /// Those of them that had errors and were corrected.
    corrected_blocks,
    /// Those of them that had too many errors to correct.
    uncorrectable_blocks,
    /// Times that the memory shared with another machine held something impossible.
    cable_errors,
    /// Packets that a fault rule chose.
    faults,
    /// Capture records for which there was no room.
    capture_lost,
}

/// Why a port's owner threw a packet away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    /// It was to be sent, but waited too long or is too long.
    Transmit,
    /// It was to be sent, but has the wrong P_Key.
    TransmitConstraint,
    /// It arrived with the wrong P_Key.
    ReceiveConstraint,
    /// It arrived at a switch that has no route for it.
    Relay,
    /// It is a management packet, and there is no room.
    Vl15,
}

impl Counters {
    #[inline]
    pub(crate) fn sent(&mut self, dlid: Lid, packet_bytes: usize) {
        add(&mut self.xmit_packets, 1);
        add(&mut self.xmit_data, words(packet_bytes));
        add(&mut self.multicast_xmit_packets, dlid.is_multicast().into());
        add(
            &mut self.unicast_xmit_packets,
            (!dlid.is_multicast()).into(),
        );
    }

    #[inline]
    pub(crate) fn received(&mut self, dlid: Lid, packet_bytes: usize) {
        add(&mut self.rcv_packets, 1);
        add(&mut self.rcv_data, words(packet_bytes));
        add(&mut self.multicast_rcv_packets, dlid.is_multicast().into());
        add(&mut self.unicast_rcv_packets, (!dlid.is_multicast()).into());
    }

    pub(crate) fn discarded(&mut self, reason: Discard) {
        let counter = match reason {
            Discard::Transmit => &mut self.xmit_discards,
            Discard::TransmitConstraint => &mut self.xmit_constraint_errors,
            Discard::ReceiveConstraint => &mut self.rcv_constraint_errors,
            Discard::Relay => &mut self.switch_relay_errors,
            Discard::Vl15 => &mut self.vl15_dropped,
        };
        add(counter, 1);
    }

    /// These counts, with those that the physical layer keeps.
    pub(crate) fn with(&self, phy: &softib_phy::Counters, channel: &softib_phy::Channel) -> Self {
        let lanes = phy.total();
        Self {
            symbol_errors: (phy.symbol_errors)
                .wrapping_add(phy.sync_header_errors)
                .wrapping_add(phy.unknown_blocks),
            link_recoveries: phy.recoveries,
            link_downs: phy.link_downs,
            rcv_errors: (self.rcv_errors)
                .wrapping_add(self.crc_errors)
                .wrapping_add(phy.bad_frames),
            xmit_bits: channel.bits_carried(),
            flipped_bits: channel.bits_flipped(),
            rcv_bits: phy.bits,
            corrected_bits: phy.corrected_bits,
            fec_blocks: phy.blocks,
            corrected_blocks: lanes.corrected_blocks,
            uncorrectable_blocks: lanes.uncorrectable_blocks,
            ..*self
        }
    }
}

#[inline]
fn words(packet_bytes: usize) -> u64 {
    packet_bytes.wrapping_add(ICRC_BYTES) as u64 / 4
}

#[inline(always)]
pub(crate) fn add(counter: &mut u64, amount: u64) {
    *counter = counter.wrapping_add(amount);
}
