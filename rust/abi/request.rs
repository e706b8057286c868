// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The parts of a work request, and the words that hold each.

use crate::word::{join, join_bytes, join_halves, split, split_bytes, split_halves, Word};
use crate::{Access, Opcode, Placement, PostError, SendFlags, WindowType};
use core::sync::atomic::AtomicU64;

/// A scatter or gather entry, laid out as `ibv_sge` and `ib_sge` are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Sge {
    /// The first byte's address under `lkey`.
    pub addr: u64,
    /// The number of bytes.
    pub length: u32,
    /// The local key.
    pub lkey: u32,
}

impl Sge {
    /// Writes at most `max` entries to `words`, and returns how many.
    #[inline]
    pub(crate) fn write_list(
        words: &[AtomicU64],
        sges: impl ExactSizeIterator<Item = Self>,
        max: u32,
    ) -> Result<u32, PostError> {
        let count = sges.len();
        if count > max as usize {
            return Err(PostError::TooLarge);
        }
        for (sge, pair) in sges.zip(words.chunks_exact(2)) {
            if let [addr, rest] = pair {
                addr.write(sge.addr);
                rest.write(join(sge.length, sge.lkey));
            }
        }
        Ok(count as u32)
    }

    #[inline]
    pub(crate) fn read(words: &[AtomicU64], index: u32) -> Option<Self> {
        let [addr, rest] = words
            .get((index as usize).checked_mul(2)?..)?
            .first_chunk()?;
        let (length, lkey) = split(rest.read());
        Some(Self {
            addr: addr.read(),
            length,
            lkey,
        })
    }
}

/// A place in the responder's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Remote {
    /// The address under `rkey`.
    pub addr: u64,
    /// The remote key.
    pub rkey: u32,
}

/// The binding of a memory window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bind {
    /// The type that the window must have.
    pub window_type: WindowType,
    /// A key of the window. Only its index counts: a client need not track the low 8 bits.
    pub window_key: u32,
    /// The window's key after the bind.
    pub new_key: u32,
    /// The region's local key, or 0 with no region.
    pub region_key: u32,
    /// The window's first address in the region.
    pub addr: u64,
    /// The window's length. Zero unbinds a window of type 1.
    pub length: u64,
    /// What the window permits.
    pub access: Access,
}

/// The fast registration of a kernel client's region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FastRegister {
    /// The region's new key, whose index names the region.
    pub key: u32,
    /// The address of its first byte.
    pub iova: u64,
    /// Its length.
    pub length: u64,
    /// What it permits.
    pub access: Access,
}

/// What a send request does. Immediate data is a number here: the value whose
/// big-endian bytes go on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Send.
    Send,
    /// Send with this immediate data.
    SendWithImm(u32),
    /// Send, and invalidate this remote key.
    SendWithInvalidate(u32),
    /// RDMA write.
    Write(Remote),
    /// RDMA write with this immediate data.
    WriteWithImm(Remote, u32),
    /// RDMA read.
    Read(Remote),
    /// Atomic compare and swap.
    CompareSwap {
        /// The word.
        remote: Remote,
        /// What it must hold.
        compare: u64,
        /// What it then becomes.
        swap: u64,
    },
    /// Atomic fetch and add of this number.
    FetchAdd(Remote, u64),
    /// Atomic write of these bytes, in memory order.
    AtomicWrite(Remote, [u8; 8]),
    /// Flush.
    Flush {
        /// The start of the range.
        remote: Remote,
        /// Its length.
        length: u32,
        /// How far the data must get.
        placement: Placement,
        /// Whether to flush the whole region and not only the range.
        whole_region: bool,
    },
    /// Bind a memory window.
    Bind(Bind),
    /// Invalidate this local key.
    LocalInvalidate(u32),
    /// Fast registration. The engine must refuse it from a user's ring.
    FastRegister(FastRegister),
}

/// The words that hold an operation's operands, or a datagram's destination.
pub(crate) type Operands = [AtomicU64; 5];

