// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Errors, as verbs report them.

use softib_abi::{PostError, TooSmall};
use std::ffi::c_int;

/// A positive error number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Errno(pub(crate) c_int);

pub(crate) type Result<T = ()> = std::result::Result<T, Errno>;

pub(crate) const EBUSY: Errno = Errno(libc::EBUSY);
pub(crate) const EINVAL: Errno = Errno(libc::EINVAL);
pub(crate) const ENOENT: Errno = Errno(libc::ENOENT);
pub(crate) const ENOMEM: Errno = Errno(libc::ENOMEM);
pub(crate) const EOPNOTSUPP: Errno = Errno(libc::EOPNOTSUPP);
/// The kernel's answer makes no sense.
pub(crate) const EPROTO: Errno = Errno(libc::EPROTO);

impl Errno {
    /// The error of the system call that has just failed.
    pub(crate) fn last() -> Self {
        Self(
            std::io::Error::last_os_error()
                .raw_os_error()
                .unwrap_or(libc::EIO),
        )
    }
}

impl From<PostError> for Errno {
    fn from(error: PostError) -> Self {
        match error {
            PostError::Full => ENOMEM,
            PostError::State | PostError::TooLarge | PostError::Operation => EINVAL,
        }
    }
}

impl From<TooSmall> for Errno {
    fn from(_: TooSmall) -> Self {
        EPROTO
    }
}

/// The result of an `ibv_cmd_` function.
pub(crate) fn check(status: c_int) -> Result {
    ensure(status == 0, Errno(status))
}

pub(crate) fn ensure(condition: bool, error: Errno) -> Result {
    condition.then_some(()).ok_or(error)
}
