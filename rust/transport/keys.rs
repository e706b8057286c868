// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Memory regions and windows, and the keys that name them.

mod access;
mod update;

pub(crate) use access::{Denied, Holder, Peer};

use crate::error::{require, Quota};
use crate::limits::{MAX_MR, MAX_MW};
use crate::{table::Table, Adapter, Error, Pd, Platform};
use softib_abi::{Access, WindowType};
use softib_wire::Key;

/// The access that lets a peer change memory.
const REMOTE_CHANGE: Access = Access(Access::REMOTE_WRITE.0 | Access::REMOTE_ATOMIC.0);

/// A range of memory to register.
pub struct Region<P: Platform> {
    /// The memory.
    pub memory: P::Memory,
    /// The address that requests use for its first byte, unless it is zero-based.
    pub iova: u64,
    /// Its length.
    pub length: u64,
}

/// What to change about a region.
pub struct Reregistration<P: Platform> {
    /// Its domain.
    pub pd: Option<Pd>,
    /// What it permits.
    pub access: Option<Access>,
    /// Its memory.
    pub region: Option<Region<P>>,
}

/// What a valid key gives access to.
#[derive(Clone, Copy)]
struct Grant {
    iova: u64,
    length: u64,
    access: Access,
}

impl Grant {
    fn new(iova: u64, length: u64, access: Access) -> Result<Self, Error> {
        // No memory here outlives a loss of power.
        if access.contains(Access::FLUSH_PERSISTENT) {
            return Err(Error::Unsupported);
        }
        require(iova.checked_add(length).is_some(), "a region cannot wrap")?;
        require(
            access.contains(Access::LOCAL_WRITE) || !access.intersects(REMOTE_CHANGE),
            "remote writes and atomics need local write access",
        )?;
        Ok(Self {
            iova,
            length,
            access,
        })
    }

    /// The offset of `length` bytes at `address`, if they lie inside and `access` is permitted.
    #[inline]
    fn offset(&self, address: u64, length: u64, access: Access) -> Option<u64> {
        let base = if self.access.contains(Access::ZERO_BASED) {
            0
        } else {
            self.iova
        };
        let offset = address.checked_sub(base)?;
        (self.access.contains(access) && offset.checked_add(length)? <= self.length)
            .then_some(offset)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Ordinary,
    /// Registered and invalidated by work requests.
    Fast,
    /// All of the kernel's memory.
    Dma,
}

/// Where a bound window lies.
#[derive(Clone, Copy)]
struct Binding {
    region: u32,
    offset: u64,
    /// The QP that bound it.
    qp: u32,
}

enum Object<P: Platform> {
    Region {
        memory: P::Memory,
        class: Class,
        windows: u32,
    },
    Window {
        kind: WindowType,
        binding: Option<Binding>,
    },
}

struct Entry<P: Platform> {
    pd: Pd,
    tag: u8,
    /// `None` while the key is free.
    grant: Option<Grant>,
    object: Object<P>,
}

/// An adapter's regions and windows, by the index of their key.
pub(crate) struct Keys<P: Platform> {
    table: Table<P, Entry<P>>,
    regions: Quota,
    windows: Quota,
}

impl<P: Platform> Keys<P> {
    pub(crate) fn new() -> Result<Self, Error> {
        let table = Table::new(const { MAX_MR + MAX_MW })?;
        Ok(Self {
            table,
            regions: Quota(MAX_MR),
            windows: Quota(MAX_MW),
        })
    }

    fn insert(&mut self, pd: Pd, grant: Option<Grant>, object: Object<P>) -> Result<Key, Error> {
        let quota = match object {
            Object::Region { .. } => &mut self.regions,
            Object::Window { .. } => &mut self.windows,
        };
        let index = quota.spend(|| {
            self.table.insert(|_| Entry {
                pd,
                tag: 0,
                grant,
                object,
            })
        })?;
        Ok(Key::new(index, 0))
    }

