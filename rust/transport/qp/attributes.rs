// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A QP's attributes, and the values that they may take.

use crate::error::{at_most, require};
use crate::{Config, Error, PortNumber};
use softib_abi::{limits::MAX_RD_ATOMIC, Access, AddressVector, QpState};
use softib_wire::{Grh, Mtu, Psn, Qkey, Qpn, RnrTimer, Sl};

/// The state of automatic path migration. The values are the verbs'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Migration {
    /// There is no path to move to.
    #[default]
    Migrated,
    /// There is one, and the QP waits to hear that its peer has one too.
    Rearm,
    /// The QP moves when its retries run out, or its peer has moved.
    Armed,
}

/// A way to the peer. Datagram QPs use only the port and the P_Key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Path {
    /// The local port. The one in `address` is ignored.
    pub port: PortNumber,
    /// The peer's address.
    pub address: AddressVector,
    /// The index of the P_Key.
    pub pkey_index: u16,
    /// The local ACK timeout is 4.096 us times 2 to this power. Zero waits for ever.
    pub timeout: u8,
}

impl Path {
    fn check(&self, config: &Config) -> Result<(), Error> {
        config.check_port(self.port)?;
        at_most(
            "pkey_index",
            self.pkey_index,
            config.pkeys.saturating_sub(1),
        )?;
        at_most("timeout", self.timeout, 31)?;
        config.check_address(&self.address)
    }
}

impl Config {
    /// Checks the contents of an address handle or of a path, but for the port.
    pub fn check_address(&self, address: &AddressVector) -> Result<(), Error> {
        at_most("sl", address.sl, Sl::MAX.get())?;
        if let Some(grh) = &address.grh {
            at_most("sgid_index", grh.sgid_index, self.gids.saturating_sub(1))?;
            at_most("flow_label", grh.flow_label, Grh::MAX_FLOW_LABEL)?;
        }
        Ok(())
    }
}

/// A QP's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attributes {
    /// The state.
    pub state: QpState,
    /// Whether it is in SQD with requests still under way.
    pub draining: bool,
    /// The remote operations that it allows.
    pub access: Access,
    /// The Q_Key of a datagram QP.
    pub qkey: Qkey,
    /// The peer's QP.
    pub dest_qp: Qpn,
    /// The path MTU.
    pub mtu: Mtu,
    /// The primary path.
    pub path: Path,
    /// The alternate path, until the QP moves to it.
    pub alternate: Option<Path>,
    /// The state of path migration.
    pub migration: Migration,
    /// The PSN that the responder expects.
    pub rq_psn: Psn,
    /// The PSN of the next new request packet.
    pub sq_psn: Psn,
    /// How often to repeat a packet that is lost.
    pub retry_count: u8,
    /// How often to repeat one that found the receiver not ready. Seven is for ever.
    pub rnr_retry: u8,
    /// The code of the time that RNR NAKs ask the peer to wait.
    pub min_rnr_timer: u8,
    /// How many reads and atomics the requester may have outstanding.
    pub max_rd_atomic: u8,
    /// How many the responder takes at once.
    pub max_dest_rd_atomic: u8,
}

impl Attributes {
    /// Those of a QP in Reset.
    pub(super) fn new(port: PortNumber) -> Self {
        Self {
            state: QpState::Reset,
            draining: false,
            access: Access::NONE,
            qkey: Qkey(0),
            dest_qp: Qpn::new(0),
            mtu: Mtu::Bytes4096,
            path: Path {
                port,
                ..Path::default()
            },
            alternate: None,
            migration: Migration::Migrated,
            rq_psn: Psn::new(0),
            sq_psn: Psn::new(0),
            retry_count: 0,
            rnr_retry: 0,
            min_rnr_timer: 0,
            max_rd_atomic: 0,
            max_dest_rd_atomic: 0,
        }
    }

