// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A table that hands out 24-bit numbers and finds an object by its number in one step.

use crate::{Error, Platform};

/// The numbers 0 and 1 belong to the special QPs, and the largest to multicast.
const NUMBERS: core::ops::Range<u32> = 2..0xff_ffff;
const FIRST_CAPACITY: usize = 16;

type Slot<P, T> = Option<(u32, <P as Platform>::Box<T>)>;

/// Objects by number.
///
/// An object lives in the slot that the low bits of its number name. Numbers count up, skipping
/// those whose slot is taken, so one comes back only after all 2^24 have had their turn. Doubling
/// the table keeps the slots distinct.
pub(crate) struct Table<P: Platform, T> {
    slots: P::Array<Slot<P, T>>,
    len: u32,
    limit: u32,
    last: u32,
}

impl<P: Platform, T> Table<P, T> {
    pub(crate) fn new(limit: u32) -> Result<Self, Error> {
        Ok(Self {
            slots: P::array(FIRST_CAPACITY, || None)?,
            len: 0,
            limit,
            last: 0,
        })
    }

    #[inline]
    fn place(number: u32, capacity: usize) -> usize {
        number as usize & capacity.wrapping_sub(1)
    }

    #[inline]
    pub(crate) fn get(&self, number: u32) -> Option<&T> {
        let (owner, object) = self
            .slots
            .get(Self::place(number, self.slots.len()))?
            .as_ref()?;
        (*owner == number).then_some(&**object)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        let place = Self::place(number, self.slots.len());
        let (owner, object) = self.slots.get_mut(place)?.as_mut()?;
        (*owner == number).then_some(&mut **object)
    }

    /// Stores the object that `make` builds for a fresh number, and returns that number.
    pub(crate) fn insert(&mut self, make: impl FnOnce(u32) -> T) -> Result<u32, Error> {
        if self.len >= self.limit {
            return Err(Error::Exhausted);
        }
        // Half of the slots stay empty, which keeps the search short.
        if self.len as usize >= self.slots.len() / 2 {
            self.grow()?;
        }
        loop {
            self.last = self.last.wrapping_add(1);
            if !NUMBERS.contains(&self.last) {
                self.last = NUMBERS.start;
            }
            let place = Self::place(self.last, self.slots.len());
            if let Some(slot @ None) = self.slots.get_mut(place) {
                *slot = Some((self.last, P::boxed(make(self.last))?));
                self.len = self.len.saturating_add(1);
                return Ok(self.last);
            }
        }
    }

    pub(crate) fn remove(&mut self, number: u32) -> Option<P::Box<T>> {
        let place = Self::place(number, self.slots.len());
        let (_, object) = self
            .slots
            .get_mut(place)?
            .take_if(|(owner, _)| *owner == number)?;
        self.len = self.len.saturating_sub(1);
        Some(object)
    }

    fn grow(&mut self) -> Result<(), Error> {
        let capacity = self.slots.len().saturating_mul(2);
        let mut slots = P::array(capacity, || None)?;
        for (number, object) in self.slots.iter_mut().filter_map(Option::take) {
            if let Some(slot) = slots.get_mut(Self::place(number, capacity)) {
                *slot = Some((number, object));
            }
        }
        self.slots = slots;
        Ok(())
    }
}
