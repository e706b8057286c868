// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! MADs as a manager builds and reads them. The switch's tests use this too.
//!
//! Offsets and widths are those of libibmad's field table, and the bits are moved one at a time, so
//! that nothing here depends on the code under test.

use rand::{rngs::SmallRng, seq::IndexedRandom, Rng};
use softib_mgmt::Mad;
use softib_simd::Vector;

/// A field's offset and width in bits, from the start of the MAD.
pub(crate) type Field = (usize, usize);

/// A field of the attribute.
pub(crate) const fn data(offset: usize, bits: usize) -> Field {
    (512 + offset, bits)
}

pub(crate) const CLASS: Field = (8, 8);
pub(crate) const METHOD: Field = (24, 8);
pub(crate) const RETURNING: Field = (32, 1);
pub(crate) const STATUS: Field = (33, 15);
pub(crate) const ATTRIBUTE: Field = (128, 16);
pub(crate) const MODIFIER: Field = (160, 32);

pub(crate) const GET: u64 = 1;
pub(crate) const SET: u64 = 2;
pub(crate) const TRAP_REPRESS: u64 = 7;
pub(crate) const UNSUPPORTED: u64 = 0x0c;
pub(crate) const INVALID: u64 = 0x1c;

pub(crate) const NODE_INFO: u64 = 0x11;
pub(crate) const PORT_INFO: u64 = 0x15;
pub(crate) const P_KEY_TABLE: u64 = 0x16;
pub(crate) const SL_TO_VL: u64 = 0x17;
pub(crate) const VL_ARBITRATION: u64 = 0x18;
pub(crate) const SM_INFO: u64 = 0x20;
pub(crate) const PORT_COUNTERS: u64 = 0x12;
/// Those that either agent knows.
pub(crate) const ATTRIBUTES: [u64; 14] = [
    1, 0x10, 0x11, 0x12, 0x14, 0x15, 0x16, 0x17, 0x18, 0x19, 0x1b, 0x1d, 0x1f, 0x33,
];

pub(crate) const LID: Field = data(128, 16);
pub(crate) const SM_LID: Field = data(144, 16);
pub(crate) const STATE: Field = data(260, 4);
pub(crate) const PHYSICAL_STATE: Field = data(264, 4);
pub(crate) const NEIGHBOR_MTU: Field = data(288, 4);
pub(crate) const TRAP_NUMBER: Field = data(32, 16);
pub(crate) const COUNTER_SELECT: Field = data(16, 16);
pub(crate) const XMIT_PACKETS: Field = data(256, 32);

/// Reads and writes fields.
pub(crate) trait Fields: Sized {
    fn field(&self, field: Field) -> u64;

    fn with(self, changes: &[(Field, u64)]) -> Self;

    #[track_caller]
    fn expect(&self, values: &[(Field, u64)]) {
        for &(field, value) in values {
            assert_eq!(self.field(field), value, "the field {field:?}");
        }
    }
}

impl Fields for Mad {
    fn field(&self, (offset, bits): Field) -> u64 {
        let bit = |at: usize| u64::from((self[at / 8] >> (7 - at % 8)) & 1);
        (offset..offset + bits).fold(0, |value, at| (value << 1) | bit(at))
    }

    fn with(mut self, changes: &[(Field, u64)]) -> Self {
        for &((offset, bits), value) in changes {
            for (place, at) in (offset..offset + bits).rev().enumerate() {
                self[at / 8] &= !(0x80 >> (at % 8));
                self[at / 8] |= (((value >> place) & 1) as u8) << (7 - at % 8);
            }
        }
        self
    }
}

/// A LID-routed SMP.
pub(crate) fn smp(method: u64, attribute: u64, modifier: u64) -> Mad {
    let mut mad = [0; 256];
    mad[..3].fill(1);
    mad.with(&[
        (METHOD, method),
        (ATTRIBUTE, attribute),
        (MODIFIER, modifier),
    ])
}

/// A performance MAD about `port`.
pub(crate) fn pma(method: u64, attribute: u64, port: u8) -> Mad {
    smp(method, attribute, 0).with(&[(CLASS, 4), (data(8, 8), port.into())])
}

/// The Set that changes some fields of the PortInfo in `reply`, and leaves the states alone.
pub(crate) fn port_info_set(reply: &Mad, changes: &[(Field, u64)]) -> Mad {
    let mut set = smp(SET, PORT_INFO, reply.field(MODIFIER));
    set[64..128].copy_from_slice(&reply[64..128]);
    set.with(&[(STATE, 0), (PHYSICAL_STATE, 0)]).with(changes)
}

/// Random bytes, most often with enough of a header to reach an attribute's code.
pub(crate) fn rubbish(rng: &mut SmallRng) -> Mad {
    let mut mad = [0; 256];
    let density = rng.random();
    mad.fill_with(|| u8::from(rng.random_bool(density)) * rng.random::<u8>());
    if rng.random_ratio(1, 10) {
        return mad;
    }
    let masks = [u64::MAX, 0x3, 0x3_0003, 0x3_0303, 0x3000_001f];
    mad[..3].fill(1);
    let mad = mad.with(&[
        (CLASS, *[1, 4, 0x81].choose(rng).unwrap()),
        (METHOD, *[GET, SET, SET].choose(rng).unwrap()),
        (ATTRIBUTE, *ATTRIBUTES.choose(rng).unwrap()),
        (MODIFIER, rng.random::<u64>() & masks.choose(rng).unwrap()),
    ]);
    match mad.field(ATTRIBUTE) {
        // With a random M_Key in place, nothing more would get through.
        PORT_INFO => mad.with(&[(data(0, 64), 0)]),
        _ => mad,
    }
}

/// What a link borrows at `now`.
pub(crate) fn context(now: u64, buffers: &mut softib_link::Buffers) -> softib_link::Context<'_> {
    thread_local! {
        /// Detection is slow in a virtual machine.
        static VECTOR: Vector<'static> = Vector::detect();
    }
    softib_link::Context {
        now,
        unit: VECTOR.with(|vector| (*vector).into()),
        buffers,
        sink: None,
    }
}
