// SPDX-License-Identifier: GPL-2.0

//! Refusing a setting. An errno cannot name a value, so the reason goes to the kernel's log.

use core::fmt::Display;
use kernel::prelude::*;

/// Logs `reason`, and returns `error`.
pub(crate) fn refuse(error: Error, reason: impl Display) -> Error {
    pr_err!("{}\n", core::format_args!("{reason}"));
    error
}

/// Logs `reason`, and returns `EINVAL`.
pub(crate) fn invalid(reason: impl Display) -> Error {
    refuse(EINVAL, reason)
}

/// A written setting as text, without the newline that `echo` adds.
pub(crate) fn text(written: &[u8]) -> Result<&str> {
    core::str::from_utf8(written)
        .map(str::trim)
        .map_err(invalid)
}
