// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use super::{
    allowance::Share,
    dm::Dm,
    domain::Pd,
    paging::{self, Directory, Pager},
    Device, Kernel, WithAdapter,
};
use crate::node::{hca::Hca, Node};
use kernel::{prelude::*, rbtree::RBTreeNodeReservation, sync::Arc};
use softib_abi::Access;
use softib_os::worker::Queue;
use softib_rdma::{
    memory::{Memory, OnDemand},
    mr::{self, Advice, Change, Pinner, UserRange},
};
use softib_transport::{Adapter, Region, Reregistration};
use softib_wire::Key;

/// The flags that let the adapter write, now or through a window.
const WRITES: Access = Access(
    Access::LOCAL_WRITE.0 | Access::REMOTE_WRITE.0 | Access::REMOTE_ATOMIC.0 | Access::MW_BIND.0,
);

/// What a process registered, kept so that a re-registration can change only a part of it.
struct UserRegion {
    range: UserRange,
    access: Access,
    directory: Directory,
    pagers: Arc<Queue>,
}

impl UserRegion {
    /// Pins the range or starts to mirror it, and in that case also returns its directory entry.
    fn acquire(
        &self,
        node: &Arc<Node<Hca>>,
        pinner: &Pinner<'_>,
    ) -> Result<(Region<Kernel>, Option<paging::Entry>)> {
        let UserRange {
            start,
            length,
            iova,
        } = self.range;
        let writable = self.access.intersects(WRITES);
        let (memory, entry) = if self.access.contains(Access::ON_DEMAND) {
            let pages = OnDemand::new(start, length, writable)?;
            let memory = Pager::memory(node, &self.pagers, &pages)?;
            (memory, Some((pages, iova)))
        } else {
            (pinner.pin(&self.range, writable)?.into(), None)
        };
        let region = Region {
            memory,
            iova,
            length,
        };
        Ok((region, entry))
    }
}

pub(crate) struct Mr {
    node: Arc<Node<Hca>>,
    key: Key,
    user: Option<UserRegion>,
    _share: Share,
}

impl Mr {
    fn add(
        device: &Device,
        share: Share,
        register: impl FnOnce(&mut Adapter<Kernel>) -> Result<Key, softib_transport::Error>,
    ) -> Result<Self> {
        let key = device.node.try_adapter(register)?;
        Ok(Self {
            node: device.node.clone(),
            key,
            user: None,
            _share: share,
        })
    }
}

impl mr::Operations<Device> for Mr {
    fn register(
        device: &Device,
        pd: &Pd,
        range: UserRange,
        access: u32,
        pinner: Pinner<'_>,
    ) -> Result<Self> {
        let access = Access(access);
        let user = UserRegion {
            range,
            access,
            directory: pd.on_demand.clone(),
            pagers: device.pagers.clone(),
        };
        let share = device.allowances.mrs.take(true)?;
        let (region, entry) = user.acquire(&device.node, &pinner)?;
        // The engine drops what it refuses under the node's lock, where unpinning must not happen.
        let _held = region.memory.clone();
        let room = entry
            .as_ref()
            .map(|_| RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT))
            .transpose()?;
        let mut mr = Self::add(device, share, |adapter| {
            adapter.register(pd.id, region, access)
        })?;
        if let Some((room, entry)) = room.zip(entry) {
            user.directory.insert(room, mr.key.0, entry);
        }
        mr.user = Some(user);
        Ok(mr)
    }

    fn register_device_memory(
        device: &Device,
        pd: &Pd,
        dm: &Dm,
        offset: u64,
        length: u64,
        access: u32,
    ) -> Result<Self> {
        let region = Region {
            memory: Memory::shared(dm.pages.clone(), offset, length)?.into(),
            iova: 0,
            length,
        };
        Self::add(device, device.allowances.mrs.take(true)?, |adapter| {
            adapter.register(pd.id, region, Access(access))
        })
    }

    fn register_kernel(device: &Device, pd: &Pd, memory: Memory, access: u32) -> Result<Self> {
        Self::add(device, Share::KERNEL, |adapter| {
            adapter.register_dma(pd.id, memory.into(), Access(access))
        })
    }

    fn allocate(device: &Device, pd: &Pd, memory: Memory) -> Result<Self> {
        Self::add(device, Share::KERNEL, |adapter| {
            adapter.allocate_fast_region(pd.id, memory.into())
        })
    }

    fn key(&self) -> u32 {
        self.key.0
    }

    fn reregister(&mut self, change: Change<'_, Device>, pinner: Pinner<'_>) -> Result {
        let old = self.user.as_ref().ok_or(EINVAL)?;
        let new = UserRegion {
            range: change.range.unwrap_or(old.range),
            access: change.access.map_or(old.access, Access),
            directory: change.pd.map_or(&old.directory, |pd| &pd.on_demand).clone(),
            pagers: old.pagers.clone(),
        };
        let mapping = |access: Access| {
            (
                access.intersects(WRITES),
                access.contains(Access::ON_DEMAND),
            )
        };
        let remaps = change.range.is_some() || mapping(new.access) != mapping(old.access);
        let (region, entry) = remaps
            .then(|| new.acquire(&self.node, &pinner))
            .transpose()?
            .unzip();
        // As in `register`.
        let _held = region.as_ref().map(|region| region.memory.clone());
        let room = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?;
        let change = Reregistration {
            pd: change.pd.map(|pd| pd.id),
            access: Some(new.access),
            region,
        };
        self.node
            .try_adapter(|adapter| adapter.reregister(self.key, change))?;
        let old_entry = old.directory.remove(self.key.0);
        if let Some(entry) = entry.unwrap_or(old_entry) {
            new.directory.insert(room, self.key.0, entry);
        }
        self.user = Some(new);
        Ok(())
    }

    fn deregister(&self) -> Result {
        self.node
            .try_adapter(|adapter| adapter.deregister(self.key))?;
        if let Some(user) = &self.user {
            user.directory.remove(self.key.0);
        }
        Ok(())
    }

    fn advise(_: &Device, pd: &Pd, advice: Advice<'_>) -> Result {
        pd.on_demand.prefetch(&advice)
    }
}
