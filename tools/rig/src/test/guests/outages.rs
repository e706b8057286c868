// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Guest 1 goes away, in each way that it can, while another writes to it.

use std::{thread::sleep, time::Duration};

use anyhow::{ensure, Result};

use super::{case, traffic, Case, Guests};
use crate::cluster::{address, join};

type Step = fn(&mut Guests<'_>) -> Result<()>;

pub(super) fn all() -> Vec<Case> {
    let outages: [(&str, Step, Step); 5] = [
        (
            "unbinds the driver",
            |it| it.run(1, "unbind"),
            |it| it.run(1, "bind_device"),
        ),
        (
            "removes its device from the bus",
            |it| it.run(1, "remove_device"),
            |it| it.run(1, "rescan"),
        ),
        (
            "is paused",
            |it| monitor(it, "stop"),
            |it| monitor(it, "cont"),
        ),
        ("reboots", reboot, |it| it.run(1, "modprobe softib")),
        ("is killed", |it| it.cluster.kill(1), power_on),
    ];
    let cases = outages.map(|(name, leave, come_back)| {
        let name = format!("the link outlives a peer that {name}");
        case(name, move |guests| outage(guests, leave, come_back))
    });
    cases.into()
}

/// Guest `CLIENT` writes with the usual timeout, whose retries would run out in half of the pause.
pub(super) fn slow_peer<const CLIENT: usize>() -> Vec<Case> {
    let body = |guests: &mut Guests<'_>| {
        let port = guests.fresh_port();
        let perftest = format!("ib_write_bw -F -u 14 -q 8 --run_infinitely -p {port}");
        let server = guests.script(&format!("serve {port} {perftest}"));
        let client = guests.script(&format!("{perftest} {}", address(1)));
        let timeouts = guests.script("counter softib0 ack_timeouts");
        let before = guests.cluster.run(CLIENT, &timeouts)?;
        let server = guests.cluster.start_server(1, &server)?;
        let client = guests.cluster.start(CLIENT, &client)?;
        guests.run(1, "wait_for_traffic rc")?;
        monitor(guests, "stop")?;
        sleep(Duration::from_millis(1100));
        monitor(guests, "cont")?;
        guests.run(CLIENT, "wait_for_traffic rc")?;
        let after = guests.cluster.run(CLIENT, &timeouts)?;
        ensure!(
            before == after,
            "ack_timeouts went from {before} to {after}"
        );
        [client, server]
            .iter()
            .try_for_each(|task| guests.cluster.stop(task))
    };
    vec![case(
        "a peer that has no CPU for a second causes no timeout",
        body,
    )]
}

fn outage(guests: &mut Guests<'_>, leave: Step, come_back: Step) -> Result<()> {
    let port = guests.fresh_port();
    let perftest = format!("ib_write_bw -F -t 4 --run_infinitely -p {port}");
    let server = guests.script(&format!("serve {port} {perftest}"));
    let server = guests.cluster.start_server(1, &server)?;
    let client = guests.script(&format!("fails_by_completion {perftest} {}", address(1)));
    let client = guests.cluster.start(0, &client)?;
    guests.run(1, "wait_for_traffic rc")?;
    leave(guests)?;
    guests.cluster.finish(&client)?;
    guests.run(0, "wait_for state_is Down")?;
    come_back(guests)?;
    guests.run(0, "wait_for state_is Active")?;
    guests.cluster.stop(&server)?;
    // An HCA that is new needs its address again.
    guests.run(1, &join(1))?;
    traffic::pingpong(guests, 1, 0)
}

fn monitor(guests: &mut Guests<'_>, command: &str) -> Result<()> {
    guests.cluster.monitor(1, command)
}

fn reboot(guests: &mut Guests<'_>) -> Result<()> {
    // The root has no journal.
    guests.run(1, "sync")?;
    guests.cluster.reset(1)
}

fn power_on(guests: &mut Guests<'_>) -> Result<()> {
    guests.cluster.power_on()?;
    guests.run(1, "modprobe softib")
}