impl Operation {
    /// The operation's opcode.
    #[inline]
    pub const fn opcode(&self) -> Opcode {
        match self {
            Self::Send => Opcode::Send,
            Self::SendWithImm(_) => Opcode::SendWithImm,
            Self::SendWithInvalidate(_) => Opcode::SendWithInvalidate,
            Self::Write(_) => Opcode::Write,
            Self::WriteWithImm(..) => Opcode::WriteWithImm,
            Self::Read(_) => Opcode::Read,
            Self::CompareSwap { .. } => Opcode::CompareSwap,
            Self::FetchAdd(..) => Opcode::FetchAdd,
            Self::AtomicWrite(..) => Opcode::AtomicWrite,
            Self::Flush { .. } => Opcode::Flush,
            Self::Bind(_) => Opcode::Bind,
            Self::LocalInvalidate(_) => Opcode::LocalInvalidate,
            Self::FastRegister(_) => Opcode::FastRegister,
        }
    }

    /// Writes the operands, but returns the one that shares the opcode's word:
    /// a key, or a send's immediate data. The last word is left for XRC.
    #[inline(always)]
    pub(crate) fn write(&self, [addr, first, second, third, _]: &Operands) -> u32 {
        let at = |remote: Remote, operand| {
            addr.write(remote.addr);
            first.write(operand);
            remote.rkey
        };
        match *self {
            Self::Send => 0,
            Self::SendWithImm(value)
            | Self::SendWithInvalidate(value)
            | Self::LocalInvalidate(value) => value,
            Self::Write(remote) | Self::Read(remote) => {
                addr.write(remote.addr);
                remote.rkey
            }
            Self::WriteWithImm(remote, imm) => at(remote, imm.into()),
            Self::CompareSwap {
                remote,
                compare,
                swap,
            } => {
                second.write(swap);
                at(remote, compare)
            }
            Self::FetchAdd(remote, add) => at(remote, add),
            Self::AtomicWrite(remote, bytes) => at(remote, u64::from_le_bytes(bytes)),
            Self::Flush {
                remote,
                length,
                placement,
                whole_region,
            } => at(
                remote,
                join_bytes([placement.0, whole_region.into(), 0, 0], length),
            ),
            Self::Bind(bind) => {
                second.write(join(bind.access.0, bind.window_type as u32));
                third.write(join(bind.window_key, bind.region_key));
                at(
                    Remote {
                        addr: bind.addr,
                        rkey: bind.new_key,
                    },
                    bind.length,
                )
            }
            Self::FastRegister(region) => {
                second.write(region.access.0.into());
                at(
                    Remote {
                        addr: region.iova,
                        rkey: region.key,
                    },
                    region.length,
                )
            }
        }
    }

    #[inline(always)]
    pub(crate) fn read(opcode: Opcode, key: u32, operands: &Operands) -> Option<Self> {
        let [addr, first, second, third, _] = operands;
        let remote = || Remote {
            addr: addr.read(),
            rkey: key,
        };
        Some(match opcode {
            Opcode::Send => Self::Send,
            Opcode::SendWithImm => Self::SendWithImm(key),
            Opcode::SendWithInvalidate => Self::SendWithInvalidate(key),
            Opcode::LocalInvalidate => Self::LocalInvalidate(key),
            Opcode::Write => Self::Write(remote()),
            Opcode::WriteWithImm => Self::WriteWithImm(remote(), first.read() as u32),
            Opcode::Read => Self::Read(remote()),
            Opcode::CompareSwap => Self::CompareSwap {
                remote: remote(),
                compare: first.read(),
                swap: second.read(),
            },
            Opcode::FetchAdd => Self::FetchAdd(remote(), first.read()),
            Opcode::AtomicWrite => Self::AtomicWrite(remote(), first.read().to_le_bytes()),
            Opcode::Flush => {
                let ([placement, level, ..], length) = split_bytes(first.read());
                let placement = Placement(placement);
                Self::Flush {
                    remote: remote(),
                    length,
                    placement,
                    whole_region: level != 0,
                }
            }
            Opcode::Bind => {
                let (access, window_type) = split(second.read());
                let (window_key, region_key) = split(third.read());
                Self::Bind(Bind {
                    window_type: WindowType::from_raw(window_type)?,
                    window_key,
                    new_key: key,
                    region_key,
                    addr: addr.read(),
                    length: first.read(),
                    access: Access(access),
                })
            }
            Opcode::FastRegister => Self::FastRegister(FastRegister {
                key,
                iova: addr.read(),
                length: first.read(),
                access: Access(second.read() as u32),
            }),
        })
    }
}

