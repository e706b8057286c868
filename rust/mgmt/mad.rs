// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The management datagram: its common header, and how a request becomes its reply.

use crate::field::layout;

/// The size of every MAD.
pub const MAD_BYTES: usize = 256;

/// A management datagram, as it lies in a packet.
pub type Mad = [u8; MAD_BYTES];

/// The one base version, and the one class version of the classes served here.
pub(crate) const VERSION: u8 = 1;

/// The timeout code within which an agent promises to answer: about a second.
pub(crate) const RESPONSE_TIME: u8 = 18;

/// Where the attribute starts, in subnet and performance MADs alike.
const DATA_OFFSET: usize = 64;

/// The size of a subnet management attribute.
pub(crate) const SMP_DATA_BYTES: usize = 64;

layout! {
    /// The common header, and what subnet management adds to it.
    header {
        BASE_VERSION: u8 = 0, 8;
        CLASS: u8 = 8, 8;
        CLASS_VERSION: u8 = 16, 8;
        METHOD: u8 = 24, 8;
        RETURNING: u8 = 32, 1;
        STATUS: u16 = 33, 15;
        HOP_POINTER: u8 = 48, 8;
        HOP_COUNT: u8 = 56, 8;
        TRANSACTION: u64 = 64, 64;
        ATTRIBUTE: u16 = 128, 16;
        MODIFIER: u32 = 160, 32;
        M_KEY: u64 = 192, 64;
        DR_SLID: u16 = 256, 16;
        DR_DLID: u16 = 272, 16;
    }
}

/// Management classes.
pub(crate) mod class {
    pub(crate) const SUBNET_LID_ROUTED: u8 = 0x01;
    pub(crate) const PERFORMANCE: u8 = 0x04;
    pub(crate) const SUBNET_DIRECTED: u8 = 0x81;
}

/// Management methods.
pub(crate) mod method {
    pub(crate) const GET: u8 = 0x01;
    pub(crate) const SET: u8 = 0x02;
    pub(crate) const SEND: u8 = 0x03;
    pub(crate) const TRAP: u8 = 0x05;
    pub(crate) const TRAP_REPRESS: u8 = 0x07;
    /// The bit that every response has.
    pub(crate) const RESPONSE: u8 = 0x80;
    pub(crate) const GET_RESPONSE: u8 = RESPONSE | GET;
}

/// Why a request failed, as the reply's status field says it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    BadVersion = 0x04,
    UnsupportedMethod = 0x08,
    UnsupportedAttribute = 0x0c,
    InvalidValue = 0x1c,
}

/// The result of serving a request.
pub(crate) type Result<T = ()> = core::result::Result<T, Refusal>;

/// Refuses a request whose attribute or modifier is not `valid`.
pub(crate) fn require(valid: bool) -> Result {
    valid.then_some(()).ok_or(Refusal::InvalidValue)
}

/// A Get or a Set.
pub(crate) struct Request<'a> {
    pub(crate) attribute: u16,
    pub(crate) modifier: u32,
    pub(crate) is_set: bool,
    /// The key that an SMP carries.
    pub(crate) m_key: u64,
    /// The attribute as it was sent.
    pub(crate) data: &'a [u8],
}

impl Request<'_> {
    /// The Get of the same attribute.
    pub(crate) fn as_get(&self) -> Self {
        Self {
            is_set: false,
            ..*self
        }
    }

    /// Refuses to set an attribute that can only be read.
    pub(crate) fn read_only(&self) -> Result {
        (!self.is_set)
            .then_some(())
            .ok_or(Refusal::UnsupportedAttribute)
    }
}

/// Whether `mad` belongs to subnet management, and so to QP0 and VL15.
pub(crate) fn is_smp(mad: &Mad) -> bool {
    matches!(
        header::CLASS.get(mad),
        class::SUBNET_LID_ROUTED | class::SUBNET_DIRECTED
    )
}

/// Whether the sender of `mad` waits for a reply from an agent.
pub(crate) fn wants_reply(mad: &Mad) -> bool {
    let method = header::METHOD.get(mad);
    method & method::RESPONSE == 0
        && !matches!(method, method::SEND | method::TRAP | method::TRAP_REPRESS)
}

/// The bytes of `mad` that hold its attribute.
pub(crate) fn data_mut(mad: &mut Mad) -> &mut [u8] {
    let end = if is_smp(mad) {
        DATA_OFFSET + SMP_DATA_BYTES
    } else {
        MAD_BYTES
    };
    mad.get_mut(DATA_OFFSET..end).unwrap_or_default()
}

/// Turns the request in `mad` into its reply. `serve` writes the attribute into zeroed bytes.
pub(crate) fn answer(mad: &mut Mad, serve: impl FnOnce(&Request<'_>, &mut [u8]) -> Result) {
    let mut sent = *mad;
    data_mut(mad).fill(0);
    let result = parse(&mut sent).and_then(|request| serve(&request, data_mut(mad)));
    let directed = header::CLASS.get(mad) == class::SUBNET_DIRECTED;
    header::METHOD.set(mad, method::GET_RESPONSE);
    header::RETURNING.set(mad, directed.into());
    header::STATUS.set(mad, result.map_or_else(|refusal| refusal as u16, |()| 0));
}

fn parse(mad: &mut Mad) -> Result<Request<'_>> {
    if header::BASE_VERSION.get(mad) != VERSION || header::CLASS_VERSION.get(mad) != VERSION {
        return Err(Refusal::BadVersion);
    }
    let is_set = match header::METHOD.get(mad) {
        method::GET => false,
        method::SET => true,
        _ => return Err(Refusal::UnsupportedMethod),
    };
    Ok(Request {
        attribute: header::ATTRIBUTE.get(mad),
        modifier: header::MODIFIER.get(mad),
        is_set,
        m_key: header::M_KEY.get(mad),
        data: data_mut(mad),
    })
}
