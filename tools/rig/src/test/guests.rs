// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The tests between guests. The functions that they call there are in `selftests/lib/guests.sh`.

mod outages;
mod rubbish;
mod traffic;

use std::fmt::Write;

use anyhow::Result;
use tempfile::TempDir;

use super::Tally;
use crate::cluster::{Cluster, Plan};
use crate::kernel::Flavour;
use crate::products::{self, Variant};
use crate::Common;

type Body = Box<dyn Fn(&mut Guests<'_>) -> Result<()>>;

struct Case {
    name: String,
    body: Body,
}

fn case(name: impl Into<String>, body: impl Fn(&mut Guests<'_>) -> Result<()> + 'static) -> Case {
    let (name, body) = (name.into(), Box::new(body));
    Case { name, body }
}

/// Cases that share one boot of their guests.
pub(super) struct Suite {
    pub(super) name: &'static str,
    pub(super) kernel: Flavour,
    guests: usize,
    cases: &'static [fn() -> Vec<Case>],
}

pub(super) const SUITES: [Suite; 3] = [
    Suite {
        name: "guests_pair",
        kernel: Flavour::Stock,
        guests: 2,
        cases: &[
            traffic::back_to_back,
            outages::slow_peer::<0>,
            outages::all,
            rubbish::headers,
        ],
    },
    Suite {
        name: "guests_switch",
        kernel: Flavour::Stock,
        guests: 3,
        cases: &[outages::slow_peer::<2>, traffic::through_switch],
    },
    Suite {
        name: "guests_rubbish",
        kernel: Flavour::Debug,
        guests: 2,
        cases: &[rubbish::scribbles],
    },
];

impl Suite {
    /// Counts the cases whose names contain `filter`. The result is that of the boots.
    pub(super) fn run(&self, common: &Common, filter: &str, tally: &mut Tally) -> Result<()> {
        let cases = self.cases.iter().flat_map(|list| list());
        let cases = Vec::from_iter(cases.filter(|case| case.name.contains(filter)));
        if cases.is_empty() {
            return Ok(());
        }
        let products = products::build(Variant::Plain(self.kernel), &common.build)?;
        let share = TempDir::new()?;
        let plan = Plan {
            share: Some(share.path()),
            ..Plan::new(&products, common.machine, self.guests)
        };
        let mut guests = Guests {
            cluster: Cluster::boot(plan)?,
            kernel: self.kernel,
            port: 20000,
        };
        guests.cluster.bring_up(None)?;
        let mut ktap = format!("KTAP version 1\n1..{}\n", cases.len());
        print!("{ktap}");
        let mut passed = true;
        // A failure can leave the guests in any state, so it is the last case.
        for (number, Case { name, body }) in (1..).zip(&cases) {
            let printed = ktap.len();
            if let Err(error) = body(&mut guests) {
                let report = format!("{error:#}\n{}", guests.cluster.where_logs_are());
                (report.lines()).try_for_each(|line| writeln!(ktap, "# {line}"))?;
                passed = false;
            }
            let verdict = if passed { "ok" } else { "not ok" };
            writeln!(ktap, "{verdict} {number} {name}")?;
            print!("{}", &ktap[printed..]);
            if !passed {
                break;
            }
        }
        tally.ktap(self.name, &ktap, passed);
        guests.cluster.shut_down()
    }
}

/// A cluster whose scripts can call the functions of `guests.sh`.
struct Guests<'a> {
    cluster: Cluster<'a>,
    kernel: Flavour,
    port: u16,
}

impl Guests<'_> {
    fn script(&self, command: &str) -> String {
        let kernel = self.kernel;
        format!("KERNEL={kernel}\n. /rig/selftests/lib/guests.sh\n{command}")
    }

    fn run(&mut self, guest: usize, command: &str) -> Result<()> {
        self.cluster.run(guest, &self.script(command)).map(drop)
    }

    fn pair(&mut self, server: (usize, &str), client: (usize, &str)) -> Result<()> {
        let scripts = [server.1, client.1].map(|command| self.script(command));
        let [server, client] = [(server.0, &*scripts[0]), (client.0, &*scripts[1])];
        self.cluster.pair(server, client).map(drop)
    }

    /// A link counter of a guest's `softib0:1`.
    fn counter(&mut self, guest: usize, name: &str) -> Result<u64> {
        let script = self.script(&format!("counter softib0:1 {name}"));
        Ok(self.cluster.run(guest, &script)?.trim().parse()?)
    }

    /// A TCP port that no earlier case has left bound.
    fn fresh_port(&mut self) -> u16 {
        self.port += 1;
        self.port
    }
}
