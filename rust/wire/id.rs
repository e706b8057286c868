// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Addresses, keys and other small values that headers and management attributes carry.

use core::fmt;

/// A local identifier: a port's address within its subnet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lid(pub u16);

impl Lid {
    /// The LID of a port that has not been given one.
    pub const UNASSIGNED: Self = Self(0);
    /// The lowest multicast LID.
    pub const FIRST_MULTICAST: Self = Self(0xc000);
    /// Addresses whichever port receives the packet. For QP0 only.
    pub const PERMISSIVE: Self = Self(0xffff);

    /// Whether this names one port.
    #[inline]
    pub const fn is_unicast(self) -> bool {
        self.0 != Self::UNASSIGNED.0 && self.0 < Self::FIRST_MULTICAST.0
    }

    /// Whether this names a multicast group.
    #[inline]
    pub const fn is_multicast(self) -> bool {
        self.0 >= Self::FIRST_MULTICAST.0 && self.0 != Self::PERMISSIVE.0
    }

    /// The low `lmc` bits, which choose among a port's LIDs.
    #[inline]
    pub const fn path_bits(self, lmc: u8) -> u8 {
        self.0 as u8 & !(u8::MAX << (lmc & 7))
    }

    /// This LID with its low `lmc` bits taken from `bits`.
    #[inline]
    pub const fn with_path_bits(self, bits: u8, lmc: u8) -> Self {
        Self(self.0 ^ Self(self.0 ^ bits as u16).path_bits(lmc) as u16)
    }

    /// Whether a port with this base LID and `lmc` answers to `lid`.
    #[inline]
    pub const fn covers(self, lid: Self, lmc: u8) -> bool {
        self.is_unicast() && (self.0 ^ lid.0) >> (lmc & 7) == 0
    }
}

