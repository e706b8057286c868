// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Enumerations and flags, with libibverbs' values wherever it has them.

macro_rules! enumeration {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $value:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum $name {
            $($(#[$doc])* $variant = $value,)*
        }

        impl $name {
            /// The variant with this value, if there is one.
            #[inline]
            pub const fn from_raw(raw: u32) -> Option<Self> {
                match raw {
                    $($value => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

macro_rules! flags {
    ($(#[$meta:meta])* $name:ident($bits:ty) { $($(#[$doc:meta])* $flag:ident = $bit:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name(pub $bits);

        impl $name {
            /// No flag.
            pub const NONE: Self = Self(0);
            $($(#[$doc])* pub const $flag: Self = Self(1 << $bit);)*

            /// Whether every flag of `other` is set.
            #[inline]
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            /// Whether any flag of `other` is set.
            #[inline]
            pub const fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }
        }

        impl core::ops::BitOr for $name {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }
    };
}

enumeration! {
    /// The state of a QP.
    #[derive(Default)]
    QpState {
        /// Nothing may be posted.
        #[default]
        Reset = 0,
        /// Receives may be posted.
        Init = 1,
        /// Ready to receive.
        Rtr = 2,
        /// Ready to send.
        Rts = 3,
        /// The send queue drains, and starts nothing new.
        Sqd = 4,
        /// The send queue has failed, and flushes.
        Sqe = 5,
        /// Both queues flush.
        Error = 6,
    }
}

enumeration! {
    /// What a send request asks for.
    Opcode {
        /// RDMA write.
        Write = 0,
        /// RDMA write with immediate data.
        WriteWithImm = 1,
        /// Send.
        Send = 2,
        /// Send with immediate data.
        SendWithImm = 3,
        /// RDMA read.
        Read = 4,
        /// Atomic compare and swap.
        CompareSwap = 5,
        /// Atomic fetch and add.
        FetchAdd = 6,
        /// Invalidate a local key.
        LocalInvalidate = 7,
        /// Bind a memory window.
        Bind = 8,
        /// Send, and invalidate a remote key.
        SendWithInvalidate = 9,
        /// Flush earlier writes.
        Flush = 14,
        /// Atomic write of 8 bytes.
        AtomicWrite = 15,
        /// Fast registration, for kernel clients alone.
        FastRegister = 0x20,
    }
}

/// The transport service of a send queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Reliable connected.
    Rc,
    /// Extended reliable connected.
    Xrc,
    /// Unreliable connected.
    Uc,
    /// Unreliable datagram, QP0 and QP1 included.
    Ud,
}

impl Opcode {
    /// Whether `transport` has this operation.
    #[inline]
    pub const fn allowed_on(self, transport: Transport) -> bool {
        match self {
            Self::Send | Self::SendWithImm => true,
            Self::Write
            | Self::WriteWithImm
            | Self::LocalInvalidate
            | Self::Bind
            | Self::FastRegister => !matches!(transport, Transport::Ud),
            _ => matches!(transport, Transport::Rc | Transport::Xrc),
        }
    }

    /// Whether the request's payload goes out, and so may be inline.
    #[inline]
    pub const fn sends_payload(self) -> bool {
        matches!(
            self,
            Self::Send
                | Self::SendWithImm
                | Self::SendWithInvalidate
                | Self::Write
                | Self::WriteWithImm
        )
    }

    /// The opcode of the request's completion.
    #[inline]
    pub const fn completion(self) -> WcOpcode {
        match self {
            Self::Write | Self::WriteWithImm => WcOpcode::Write,
            Self::Send | Self::SendWithImm | Self::SendWithInvalidate => WcOpcode::Send,
            Self::Read => WcOpcode::Read,
            Self::CompareSwap => WcOpcode::CompareSwap,
            Self::FetchAdd => WcOpcode::FetchAdd,
            Self::LocalInvalidate => WcOpcode::LocalInvalidate,
            Self::Bind => WcOpcode::Bind,
            Self::Flush => WcOpcode::Flush,
            Self::AtomicWrite => WcOpcode::AtomicWrite,
            Self::FastRegister => WcOpcode::FastRegister,
        }
    }
}

enumeration! {
    /// What a completion reports.
    #[derive(Default)]
    WcOpcode {
        /// Any send.
        #[default]
        Send = 0,
        /// Any RDMA write.
        Write = 1,
        /// RDMA read.
        Read = 2,
        /// Atomic compare and swap.
        CompareSwap = 3,
        /// Atomic fetch and add.
        FetchAdd = 4,
        /// A memory window was bound.
        Bind = 5,
        /// A local key was invalidated.
        LocalInvalidate = 6,
        /// Flush.
        Flush = 8,
        /// Atomic write.
        AtomicWrite = 9,
        /// Fast registration: the kernel's `IB_WC_REG_MR`.
        FastRegister = 10,
        /// A send arrived.
        Recv = 128,
        /// An RDMA write with immediate data arrived.
        RecvWriteWithImm = 129,
    }
}

enumeration! {
    /// How a request ended.
    #[derive(Default)]
    WcStatus {
        /// It worked.
        #[default]
        Success = 0,
        /// The message does not fit the buffers or the port.
        LocalLength = 1,
        /// The request makes no sense on this QP.
        LocalQpOperation = 2,
        /// A local key does not cover a buffer.
        LocalProtection = 4,
        /// The QP was in an error state.
        Flushed = 5,
        /// A bind, registration or invalidation was refused.
        MemoryWindowBind = 6,
        /// The responder sent the wrong opcode.
        BadResponse = 7,
        /// An arriving write with immediate data was refused.
        LocalAccess = 8,
        /// The responder found the request invalid.
        RemoteInvalidRequest = 9,
        /// The remote key does not cover the access.
        RemoteAccess = 10,
        /// The responder failed.
        RemoteOperation = 11,
        /// The transport retries ran out.
        RetryExceeded = 12,
        /// The receiver-not-ready retries ran out.
        RnrRetryExceeded = 13,
        /// The responder refused the XRC SRQ number or domain.
        RemoteInvalidRdRequest = 15,
        /// The requester gave up in mid-message.
        RemoteAborted = 16,
        /// Anything else.
        General = 21,
    }
}

enumeration! {
    /// The type of a memory window.
    WindowType {
        /// Bound by a verb, and tied to a PD.
        One = 1,
        /// Bound by a work request, and tied to a QP.
        Two = 2,
    }
}

flags! {
    /// Modifiers of a send request.
    SendFlags(u8) {
        /// Wait for earlier reads and atomics.
        FENCE = 0,
        /// Make a completion even on success.
        SIGNALED = 1,
        /// Raise a solicited event at the receiver.
        SOLICITED = 2,
    }
}

flags! {
    /// Which optional parts a completion has.
    WcFlags(u8) {
        /// The first 40 bytes of the buffer hold a GRH.
        GRH = 0,
        /// There is immediate data.
        WITH_IMM = 1,
        /// A key was invalidated. The kernel's `IB_WC_WITH_INVALIDATE` is another bit.
        WITH_INVALIDATE = 3,
    }
}

flags! {
    /// What a key or a QP permits.
    Access(u32) {
        /// Receives, reads and atomics may land here.
        LOCAL_WRITE = 0,
        /// Remote RDMA writes.
        REMOTE_WRITE = 1,
        /// Remote RDMA reads.
        REMOTE_READ = 2,
        /// Remote atomics.
        REMOTE_ATOMIC = 3,
        /// Windows may be bound to the region.
        MW_BIND = 4,
        /// Addresses are offsets from the start.
        ZERO_BASED = 5,
        /// Pages are faulted in, not pinned.
        ON_DEMAND = 6,
        /// Remote flushes to global visibility.
        FLUSH_GLOBAL = 8,
        /// Remote flushes to persistence.
        FLUSH_PERSISTENT = 9,
    }
}

flags! {
    /// How far a flush pushes data.
    Placement(u8) {
        /// To global visibility.
        GLOBAL = 0,
        /// To persistence.
        PERSISTENT = 1,
    }
}
