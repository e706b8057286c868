// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Why a control call was refused.

use core::fmt;

/// Why a control call was refused. It has changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// An allocation failed.
    NoMemory,
    /// The adapter has as many of these objects as its [limits](crate::limits) allow.
    Exhausted,
    /// The adapter has no such object.
    NotFound,
    /// A value is too large.
    Range {
        /// What the value is.
        name: &'static str,
        /// The value.
        value: u32,
        /// The most that it may be.
        max: u32,
    },
    /// The request breaks this rule.
    Invalid(&'static str),
    /// Another object depends on this one, or has its place.
    Busy,
    /// Only the kernel may do this.
    Permission,
    /// The adapter lacks this feature.
    Unsupported,
}

impl Error {
    /// Linux's error number, which is positive.
    pub const fn errno(self) -> i32 {
        const EPERM: i32 = 1;
        const ENOMEM: i32 = 12;
        const EBUSY: i32 = 16;
        const EINVAL: i32 = 22;
        const EOPNOTSUPP: i32 = 95;
        match self {
            Self::NoMemory | Self::Exhausted => ENOMEM,
            Self::NotFound | Self::Range { .. } | Self::Invalid(_) => EINVAL,
            Self::Busy => EBUSY,
            Self::Permission => EPERM,
            Self::Unsupported => EOPNOTSUPP,
        }
    }

    /// What is wrong, in words.
    pub const fn rule(self) -> &'static str {
        match self {
            Self::NoMemory => "out of memory",
            Self::Exhausted => "the adapter's limit is reached",
            Self::NotFound => "no such object",
            Self::Range { .. } => "a value is too large",
            Self::Invalid(rule) => rule,
            Self::Busy => "the object is in use",
            Self::Permission => "only the kernel may do this",
            Self::Unsupported => "the adapter lacks this feature",
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Range { name, value, max } => {
                write!(f, "{name} is {value}, but may be at most {max}")
            }
            _ => f.write_str(self.rule()),
        }
    }
}

/// Refuses a `value` above `max`.
pub(crate) fn at_most<T: Copy + Into<u32>>(
    name: &'static str,
    value: T,
    max: T,
) -> Result<T, Error> {
    if value.into() <= max.into() {
        return Ok(value);
    }
    Err(Error::Range {
        name,
        value: value.into(),
        max: max.into(),
    })
}

/// Refuses a request for which `rule` does not hold.
pub(crate) fn require(holds: bool, rule: &'static str) -> Result<(), Error> {
    holds.then_some(()).ok_or(Error::Invalid(rule))
}

/// How many more objects of some kind may be made.
pub(crate) struct Quota(pub(crate) u32);

impl Quota {
    /// Counts the object that `make` makes.
    pub(crate) fn spend<T>(&mut self, make: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let left = self.0.checked_sub(1).ok_or(Error::Exhausted)?;
        let object = make()?;
        self.0 = left;
        Ok(object)
    }

    pub(crate) fn refund(&mut self) {
        self.0 = self.0.saturating_add(1);
    }
}
