// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Which opensm processes `softib up` keeps, stops and starts.

use anyhow::{bail, Result};
use softib_mgmt::Kind;

use crate::{
    fabric::{Fabric, Port},
    manager::{foreign, Manager, Options, Starting, Umad},
};

/// The manager that each subnet is to have. One that the user started always stays.
pub(super) enum Request {
    /// None of ours.
    None,
    /// Whichever runs, or else a new one with these options.
    Any(Options),
    /// One with these options.
    With(Options),
}

#[derive(Default)]
pub(super) struct Changes<'a> {
    keep: Vec<Manager>,
    stop: Vec<Manager>,
    start: Vec<(&'a Port, &'a Options)>,
}

impl Request {
    /// What it takes to meet the request on the running fabric.
    pub(super) fn changes<'a>(&'a self, fabric: &'a Fabric) -> Result<Changes<'a>> {
        let mut changes = Changes {
            stop: Manager::all(),
            ..Changes::default()
        };
        let (Self::Any(options) | Self::With(options)) = self else {
            return Ok(changes);
        };
        let (umad, foreign) = (Umad::read(), Vec::from_iter(foreign::ports(fabric)));
        for subnet in subnets(fabric) {
            let ours = changes
                .stop
                .iter()
                .enumerate()
                .find_map(|(index, manager)| {
                    let port = *subnet.iter().find(|port| port.name == manager.port)?;
                    Some((index, port, manager.options_on(port)?))
                });
            let theirs = (foreign.iter()).find(|port| subnet.iter().any(|it| it.name == port.name));
            match (ours, theirs) {
                (Some((index, _, words)), _) if self.accepts(words) => {
                    changes.keep.push(changes.stop.remove(index));
                }
                (Some((_, port, _)), _) => changes.start.push((port, options)),
                (None, None) => changes.start.push((umad.place(fabric, &subnet)?, options)),
                (None, Some(_)) if options.words.is_empty() => {}
                (None, Some(port)) => bail!(
                    "softib did not start the subnet manager on {}, and cannot give it options: \
                     stop it first",
                    port.name
                ),
            }
        }
        Ok(changes)
    }

    fn accepts(&self, words: &[String]) -> bool {
        match self {
            Self::None => false,
            Self::Any(_) => true,
            Self::With(options) => options.words == words,
        }
    }

    /// Fails if a subnet of `planned` could get no manager.
    pub(super) fn check_replacement(&self, planned: &Fabric, running: &Fabric) -> Result<()> {
        if matches!(self, Self::None) {
            return Ok(());
        }
        let umad = Umad::read().after_replacing(running, planned);
        (subnets(planned).iter()).try_for_each(|subnet| umad.place(planned, subnet).map(drop))
    }
}

impl Changes<'_> {
    pub(super) fn apply(self) -> Result<Vec<Starting>> {
        self.keep.iter().for_each(Manager::sweep);
        self.stop.iter().try_for_each(Manager::stop)?;
        let start = |(port, options)| Starting::new(port, options);
        self.start.into_iter().map(start).collect()
    }
}

/// The subnets that have an HCA, as they would be with every cable plugged in.
fn subnets(fabric: &Fabric) -> Vec<Vec<&Port>> {
    let mut subnets = fabric.subnets(|_| true);
    subnets.retain(|subnet| subnet[0].kind == Kind::Hca);
    subnets
}
