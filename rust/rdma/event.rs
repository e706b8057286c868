// SPDX-License-Identifier: GPL-2.0

//! Telling a consumer about completions and asynchronous events.
//!
//! `ib_core` frees an object as soon as its destroy verb returns, so a driver reaches it only through
//! a handle, which goes quiet at that point. Use a handle in process context, and never from
//! inside a verb that a kernel consumer called.
//!
//! # Examples
//!
//! ```no_run
//! use softib_rdma::event::{QpEvent, QpHandle};
//!
//! fn fail(qp: &QpHandle) {
//!     // This does nothing if the queue pair has been destroyed meanwhile.
//!     qp.report(QpEvent::Fatal);
//! }
//! ```

use crate::bindings::{self, ib_cq, ib_device, ib_event, ib_qp, ib_srq};
use core::{fmt, ptr};
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, SpinLock,
    },
};
use softib_os::context::without_bottom_halves;

/// # Invariants
///
/// `object` changes only under `lock`, and is null or points to a live object.
#[pin_data]
struct Shared<C> {
    object: Atomic<*mut C>,
    #[pin]
    lock: SpinLock<()>,
}

/// A reference to an object of `ib_core` that may be gone.
pub(crate) struct Handle<C>(Arc<Shared<C>>);

/// Reports a device's port events.
#[derive(Clone)]
pub struct DeviceHandle(pub(crate) Handle<ib_device>);

/// Reports a completion queue's events.
#[derive(Clone)]
pub struct CqHandle(pub(crate) Handle<ib_cq>);

/// Reports a queue pair's events.
#[derive(Clone)]
pub struct QpHandle(pub(crate) Handle<ib_qp>);

/// Reports a shared receive queue's events.
#[derive(Clone)]
pub struct SrqHandle(pub(crate) Handle<ib_srq>);

// SAFETY: The object is reached only under the lock, and its events may come from any task.
unsafe impl<C> Send for Shared<C> {}
// SAFETY: The object is reached only under the lock.
unsafe impl<C> Sync for Shared<C> {}

impl<C> Clone for Handle<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C> Handle<C> {
    /// The object, or null. It may go at any moment, so this is only good as a name.
    #[inline]
    pub(crate) fn as_raw(&self) -> *mut C {
        self.0.object.load(Relaxed)
    }

    /// Calls `report` if the object is alive, and keeps it so meanwhile. Reports do not overlap.
    fn with(&self, report: impl FnOnce(*mut C)) {
        without_bottom_halves(|| {
            let _alive = self.0.lock.lock();
            let object = self.as_raw();
            if !object.is_null() {
                report(object);
            }
        });
    }
}

/// Makes the handles of an object, and silences them when dropped.
pub(crate) struct Owner<C>(Handle<C>);

impl<C> Owner<C> {
    /// # Safety
    ///
    /// `object` must stay alive until the owner is dropped.
    pub(crate) unsafe fn new(object: *mut C) -> Result<Self> {
        // INVARIANT: The object outlives the owner, and `drop` clears the pointer.
        let shared = pin_init!(Shared {
            object: Atomic::new(object),
            lock <- new_spinlock!(()),
        });
        Ok(Self(Handle(Arc::pin_init(shared, GFP_KERNEL)?)))
    }

    pub(crate) fn handle(&self) -> Handle<C> {
        self.0.clone()
    }
}

impl<C> Drop for Owner<C> {
    fn drop(&mut self) {
        let shared = &self.0 .0;
        let _quiet = shared.lock.lock();
        shared.object.store(ptr::null_mut(), Relaxed);
    }
}

/// An event of a port.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum PortEvent {
    /// The port became Active.
    Active = bindings::IB_EVENT_PORT_ACTIVE,
    /// The port left Active.
    Error = bindings::IB_EVENT_PORT_ERR,
    /// Its LID changed.
    LidChange = bindings::IB_EVENT_LID_CHANGE,
    /// Its P_Key table changed.
    PkeyChange = bindings::IB_EVENT_PKEY_CHANGE,
    /// Its GID table changed.
    GidChange = bindings::IB_EVENT_GID_CHANGE,
    /// Another subnet manager took it over.
    SmChange = bindings::IB_EVENT_SM_CHANGE,
    /// The subnet manager asks clients to register again.
    ClientReregister = bindings::IB_EVENT_CLIENT_REREGISTER,
}

