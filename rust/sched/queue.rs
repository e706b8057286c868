// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A first-in, first-out queue that needs no allocation.

/// Up to `N` items. A free place holds the default value.
pub(crate) struct Queue<T, const N: usize> {
    items: [T; N],
    first: usize,
    len: usize,
}

impl<T: Default, const N: usize> Queue<T, N> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            items: core::array::from_fn(|_| T::default()),
            first: 0,
            len: 0,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn place(&self, age: usize) -> usize {
        self.first.wrapping_add(age).checked_rem(N).unwrap_or(0)
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.len).filter_map(|age| self.items.get(self.place(age)))
    }

    /// Adds `item`, for which the caller has seen that there is room.
    #[inline]
    pub(crate) fn push(&mut self, item: T) {
        let place = self.place(self.len);
        if let Some(free) = self.items.get_mut(place).filter(|_| self.len < N) {
            *free = item;
            self.len = self.len.wrapping_add(1);
        }
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        let oldest = self.place(0);
        self.first = self.first.wrapping_add(1);
        self.items.get_mut(oldest).map(core::mem::take)
    }
}