/// Where the bytes of a send request are. The count is within the ring's geometry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    /// In this many SGEs.
    Sges(u32),
    /// In the entry: this many.
    Inline(u32),
}

/// A send request, as the engine read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SendRequest {
    /// Its modifiers.
    pub flags: SendFlags,
    /// What it does.
    pub operation: Operation,
    /// Where its bytes are.
    pub payload: Payload,
}

/// The fields of a GRH that the sender chooses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GlobalRoute {
    /// The destination GID.
    pub dgid: [u8; 16],
    /// The flow label.
    pub flow_label: u32,
    /// The source GID's index in the port's table.
    pub sgid_index: u8,
    /// The hop limit.
    pub hop_limit: u8,
    /// The traffic class.
    pub traffic_class: u8,
}

/// The contents of an address handle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AddressVector {
    /// The destination LID.
    pub dlid: u16,
    /// The service level.
    pub sl: u8,
    /// The low bits of the source LID.
    pub src_path_bits: u8,
    /// The local port.
    pub port: u8,
    /// The GRH, if the packet has one.
    pub grh: Option<GlobalRoute>,
}

/// Where a datagram goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Destination {
    /// The path.
    pub address: AddressVector,
    /// The remote QP.
    pub qpn: u32,
    /// The Q_Key. With its top bit set it stands for the QP's own.
    pub qkey: u32,
    /// The P_Key index, which only QP1 takes from the request.
    pub pkey_index: u16,
}

impl Destination {
    #[inline]
    pub(crate) fn write(&self, [local, queue, route, gid_low, gid_high]: &Operands) {
        let AddressVector {
            dlid,
            sl,
            src_path_bits,
            port,
            ref grh,
        } = self.address;
        let bytes = [sl, src_path_bits, port, grh.is_some().into()];
        local.write(join_bytes(bytes, join_halves(dlid, self.pkey_index)));
        queue.write(join(self.qpn, self.qkey));
        if let Some(grh) = grh {
            let bytes = [grh.sgid_index, grh.hop_limit, grh.traffic_class, 0];
            route.write(join_bytes(bytes, grh.flow_label));
            let dgid = u128::from_le_bytes(grh.dgid);
            gid_low.write(dgid as u64);
            gid_high.write((dgid >> 64) as u64);
        }
    }

    #[inline]
    pub(crate) fn read([local, queue, route, gid_low, gid_high]: &Operands) -> Self {
        let ([sl, src_path_bits, port, global], halves) = split_bytes(local.read());
        let (dlid, pkey_index) = split_halves(halves);
        let (qpn, qkey) = split(queue.read());
        let grh = (global != 0).then(|| {
            let ([sgid_index, hop_limit, traffic_class, _], flow_label) = split_bytes(route.read());
            let dgid = u128::from(gid_low.read()) | (u128::from(gid_high.read()) << 64);
            let dgid = dgid.to_le_bytes();
            GlobalRoute {
                dgid,
                flow_label,
                sgid_index,
                hop_limit,
                traffic_class,
            }
        });
        let address = AddressVector {
            dlid,
            sl,
            src_path_bits,
            port,
            grh,
        };
        Self {
            address,
            qpn,
            qkey,
            pkey_index,
        }
    }
}
