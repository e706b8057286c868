// SPDX-License-Identifier: GPL-2.0

//! Why a verb failed.

use core::fmt;
use kernel::{alloc::AllocError, prelude::*};

/// The result of a verb.
pub type Verdict<T = ()> = Result<T, Refusal>;

/// An error number and its reason. A kernel client sees only the number, so the reason goes to the
/// kernel's log. For a process it goes to the dynamic debug log.
///
/// # Examples
///
/// ```no_run
/// use softib_rdma::{Refusal, Verdict};
///
/// fn check_depth(depth: u32) -> Verdict {
///     if depth == 0 {
///         return Err(Refusal::invalid("a queue holds at least one request"));
///     }
///     Refusal::at_most("max_wr", depth, 1024)
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Refusal {
    errno: Error,
    reason: Reason,
}

#[derive(Clone, Copy)]
enum Reason {
    Rule(&'static str),
    Limit {
        name: &'static str,
        value: u32,
        max: u32,
    },
    /// The kernel has failed, and the number says it all.
    Errno,
}

impl Refusal {
    /// Fails with `errno`, as the request breaks `rule`.
    pub const fn new(errno: Error, rule: &'static str) -> Self {
        let reason = Reason::Rule(rule);
        Self { errno, reason }
    }

    /// Fails with `EINVAL`.
    pub const fn invalid(rule: &'static str) -> Self {
        Self::new(EINVAL, rule)
    }

    /// Fails with `EOPNOTSUPP`.
    pub const fn unsupported(rule: &'static str) -> Self {
        Self::new(EOPNOTSUPP, rule)
    }

    /// Fails with `EINVAL`, as the attribute `name` has a `value` above `max`.
    pub const fn past_limit(name: &'static str, value: u32, max: u32) -> Self {
        Self {
            errno: EINVAL,
            reason: Reason::Limit { name, value, max },
        }
    }

    /// Refuses a `value` above `max`.
    pub const fn at_most(name: &'static str, value: u32, max: u32) -> Verdict {
        match value <= max {
            true => Ok(()),
            false => Err(Self::past_limit(name, value, max)),
        }
    }

    /// The error that the client gets.
    pub const fn errno(&self) -> Error {
        self.errno
    }
}

impl From<Error> for Refusal {
    fn from(errno: Error) -> Self {
        let reason = Reason::Errno;
        Self { errno, reason }
    }
}

impl From<AllocError> for Refusal {
    fn from(_: AllocError) -> Self {
        Self::new(ENOMEM, "out of memory")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reason {
            Reason::Rule(rule) => f.write_str(rule),
            Reason::Limit { name, value, max } => {
                write!(f, "{name} is {value}, but may be at most {max}")
            }
            Reason::Errno => write!(f, "{:?}", self.errno),
        }
    }
}
