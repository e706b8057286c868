// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.
//!
//! # Examples
//!
//! ```no_run
//! use softib_rdma::{qp::Modification, Refusal, Verdict};
//!
//! fn modify(state: &mut u32, modification: &Modification) -> Verdict {
//!     if !modification.is_allowed_from(*state) {
//!         return Err(Refusal::invalid("the verbs do not allow this transition"));
//!     }
//!     *state = modification.attributes.qp_state.unwrap_or(*state);
//!     Ok(())
//! }
//! ```

mod attributes;
mod create;
mod kernel_qp;

pub use attributes::{AlternatePath, Attributes};
pub use create::{Capacity, Init, Kind};
pub use kernel_qp::KernelQp;

use crate::{
    bindings::{
        self, ib_device_ops, ib_gid, ib_qp, ib_qp_attr, ib_qp_init_attr, ib_recv_wr, ib_send_wr,
        ib_udata,
    },
    device,
    event::Owner,
    object::Object,
    request::{Receives, Sends},
    user::{no_input, Caller},
    verb::Verb,
    work_queue::OwnedQueue,
    Refusal, Verdict,
};
use kernel::{error::VTABLE_DEFAULT_ERROR, prelude::*};

/// A request to modify a queue pair.
pub struct Modification {
    /// What to set.
    pub attributes: Attributes,
    qp_type: bindings::ib_qp_type,
    mask: u32,
}

impl Modification {
    /// Whether, from the state `current`, the transition exists and gets the attributes it must.
    pub fn is_allowed_from(&self, current: u32) -> bool {
        let next = self.attributes.qp_state.unwrap_or(current);
        current.max(next) <= bindings::IB_QPS_ERR
            // SAFETY: The function indexes a table by both states, which were just checked, and by
            // the type, which `create` checked.
            && unsafe { bindings::ib_modify_qp_is_ok(current, next, self.qp_type, self.mask) }
    }
}

/// A queue pair.
#[vtable]
pub trait Operations<D: device::Operations>: Send + Sync + Sized {
    /// Creates a queue pair in the Reset state.
    fn create(device: &D, init: Init<'_, D>, caller: Option<Caller<'_, D>>) -> Verdict<Self>;

    /// Its number.
    fn number(&self) -> u32;

    /// Changes its state, its attributes or both.
    fn modify(&self, modification: &Modification) -> Verdict;

