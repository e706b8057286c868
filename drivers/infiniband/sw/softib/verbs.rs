// SPDX-License-Identifier: GPL-2.0

//! An HCA as `ib_core` sees it.
//!
//! Each verbs object owns its counterpart in the transport engine, and removes it when dropped.
//! Whatever the engine hands back is dropped outside the node's lock, as freeing it may wait.

mod ah;
mod allowance;
mod capabilities;
mod context;
mod cq;
mod dm;
mod domain;
mod mr;
mod mw;
mod port;
mod post;
mod prefetch;
mod qp;
mod ring;
mod srq;

use crate::node::{
    self,
    hca::{Hca, RungDoorbells},
    Control, Node, NodeRef, Workers,
};
use allowance::Allowances;
use kernel::{prelude::*, sync::Arc};
use softib_mgmt::Identity;
use softib_os::pages::SharedPages;
use softib_rdma::{
    device::{self, Attributes, Description, NodeDescription},
    Refusal, Verdict,
};
use softib_transport::Counter;
use softib_wire::Key;

/// The L_Key of the kernel's own memory. The engine numbers its regions from 2.
const KERNEL_KEY: Key = Key::new(1, 0);

/// Passes on a refusal by the transport engine.
fn refusal(error: softib_transport::Error) -> Refusal {
    match error {
        softib_transport::Error::Range { name, value, max } => {
            Refusal::past_limit(name, value, max)
        }
        _ => Refusal::new(Error::from_errno(-error.errno()), error.rule()),
    }
}

/// The driver's side of an `ib_device`.
pub(crate) struct Device {
    node: Arc<Node<Hca>>,
    identity: Identity,
    doorbells: Arc<RungDoorbells>,
    poll_hint: SharedPages,
    allowances: Allowances,
}

/// [`Control::control`], for a call that the transport engine may refuse.
trait TryControl: Control<Hca> {
    fn try_control<R: Send>(
        &self,
        call: impl FnOnce(&mut Hca) -> Result<R, softib_transport::Error> + Send,
    ) -> Verdict<R> {
        self.control(call).map_err(refusal)
    }
}

impl TryControl for Node<Hca> {}

/// An HCA's place in `ib_core`. Dropping it evicts every consumer.
pub(crate) struct Registration {
    _device: device::Registration<Device>,
    _parent: softib_os::platform::Registration,
}

/// Creates an HCA with no cables, and registers it as `name`.
pub(crate) fn register(
    workers: &Arc<Workers>,
    name: &CStr,
    identity: Identity,
) -> Result<(NodeRef, Registration)> {
    let doorbells = RungDoorbells::new()?;
    let poll_hint = SharedPages::new(softib_abi::DOORBELL_PAGE_BYTES)?;
    let node = node::new(
        workers,
        Hca::new(identity.clone(), doorbells.clone())?,
        Some(poll_hint.clone()),
    )?;
    let parent = softib_os::platform::Registration::new(c"softib")?;
    let description = Description {
        name,
        parent: parent.as_ref(),
        guid: identity.guid().0,
        description: identity.description,
        ports: identity.ports().into(),
        kernel_key: KERNEL_KEY.0,
        counters: &mut Counter::ALL.iter().map(|counter| counter.name()),
    };
    let device = Device {
        node: node.clone(),
        identity,
        doorbells,
        poll_hint,
        allowances: Allowances::new()?,
    };
    let (device, events) = device::Registration::new(description, device)?;
    node.control(|hca| hca.events = Some(events));
    Ok((
        node,
        Registration {
            _device: device,
            _parent: parent,
        },
    ))
}

#[vtable]
impl device::Operations for Device {
    const ABI_VERSION: u32 = softib_abi::command::ABI_VERSION;

    type Context = context::Context;
    type Pd = domain::Pd;
    type Xrcd = domain::Xrcd;
    type Ah = ah::Ah;
    type Cq = cq::Cq;
    type Srq = srq::Srq;
    type Qp = qp::Qp;
    type Mr = mr::Mr;
    type Mw = mw::Mw;
    type Dm = dm::Dm;

    fn query(&self) -> Attributes {
        capabilities::attributes(&self.identity)
    }

    fn set_description(&self, description: &NodeDescription) {
        self.node.change(|hca| {
            hca.identity.description = *description;
            for port in &mut hca.ports {
                port.managed
                    .announce_description(softib_os::now().as_nanos());
            }
        });
    }
}
