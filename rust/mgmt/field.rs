// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Fields of MADs and attributes, placed by bit offset as the specification's tables place them.

use core::marker::PhantomData;

/// A big-endian field that lies within eight bytes and whose value is a `T`.
#[derive(Clone, Copy)]
pub(crate) struct Field<T> {
    /// The first byte that holds a bit of the field.
    start: usize,
    /// The byte after the last one that does.
    end: usize,
    /// How many bits of the last byte follow the field.
    shift: u32,
    /// The largest value that fits.
    max: u64,
    value: PhantomData<T>,
}

impl<T: Into<u64> + TryFrom<u64> + Default> Field<T> {
    /// The `bits` bits that start `offset` bits into a layout.
    pub(crate) const fn at(offset: u32, bits: u32) -> Self {
        let end = offset.saturating_add(bits);
        Self {
            start: (offset / 8) as usize,
            end: end.div_ceil(8) as usize,
            shift: end.wrapping_neg() % 8,
            max: u64::MAX.wrapping_shr(u64::BITS.wrapping_sub(bits)),
            value: PhantomData,
        }
    }

    /// Reads the field.
    pub(crate) fn get(&self, layout: &[u8]) -> T {
        T::try_from((self.word(layout) >> self.shift) & self.max).unwrap_or_default()
    }

    /// Writes the field. A value that does not fit becomes the largest that does, as counters must.
    pub(crate) fn set(&self, layout: &mut [u8], value: T) {
        let others = self.word(layout) & !(self.max << self.shift);
        let word = others | (value.into().min(self.max) << self.shift);
        let bytes = layout.get_mut(self.start..self.end).unwrap_or_default();
        for (byte, value) in bytes.iter_mut().rev().zip(word.to_le_bytes()) {
            *byte = value;
        }
    }

    fn word(&self, layout: &[u8]) -> u64 {
        let bytes = layout.get(self.start..self.end).unwrap_or_default();
        bytes
            .iter()
            .fold(0, |word, &byte| (word << 8) | u64::from(byte))
    }
}

/// Declares a module of [`Field`]s, each as `NAME: type = offset, bits`.
macro_rules! layout {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty = $offset:expr, $bits:expr;)+ }) => {
        $(#[$doc])*
        pub(crate) mod $name {
            use crate::field::Field;
            $(pub(crate) const $field: Field<$type> = Field::at($offset, $bits);)+
        }
    };
}
pub(crate) use layout;
