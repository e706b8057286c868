// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Stock programs, with the server in one guest and the client in another.

use anyhow::{ensure, Result};

use super::{case, Case, Guests};
use crate::cluster::address;

const ITERATIONS: u32 = 10;

const PINGPONGS: [(&str, &str); 4] = [
    ("rc", "ibv_rc_pingpong --chk"),
    ("ud", "ibv_ud_pingpong --chk"),
    ("rc", "ibv_srq_pingpong --chk -q 2"),
    ("xrc", "ibv_xsrq_pingpong"),
];
const PERFTESTS: [(&str, &str); 4] = [
    ("rc", "ib_write_bw -F -u 20 -c RC"),
    ("rc", "ib_send_lat -F -u 20 -c RC"),
    ("xrc", "ib_read_bw -F -u 20 -c XRC"),
    ("xrc", "ib_send_bw -F -u 20 -c XRC"),
];

pub(super) fn back_to_back() -> Vec<Case> {
    let mut cases = vec![case("an idle link raises no interrupt", |guests| {
        guests.run(0, "falls_silent")
    })];
    cases.push(case("the cable's memory is mapped write-back", |guests| {
        guests.run(0, "is_write_back")
    }));
    for ber in ["0", "1e-6"] {
        let mut add = |name: &str, body: fn(&mut Guests<'_>) -> Result<()>| {
            let name = format!("{name}, BER {ber}");
            cases.push(case(name, move |guests| with_noise(guests, ber, body)));
        };
        add("the pingpongs", |guests| each(guests, &PINGPONGS));
        add("perftest on RC and XRC", |guests| each(guests, &PERFTESTS));
        add("rping -V", rping);
        add("IPoIB", ipoib);
        add("NVMe over Fabrics", nvme);
    }
    cases.push(case("settings made at one end reach the other", settings));
    cases.push(case("Open MPI over XRC", mpi));
    cases
}

pub(super) fn through_switch() -> Vec<Case> {
    let everyone = |guests: &mut Guests<'_>| {
        guests.run(
            2,
            "(($(ibhosts | wc -l) == 3 && $(ibswitches | wc -l) == 1))",
        )?;
        let mut pairs = [(0, 1), (1, 2), (2, 0)].into_iter();
        pairs.try_for_each(|(server, client)| exchange(guests, server, client, PINGPONGS[3]))
    };
    let rebind = |guests: &mut Guests<'_>| {
        guests.run(0, "unbind")?;
        guests.run(1, "wait_for state_is Down")?;
        guests.run(0, "bind_device")?;
        guests.run(1, "wait_for state_is Active")?;
        pingpong(guests, 2, 1)
    };
    vec![
        case("three guests reach each other through a switch", everyone),
        case(
            "a device that is bound again returns to its switch port",
            rebind,
        ),
    ]
}

/// Shows that two guests reach each other.
pub(super) fn pingpong(guests: &mut Guests<'_>, server: usize, client: usize) -> Result<()> {
    let reaches = format!("wait_for ping -c 1 -W 1 {}", address(server));
    guests.run(client, &reaches)?;
    exchange(guests, server, client, PINGPONGS[0])
}

fn each(guests: &mut Guests<'_>, programs: &[(&str, &str)]) -> Result<()> {
    (programs.iter()).try_for_each(|&program| exchange(guests, 0, 1, program))
}

/// Runs both ends of a program that takes `-p` and `-n`.
fn exchange(
    guests: &mut Guests<'_>,
    server: usize,
    client: usize,
    (transport, program): (&str, &str),
) -> Result<()> {
    let port = guests.fresh_port();
    let program = format!("{program} -p {port} -n {ITERATIONS}");
    let serve = format!("receives {transport} {ITERATIONS} serve {port} {program}");
    let connect = format!("{program} {}", address(server));
    guests.pair((server, &serve), (client, &connect))
}

/// Runs `body` on a cable that guest 1 has given this bit-error rate.
fn with_noise(
    guests: &mut Guests<'_>,
    ber: &str,
    body: fn(&mut Guests<'_>) -> Result<()>,
) -> Result<()> {
    guests.run(1, &format!("softib link set softib0:1 --ber {ber}"))?;
    let before = guests.counter(0, "corrected_blocks")?;
    body(guests)?;
    let corrected = guests.counter(0, "corrected_blocks")? - before;
    ensure!((corrected > 0) == (ber != "0"), "{corrected} corrections");
    Ok(())
}

fn rping(guests: &mut Guests<'_>) -> Result<()> {
    let options = format!(
        "-a {} -p {} -C 20 -S 60000 -V",
        address(0),
        guests.fresh_port()
    );
    let serve = format!("receives rc 300 serve_when cm_listening rping -s {options}");
    guests.pair((0, &serve), (1, &format!("rping -c {options}")))
}

fn ipoib(guests: &mut Guests<'_>) -> Result<()> {
    let port = guests.fresh_port();
    let serve = format!("receives ud 256 serve {port} socat -t 60 TCP-LISTEN:{port} EXEC:cat");
    guests.pair((0, &serve), (1, &format!("tcp_echo {} {port}", address(0))))
}

fn nvme(guests: &mut Guests<'_>) -> Result<()> {
    guests.run(0, &format!("nvme_target {}", address(0)))?;
    guests.run(1, &format!("receives rc 256 nvme_host {}", address(0)))
}

fn settings(guests: &mut Guests<'_>) -> Result<()> {
    let set = "softib link set softib0:1";
    guests.run(1, &format!("{set} --speed edr --width 8 --coding off"))?;
    guests.run(0, "cable_is speed=edr width=8 fec=rs528 coding=off")?;
    pingpong(guests, 0, 1)?;
    guests.run(
        0,
        &format!("{set} --speed fdr --width 4 --coding on --ber 0"),
    )?;
    guests.run(
        1,
        "wait_for state_is Active; cable_is fec=fire coding=on ber=0",
    )?;
    pingpong(guests, 0, 1)
}

fn mpi(guests: &mut Guests<'_>) -> Result<()> {
    guests.run(
        0,
        "mpicc -o /share/mpi-checked /rig/selftests/mpi/checked.c",
    )?;
    let (port, near, far) = (guests.fresh_port(), address(0), address(1));
    let launcher = format!("receives xrc 500 mpi_launcher {port}");
    let job = format!("receives xrc 500 mpi_job {near}:2,{far}:2 {port}");
    guests.pair((1, &launcher), (0, &job))
}
