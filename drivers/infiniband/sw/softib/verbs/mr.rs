// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use super::{
    allowance::Share,
    dm::Dm,
    domain::Pd,
    prefetch::{self, Directory},
    Device, TryControl,
};
use crate::node::{
    hca::{Hca, Kernel, Pager},
    Node,
};
use kernel::{prelude::*, rbtree::RBTreeNodeReservation, sync::Arc};
use softib_abi::Access;
use softib_rdma::{
    memory::{Memory, OnDemand},
    mr::{self, Advice, Change, Pinner, UserRange},
    Refusal, Verdict,
};
use softib_transport::{Region, Reregistration};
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
}

impl UserRegion {
    /// Pins the range or starts to mirror it, and in that case also returns its directory entry.
    fn acquire(
        &self,
        node: &Arc<Node<Hca>>,
        pinner: &Pinner<'_>,
    ) -> Verdict<(Region<Kernel>, Option<prefetch::Entry>)> {
        let UserRange {
            start,
            length,
            iova,
        } = self.range;
        let writable = self.access.intersects(WRITES);
        let (memory, entry) = if self.access.contains(Access::ON_DEMAND) {
            let pages = OnDemand::new(start, length, writable)?;
            let memory = Pager::memory(node, &pages)?;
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
        register: impl FnOnce(&mut Hca) -> Result<Key, softib_transport::Error> + Send,
    ) -> Verdict<Self> {
        let key = device.node.try_control(register)?;
        Ok(Self {
            node: device.node.clone(),
            key,
            user: None,
            _share: share,
        })
    }
}

#[vtable]
impl mr::Operations<Device> for Mr {
    fn register(
        device: &Device,
        pd: &Pd,
        range: UserRange,
        access: u32,
        pinner: Pinner<'_>,
    ) -> Verdict<Self> {
        let access = Access(access);
        let user = UserRegion {
            range,
            access,
            directory: pd.on_demand.clone(),
        };
        let share = device.allowances.mrs.take(true)?;
        let (region, entry) = user.acquire(&device.node, &pinner)?;
        // The engine drops what it refuses under the node's lock, where unpinning must not happen.
        let _held = region.memory.clone();
        let room = entry
            .as_ref()
            .map(|_| RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT))
            .transpose()?;
        let mut mr = Self::add(device, share, |hca| {
            hca.adapter.register(pd.id, region, access)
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
    ) -> Verdict<Self> {
        let region = Region {
            memory: Memory::shared(dm.pages.clone(), offset, length)?.into(),
            iova: 0,
            length,
        };
        Self::add(device, device.allowances.mrs.take(true)?, |hca| {
            hca.adapter.register(pd.id, region, Access(access))
        })
    }

    fn allocate(device: &Device, pd: &Pd, memory: Memory) -> Verdict<Self> {
        Self::add(device, Share::KERNEL, |hca| {
            hca.adapter.allocate_fast_region(pd.id, memory.into())
        })
    }

    fn key(&self) -> u32 {
        self.key.0
    }

    fn reregister(&mut self, change: Change<'_, Device>, pinner: Pinner<'_>) -> Verdict {
        let old = self.user.as_ref().ok_or(Refusal::invalid(
            "only a process's memory can be registered again",
        ))?;
        let new = UserRegion {
            range: change.range.unwrap_or(old.range),
            access: change.access.map_or(old.access, Access),
            directory: change.pd.map_or(&old.directory, |pd| &pd.on_demand).clone(),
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
            .try_control(|hca| hca.adapter.reregister(self.key, change))?;
        let old_entry = old.directory.remove(self.key.0);
        if let Some(entry) = entry.unwrap_or(old_entry) {
            new.directory.insert(room, self.key.0, entry);
        }
        self.user = Some(new);
        Ok(())
    }

    fn deregister(&self) -> Verdict {
        self.node
            .try_control(|hca| hca.adapter.deregister(self.key))?;
        if let Some(user) = &self.user {
            user.directory.remove(self.key.0);
        }
        Ok(())
    }

    fn advise(_: &Device, pd: &Pd, advice: Advice<'_>) -> Verdict {
        pd.on_demand.prefetch(&advice)
    }
}
