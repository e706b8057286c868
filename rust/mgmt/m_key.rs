// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The key that guards a node against managers other than its own.

const SECOND_NS: u64 = 1_000_000_000;

/// What the key in a request lets it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Full,
    /// It may read everything but the M_Key.
    KeyHidden,
    Denied,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct MKey {
    pub(crate) key: u64,
    /// What a Get without the key sees: everything (0), all but the key (1), or nothing (2, 3).
    pub(crate) protection: u8,
    pub(crate) lease_seconds: u16,
    pub(crate) violations: u16,
    /// When protection lapses, unless the key's holder shows before then that it is alive.
    lease_end: Option<u64>,
}

impl MKey {
    /// Judges a request that carries `key`, and counts it if it is a violation.
    pub(crate) fn check(&mut self, now: u64, key: u64, is_get: bool) -> Access {
        if self.lease_end.take_if(|end| *end <= now).is_some() {
            self.protection = 0;
        }
        if self.key == 0 || self.key == key {
            self.lease_end = None;
            return Access::Full;
        }
        match self.protection {
            0 if is_get => return Access::Full,
            1 if is_get => return Access::KeyHidden,
            _ => {}
        }
        self.violations = self.violations.saturating_add(1);
        if self.lease_seconds != 0 {
            let lease = u64::from(self.lease_seconds).saturating_mul(SECOND_NS);
            self.lease_end.get_or_insert(now.saturating_add(lease));
        }
        Access::Denied
    }
}