/// Defines a newtype that holds the low bits of an integer.
macro_rules! field {
    ($(#[$doc:meta])* $name:ident($int:ty), $max:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name($int);

        impl $name {
            /// The largest value.
            pub const MAX: Self = Self($max);

            /// Keeps the bits of `value` that fit.
            #[inline]
            pub const fn new(value: $int) -> Self {
                Self(value & $max)
            }

            /// Refuses a `value` that does not fit.
            #[inline]
            pub const fn checked(value: $int) -> Option<Self> {
                if value <= $max {
                    Some(Self(value))
                } else {
                    None
                }
            }

            /// The value as an integer.
            #[inline]
            pub const fn get(self) -> $int {
                self.0
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}
pub(crate) use field;

field!(
    /// A queue pair number.
    Qpn(u32), 0xff_ffff
);
field!(
    /// The number of an XRC shared receive queue.
    Srqn(u32), 0xff_ffff
);
field!(
    /// A service level.
    Sl(u8), 0xf
);
field!(
    /// A virtual lane.
    Vl(u8), 0xf
);

impl Qpn {
    /// The subnet management interface.
    pub const SMI: Self = Self(0);
    /// The general services interface.
    pub const GSI: Self = Self(1);
    /// The destination of every multicast packet.
    pub const MULTICAST: Self = Self::MAX;
}

impl Sl {
    /// The value as an index into a table of 16.
    #[inline]
    pub const fn index(self) -> usize {
        (self.0 & Self::MAX.0) as usize
    }
}

impl Vl {
    /// The lane of subnet management packets, which needs no credits.
    pub const MANAGEMENT: Self = Self::MAX;

    /// The value as an index into a table of 16.
    #[inline]
    pub const fn index(self) -> usize {
        (self.0 & Self::MAX.0) as usize
    }
}

/// A partition key: a membership bit and a 15-bit partition number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pkey(pub u16);

impl Pkey {
    /// Full membership of the default partition.
    pub const DEFAULT: Self = Self(0xffff);

    /// The partition number. Zero is invalid.
    #[inline]
    pub const fn partition(self) -> u16 {
        self.0 & 0x7fff
    }

    /// Whether the holder is a full member.
    #[inline]
    pub const fn is_full_member(self) -> bool {
        self.0 & 0x8000 != 0
    }

    /// Whether holders of the two keys may talk: one valid partition, and not both limited.
    #[inline]
    pub const fn matches(self, other: Self) -> bool {
        self.partition() != 0
            && self.partition() == other.partition()
            && (self.is_full_member() || other.is_full_member())
    }
}

/// The key that guards a datagram QP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Qkey(pub u32);

impl Qkey {
    /// The key of every QP1.
    pub const GSI: Self = Self(0x8001_0000);

    /// Whether only privileged software may give this key to a QP. In a work request such a key
    /// stands for the QP's own.
    #[inline]
    pub const fn is_controlled(self) -> bool {
        self.0 & 0x8000_0000 != 0
    }
}

/// An L_Key or R_Key: a 24-bit index that the adapter owns, then an 8-bit tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key(pub u32);

impl Key {
    /// Joins the two parts.
    #[inline]
    pub const fn new(index: u32, tag: u8) -> Self {
        Self((index << 8) | tag as u32)
    }

    /// The adapter's part.
    #[inline]
    pub const fn index(self) -> u32 {
        self.0 >> 8
    }

    /// The part that a bind or a fast registration may change.
    #[inline]
    pub const fn tag(self) -> u8 {
        self.0 as u8
    }
}

/// A globally unique identifier of a node or a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}", self.0)
    }
}

/// A global identifier, in network byte order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gid(pub [u8; 16]);

impl Gid {
    /// The link-local subnet prefix, which a port has until it is given another.
    pub const DEFAULT_PREFIX: u64 = 0xfe80 << 48;

    /// The GID of port `guid` in the subnet `prefix`.
    #[inline]
    pub const fn new(prefix: u64, guid: Guid) -> Self {
        Self((((prefix as u128) << 64) | guid.0 as u128).to_be_bytes())
    }

    /// The high half.
    #[inline]
    pub const fn prefix(self) -> u64 {
        (u128::from_be_bytes(self.0) >> 64) as u64
    }

    /// The low half.
    #[inline]
    pub const fn guid(self) -> Guid {
        Guid(u128::from_be_bytes(self.0) as u64)
    }

    /// Whether this names a multicast group.
    #[inline]
    pub const fn is_multicast(self) -> bool {
        matches!(self.0, [0xff, ..])
    }
}

/// The most payload that a packet may carry. The discriminants are the specification's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Mtu {
    /// 256 bytes.
    Bytes256 = 1,
    /// 512 bytes.
    Bytes512,
    /// 1024 bytes.
    Bytes1024,
    /// 2048 bytes.
    Bytes2048,
    /// 4096 bytes.
    Bytes4096,
}

impl Mtu {
    /// The MTU that `code` stands for.
    #[inline]
    pub const fn from_code(code: u8) -> Option<Self> {
        Some(match code {
            1 => Self::Bytes256,
            2 => Self::Bytes512,
            3 => Self::Bytes1024,
            4 => Self::Bytes2048,
            5 => Self::Bytes4096,
            _ => return None,
        })
    }

    /// The code in PortInfo and in the verbs.
    #[inline]
    pub const fn code(self) -> u8 {
        self as u8
    }

    /// The size in bytes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        128 << self.code()
    }

    /// How many packets a message of `length` bytes takes. An empty message takes one.
    #[inline]
    pub const fn packets(self, length: u32) -> u32 {
        (length.saturating_sub(1) >> 7 >> self.code()).wrapping_add(1)
    }
}

/// A port's logical state. The discriminants are the specification's codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum PortState {
    /// There is no link.
    #[default]
    Down = 1,
    /// The link carries subnet management packets only.
    Init,
    /// The port also receives data packets.
    Armed,
    /// The port sends and receives everything.
    Active,
}

impl PortState {
    /// The state that `code` stands for.
    #[inline]
    pub const fn from_code(code: u8) -> Option<Self> {
        Some(match code {
            1 => Self::Down,
            2 => Self::Init,
            3 => Self::Armed,
            4 => Self::Active,
            _ => return None,
        })
    }

    /// The code in PortInfo and in the verbs.
    #[inline]
    pub const fn code(self) -> u8 {
        self as u8
    }
}
