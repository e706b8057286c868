// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Making and removing QPs.

use super::{Attributes, Context, Followups, Owed, Qp, Service};
use crate::responder::{Receiver, Responder};
use crate::schedule::{Links, Role, Waiter};
use crate::{keys::Holder, requester::Requester};
use crate::{Adapter, CqId, Error, Pd, Platform, PortNumber, SrqId, Xrcd};
use softib_abi::Ring;
use softib_wire::Qpn;

/// Names a QP of an adapter. Unlike its [`Qpn`], it tells the special QPs of two ports apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QpId(pub(crate) u32);

/// Any QP but a special one goes by its number.
impl From<Qpn> for QpId {
    fn from(qpn: Qpn) -> Self {
        Self(qpn.get())
    }
}

/// Who writes a queue's ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// A process, which may not use the DMA key or fast registration.
    User,
    /// The kernel.
    Kernel,
}

/// A QP's send queue.
pub struct Sends<P: Platform> {
    /// A new send ring.
    pub ring: Ring<P::Ring>,
    /// Where its completions go.
    pub cq: CqId,
    /// Whether every request makes one.
    pub signal_all: bool,
}

/// Where a QP's receives come from, and the CQ that their completions go to.
pub enum Receives<P: Platform> {
    /// A new receive ring.
    Own(Ring<P::Ring>, CqId),
    /// An SRQ that is not XRC.
    Shared(SrqId, CqId),
}

/// A QP's type, with the parts that it has.
pub enum QpKind<P: Platform> {
    /// Reliable connection.
    Rc(Pd, Sends<P>, Receives<P>),
    /// Unreliable connection.
    Uc(Pd, Sends<P>, Receives<P>),
    /// Unreliable datagram.
    Ud(Pd, Sends<P>, Receives<P>),
    /// The sending end of an XRC connection.
    XrcInitiator(Pd, Sends<P>),
    /// The receiving end, which serves every SRQ of its domain.
    XrcTarget(Xrcd),
    /// QP0 of a port, for the kernel alone.
    Smi(PortNumber, Pd, Sends<P>, Receives<P>),
    /// QP1 of a port, for the kernel alone.
    Gsi(PortNumber, Pd, Sends<P>, Receives<P>),
}

/// What a QP is made of.
pub struct QpInit<P: Platform> {
    /// Its type and its queues.
    pub kind: QpKind<P>,
    /// Who writes its rings.
    pub owner: Owner,
    /// Goes into each of its completions.
    pub cookie: u64,
    /// Who hears of its events.
    pub observer: P::QpObserver,
}

type Queues<P> = (Option<Requester<P>>, Option<Receiver<P>>);

impl<P: Platform> QpKind<P> {
    fn service(&self) -> (Service, Option<(PortNumber, Qpn)>) {
        match *self {
            Self::Rc(..) => (Service::Rc, None),
            Self::Uc(..) => (Service::Uc, None),
            Self::Ud(..) => (Service::Ud, None),
            Self::XrcInitiator(..) | Self::XrcTarget(_) => (Service::Xrc, None),
            Self::Smi(port, ..) => (Service::Smi, Some((port, Qpn::SMI))),
            Self::Gsi(port, ..) => (Service::Gsi, Some((port, Qpn::GSI))),
        }
    }
}

impl<P: Platform> Adapter<P> {
    /// Makes a QP in Reset, and returns its name and its number.
    pub fn create_qp(&mut self, init: QpInit<P>) -> Result<(QpId, Qpn), Error> {
        let QpInit {
            kind,
            owner,
            cookie,
            observer,
        } = init;
        let (service, special) = kind.service();
        if let Some((port, qpn)) = special {
            if owner != Owner::Kernel {
                return Err(Error::Permission);
            }
            if self
                .special_place(self.config.check_port(port)?, qpn)
                .is_some_and(|place| place.is_some())
            {
                return Err(Error::Busy);
            }
        }
        let (requester, receiver) = self.make_queues(kind, owner)?;
        let qpn = |id| special.map_or(Qpn::new(id), |(_, qpn)| qpn);
        let port = special.map(|(port, _)| port).unwrap_or_default();
        let id = self.qps.insert(|id| Qp {
            links: Links::default(),
            context: Context {
                id,
                qpn: qpn(id),
                service,
                attributes: Attributes::new(port),
                followups: Followups::default(),
                cookie,
                observer,
                owed: Owed::default(),
                failed: false,
            },
            requester,
            responder: receiver.map(Responder::new),
        })?;
        if let Some(place) = self.special_place(port, qpn(id)) {
            *place = Some(QpId(id));
        }
        Ok((QpId(id), qpn(id)))
    }

    fn make_queues(&self, kind: QpKind<P>, owner: Owner) -> Result<Queues<P>, Error> {
        let (pd, sends, receives) = match kind {
            QpKind::XrcTarget(xrcd) => return Ok((None, Some(Receiver::for_xrc(xrcd)?))),
            QpKind::XrcInitiator(pd, sends) => (pd, sends, None),
            QpKind::Rc(pd, sends, receives)
            | QpKind::Uc(pd, sends, receives)
            | QpKind::Ud(pd, sends, receives)
            | QpKind::Smi(_, pd, sends, receives)
            | QpKind::Gsi(_, pd, sends, receives) => (pd, sends, Some(receives)),
        };
        self.shared.check_cq(sends.cq)?;
        let holder = Holder { pd, owner };
        let receiver = receives.map(|receives| Receiver::new(&self.shared, holder, receives));
        Ok((Some(Requester::new(holder, sends)), receiver.transpose()?))
    }

    fn special_place(&mut self, port: PortNumber, qpn: Qpn) -> Option<&mut Option<QpId>> {
        port.of_mut(&mut self.special).get_mut(qpn.get() as usize)
    }

    /// Removes a QP, with no completions. Its rings and observer go when the caller drops the result.
    pub fn destroy_qp(&mut self, id: QpId) -> Option<impl Sized> {
        for role in [Role::Requester, Role::Responder, Role::Timer] {
            self.schedule
                .leave(&mut self.qps, Waiter { qp: id.0, role });
        }
        let qp = self.qps.remove(id.0)?;
        if let Some(place) = self.special_place(qp.context.port(), qp.context.qpn) {
            *place = None;
        }
        if qp.context.service == Service::Ud {
            self.groups.forget(id.0);
        }
        Some(qp)
    }
}
