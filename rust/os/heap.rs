// SPDX-License-Identifier: GPL-2.0

//! Values too large for the stack.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::prelude::*;
//! fn buffer() -> Result<KVBox<[u8; 65536]>> {
//!     softib_os::heap::zeroed()
//! }
//! ```

use kernel::{alloc::Allocator, prelude::*};
use zerocopy::FromZeros;

/// Allocates a `T` that is all zeroes.
pub fn zeroed<T: FromZeros, A: Allocator>() -> Result<Box<T, A>> {
    let memory = Box::<T, A>::new_uninit(GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN)?;
    // SAFETY: The memory is zeroed, which `FromZeros` says is a valid `T`.
    Ok(unsafe { memory.assume_init() })
}
