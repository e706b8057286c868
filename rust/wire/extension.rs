// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The extended transport headers, which follow the BTH as its opcode dictates.

use crate::{ExtensionKind, Key, Qkey, Qpn, Srqn};

/// An extended transport header.
pub trait Extension: Sized {
    /// Which header this is.
    const KIND: ExtensionKind;

    /// Reads the header at the start of `bytes`, unless they are too few.
    fn read(bytes: &[u8]) -> Option<Self>;

    /// Writes the header at the start of `bytes`, unless they are too few.
    fn write(&self, bytes: &mut [u8]) -> Option<()>;
}

/// Implements [`Extension`] for a header that is a row of big-endian integers.
macro_rules! extension {
    ($name:ident, |$($field:ident: $int:ty),+| $decode:expr, |$this:ident| $encode:expr) => {
        const _: () = assert!(ExtensionKind::$name.bytes() as usize == 0 $(+ size_of::<$int>())+);

        impl Extension for $name {
            const KIND: ExtensionKind = ExtensionKind::$name;

            #[inline]
            fn read(bytes: &[u8]) -> Option<Self> {
                let _rest = bytes;
                $(
                    let ($field, _rest) = _rest.split_first_chunk()?;
                    let $field = <$int>::from_be_bytes(*$field);
                )+
                Some($decode)
            }

            #[inline]
            fn write(&self, bytes: &mut [u8]) -> Option<()> {
                let ($this, _rest) = (self, bytes);
                let ($($field,)+): ($($int,)+) = $encode;
                $(
                    let (place, _rest) = _rest.split_first_chunk_mut()?;
                    *place = $field.to_be_bytes();
                )+
                Some(())
            }
        }
    };
}

/// The datagram header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deth {
    /// The key that the destination QP must have.
    pub qkey: Qkey,
    /// The QP that sent the datagram.
    pub source_qp: Qpn,
}

extension!(
    Deth,
    |qkey: u32, qp: u32| Self {
        qkey: Qkey(qkey),
        source_qp: Qpn::new(qp)
    },
    |deth| (deth.qkey.0, deth.source_qp.get())
);

/// The XRC header: the SRQ that serves a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Xrceth(pub Srqn);

extension!(Xrceth, |srq: u32| Self(Srqn::new(srq)), |xrceth| (xrceth
    .0
    .get(),));

/// The flush header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feth {
    /// The selectivity level: [`Self::RANGE`] or [`Self::REGION`].
    pub level: u8,
    /// The placement types: [`Self::GLOBAL`], [`Self::PERSISTENT`] or both.
    pub placement: u8,
}

impl Feth {
    /// Flushes the range in the RETH.
    pub const RANGE: u8 = 0;
    /// Flushes the whole region.
    pub const REGION: u8 = 1;
    /// Makes earlier writes visible to all.
    pub const GLOBAL: u8 = 1;
    /// Makes earlier writes survive a loss of power.
    pub const PERSISTENT: u8 = 2;
}

extension!(
    Feth,
    |bits: u32| Self {
        level: (bits as u8 >> 4) & 3,
        placement: bits as u8 & 0xf
    },
    |feth| (u32::from(((feth.level & 3) << 4) | feth.placement & 0xf),)
);

/// The RDMA header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reth {
    /// The first byte of the responder's memory.
    pub address: u64,
    /// The key that grants access to it.
    pub rkey: Key,
    /// The length of the whole message.
    pub length: u32,
}

extension!(
    Reth,
    |address: u64, rkey: u32, length: u32| Self {
        address,
        rkey: Key(rkey),
        length
    },
    |reth| (reth.address, reth.rkey.0, reth.length)
);

/// The header of an atomic request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AtomicEth {
    /// The address of the 64-bit word.
    pub address: u64,
    /// The key that grants access to it.
    pub rkey: Key,
    /// The value to swap in or to add.
    pub swap_or_add: u64,
    /// The value that a swap expects.
    pub compare: u64,
}

extension!(
    AtomicEth,
    |address: u64, rkey: u32, swap_or_add: u64, compare: u64| Self {
        address,
        rkey: Key(rkey),
        swap_or_add,
        compare
    },
    |eth| (eth.address, eth.rkey.0, eth.swap_or_add, eth.compare)
);

/// The acknowledgement header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aeth {
    /// The responder's verdict.
    pub syndrome: Syndrome,
    /// How many messages the responder has completed, modulo 2^24.
    pub msn: u32,
}

extension!(
    Aeth,
    |bits: u32| Self {
        syndrome: Syndrome::from_code((bits >> 24) as u8),
        msn: bits & 0xff_ffff
    },
    |aeth| ((u32::from(aeth.syndrome.code()) << 24) | aeth.msn & 0xff_ffff,)
);

/// The value that a word had before an atomic operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AtomicAckEth(pub u64);

extension!(AtomicAckEth, |original: u64| Self(original), |eth| (eth.0,));

/// Immediate data, as a number: its most significant byte is sent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImmDt(pub u32);

extension!(ImmDt, |data: u32| Self(data), |immediate| (immediate.0,));

/// The key that the receiver of a send is to invalidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ieth(pub Key);

extension!(Ieth, |rkey: u32| Self(Key(rkey)), |ieth| (ieth.0 .0,));

/// What an AETH says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syndrome {
    /// All is well. It is sent with the credit code that turns end-to-end flow control off.
    Ack,
    /// The receiver is not ready: try again after this time.
    RnrNak(RnrTimer),
    /// The request was refused.
    Nak(Nak),
    /// A code that has no meaning on these transports.
    Reserved,
}

impl Syndrome {
    #[inline]
    const fn from_code(code: u8) -> Self {
        match code & 0x7f {
            0..0x20 => Self::Ack,
            0x20..0x40 => Self::RnrNak(RnrTimer::new(code)),
            0x60 => Self::Nak(Nak::Sequence),
            0x61 => Self::Nak(Nak::InvalidRequest),
            0x62 => Self::Nak(Nak::RemoteAccess),
            0x63 => Self::Nak(Nak::RemoteOperation),
            _ => Self::Reserved,
        }
    }

    #[inline]
    const fn code(self) -> u8 {
        match self {
            Self::Ack => 0x1f,
            Self::RnrNak(timer) => 0x20 | timer.get(),
            Self::Nak(nak) => 0x60 | nak as u8,
            Self::Reserved => 0x40,
        }
    }
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Nak {
    /// A packet is missing. The PSN is the one that the responder expects.
    Sequence,
    /// The request breaks the protocol, or asks for what the QP does not offer.
    InvalidRequest,
    /// The R_Key does not grant the access.
    RemoteAccess,
    /// The responder failed for a reason of its own.
    RemoteOperation,
}

crate::id::field!(
    /// The encoded time that a requester must wait after an RNR NAK.
    RnrTimer(u8), 0x1f
);

impl RnrTimer {
    /// The time in nanoseconds.
    #[inline]
    pub const fn nanoseconds(self) -> u64 {
        // In units of 10 us the codes from 1 run 1, 2, 3, 4, 6, 8, 12, ..., and 0 stands for 32.
        match self.0 {
            0 => 10_000 << 16,
            1 => 10_000,
            code if code & 1 == 0 => 10_000 << (code >> 1),
            code => 15_000 << (code >> 1),
        }
    }
}
