// SPDX-License-Identifier: GPL-2.0

//! A misc device that is read and written as a stream, and that knows whose it is.
//!
//! The `kernel` crate's `open` gets no data from the registration, which leaves only globals.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::{iov::{IovIterDest, IovIterSource}, prelude::*, ModuleMetadata};
//! # use core::marker::PhantomData;
//! use softib_os::stream::Operations;
//!
//! /// Gives the byte that it was registered with, for ever.
//! struct Repeat<M>(u8, PhantomData<fn(M)>);
//!
//! impl<M: ModuleMetadata + 'static> Operations for Repeat<M> {
//!     type Module = M;
//!     type Owner = u8;
//!
//!     fn open(byte: &u8) -> Result<Pin<KBox<Self>>> {
//!         Ok(KBox::pin(Self(*byte, PhantomData), GFP_KERNEL)?)
//!     }
//!
//!     fn read(&self, out: &mut IovIterDest<'_>) -> Result<usize> {
//!         Ok(out.copy_to_iter(&[self.0]))
//!     }
//!
//!     fn write(&self, _: &mut IovIterSource<'_>) -> Result<usize> {
//!         Err(EINVAL)
//!     }
//! }
//! ```

use core::marker::PhantomData;
use kernel::{
    container_of,
    fs::{File, Kiocb},
    iov::{IovIterDest, IovIterSource},
    miscdevice::{MiscDevice, MiscDeviceOptions, MiscDeviceRegistration},
    prelude::*,
    ModuleMetadata,
};

/// An open file of the device.
pub trait Operations: Send + Sync + Sized + 'static {
    /// The module that an open file keeps loaded.
    type Module: ModuleMetadata;
    /// What the device is registered with.
    type Owner: Send + Sync;

    /// Opens the device.
    fn open(owner: &Self::Owner) -> Result<Pin<KBox<Self>>>;

    /// Fills `out`, and returns how many bytes it gave.
    fn read(&self, out: &mut IovIterDest<'_>) -> Result<usize>;

    /// Takes from `input`, and returns how many bytes it took.
    fn write(&self, input: &mut IovIterSource<'_>) -> Result<usize>;
}

/// A registered device, which only root may open.
#[pin_data]
pub struct Registration<T: Operations> {
    #[pin]
    misc: MiscDeviceRegistration<Adapter<T>>,
    owner: T::Owner,
}

impl<T: Operations> Registration<T> {
    /// Registers the device as `name`.
    pub fn new(name: &'static CStr, owner: T::Owner) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            owner,
            misc <- MiscDeviceRegistration::register(MiscDeviceOptions { name }),
        })
    }
}

struct Adapter<T>(PhantomData<T>);

#[vtable]
impl<T: Operations> MiscDevice for Adapter<T> {
    type OwnerModule = T::Module;
    type Ptr = Pin<KBox<T>>;

    fn open(_: &File, misc: &MiscDeviceRegistration<Self>) -> Result<Self::Ptr> {
        // SAFETY: `Adapter` is private, so `misc` lies in a `Registration`, whose `owner` is set
        // before `misc` is registered and dropped after it.
        T::open(unsafe {
            &(*container_of!(core::ptr::from_ref(misc), Registration<T>, misc)).owner
        })
    }

    fn read_iter(request: Kiocb<'_, Self::Ptr>, out: &mut IovIterDest<'_>) -> Result<usize> {
        request.file().read(out)
    }

    fn write_iter(request: Kiocb<'_, Self::Ptr>, input: &mut IovIterSource<'_>) -> Result<usize> {
        request.file().write(input)
    }
}
