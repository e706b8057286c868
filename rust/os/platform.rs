// SPDX-License-Identifier: GPL-2.0

//! Platform devices that stand for no hardware.
//!
//! Unlike a faux device, a platform device has a `modalias`, by which userspace finds its driver.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::prelude::*;
//! fn announce() -> Result {
//!     let device = softib_os::platform::Registration::new(c"example")?;
//!     dev_info!(device.as_ref(), "here until it is dropped\n");
//!     Ok(())
//! }
//! ```

use crate::bindings;
use kernel::{device::Device, error::from_err_ptr, prelude::*};

/// A registered platform device.
///
/// # Invariants
///
/// The pointer is a platform device that stays registered until this is dropped.
pub struct Registration(*mut kernel::bindings::platform_device);

// SAFETY: A device may be used and unregistered from any task.
unsafe impl Send for Registration {}
// SAFETY: `&Self` only gives `&Device`, which is `Sync`.
unsafe impl Sync for Registration {}

impl Registration {
    /// Registers a device whose modalias is `platform:` and `name`.
    pub fn new(name: &'static CStr) -> Result<Self> {
        // SAFETY: `name` is a C string.
        let device = unsafe { bindings::softib_register_platform_device(name.as_char_ptr()) };
        // INVARIANT: Registration succeeded.
        Ok(Self(from_err_ptr(device)?.cast()))
    }
}

impl AsRef<Device> for Registration {
    fn as_ref(&self) -> &Device {
        // SAFETY: By the invariant the device lives as long as `self`.
        unsafe { Device::from_raw(&raw mut (*self.0).dev) }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: By the invariant the device is registered.
        unsafe { bindings::platform_device_unregister(self.0.cast()) }
    }
}