    fn insert_region(
        &mut self,
        pd: Pd,
        grant: Option<Grant>,
        memory: P::Memory,
        class: Class,
    ) -> Result<Key, Error> {
        self.insert(
            pd,
            grant,
            Object::Region {
                memory,
                class,
                windows: 0,
            },
        )
    }
}

/// Each method finds its object by the key's index alone, since work requests change the tag.
impl<P: Platform> Adapter<P> {
    /// Registers a region. The result is its L_Key and its R_Key.
    pub fn register(&mut self, pd: Pd, region: Region<P>, access: Access) -> Result<Key, Error> {
        let grant = Grant::new(region.iova, region.length, access)?;
        self.shared
            .keys
            .insert_region(pd, Some(grant), region.memory, Class::Ordinary)
    }

    /// Registers the kernel's memory, whose offsets are addresses. Only the kernel's own queues
    /// can use the key, and only as an L_Key.
    pub fn register_dma(
        &mut self,
        pd: Pd,
        memory: P::Memory,
        access: Access,
    ) -> Result<Key, Error> {
        if access.intersects(REMOTE_CHANGE | Access::REMOTE_READ | Access::MW_BIND) {
            return Err(Error::Unsupported);
        }
        let grant = Grant::new(0, u64::MAX, access)?;
        self.shared
            .keys
            .insert_region(pd, Some(grant), memory, Class::Dma)
    }

    /// Makes a region that is free until a work request registers it.
    pub fn allocate_fast_region(&mut self, pd: Pd, memory: P::Memory) -> Result<Key, Error> {
        self.shared
            .keys
            .insert_region(pd, None, memory, Class::Fast)
    }

    /// Changes a region, but not its key. Returns the memory that it no longer has.
    pub fn reregister(
        &mut self,
        key: Key,
        change: Reregistration<P>,
    ) -> Result<Option<P::Memory>, Error> {
        let entry = self
            .shared
            .keys
            .table
            .get_mut(key.index())
            .ok_or(Error::NotFound)?;
        let (
            Object::Region {
                memory,
                class: Class::Ordinary,
                windows,
            },
            Some(grant),
        ) = (&mut entry.object, &mut entry.grant)
        else {
            return Err(Error::Invalid(
                "only an ordinary region can be registered again",
            ));
        };
        if *windows != 0 {
            return Err(Error::Busy);
        }
        let range = change
            .region
            .as_ref()
            .map(|region| (region.iova, region.length));
        let (iova, length) = range.unwrap_or((grant.iova, grant.length));
        *grant = Grant::new(iova, length, change.access.unwrap_or(grant.access))?;
        entry.pd = change.pd.unwrap_or(entry.pd);
        Ok(change
            .region
            .map(|region| core::mem::replace(memory, region.memory)))
    }

    /// Removes a region to which no window is bound. Its memory goes when the caller drops the
    /// result.
    pub fn deregister(&mut self, key: Key) -> Result<impl Sized, Error> {
        let keys = &mut self.shared.keys;
        match keys.table.get(key.index()).map(|entry| &entry.object) {
            Some(Object::Region { windows: 0, .. }) => {}
            Some(Object::Region { .. }) => return Err(Error::Busy),
            _ => return Err(Error::NotFound),
        }
        keys.regions.refund();
        Ok(keys.table.remove(key.index()))
    }

    /// Makes a window that is not bound, and returns its first R_Key.
    pub fn allocate_window(&mut self, pd: Pd, kind: WindowType) -> Result<Key, Error> {
        self.shared.keys.insert(
            pd,
            None,
            Object::Window {
                kind,
                binding: None,
            },
        )
    }

    /// Removes a window, bound or not.
    pub fn deallocate_window(&mut self, key: Key) -> Result<(), Error> {
        let keys = &mut self.shared.keys;
        let Some(Entry {
            object: Object::Window { .. },
            ..
        }) = keys.table.get(key.index())
        else {
            return Err(Error::NotFound);
        };
        keys.free(key.index());
        keys.table.remove(key.index());
        keys.windows.refund();
        Ok(())
    }
}
