// SPDX-License-Identifier: GPL-2.0

//! The kernel as the transport engine's platform: its heap, its memory and its event handlers.

use super::Pager;
use kernel::{prelude::*, sync::Arc};
use softib_os::{pages::SharedPages, work::Work};
use softib_rdma::{
    event::{self, CqHandle, QpHandle, SrqHandle},
    memory,
};
use softib_transport::{Atomic, Error, Failure, Fault, Platform, QpEvent, SrqEvent};

pub(crate) struct Kernel;

impl Platform for Kernel {
    type Box<T> = KBox<T>;
    type Array<T> = KVVec<T>;
    type Ring = SharedPages;
    type Memory = Memory;
    type CqObserver = CqObserver;
    type QpObserver = QpObserver;
    type SrqObserver = SrqObserver;

    fn boxed<T>(value: T) -> Result<KBox<T>, Error> {
        KBox::new(value, GFP_KERNEL_ACCOUNT).map_err(|_| Error::NoMemory)
    }

    fn array<T>(len: usize, mut fill: impl FnMut() -> T) -> Result<KVVec<T>, Error> {
        let mut array =
            KVVec::with_capacity(len, GFP_KERNEL_ACCOUNT).map_err(|_| Error::NoMemory)?;
        for _ in 0..len {
            array
                .push_within_capacity(fill())
                .map_err(|_| Error::NoMemory)?;
        }
        Ok(array)
    }
}

/// The memory of a region, and who pages it in if that is done on demand.
#[derive(Clone)]
pub(crate) struct Memory {
    pub(super) bytes: memory::Memory,
    pub(super) pager: Option<Arc<Work<Pager>>>,
}

impl From<memory::Memory> for Memory {
    fn from(bytes: memory::Memory) -> Self {
        Self { bytes, pager: None }
    }
}

impl Memory {
    #[cold]
    fn handle(&self, fault: memory::Fault) -> Fault {
        match (fault, &self.pager) {
            (memory::Fault::Absent { failed }, Some(pager)) => {
                pager.queue(0);
                Fault::Absent { failed }
            }
            _ => Fault::Failed,
        }
    }
}

impl softib_transport::Memory for Memory {
    #[inline(always)]
    fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        self.bytes
            .read(offset, bytes)
            .map_err(|fault| self.handle(fault))
    }

    #[inline(always)]
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Fault> {
        self.bytes
            .write(offset, bytes)
            .map_err(|fault| self.handle(fault))
    }

    fn atomic(&self, offset: u64, operation: Atomic) -> Result<u64, Fault> {
        self.bytes
            .update(offset, |word| operation.apply(word))
            .map_err(|fault| self.handle(fault))
    }

    fn map(&mut self, _iova: u64, length: u64) -> bool {
        self.bytes.is_mapped(length)
    }
}

pub(crate) struct CqObserver(pub(crate) CqHandle);

impl softib_transport::CqObserver for CqObserver {
    fn completed(&self) {
        self.0.report_completion();
    }

    fn overrun(&self) {
        self.0.report_error();
    }
}

pub(crate) struct QpObserver(pub(crate) QpHandle);

impl softib_transport::QpObserver for QpObserver {
    fn event(&self, event: QpEvent) {
        self.0.report(match event {
            QpEvent::Fatal => event::QpEvent::Fatal,
            QpEvent::RequestError => event::QpEvent::RequestError,
            QpEvent::AccessError => event::QpEvent::AccessError,
            QpEvent::CommunicationEstablished => event::QpEvent::CommunicationEstablished,
            QpEvent::SqDrained => event::QpEvent::SendQueueDrained,
            QpEvent::PathMigrated => event::QpEvent::PathMigrated,
            QpEvent::PathMigrationError => event::QpEvent::PathMigrationError,
            QpEvent::LastWqeReached => event::QpEvent::LastWqeReached,
        });
    }

    fn failed(&self, why: Failure) {
        softib_os::debug(format_args!("{} failed: {why}", self.0.name()));
    }
}

pub(crate) struct SrqObserver(pub(crate) SrqHandle);

impl softib_transport::SrqObserver for SrqObserver {
    fn event(&self, event: SrqEvent) {
        self.0.report(match event {
            SrqEvent::LimitReached => event::SrqEvent::LimitReached,
            SrqEvent::Error => event::SrqEvent::Error,
        });
    }
}
