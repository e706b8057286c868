// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Several guests on one subnet. Guest 0 has a cable to each of the others, and runs opensm.

mod cable;
mod member;

use std::fmt::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure, Context, Result};
use tempfile::TempDir;

use crate::guest::Guest;
use crate::process::POLL;
use crate::products::Products;
use crate::qemu::Machine;
pub(crate) use cable::Cable;
use member::Member;
pub(crate) use member::Task;

/// For a guest to boot, or to finish a script of the rig's own.
const LIMIT: Duration = Duration::from_secs(600);

/// What the guests are like.
pub(crate) struct Plan<'a> {
    pub(crate) products: &'a Products,
    pub(crate) more_modules: &'a [&'a Path],
    pub(crate) machine: Machine,
    pub(crate) guests: usize,
    /// Becomes every guest's `/share`.
    pub(crate) share: Option<&'a Path>,
    /// Whether guest 0's `hvc0` is this terminal.
    pub(crate) terminal: bool,
    /// Whether guests 0 and 1 also have an Ethernet cable between them, as `eth0`.
    pub(crate) ethernet: bool,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(products: &'a Products, machine: Machine, guests: usize) -> Self {
        Self {
            products,
            more_modules: &[],
            machine,
            guests,
            share: None,
            terminal: false,
            ethernet: false,
        }
    }
}

/// Running guests, which end when this is dropped, as do their cables.
pub(crate) struct Cluster<'a> {
    plan: Plan<'a>,
    /// `None` for a guest that has been killed.
    members: Vec<Option<Member>>,
    cables: Vec<Cable>,
    sockets: TempDir,
}

/// The IPoIB address of a guest's `softib0`.
pub(crate) fn address(guest: usize) -> String {
    format!("10.73.0.{}", guest + 1)
}

impl<'a> Cluster<'a> {
    /// Boots the guests, without loading softib.
    pub(crate) fn boot(plan: Plan<'a>) -> Result<Self> {
        let sockets = TempDir::new()?;
        let cables = (1..plan.guests).map(|guest| Cable::serve(sockets.path(), guest));
        let mut cluster = Self {
            cables: cables.collect::<Result<_>>()?,
            members: (0..plan.guests).map(|_| None).collect(),
            plan,
            sockets,
        };
        cluster.power_on()?;
        Ok(cluster)
    }

    /// Boots the guests that are not running.
    pub(crate) fn power_on(&mut self) -> Result<()> {
        for index in 0..self.members.len() {
            if self.members[index].is_none() {
                let mut guest = Guest::new(self.plan.products, self.plan.more_modules)?;
                guest.devices = self.devices(index);
                self.members[index] = Some(Member::boot(guest, index, &self.plan)?);
            }
        }
        self.wait_for_boots()
    }

    /// Resets a guest, whose kernel gets no notice, and waits until it has booted again.
    pub(crate) fn reset(&mut self, guest: usize) -> Result<()> {
        self.member(guest)?.reset()?;
        self.wait_for_boots()
    }

    /// Ends a guest's QEMU at once.
    pub(crate) fn kill(&mut self, guest: usize) -> Result<()> {
        let member = self.members[guest].take().context("it is not running")?;
        member.kill()
    }

    /// Gives a command to a guest's QEMU.
    pub(crate) fn monitor(&mut self, guest: usize, command: &str) -> Result<()> {
        self.member(guest)?.boot.qemu.monitor(command)
    }

    /// The cable between guest 0 and `guest`.
    pub(crate) fn cable(&self, guest: usize) -> &Cable {
        &self.cables[guest - 1]
    }

    /// Gives guest 0 the fabric of `topology`, or else the one that joins all guests, and waits
    /// until every guest's ports are Active and have addresses.
    pub(crate) fn bring_up(&mut self, topology: Option<Vec<u8>>) -> Result<()> {
        let guests = self.members.len();
        let mut first = format!("softib up --ipoib={}", address(0));
        if let Some(topology) = topology.or((guests > 2).then(|| star(guests).into())) {
            self.member(0)?.guest.add("topology", topology)?;
            first += " /rig/topology";
        }
        let mut tasks = vec![self.start(0, &first)?];
        for guest in 1..guests {
            tasks.push(self.start(guest, &join(guest))?);
        }
        tasks
            .iter()
            .try_for_each(|task| self.finish(task).map(drop))
    }

    /// Starts `script` under bash, keeping its output.
    pub(crate) fn start(&mut self, guest: usize, script: &str) -> Result<Task> {
        self.member(guest)?.start(script, false)
    }

    /// Starts `script` under bash, with its output on ours.
    pub(crate) fn start_aloud(&mut self, guest: usize, script: &str) -> Result<Task> {
        self.member(guest)?.start(script, true)
    }

