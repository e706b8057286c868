// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Moving a QP between states.

use super::{Attributes, Migration, Modify, Owed, Qp};
use crate::error::require;
use crate::schedule::{Role, Waiter};
use crate::{adapter::Shared, Adapter, Config, Error, Platform, QpId};
use softib_abi::QpState;

fn may_move(from: QpState, to: QpState) -> bool {
    use QpState::*;
    matches!(
        (from, to),
        (_, Reset | Error)
            | (Reset | Init, Init)
            | (Init, Rtr)
            | (Rtr | Rts | Sqd | Sqe, Rts)
            | (Rts | Sqd, Sqd)
    )
}

impl<P: Platform> Qp<P> {
    fn check(&self, change: &Modify, to: QpState) -> Result<(), Error> {
        let context = &self.context;
        let from = context.attributes.state;
        require(
            change.current_state.is_none_or(|state| state == from),
            "the QP is not in cur_qp_state",
        )?;
        require(
            may_move(from, to),
            "the QP cannot make this change of state",
        )?;
        require(
            !context.service.is_special() || change.port.is_none_or(|port| port == context.port()),
            "QP0 and QP1 cannot change ports",
        )
    }

    fn modify(
        &mut self,
        shared: &mut Shared<P>,
        config: &Config,
        change: &Modify,
    ) -> Result<(), Error> {
        let old = &self.context.attributes;
        let (from, to) = (old.state, change.state.unwrap_or(old.state));
        self.check(change, to)?;
        let new = old.with(change, config)?;
        let migrates = old.migration == Migration::Armed && new.migration == Migration::Migrated;
        if let (Some(responder), 1..) = (&mut self.responder, new.max_dest_rd_atomic) {
            responder.reserve_replies()?;
        }

        self.context.attributes = new;
        self.context.enter(to);
        if migrates {
            self.context.migrate(shared);
        }
        match (from, to, &mut self.requester, &mut self.responder) {
            (_, QpState::Reset, ..) => self.reset(),
            (QpState::Init, QpState::Rtr, _, Some(responder)) => responder.restart(new.rq_psn),
            (QpState::Rtr, QpState::Rts, Some(requester), _) => requester.restart(new.sq_psn),
            (QpState::Rts, QpState::Sqd, ..) => self.context.owed.drained = change.notify_drained,
            _ => {}
        }
        self.publish_state();
        Ok(())
    }

    fn reset(&mut self) {
        self.context.attributes = Attributes::new(self.context.port());
        self.context.owed = Owed::default();
        // Publishing Reset empties the rings, which is where the queues start again.
        self.publish_state();
        if let Some(requester) = &mut self.requester {
            requester.restart(self.context.attributes.sq_psn);
        }
        if let Some(responder) = &mut self.responder {
            responder.restart(self.context.attributes.rq_psn);
        }
    }
}

impl<P: Platform> Adapter<P> {
    /// Changes a QP, wholly or not at all. The flushes and events that follow wait for the engine.
    ///
    /// The caller checks which attributes the verbs allow and require for this change of state, and
    /// who may set a controlled Q_Key.
    pub fn modify_qp(&mut self, id: QpId, change: &Modify) -> Result<(), Error> {
        let qp = self.qps.get_mut(id.0).ok_or(Error::NotFound)?;
        qp.modify(&mut self.shared, &self.config, change)?;
        if matches!(qp.context.attributes.state, QpState::Reset | QpState::Error) {
            self.schedule.leave(
                &mut self.qps,
                Waiter {
                    qp: id.0,
                    role: Role::Timer,
                },
            );
        }
        self.requeue(id.0);
        Ok(())
    }

    /// A QP's attributes as they are now.
    pub fn query_qp(&self, id: QpId) -> Result<Attributes, Error> {
        let qp = self.qps.get(id.0).ok_or(Error::NotFound)?;
        let set = &qp.context.attributes;
        Ok(Attributes {
            sq_psn: qp
                .requester
                .as_ref()
                .map_or(set.sq_psn, |requester| requester.next_psn()),
            rq_psn: qp
                .responder
                .as_ref()
                .map_or(set.rq_psn, |responder| responder.expected_psn()),
            ..*set
        })
    }
}
