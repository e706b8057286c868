// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The way in to a node's agents.

use softib_link::Link;

use crate::{
    attribute::SM_INFO,
    m_key::Access,
    mad::{self, class, header, method, Refusal, Result},
    pma, sma, Forwarding, Identity, Kind, Mad, ManagedPort, SwitchState,
};

/// The parts of a node that its agents read and change.
pub trait Node {
    /// Who the node is.
    fn identity(&self) -> &Identity;

    /// The physical port `number`, counted from 1, if there is one.
    fn port(&mut self, number: u8) -> Option<(&mut ManagedPort, &mut Link)>;

    /// What only a switch has.
    fn switch(&mut self) -> Option<(&mut SwitchState, &mut Forwarding)> {
        None
    }
}

/// Something that a Set changed, and that the port's clients must hear of. Changes of the port's
/// state come from [`Link::take_state_change`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The LID or the LMC.
    Lid,
    /// The P_Key table.
    Pkey,
    /// The GID prefix or the GUID table.
    Gid,
    /// The subnet manager's LID or service level.
    Sm,
    /// The manager asks clients to register with it again.
    ClientReregister,
}

/// What one request changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// The port that they are on, which need not be the one where the request arrived.
    pub port: u8,
    bits: u8,
}

impl Changes {
    pub(crate) fn note(&mut self, change: Change, happened: bool) {
        self.bits |= u8::from(happened) << change as u8;
    }

    /// The changes, those of the tables first so that caches are fresh for the others.
    pub fn iter(self) -> impl Iterator<Item = Change> {
        use Change::{ClientReregister, Gid, Lid, Pkey, Sm};
        [Gid, Pkey, Lid, Sm, ClientReregister]
            .into_iter()
            .filter(move |&change| (self.bits >> change as u8) & 1 != 0)
    }
}

/// What becomes of a MAD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It has been turned into its reply.
    Reply(Changes),
    /// It is unchanged, and is for the host: a subnet manager, or a client of another class.
    PassOn,
    /// It needs no reply or, with the wrong M_Key, deserves none.
    Drop,
}

/// Serves a `mad` that reached `node` by the physical port `arrival`.
pub fn process(now: u64, node: &mut dyn Node, arrival: u8, mad: &mut Mad) -> Verdict {
    let is_repress = header::METHOD.get(mad) == method::TRAP_REPRESS;
    if mad::is_smp(mad) && (is_repress || mad::wants_reply(mad)) {
        process_smp(now, node, arrival, mad)
    } else if header::CLASS.get(mad) == class::PERFORMANCE && mad::wants_reply(mad) {
        mad::answer(mad, |request, out| pma::serve(node, arrival, request, out));
        Verdict::Reply(Changes::default())
    } else {
        pass_on(node, mad)
    }
}

fn process_smp(now: u64, node: &mut dyn Node, arrival: u8, mad: &mut Mad) -> Verdict {
    let number = end_port(node, arrival);
    let Ok((port, _)) = port(node, number) else {
        return Verdict::Drop;
    };
    let method = header::METHOD.get(mad);
    let access = (port.m_key).check(now, header::M_KEY.get(mad), method == method::GET);
    if access == Access::Denied {
        return Verdict::Drop;
    }
    if method == method::TRAP_REPRESS {
        port.repress(header::TRANSACTION.get(mad));
        return Verdict::Drop;
    }
    if header::ATTRIBUTE.get(mad) == SM_INFO {
        return pass_on(node, mad);
    }
    let mut agent = sma::Agent {
        now,
        node,
        arrival,
        access,
        changes: Changes {
            port: number,
            bits: 0,
        },
    };
    mad::answer(mad, |request, out| agent.serve(request, out));
    Verdict::Reply(agent.changes)
}

/// Leaves `mad` to the host. A switch has none, and refuses what it would have answered.
fn pass_on(node: &dyn Node, mad: &mut Mad) -> Verdict {
    match node.identity().kind() {
        Kind::Hca => Verdict::PassOn,
        Kind::Switch if mad::wants_reply(mad) => {
            mad::answer(mad, |_, _| Err(Refusal::UnsupportedAttribute));
            Verdict::Reply(Changes::default())
        }
        Kind::Switch => Verdict::Drop,
    }
}

/// The port with a LID and an M_Key that a MAD reaches by the physical port `arrival`.
pub(crate) fn end_port(node: &dyn Node, arrival: u8) -> u8 {
    match node.identity().kind() {
        Kind::Hca => arrival,
        Kind::Switch => 0,
    }
}

/// The port that a request means by `number`. To an HCA, 0 is the port where it arrived.
pub(crate) fn selected_port(node: &dyn Node, arrival: u8, number: u8) -> u8 {
    match number {
        0 => end_port(node, arrival),
        _ => number,
    }
}

/// Port `number` and its link, which a switch's port 0 lacks.
pub(crate) fn port(
    node: &mut dyn Node,
    number: u8,
) -> Result<(&mut ManagedPort, Option<&mut Link>)> {
    match number {
        0 => node.switch().map(|(switch, _)| (&mut switch.port, None)),
        _ => node.port(number).map(|(port, link)| (port, Some(link))),
    }
    .ok_or(Refusal::InvalidValue)
}