    /// Waits for `task` to succeed, and returns its output.
    pub(crate) fn finish(&mut self, task: &Task) -> Result<String> {
        let ended = self.wait(Some(LIMIT), || task.status().is_some())?;
        ensure!(ended, "no result within {} s from {task}", LIMIT.as_secs());
        ensure!(task.status() == Some(0), "a failure of {task}");
        Ok(task.output())
    }

    /// Runs `script`, which must succeed, and returns its output.
    pub(crate) fn run(&mut self, guest: usize, script: &str) -> Result<String> {
        let task = self.start(guest, script)?;
        self.finish(&task)
    }

    /// Starts a script that uses `serve` of `selftests/lib/guests.sh`, and waits until it listens.
    pub(crate) fn start_server(&mut self, guest: usize, script: &str) -> Result<Task> {
        let server = self.start(guest, script)?;
        self.wait(Some(LIMIT), || {
            server.is_ready() || server.status().is_some()
        })?;
        ensure!(server.is_ready(), "no server came of {server}");
        Ok(server)
    }

    /// Runs a server and then its client, and returns what the client printed.
    pub(crate) fn pair(&mut self, server: (usize, &str), client: (usize, &str)) -> Result<String> {
        let server = self.start_server(server.0, server.1)?;
        match self.run(client.0, client.1) {
            Ok(output) => self.finish(&server).map(|_| output),
            Err(error) => {
                self.stop(&server)?;
                bail!("{error:#}\nagainst {server}")
            }
        }
    }

    /// Ends `task` and its children, if they still run.
    pub(crate) fn stop(&mut self, task: &Task) -> Result<()> {
        if self.member(task.guest)?.was_given(task) {
            self.run(task.guest, &task.killer())?;
        }
        Ok(())
    }

    /// Whether `condition` came true within `limit`. Fails if a guest stops or its kernel warns.
    pub(crate) fn wait(
        &mut self,
        limit: Option<Duration>,
        mut condition: impl FnMut() -> bool,
    ) -> Result<bool> {
        let start = Instant::now();
        loop {
            let is_met = condition();
            (self.members.iter_mut().flatten()).try_for_each(Member::tend)?;
            if is_met || limit.is_some_and(|limit| start.elapsed() > limit) {
                return Ok(is_met);
            }
            sleep(POLL);
        }
    }

    /// Has the guests unload softib and power off, and checks their logs.
    pub(crate) fn shut_down(mut self) -> Result<()> {
        self.members.iter_mut().flatten().for_each(Member::dismiss);
        (self.members.iter_mut().flatten()).try_for_each(|member| member.finish(LIMIT))
    }

    pub(crate) fn where_logs_are(&self) -> String {
        let members = self.members.iter().flatten();
        Vec::from_iter(members.map(|member| member.guest.where_logs_are())).join("\n")
    }

    fn member(&mut self, guest: usize) -> Result<&mut Member> {
        let member = self.members[guest].as_mut();
        member.with_context(|| format!("guest {guest} is not running"))
    }

    fn wait_for_boots(&mut self) -> Result<()> {
        let flags = Vec::from_iter(self.members.iter().flatten().map(Member::ready_flag));
        let booted = self.wait(Some(LIMIT), || flags.iter().all(|flag| flag.exists()))?;
        ensure!(booted, "a guest did not boot\n{}", self.where_logs_are());
        Ok(())
    }

    /// QEMU's arguments for a guest's cables.
    fn devices(&self, guest: usize) -> Vec<String> {
        let mut arguments = Vec::new();
        for (far, cable) in (1..).zip(&self.cables) {
            if guest == 0 || guest == far {
                arguments.extend(["-chardev".into(), cable.chardev()]);
                arguments.extend(["-device".into(), cable.device()]);
            }
        }
        if self.plan.ethernet && guest < 2 {
            let path = self.sockets.path().join("ethernet");
            let role = ["server=on", "reconnect-ms=100"][guest];
            let path = path.display();
            arguments.extend([
                "-netdev".into(),
                format!("stream,id=ethernet,addr.type=unix,addr.path={path},{role}"),
                "-device".into(),
                format!("virtio-net-pci,netdev=ethernet,romfile=,mac=52:54:00:00:00:0{guest}"),
            ]);
        }
        arguments
    }
}

/// The script with which a guest other than 0 joins the subnet.
pub(crate) fn join(guest: usize) -> String {
    format!("softib up --remote-sm --ipoib={}", address(guest))
}

/// Guest 0's topology: a switch, with its own HCA and the other guests on it.
fn star(guests: usize) -> String {
    let mut text = format!("Ca 1 \"softib0\"\nSwitch {guests} \"switch0\"\n[1] \"softib0\"[1]\n");
    for cable in 0..guests - 1 {
        let _ = writeln!(text, "[{}] \"pci{cable}\"[1]", cable + 2);
    }
    text
}