    /// Its attributes.
    fn query(&self) -> Verdict<Attributes> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Starts to receive a multicast group.
    fn attach(&self, _gid: [u8; 16], _lid: u16) -> Verdict {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Stops receiving a multicast group.
    fn detach(&self, _gid: [u8; 16], _lid: u16) -> Verdict {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Posts a kernel consumer's requests. Must not sleep.
    fn post_send(&self, requests: &mut Sends<'_, D>) -> Verdict;

    /// Posts a kernel consumer's requests. Must not sleep.
    fn post_receive(&self, requests: &mut Receives<'_>) -> Verdict;

    /// A process has put requests in the queues that it shares with the driver. May sleep.
    fn ring_doorbell(&self);
}

/// The queues that a kernel consumer's queue pair owns.
struct KernelQueues {
    send: OwnedQueue,
    receive: Option<OwnedQueue>,
}

struct Data<T> {
    driver: T,
    /// Present if and only if the kernel posts to it.
    queues: Option<KernelQueues>,
    _owner: Owner<ib_qp>,
    capacity: bindings::ib_qp_cap,
    signal_type: bindings::ib_sig_type,
}

type Qp<D> = Object<ib_qp, Data<<D as device::Operations>::Qp>>;

/// # Safety
///
/// `raw` must be a queue pair of `D`, or a handle from `ib_open_qp`, that lives for `'a`.
#[inline]
unsafe fn enter<'a, D: device::Operations>(
    raw: *mut ib_qp,
    name: &'static str,
) -> (Verb<'a, D>, &'a Data<D::Qp>) {
    // SAFETY: `real_qp` is what `create` made. It is alive, so its device is registered.
    unsafe {
        (
            Verb::new((*raw).device, name, (*raw).uobject),
            Qp::<D>::data((*raw).real_qp),
        )
    }
}

pub(crate) fn install<D: device::Operations>(ops: &mut ib_device_ops) {
    ops.size_ib_qp = Qp::<D>::SIZE;
    ops.create_qp = Some(create::create::<D>);
    ops.modify_qp = Some(modify::<D>);
    ops.query_qp = D::Qp::HAS_QUERY.then_some(query::<D>);
    ops.attach_mcast = D::Qp::HAS_ATTACH.then_some(attach::<D>);
    ops.detach_mcast = D::Qp::HAS_DETACH.then_some(detach::<D>);
    ops.post_send = Some(post_send::<D>);
    ops.post_recv = Some(post_recv::<D>);
    ops.destroy_qp = Some(Qp::<D>::destroy);
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn modify<D: device::Operations>(
    raw: *mut ib_qp,
    new: *mut ib_qp_attr,
    mask: c_int,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: The consumer keeps its queue pair, and lends `new` for the call.
    let (verb, qp, qp_type, new) = unsafe {
        let verb = Verb::<D>::new((*raw).device, "modify_qp", udata);
        (verb, Qp::<D>::data(raw), (*raw).qp_type, &*new)
    };
    let mask = mask as u32;
    verb.status(|_| {
        // SAFETY: `udata` is null or that of the running command.
        unsafe { no_input(udata) }?;
        let attributes = Attributes::from_raw(new, mask)?;
        let resets = attributes.qp_state == Some(bindings::IB_QPS_RESET);
        qp.driver.modify(&Modification {
            attributes,
            qp_type,
            mask,
        })?;
        if let Some(KernelQueues { send, receive }) = qp.queues.as_ref().filter(|_| resets) {
            receive
                .iter()
                .chain([send])
                .for_each(|queue| queue.0.clear());
        }
        Ok(())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn query<D: device::Operations>(
    raw: *mut ib_qp,
    out: *mut ib_qp_attr,
    _mask: c_int,
    init: *mut ib_qp_init_attr,
) -> c_int {
    // SAFETY: The consumer keeps its queue pair for the call.
    let (verb, qp) = unsafe { enter::<D>(raw, "query_qp") };
    verb.status(|_| {
        let attributes = qp.driver.query()?.to_raw();
        // SAFETY: The queue pair is alive, and the consumer lends both structures for the call.
        unsafe {
            out.write(ib_qp_attr {
                cap: qp.capacity,
                ..attributes
            });
            init.write(ib_qp_init_attr {
                event_handler: (*raw).registered_event_handler,
                qp_context: (*raw).qp_context,
                send_cq: (*raw).send_cq,
                recv_cq: (*raw).recv_cq,
                srq: (*raw).srq,
                xrcd: (*raw).xrcd,
                cap: qp.capacity,
                sq_sig_type: qp.signal_type,
                qp_type: (*raw).qp_type,
                port_num: attributes.port_num,
                ..Default::default()
            });
        }
        Ok(())
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn attach<D: device::Operations>(
    raw: *mut ib_qp,
    gid: *mut ib_gid,
    lid: u16,
) -> c_int {
    // SAFETY: The consumer keeps its queue pair, and lends the GID, whose members are all bytes.
    let ((verb, qp), gid) = unsafe {
        (
            enter::<D>(raw, "attach_mcast"),
            gid.cast::<[u8; 16]>().read(),
        )
    };
    verb.status(|_| qp.driver.attach(gid, lid))
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn detach<D: device::Operations>(
    raw: *mut ib_qp,
    gid: *mut ib_gid,
    lid: u16,
) -> c_int {
    // SAFETY: The consumer keeps its queue pair, and lends the GID, whose members are all bytes.
    let ((verb, qp), gid) = unsafe {
        (
            enter::<D>(raw, "detach_mcast"),
            gid.cast::<[u8; 16]>().read(),
        )
    };
    verb.status(|_| qp.driver.detach(gid, lid))
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn post_send<D: device::Operations>(
    raw: *mut ib_qp,
    first: *const ib_send_wr,
    bad: *mut *const ib_send_wr,
) -> c_int {
    // SAFETY: The consumer keeps its queue pair for the call.
    let (verb, qp) = unsafe { enter::<D>(raw, "post_send") };
    let signals_all = qp.signal_type == bindings::IB_SIGNAL_ALL_WR;
    verb.status(|_| match (&qp.queues, first.is_null()) {
        // SAFETY: A queue pair with such queues has no `uobject`, so only its kernel consumer can be
        // posting this chain.
        (Some(queues), _) => unsafe {
            Sends::post(
                (first, bad),
                (raw, &queues.send.0),
                signals_all,
                |requests| qp.driver.post_send(requests),
            )
        },
        (None, true) => {
            qp.driver.ring_doorbell();
            Ok(())
        }
        (None, false) => {
            // SAFETY: The caller lends `bad` for the call.
            unsafe { bad.write(first) };
            Err(Refusal::invalid("a doorbell carries no requests"))
        }
    })
}

/// # Safety
///
/// Only `ib_core` may call this.
unsafe extern "C" fn post_recv<D: device::Operations>(
    raw: *mut ib_qp,
    first: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
) -> c_int {
    // SAFETY: The consumer keeps its queue pair for the call.
    let (verb, qp) = unsafe { enter::<D>(raw, "post_recv") };
    let queue = qp
        .queues
        .as_ref()
        .and_then(|queues| Some(&queues.receive.as_ref()?.0));
    // SAFETY: This command is not in `uverbs_cmd_mask`, so a kernel consumer is posting the chain.
    verb.status(|_| unsafe {
        Receives::post((first, bad), (*raw).device, queue, |requests| {
            qp.driver.post_receive(requests)
        })
    })
}
