// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Device memory, which the provider copies to and from through a mapping.
//!
//! No uverbs command tells an importer the length, so each allocation starts
//! with a header that holds it. Users and their regions see what follows.

use crate::errno::{ensure, Result, EINVAL, ENOMEM};
use crate::sys::{Mapping, Uverbs};
use softib_abi::{command::device_memory_offset, limits::MAX_DEVICE_MEMORY};
use std::sync::atomic::Ordering::Relaxed;

pub(crate) const HEADER_BYTES: u64 = 64;

pub(crate) struct DeviceMemory {
    pub(crate) mapping: Mapping,
    length: u64,
}

/// The bytes to ask the kernel for.
pub(crate) fn allocation_size(length: u64) -> Result<usize> {
    ensure(length != 0, EINVAL)?;
    ensure(length <= MAX_DEVICE_MEMORY - HEADER_BYTES, ENOMEM)?;
    Ok((length + HEADER_BYTES) as usize)
}

impl DeviceMemory {
    /// Maps a new allocation.
    pub(crate) fn new(uverbs: Uverbs, handle: u32, length: u64) -> Result<Self> {
        let memory = Self::map(uverbs, handle, length)?;
        memory.mapping.first().ok_or(EINVAL)?.store(length, Relaxed);
        Ok(memory)
    }

    /// Maps another process's allocation.
    pub(crate) fn import(uverbs: Uverbs, handle: u32) -> Result<Self> {
        let header = uverbs.map(device_memory_offset(handle), HEADER_BYTES as usize)?;
        Self::map(uverbs, handle, header.first().ok_or(EINVAL)?.load(Relaxed))
    }

    fn map(uverbs: Uverbs, handle: u32, length: u64) -> Result<Self> {
        let mapping = uverbs.map(device_memory_offset(handle), allocation_size(length)?)?;
        Ok(Self { mapping, length })
    }

    /// Where a user's range starts in the allocation, if it lies within it.
    pub(crate) fn locate(&self, offset: u64, length: usize) -> Result<u64> {
        let end = offset.checked_add(length as u64);
        ensure(end.is_some_and(|end| end <= self.length), EINVAL)?;
        Ok(offset + HEADER_BYTES)
    }

    /// The same for a copy, which hardware wants in whole 4-byte words.
    pub(crate) fn locate_copy(&self, offset: u64, length: usize) -> Result<usize> {
        ensure(offset % 4 == 0 && length % 4 == 0, EINVAL)?;
        Ok(self.locate(offset, length)? as usize)
    }
}
