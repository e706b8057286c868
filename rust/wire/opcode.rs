// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The opcode table: what each opcode means, and where its extension headers lie.

/// A transport service. The discriminants are the high bits of its opcodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Transport {
    /// Reliable connection.
    Rc = 0x00,
    /// Unreliable connection.
    Uc = 0x20,
    /// Unreliable datagram.
    Ud = 0x60,
    /// Extended reliable connection.
    Xrc = 0xa0,
}

impl Transport {
    /// Whether requests are acknowledged.
    #[inline]
    pub const fn is_reliable(self) -> bool {
        matches!(self, Self::Rc | Self::Xrc)
    }
}

/// What a packet asks for or answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Data for a posted receive.
    Send,
    /// An RDMA write.
    Write,
    /// An RDMA read request.
    Read,
    /// An atomic compare and swap.
    CompareSwap,
    /// An atomic fetch and add.
    FetchAdd,
    /// A flush of earlier writes. An empty read response answers it.
    Flush,
    /// An indivisible write of 8 bytes. An empty read response answers it.
    AtomicWrite,
    /// Data that a read asked for.
    ReadResponse,
    /// An ACK or a NAK.
    Acknowledge,
    /// The answer to a compare and swap or a fetch and add.
    AtomicAcknowledge,
}

impl Operation {
    /// Whether a responder sends this.
    #[inline]
    pub const fn is_response(self) -> bool {
        matches!(
            self,
            Self::ReadResponse | Self::Acknowledge | Self::AtomicAcknowledge
        )
    }
}

/// A packet's place in its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// Neither first nor last.
    Middle,
    /// The first of several.
    First,
    /// The last of several.
    Last,
    /// The whole message.
    Only,
}

impl Position {
    /// The place of a packet that starts its message, ends it, or does both or neither.
    #[inline]
    pub const fn new(starts: bool, ends: bool) -> Self {
        match (starts, ends) {
            (false, false) => Self::Middle,
            (true, false) => Self::First,
            (false, true) => Self::Last,
            (true, true) => Self::Only,
        }
    }

    /// Whether the packet starts its message.
    #[inline]
    pub const fn starts(self) -> bool {
        matches!(self, Self::First | Self::Only)
    }

    /// Whether the packet ends its message.
    #[inline]
    pub const fn ends(self) -> bool {
        matches!(self, Self::Last | Self::Only)
    }
}

/// What the last packet of a message carries for the receiver's completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trailer {
    /// Nothing.
    None,
    /// Immediate data.
    Immediate,
    /// A key to invalidate.
    Invalidate,
}

/// The extension headers, in the order that they have in a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtensionKind {
    /// [`crate::Deth`].
    Deth,
    /// [`crate::Xrceth`].
    Xrceth,
    /// [`crate::Feth`].
    Feth,
    /// [`crate::Reth`].
    Reth,
    /// [`crate::AtomicEth`].
    AtomicEth,
    /// [`crate::Aeth`].
    Aeth,
    /// [`crate::AtomicAckEth`].
    AtomicAckEth,
    /// [`crate::ImmDt`].
    ImmDt,
    /// [`crate::Ieth`].
    Ieth,
}

impl ExtensionKind {
    const ALL: [Self; 9] = [
        Self::Deth,
        Self::Xrceth,
        Self::Feth,
        Self::Reth,
        Self::AtomicEth,
        Self::Aeth,
        Self::AtomicAckEth,
        Self::ImmDt,
        Self::Ieth,
    ];

    /// The size on the wire.
    pub const fn bytes(self) -> u8 {
        match self {
            Self::Xrceth | Self::Feth | Self::Aeth | Self::ImmDt | Self::Ieth => 4,
            Self::Deth | Self::AtomicAckEth => 8,
            Self::Reth => 16,
            Self::AtomicEth => 28,
        }
    }
}

/// The first byte of the BTH.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opcode(pub u8);

impl Opcode {
    /// The opcode with this meaning, if the transport has one.
    #[inline]
    pub fn new(
        transport: Transport,
        operation: Operation,
        position: Position,
        trailer: Trailer,
    ) -> Option<Self> {
        let code = TABLES.codes.get(meaning(operation, position, trailer))?;
        let opcode = Self(transport as u8 | code);
        opcode.layout().map(|_| opcode)
    }

    /// This opcode's row of the table, unless it is reserved.
    #[inline]
    pub fn layout(self) -> Option<&'static Layout> {
        TABLES.layouts.get(usize::from(self.0))?.as_ref()
    }
}

/// What an opcode means, and which headers it brings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The transport service.
    pub transport: Transport,
    /// The operation.
    pub operation: Operation,
    /// The packet's place in its message.
    pub position: Position,
    /// What it carries for the receiver's completion.
    pub trailer: Trailer,
    /// Whether it may carry a payload.
    pub has_payload: bool,
    /// The size of all its extension headers.
    pub extension_bytes: u8,
    offsets: [u8; ExtensionKind::ALL.len()],
}

