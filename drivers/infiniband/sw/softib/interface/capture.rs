// SPDX-License-Identifier: GPL-2.0

//! `/dev/softib-capture`: write a port and what to tap, then read its records.
//!
//! Writing `stop` ends the stream after the records that it already holds, so that each one is
//! either read or counted as lost.

use crate::{
    fabric::{invalid, refuse, text, Fabric},
    node::NodeRef,
};
use kernel::{
    iov::{IovIterDest, IovIterSource},
    new_condvar, new_mutex, new_spinlock,
    prelude::*,
    sync::{Arc, CondVar, Mutex, MutexGuard, SpinLock},
};
use softib_link::{
    capture::{Sink, Tap},
    PortName,
};
use softib_os::stream;

/// What a capture holds for a reader that falls behind. Records past it are counted as lost.
const BACKLOG_BYTES: usize = 32 << 20;

/// The most that one read takes, since it keeps the port waiting meanwhile.
const READ_BYTES: usize = 64 << 10;

/// The longest request.
const REQUEST_BYTES: usize = 128;

/// A queue of bytes.
struct Backlog {
    bytes: VVec<u8>,
    written: usize,
    read: usize,
    /// Whether the capture was stopped, or its port has gone.
    ended: bool,
}

impl Backlog {
    fn len(&self) -> usize {
        self.written.wrapping_sub(self.read)
    }

    fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = &mut self.bytes[self.written % BACKLOG_BYTES..];
            let (now, later) = bytes.split_at(room.len().min(bytes.len()));
            softib_simd::copy(room, now);
            self.written = self.written.wrapping_add(now.len());
            bytes = later;
        }
    }

    /// Moves some of the oldest bytes to `out`, and returns how many.
    fn pop(&mut self, out: &mut [u8]) -> usize {
        let oldest = &self.bytes[self.read % BACKLOG_BYTES..];
        let len = oldest.len().min(self.len()).min(out.len());
        softib_simd::copy(out, &oldest[..len]);
        self.read = self.read.wrapping_add(len);
        len
    }
}

#[pin_data]
struct Pipe {
    #[pin]
    backlog: SpinLock<Backlog>,
    #[pin]
    changed: CondVar,
}

/// The port's end of a capture. Dropping it ends the stream.
struct Listener {
    tap: Tap,
    pipe: Arc<Pipe>,
}

impl Sink for Listener {
    fn tap(&self) -> Tap {
        self.tap
    }

    fn room(&self) -> usize {
        BACKLOG_BYTES - self.pipe.backlog.lock().len()
    }

    fn append(&mut self, bytes: &[u8]) {
        let mut backlog = self.pipe.backlog.lock();
        if backlog.len() == 0 {
            self.pipe.changed.notify_all();
        }
        backlog.push(bytes);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.pipe.backlog.lock().ended = true;
        self.pipe.changed.notify_all();
    }
}

/// A port with a listener, which goes when this does.
struct TappedPort(NodeRef, u8);

impl Drop for TappedPort {
    fn drop(&mut self) {
        // The port exists, so this cannot fail.
        let _ = self
            .0
            .with_port(self.1, |port| port.transceiver.capture().take());
    }
}

/// An open file.
#[pin_data]
pub(crate) struct Session {
    fabric: Arc<Fabric>,
    pipe: Arc<Pipe>,
    #[pin]
    stage: Mutex<Stage>,
}

enum Stage {
    Opened,
    Capturing { _port: TappedPort },
    Stopped,
}

impl Session {
    fn start(&self, request: &str) -> Result {
        let (name, tap) = PortName::split(request).map_err(invalid)?;
        let tap = tap.parse().map_err(invalid)?;

        let mut stage = self.stage.lock();
        if !matches!(*stage, Stage::Opened) {
            return Err(refuse(EBUSY, "an open file takes only one capture"));
        }
        let topology = self.fabric.lock();
        let node = &topology.find(&name)?.node;
        node.with_port(name.port(), |port| {
            let capture = port.transceiver.capture();
            if capture.is_some() {
                return Err(refuse(
                    EBUSY,
                    format_args!("{name} is being captured already"),
                ));
            }
            // A listener ends the stream when it is dropped, so its room comes first.
            let (room, pipe) = (KBox::<Listener>::new_uninit(GFP_KERNEL)?, self.pipe.clone());
            let listener = KBox::write(room, Listener { tap, pipe });
            *capture = Some(listener);
            Ok(())
        })??;
        let _port = TappedPort(node.clone(), name.port());
        *stage = Stage::Capturing { _port };
        Ok(())
    }

    /// The stage, unless the capture has not started.
    fn started(&self) -> Result<MutexGuard<'_, Stage>> {
        let stage = self.stage.lock();
        match *stage {
            Stage::Opened => Err(invalid("write a port and what to capture first")),
            _ => Ok(stage),
        }
    }
}

impl stream::Operations for Session {
    type Module = crate::Softib;
    type Owner = Arc<Fabric>;

    fn open(fabric: &Arc<Fabric>) -> Result<Pin<KBox<Self>>> {
        let backlog = Backlog {
            bytes: VVec::zeroed(BACKLOG_BYTES, GFP_KERNEL)?,
            written: 0,
            read: 0,
            ended: false,
        };
        let pipe = pin_init!(Pipe { backlog <- new_spinlock!(backlog), changed <- new_condvar!() });
        let pipe = Arc::pin_init(pipe, GFP_KERNEL)?;
        KBox::pin_init(
            pin_init!(Self { fabric: fabric.clone(), pipe, stage <- new_mutex!(Stage::Opened) }),
            GFP_KERNEL,
        )
    }

    fn write(&self, input: &mut IovIterSource<'_>) -> Result<usize> {
        let mut request = [0; REQUEST_BYTES];
        let request = request.get_mut(..input.len()).ok_or(E2BIG)?;
        if input.copy_from_iter(request) < request.len() {
            return Err(EFAULT);
        }
        match text(request)? {
            "stop" => *self.started()? = Stage::Stopped,
            line => self.start(line)?,
        }
        Ok(request.len())
    }

    fn read(&self, out: &mut IovIterDest<'_>) -> Result<usize> {
        drop(self.started()?);
        // The reader's pages may fault, so they cannot be written under the lock.
        let mut bounce = KVVec::zeroed(out.len().min(READ_BYTES), GFP_KERNEL)?;
        let mut backlog = self.pipe.backlog.lock();
        while backlog.len() == 0 && !backlog.ended {
            if self.pipe.changed.wait_interruptible(&mut backlog) {
                return Err(ERESTARTSYS);
            }
        }
        let len = backlog.pop(&mut bounce);
        drop(backlog);
        if out.copy_to_iter(&bounce[..len]) < len {
            return Err(EFAULT);
        }
        Ok(len)
    }
}
