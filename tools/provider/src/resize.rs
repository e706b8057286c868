// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Moving a CQ or an SRQ to a new ring.

use crate::errno::Result;
use crate::sys::Mapping;
use softib_abi::command::{ResizeStep, RingResponse};
use softib_abi::Ring;

/// Has the kernel move a queue's entries, and returns the ring that holds them. After an error
/// they are still in the old ring. The caller keeps the queue's other users out meanwhile.
pub(crate) fn resize(
    command: impl Fn(ResizeStep) -> Result<RingResponse>,
    map: impl FnOnce(&RingResponse) -> Result<Ring<Mapping>>,
) -> Result<Ring<Mapping>> {
    let ring = map(&command(ResizeStep::Prepare)?).inspect_err(|_| {
        // Should this fail too, the new ring goes with the next resize or with the queue.
        let _ = command(ResizeStep::Abandon);
    })?;
    command(ResizeStep::Commit)?;
    Ok(ring)
}