/// The offset of a header that a packet does not have.
const ABSENT: u8 = u8::MAX;

impl Layout {
    /// How far behind the BTH the header lies, if it is there.
    #[inline]
    pub fn offset(&self, kind: ExtensionKind) -> Option<usize> {
        let offset = *self.offsets.get(kind as usize)?;
        (offset != ABSENT).then_some(usize::from(offset))
    }

    const fn exists(&self) -> bool {
        let invalidates = matches!(self.trailer, Trailer::Invalidate);
        match (self.transport, self.operation, self.position) {
            (Transport::Rc | Transport::Xrc, ..) => true,
            (Transport::Uc, Operation::Send | Operation::Write, _)
            | (Transport::Ud, Operation::Send, Position::Only) => !invalidates,
            _ => false,
        }
    }

    const fn has(&self, kind: ExtensionKind) -> bool {
        use Operation::*;
        let operation = self.operation;
        match kind {
            ExtensionKind::Deth => matches!(self.transport, Transport::Ud),
            ExtensionKind::Xrceth => {
                matches!(self.transport, Transport::Xrc) && !operation.is_response()
            }
            ExtensionKind::Feth => matches!(operation, Flush),
            ExtensionKind::Reth => {
                matches!(operation, Write | Read | Flush | AtomicWrite) && self.position.starts()
            }
            ExtensionKind::AtomicEth => matches!(operation, CompareSwap | FetchAdd),
            ExtensionKind::Aeth => {
                operation.is_response() && !matches!(self.position, Position::Middle)
            }
            ExtensionKind::AtomicAckEth => matches!(operation, AtomicAcknowledge),
            ExtensionKind::ImmDt => matches!(self.trailer, Trailer::Immediate),
            ExtensionKind::Ieth => matches!(self.trailer, Trailer::Invalidate),
        }
    }
}

/// The low five bits of every opcode, which mean the same on all transports.
const ROWS: [(u8, Operation, Position, Trailer); 25] = {
    use {Operation::*, Position::*, Trailer::*};
    [
        (0x00, Send, First, None),
        (0x01, Send, Middle, None),
        (0x02, Send, Last, None),
        (0x03, Send, Last, Immediate),
        (0x04, Send, Only, None),
        (0x05, Send, Only, Immediate),
        (0x06, Write, First, None),
        (0x07, Write, Middle, None),
        (0x08, Write, Last, None),
        (0x09, Write, Last, Immediate),
        (0x0a, Write, Only, None),
        (0x0b, Write, Only, Immediate),
        (0x0c, Read, Only, None),
        (0x0d, ReadResponse, First, None),
        (0x0e, ReadResponse, Middle, None),
        (0x0f, ReadResponse, Last, None),
        (0x10, ReadResponse, Only, None),
        (0x11, Acknowledge, Only, None),
        (0x12, AtomicAcknowledge, Only, None),
        (0x13, CompareSwap, Only, None),
        (0x14, FetchAdd, Only, None),
        (0x16, Send, Last, Invalidate),
        (0x17, Send, Only, Invalidate),
        (0x1c, Flush, Only, None),
        (0x1d, AtomicWrite, Only, None),
    ]
};

/// Low bits that no transport uses.
const RESERVED: u8 = 0x1f;

#[inline]
const fn meaning(operation: Operation, position: Position, trailer: Trailer) -> usize {
    ((operation as usize) << 4) | ((position as usize) << 2) | trailer as usize
}

/// [`ROWS`], indexed both ways.
struct Tables {
    layouts: [Option<Layout>; 256],
    codes: [u8; 256],
}

// The compiler evaluates this, so a bad index or an overflow fails the build.
#[allow(clippy::indexing_slicing, clippy::arithmetic_side_effects)]
static TABLES: Tables = {
    use {Operation::*, Transport::*};
    let mut tables = Tables {
        layouts: [None; 256],
        codes: [RESERVED; 256],
    };
    let mut index = 0;
    while index < 4 * ROWS.len() {
        let transport = [Rc, Uc, Ud, Xrc][index % 4];
        let (code, operation, position, trailer) = ROWS[index / 4];
        let mut layout = Layout {
            transport,
            operation,
            position,
            trailer,
            has_payload: matches!(operation, Send | Write | AtomicWrite | ReadResponse),
            extension_bytes: 0,
            offsets: [ABSENT; ExtensionKind::ALL.len()],
        };
        let mut kind = 0;
        while kind < ExtensionKind::ALL.len() {
            if layout.has(ExtensionKind::ALL[kind]) {
                layout.offsets[kind] = layout.extension_bytes;
                layout.extension_bytes += ExtensionKind::ALL[kind].bytes();
            }
            kind += 1;
        }
        if layout.exists() {
            tables.layouts[(transport as u8 | code) as usize] = Some(layout);
        }
        tables.codes[meaning(operation, position, trailer)] = code;
        index += 1;
    }
    tables
};
