// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A platform made of the standard library, which records all that the adapter does to it.

use softib_abi::{Geometry, Ring};
use softib_transport::*;
use softib_wire::{Gid, Guid, Lid, Mtu, Pkey, PortState, Sl, Vl};
use std::cell::{Cell, RefCell};
use std::{rc::Rc, sync::atomic::AtomicU64};

pub(crate) struct Host;

pub(crate) type Words = Rc<[AtomicU64]>;

thread_local! {
    /// How many more allocations succeed.
    pub(crate) static ALLOCATIONS: Cell<u64> = const { Cell::new(u64::MAX) };
}

fn allocate() -> Result<(), Error> {
    ALLOCATIONS.set(ALLOCATIONS.get().checked_sub(1).ok_or(Error::NoMemory)?);
    Ok(())
}

impl Platform for Host {
    type Box<T> = Box<T>;
    type Array<T> = Vec<T>;
    type Ring = Words;
    type Memory = Buffer;
    type CqObserver = Log;
    type QpObserver = Log;
    type SrqObserver = Log;

    fn boxed<T>(value: T) -> Result<Box<T>, Error> {
        allocate().map(|()| Box::new(value))
    }

    fn array<T>(len: usize, fill: impl FnMut() -> T) -> Result<Vec<T>, Error> {
        allocate().map(|()| std::iter::repeat_with(fill).take(len).collect())
    }
}

pub(crate) fn ring(geometry: Option<Geometry>) -> (Ring<Words>, Words) {
    let geometry = geometry.unwrap();
    let words: Words = (0..geometry.words()).map(|_| AtomicU64::new(0)).collect();
    (Ring::new(words.clone(), geometry).unwrap(), words)
}

/// Memory that panics on an access outside itself.
#[derive(Clone)]
pub(crate) struct Buffer {
    pub(crate) bytes: Rc<RefCell<Vec<u8>>>,
    pub(crate) fault: Rc<Cell<Option<Fault>>>,
}

impl Buffer {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        Self {
            bytes: Rc::new(RefCell::new(bytes)),
            fault: Rc::default(),
        }
    }

    pub(crate) fn get(&self, offset: usize, len: usize) -> Vec<u8> {
        self.bytes.borrow()[offset..][..len].to_vec()
    }

    pub(crate) fn all(&self) -> Vec<u8> {
        self.bytes.borrow().clone()
    }

    pub(crate) fn word(&self, offset: usize) -> u64 {
        u64::from_ne_bytes(self.get(offset, 8).try_into().unwrap())
    }

    fn access(&self, offset: u64, len: usize, access: impl FnOnce(&mut [u8])) -> Result<(), Fault> {
        assert_ne!(len, 0);
        self.fault.get().map_or(Ok(()), Err)?;
        access(&mut self.bytes.borrow_mut()[offset as usize..][..len]);
        Ok(())
    }
}

impl Memory for Buffer {
    fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        self.access(offset, bytes.len(), |own| softib_simd::copy(bytes, own))
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Fault> {
        self.access(offset, bytes.len(), |own| softib_simd::copy(own, bytes))
    }

    fn atomic(&self, offset: u64, operation: Atomic) -> Result<u64, Fault> {
        let word = AtomicU64::new(self.word(offset as usize));
        let original = operation.apply(&word);
        self.write(offset, &word.into_inner().to_ne_bytes())
            .map(|()| original)
    }

    fn map(&mut self, _iova: u64, length: u64) -> bool {
        length <= self.bytes.borrow().len() as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    Completed,
    Overrun,
    Qp(QpEvent),
    Failed(Failure),
    Srq(SrqEvent),
}

#[derive(Clone, Default)]
pub(crate) struct Log(Rc<RefCell<Vec<Event>>>);

impl Log {
    pub(crate) fn take(&self) -> Vec<Event> {
        self.0.take()
    }

    fn push(&self, event: Event) {
        self.0.borrow_mut().push(event);
    }
}

impl CqObserver for Log {
    fn completed(&self) {
        self.push(Event::Completed);
    }

    fn overrun(&self) {
        self.push(Event::Overrun);
    }
}

impl QpObserver for Log {
    fn event(&self, event: QpEvent) {
        self.push(Event::Qp(event));
    }

    fn failed(&self, why: Failure) {
        self.push(Event::Failed(why));
    }
}

impl SrqObserver for Log {
    fn event(&self, event: SrqEvent) {
        self.push(Event::Srq(event));
    }
}

/// A port whose SLs map to the VLs of the same number.
pub(crate) struct HostPort {
    pub(crate) number: PortNumber,
    pub(crate) state: PortState,
    pub(crate) lid: Lid,
    pub(crate) pkeys: [Pkey; 2],
    /// Of P_Keys, and of Q_Keys.
    pub(crate) violations: (u32, u32),
}

pub(crate) fn gid(lid: Lid) -> Gid {
    Gid::new(Gid::DEFAULT_PREFIX, Guid(lid.0.into()))
}

impl Port for HostPort {
    fn number(&self) -> PortNumber {
        self.number
    }

    fn state(&self) -> PortState {
        self.state
    }

    fn lid(&self) -> Lid {
        self.lid
    }

    fn lmc(&self) -> u8 {
        1
    }

    fn mtu(&self) -> Mtu {
        Mtu::Bytes4096
    }

    fn pkey(&self, index: u16) -> Option<Pkey> {
        self.pkeys.get(usize::from(index)).copied()
    }

    fn gid(&self, index: u8) -> Option<Gid> {
        (index == 0).then(|| gid(self.lid))
    }

    fn vl(&self, sl: Sl) -> Vl {
        Vl::new(sl.get())
    }

    fn pkey_violation(&mut self) {
        self.violations.0 += 1;
    }

    fn qkey_violation(&mut self) {
        self.violations.1 += 1;
    }
}
