// SPDX-License-Identifier: GPL-2.0

//! The PCI driver for QEMU's `ivshmem-doorbell`, which is one end of a cable to another machine.

use crate::{
    cable::{Cable, SharedCable, SharedMemory},
    fabric::{Fabric, UplinkDevice},
    node::NodeRef,
};
use kernel::{
    device::Core,
    io::Io,
    irq::{self, IrqReturn},
    new_spinlock_irq, pci,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};
use softib_ivshmem::{Header, HeaderError, Memory, Side, MEMORY_BYTES};
use softib_os::pci::{handle_msix, move_bar_high, Operations, SharedBar};

const NAME: &CStr = c"softib";

const REGISTERS_BAR: u32 = 0;
const MEMORY_BAR: u32 = 2;

/// The register that holds this machine's peer ID.
const POSITION: usize = 8;
/// The register that interrupts a peer: its ID in the upper half, and a vector in the lower.
const DOORBELL: usize = 12;
const REGISTERS_BYTES: usize = 16;

kernel::pci_device_table!(
    IDS,
    (),
    [(
        pci::DeviceId::from_id(pci::Vendor::REDHAT_QUMRANET, 0x1110),
        ()
    )]
);

pub(crate) type Registration = softib_os::pci::Registration<Binding>;

pub(crate) fn register(
    module: &'static ThisModule,
    fabric: Arc<Fabric>,
) -> impl PinInit<Registration, Error> {
    Registration::new(NAME, module, fabric)
}

/// A device whose memory is a cable that this driver understands.
#[pin_data]
struct Device {
    side: Side,
    header: Header,
    memory: SharedBar,
    registers: pci::DevresBar<REGISTERS_BYTES>,
    /// The node that an interrupt wakes.
    #[pin]
    node: SpinLockIrq<Option<NodeRef>>,
}

impl Device {
    fn new(pci: &pci::Device<Core<'_>>, header: Header) -> Result<Arc<Self>> {
        move_bar_high(pci, MEMORY_BAR)?;
        let memory = map_memory(pci)?;
        let registers = pci.iomap_region_sized::<REGISTERS_BYTES>(REGISTERS_BAR, NAME)?;
        let id = registers.read32(POSITION);
        let Some(side) = Side::new(id) else {
            dev_err!(pci, "this is peer {}, but a cable has peers 0 and 1\n", id);
            return Err(EINVAL);
        };
        let registers = registers.into_devres()?;
        let device = pin_init!(Self {
            side,
            header,
            memory,
            registers,
            node <- new_spinlock_irq!(None),
        });
        let device = Arc::pin_init(device, GFP_KERNEL)?;
        // An MSI-X interrupt is a write by the device.
        pci.set_master();
        handle_msix(pci, NAME, Interrupt(device.clone()))?;
        Ok(device)
    }

    /// Has interrupts wake `node`.
    fn set_node(&self, node: Option<NodeRef>) {
        let previous = core::mem::replace(&mut *self.node.lock(), node);
        // Outside the lock, as dropping a node may sleep.
        drop(previous);
    }
}

impl UplinkDevice for Arc<Device> {
    fn machine_id(&self) -> u64 {
        (self.header.cable << 1) | self.side as u64
    }

    fn attach(&self, node: &NodeRef) -> Result<KBox<dyn Cable>> {
        self.set_node(Some(node.clone()));
        SharedCable::attach(Attachment(self.clone()))
    }
}

/// A port's use of a device, whose interrupts wake that port's node until this is dropped.
struct Attachment(Arc<Device>);

impl SharedMemory for Attachment {
    fn side(&self) -> Side {
        self.0.side
    }

    #[inline]
    fn with<R>(&self, f: impl FnOnce(Memory<'_>) -> R) -> Option<R> {
        self.0.memory.with(|words| Memory::new(words).map(f))?
    }

    fn interrupt_peer(&self) {
        if let Some(registers) = self.0.registers.try_access() {
            registers.write32((self.side().other() as u32) << 16, DOORBELL);
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.0.set_node(None);
    }
}

fn map_memory(pci: &pci::Device<Core<'_>>) -> Result<SharedBar> {
    SharedBar::new(pci, MEMORY_BAR, MEMORY_BYTES, NAME)
}

struct Interrupt(Arc<Device>);

impl irq::Handler for Interrupt {
    fn handle(&self) -> IrqReturn {
        if let Some(node) = &*self.0.node.lock() {
            node.wake();
        }
        IrqReturn::Handled
    }
}

/// A device's place in the fabric.
pub(crate) struct Binding {
    fabric: Arc<Fabric>,
    uplink: usize,
}

impl Operations for Binding {
    type Owner = Arc<Fabric>;
    const ID_TABLE: pci::IdTable<()> = &IDS;

    fn probe(fabric: &Arc<Fabric>, pci: &pci::Device<Core<'_>>) -> Result<Self> {
        let header = map_memory(pci)?.with(Header::read).ok_or(ENODEV)?;
        let device: Option<KBox<dyn UplinkDevice>> = match header {
            Ok(header) => Some(KBox::new(Device::new(pci, header)?, GFP_KERNEL)?),
            Err(HeaderError::Foreign) => return Err(ENODEV),
            Err(error) => {
                dev_err!(
                    pci,
                    "{}: the link stays down\n",
                    core::format_args!("{error}")
                );
                None
            }
        };
        let uplink = fabric.lock().add_uplink(pci.as_ref().name(), device)?;
        dev_info!(pci, "this is pci{}\n", uplink);
        Ok(Self {
            fabric: fabric.clone(),
            uplink,
        })
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        self.fabric.lock().remove_uplink(self.uplink);
    }
}
