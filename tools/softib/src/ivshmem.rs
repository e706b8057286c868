// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib ivshmem-server`: one cable between two QEMUs.
//!
//! It hands each the shared memory and both doorbells, by QEMU's ivshmem protocol, and takes no
//! part in the traffic.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::IoSlice,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd},
        unix::{
            fs::{FileExt, OpenOptionsExt},
            net::{UnixListener, UnixStream},
        },
    },
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::{
    poll::{poll, PollFd, PollFlags, PollTimeout},
    sys::{
        eventfd::{EfdFlags, EventFd},
        memfd::{memfd_create, MemFdCreateFlag},
        signal::{SigSet, Signal},
        signalfd::SignalFd,
        socket::{sendmsg, ControlMessage, MsgFlags},
    },
};
use softib_ivshmem::{Header, Side, MEMORY_BYTES};

const PROTOCOL_VERSION: i64 = 0;
/// The number that comes with the shared memory. All others are peer IDs.
const MEMORY: i64 = -1;
const SIDES: [Side; 2] = [Side::A, Side::B];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Unix socket to create, for both QEMUs' -chardev
    socket: PathBuf,
    /// Keep the shared memory in this new file, where other programs can reach it
    #[arg(long, value_name = "FILE")]
    memory: Option<PathBuf>,
}

/// A file that this process made, and removes when it ends.
struct Created<'a>(&'a Path);

impl Drop for Created<'_> {
    fn drop(&mut self) {
        // Someone else may have removed it.
        let _ = fs::remove_file(self.0);
    }
}

pub(crate) fn serve(args: &Args) -> Result<()> {
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    signals.thread_block()?;
    let stop = SignalFd::new(&signals)?;
    let cannot_create = |path: &Path| format!("cannot create {}", path.display());
    let memory = match &args.memory {
        Some(path) => (File::options().read(true).write(true).create_new(true))
            .mode(0o600)
            .open(path)
            .with_context(|| cannot_create(path))?,
        None => memfd_create(c"softib", MemFdCreateFlag::MFD_CLOEXEC)?.into(),
    };
    let _memory = args.memory.as_deref().map(Created);
    let cable = Cable::new(memory, &path::absolute(&args.socket)?)?;
    let listener = UnixListener::bind(&args.socket).with_context(|| cannot_create(&args.socket))?;
    let _socket = Created(&args.socket);
    cable.serve(&listener, stop.as_fd())
}

/// Sends one message. A QEMU that cannot be told has gone, which its socket will show.
fn tell(qemu: &UnixStream, number: i64, file: Option<BorrowedFd<'_>>) {
    let files = file.map(|file| [file.as_raw_fd()]);
    let rights = files.as_ref().map(|it| ControlMessage::ScmRights(it));
    let _ = sendmsg::<()>(
        qemu.as_raw_fd(),
        &[IoSlice::new(&number.to_le_bytes())],
        rights.as_slice(),
        MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT,
        None,
    );
}

/// To each QEMU the far side is always there, as the doorbells last as long as the cable. A QEMU
/// that is told of a peer's leaving uses freed memory when that peer's ID comes back.
struct Cable {
    memory: File,
    /// By side.
    doorbells: [EventFd; 2],
    peers: [Option<UnixStream>; 2],
}

impl Cable {
    /// The guests' GUIDs follow from `name`, and so last from one run to the next.
    fn new(memory: File, name: &Path) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        let cable = hasher.finish();
        let header = Header { cable }.to_words().map(u64::to_le_bytes);
        memory.set_len(MEMORY_BYTES as u64)?;
        memory.write_all_at(header.as_flattened(), 0)?;
        let doorbell = || EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC);
        Ok(Self {
            memory,
            doorbells: [doorbell()?, doorbell()?],
            peers: [None, None],
        })
    }

    fn peer(&self, side: Side) -> Option<&UnixStream> {
        self.peers[side as usize].as_ref()
    }

    /// Serves until `stop` can be read.
    fn serve(mut self, listener: &UnixListener, stop: BorrowedFd<'_>) -> Result<()> {
        loop {
            // QEMU never writes, so a socket that can be read has closed.
            let [a, b] = SIDES.map(|side| self.peer(side).map_or(stop, AsFd::as_fd));
            let mut files =
                [stop, a, b, listener.as_fd()].map(|file| PollFd::new(file, PollFlags::POLLIN));
            poll(&mut files, PollTimeout::NONE)?;
            match files.map(|file| file.any() == Some(true)) {
                [true, ..] => return Ok(()),
                [_, true, ..] => self.remove(Side::A)?,
                [_, _, true, _] => self.remove(Side::B)?,
                _ => self.add(listener.accept()?.0),
            }
        }
    }

    fn add(&mut self, qemu: UnixStream) {
        let Some(side) = SIDES.into_iter().find(|&side| self.peer(side).is_none()) else {
            return eprintln!("softib: refused a third QEMU: a cable has two ends");
        };
        tell(&qemu, PROTOCOL_VERSION, None);
        tell(&qemu, side as i64, None);
        tell(&qemu, MEMORY, Some(self.memory.as_fd()));
        for owner in [side.other(), side] {
            let doorbell = self.doorbells[owner as usize].as_fd();
            tell(&qemu, owner as i64, Some(doorbell));
        }
        self.peers[side as usize] = Some(qemu);
    }

    /// Says the goodbye that a killed guest could not.
    fn remove(&mut self, side: Side) -> Result<()> {
        self.peers[side as usize] = None;
        let generation = side.generation_offset() as u64;
        self.memory.write_all_at(&0u64.to_le_bytes(), generation)?;
        // This fails only if the doorbell is ringing already.
        let _ = self.doorbells[side.other() as usize].write(1);
        Ok(())
    }
}