    /// These attributes with `change` made, but for the state.
    pub(super) fn with(&self, change: &Modify, config: &Config) -> Result<Self, Error> {
        let path = Path {
            port: change.port.unwrap_or(self.path.port),
            address: change.address.unwrap_or(self.path.address),
            pkey_index: change.pkey_index.unwrap_or(self.path.pkey_index),
            timeout: change.timeout.unwrap_or(self.path.timeout),
        };
        path.check(config)?;
        change
            .alternate
            .map(|path| path.check(config))
            .transpose()?;
        let alternate = change.alternate.or(self.alternate);
        let migration = change.migration.unwrap_or(self.migration);
        require(
            migration == Migration::Migrated || alternate.is_some(),
            "migration needs an alternate path",
        )?;
        let bounded = |name, new: Option<u8>, old, max| at_most(name, new.unwrap_or(old), max);
        Ok(Self {
            access: change.access.unwrap_or(self.access),
            qkey: change.qkey.unwrap_or(self.qkey),
            dest_qp: change.dest_qp.unwrap_or(self.dest_qp),
            mtu: change.mtu.unwrap_or(self.mtu),
            path,
            alternate,
            migration,
            rq_psn: change.rq_psn.unwrap_or(self.rq_psn),
            sq_psn: change.sq_psn.unwrap_or(self.sq_psn),
            retry_count: bounded("retry_cnt", change.retry_count, self.retry_count, 7)?,
            rnr_retry: bounded("rnr_retry", change.rnr_retry, self.rnr_retry, 7)?,
            min_rnr_timer: bounded(
                "min_rnr_timer",
                change.min_rnr_timer,
                self.min_rnr_timer,
                RnrTimer::MAX.get(),
            )?,
            max_rd_atomic: bounded(
                "max_rd_atomic",
                change.max_rd_atomic,
                self.max_rd_atomic,
                MAX_RD_ATOMIC,
            )?,
            max_dest_rd_atomic: bounded(
                "max_dest_rd_atomic",
                change.max_dest_rd_atomic,
                self.max_dest_rd_atomic,
                MAX_RD_ATOMIC,
            )?,
            ..*self
        })
    }
}

/// Changes to a QP's [`Attributes`] and to its primary [`Path`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Modify {
    /// The state to move to.
    pub state: Option<QpState>,
    /// The state that the client believes the QP to be in.
    pub current_state: Option<QpState>,
    /// On the move to SQD, asks for [`QpEvent::SqDrained`](crate::QpEvent::SqDrained).
    pub notify_drained: bool,
    /// [`Attributes::access`].
    pub access: Option<Access>,
    /// [`Attributes::qkey`].
    pub qkey: Option<Qkey>,
    /// [`Attributes::dest_qp`].
    pub dest_qp: Option<Qpn>,
    /// [`Attributes::mtu`].
    pub mtu: Option<Mtu>,
    /// [`Path::port`].
    pub port: Option<PortNumber>,
    /// [`Path::address`].
    pub address: Option<AddressVector>,
    /// [`Path::pkey_index`].
    pub pkey_index: Option<u16>,
    /// [`Path::timeout`].
    pub timeout: Option<u8>,
    /// [`Attributes::alternate`].
    pub alternate: Option<Path>,
    /// [`Attributes::migration`]. Moving from Armed to Migrated changes paths at once.
    pub migration: Option<Migration>,
    /// [`Attributes::rq_psn`], on the move to RTR.
    pub rq_psn: Option<Psn>,
    /// [`Attributes::sq_psn`], on the move from RTR to RTS.
    pub sq_psn: Option<Psn>,
    /// [`Attributes::retry_count`].
    pub retry_count: Option<u8>,
    /// [`Attributes::rnr_retry`].
    pub rnr_retry: Option<u8>,
    /// [`Attributes::min_rnr_timer`].
    pub min_rnr_timer: Option<u8>,
    /// [`Attributes::max_rd_atomic`].
    pub max_rd_atomic: Option<u8>,
    /// [`Attributes::max_dest_rd_atomic`].
    pub max_dest_rd_atomic: Option<u8>,
}
