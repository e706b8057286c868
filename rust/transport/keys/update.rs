// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The work requests that change keys: bind, fast registration and invalidation.
//!
//! Each returns `None`, having changed nothing, if it is refused.

use super::{Binding, Class, Grant, Holder, Keys, Object, Peer, REMOTE_CHANGE};
use crate::{Memory, Owner, Platform};
use softib_abi::{Access, Bind, FastRegister, WindowType};
use softib_wire::Key;

impl<P: Platform> Keys<P> {
    pub(crate) fn bind(&mut self, by: Peer, bind: &Bind) -> Option<()> {
        let index = Key(bind.window_key).index();
        let window = self.table.get(index).filter(|entry| entry.pd == by.pd)?;
        let allowed = match (&window.object, bind.window_type) {
            (
                Object::Window {
                    kind: WindowType::One,
                    ..
                },
                WindowType::One,
            ) => !bind.access.contains(Access::ZERO_BASED),
            (
                Object::Window {
                    kind: WindowType::Two,
                    binding,
                },
                WindowType::Two,
            ) => binding.is_none() && bind.length != 0,
            _ => false,
        };
        allowed.then_some(())?;
        let binding = match bind.length {
            0 => None,
            _ => Some(self.locate(by, bind)?),
        };

        self.free(index);
        if let Some(windows) = binding.and_then(|binding| self.windows_of(binding.region)) {
            *windows = windows.saturating_add(1);
        }
        let window = self.table.get_mut(index)?;
        window.tag = Key(bind.new_key).tag();
        window.grant = binding.map(|_| Grant {
            iova: bind.addr,
            length: bind.length,
            access: bind.access,
        });
        window.object = Object::Window {
            kind: bind.window_type,
            binding,
        };
        Some(())
    }

    /// Where a window would lie in its region, if the region allows it.
    fn locate(&self, by: Peer, bind: &Bind) -> Option<Binding> {
        let key = Key(bind.region_key);
        let (
            Object::Region {
                class: Class::Ordinary,
                ..
            },
            grant,
        ) = self.valid(by.pd, key)?
        else {
            return None;
        };
        let needs = match bind.access.intersects(REMOTE_CHANGE) {
            true => Access::MW_BIND | Access::LOCAL_WRITE,
            false => Access::MW_BIND,
        };
        let offset = grant.offset(bind.addr, bind.length, needs)?;
        let persistent = bind.access.contains(Access::FLUSH_PERSISTENT);
        (!persistent).then_some(Binding {
            region: key.index(),
            offset,
            qp: by.qp,
        })
    }

    fn windows_of(&mut self, region: u32) -> Option<&mut u32> {
        match &mut self.table.get_mut(region)?.object {
            Object::Region { windows, .. } => Some(windows),
            Object::Window { .. } => None,
        }
    }

    pub(crate) fn fast_register(&mut self, by: Holder, request: &FastRegister) -> Option<()> {
        let key = Key(request.key);
        let entry = self.table.get_mut(key.index())?;
        let (
            Object::Region {
                memory,
                class: Class::Fast,
                ..
            },
            None,
        ) = (&mut entry.object, entry.grant)
        else {
            return None;
        };
        let grant = Grant::new(request.iova, request.length, request.access).ok()?;
        (by.owner == Owner::Kernel && by.pd == entry.pd && memory.map(grant.iova, grant.length))
            .then(|| {
                entry.tag = key.tag();
                entry.grant = Some(grant);
            })
    }

    /// Frees a fast region or a window of type 2. From afar, a window obeys only its own QP.
    pub(crate) fn invalidate(&mut self, by: Peer, key: Key, remote: bool) -> Option<()> {
        let entry = self
            .table
            .get(key.index())
            .filter(|entry| entry.pd == by.pd)?;
        let allowed = match entry.object {
            Object::Region { class, .. } => class == Class::Fast,
            Object::Window { kind, binding } => {
                kind == WindowType::Two && (!remote || binding.is_none_or(|to| to.qp == by.qp))
            }
        };
        (allowed && (entry.tag == key.tag() || entry.grant.is_none()))
            .then(|| self.free(key.index()))
    }

    /// Takes away what a key grants, and a window from its region.
    pub(super) fn free(&mut self, index: u32) {
        let Some(entry) = self.table.get_mut(index) else {
            return;
        };
        entry.grant = None;
        let Object::Window { binding, .. } = &mut entry.object else {
            return;
        };
        if let Some(windows) = binding
            .take()
            .and_then(|binding| self.windows_of(binding.region))
        {
            *windows = windows.saturating_sub(1);
        }
    }
}