/// An event of a queue pair.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum QpEvent {
    /// It went to Error for a reason that no completion reports.
    Fatal = bindings::IB_EVENT_QP_FATAL,
    /// Its responder got an invalid request.
    RequestError = bindings::IB_EVENT_QP_REQ_ERR,
    /// Its responder refused an access.
    AccessError = bindings::IB_EVENT_QP_ACCESS_ERR,
    /// Its first packet arrived while it was in RTR.
    CommunicationEstablished = bindings::IB_EVENT_COMM_EST,
    /// Its send queue has drained.
    SendQueueDrained = bindings::IB_EVENT_SQ_DRAINED,
    /// It moved to its alternate path.
    PathMigrated = bindings::IB_EVENT_PATH_MIG,
    /// It refused a request to move to its alternate path.
    PathMigrationError = bindings::IB_EVENT_PATH_MIG_ERR,
    /// It takes no more requests from its shared receive queue.
    LastWqeReached = bindings::IB_EVENT_QP_LAST_WQE_REACHED,
}

/// An event of a shared receive queue.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum SrqEvent {
    /// It can no longer be used.
    Error = bindings::IB_EVENT_SRQ_ERR,
    /// It holds fewer requests than its limit.
    LimitReached = bindings::IB_EVENT_SRQ_LIMIT_REACHED,
}

type Element = bindings::ib_event__bindgen_ty_1;
type Handler = Option<unsafe extern "C" fn(*mut ib_event, *mut c_void)>;

/// # Safety
///
/// `handler`, `context` and `device` must be those of the live object in `element`.
unsafe fn deliver(
    handler: Handler,
    context: *mut c_void,
    device: *mut ib_device,
    element: Element,
    event: u32,
) {
    if let Some(handler) = handler {
        // SAFETY: The consumer set this handler and context for this object, which is alive.
        unsafe {
            handler(
                &mut ib_event {
                    device,
                    element,
                    event,
                },
                context,
            )
        };
    }
}

impl DeviceHandle {
    /// Reports an event of port `port_num`, counted from 1.
    pub fn report(&self, port_num: u32, event: PortEvent) {
        self.0.with(|device| {
            // SAFETY: `with` keeps the device registered, and the port is one of its own.
            unsafe {
                if (1..=(*device).phys_port_cnt).contains(&port_num) {
                    let (element, event) = (Element { port_num }, event as u32);
                    bindings::ib_dispatch_event(&ib_event {
                        device,
                        element,
                        event,
                    });
                }
            }
        });
    }
}

impl CqHandle {
    /// Reports that a completion was added while the queue was armed.
    pub fn report_completion(&self) {
        // SAFETY: `with` keeps the queue alive, and serialises its handler as `ib_core` requires.
        self.0.with(|cq| unsafe {
            if let Some(handler) = (*cq).comp_handler {
                handler(cq, (*cq).cq_context);
            }
        });
    }

    /// Reports that the queue can no longer be used.
    pub fn report_error(&self) {
        let event = bindings::IB_EVENT_CQ_ERR;
        // SAFETY: `with` keeps the queue alive.
        self.0.with(|cq| unsafe {
            deliver(
                (*cq).event_handler,
                (*cq).cq_context,
                (*cq).device,
                Element { cq },
                event,
            )
        });
    }
}

impl QpHandle {
    /// Reports `event`.
    pub fn report(&self, event: QpEvent) {
        // SAFETY: `with` keeps the queue pair alive.
        self.0.with(|qp| unsafe {
            deliver(
                (*qp).event_handler,
                (*qp).qp_context,
                (*qp).device,
                Element { qp },
                event as u32,
            )
        });
    }

    /// Its name for the log. `printk` formats with interrupts off, where a handle cannot be used.
    pub fn name(&self) -> impl fmt::Display {
        let mut named = None;
        self.0.with(|qp| {
            // SAFETY: `with` keeps the queue pair alive, and so its device.
            named = Some(unsafe { ((*(*qp).device).name, (*qp).qp_num) });
        });
        QpName(named)
    }
}

/// A queue pair's device and number, unless it is gone.
struct QpName(Option<([u8; bindings::IB_DEVICE_NAME_MAX as usize], u32)>);

impl fmt::Display for QpName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((device, number)) = &self.0 else {
            return f.write_str("a destroyed QP");
        };
        let device = CStr::from_bytes_until_nul(device).unwrap_or_default();
        write!(
            f,
            "QP {number:#x} of {}",
            device.to_str().unwrap_or_default()
        )
    }
}

impl SrqHandle {
    /// Reports `event`.
    pub fn report(&self, event: SrqEvent) {
        // SAFETY: `with` keeps the queue alive.
        self.0.with(|srq| unsafe {
            deliver(
                (*srq).event_handler,
                (*srq).srq_context,
                (*srq).device,
                Element { srq },
                event as u32,
            )
        });
    }
}
