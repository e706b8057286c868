// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The requests that one QP makes of another, and the model of what they must do.

use crate::cable::Cable;
use crate::client::*;
use crate::fabric::Fabric;
use crate::host::Buffer;
use rand::{rngs::SmallRng, seq::IndexedRandom, Rng};
use softib_abi::{
    Completion, Operation, Placement, QpState, SendFlags, Sge, WcFlags, WcOpcode, WcStatus,
};

const MAX_REQUESTS: usize = 16;
const MAX_LENGTH: usize = 1500;
const GRH: usize = 40;
/// The room of each request and of each receive.
const SLOT: usize = MAX_LENGTH + GRH;
/// The size of the remote region, which is small so that requests overlap.
const TARGET: usize = 1600;

/// What a schedule guarantees.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Promise {
    /// Everything arrives.
    All,
    /// Everything arrives on RC and XRC.
    Reliable,
    /// What arrives is right.
    Integrity,
}

/// What a receive must show.
#[derive(Debug, PartialEq)]
struct Message {
    opcode: WcOpcode,
    immediate: Option<u32>,
    length: usize,
    bytes: Vec<u8>,
}

pub(super) struct Flow {
    kind: Kind,
    local: Mr,
    target: Mr,
    inbox: Mr,
    srq: Option<Srq>,
    /// What each request's slot must begin with, once it has succeeded.
    results: Vec<Vec<u8>>,
    /// The target before the first request and after each.
    history: Vec<Vec<u8>>,
    /// Each with the number of its request.
    messages: Vec<(usize, Message)>,
    receives: usize,
    /// A read may be repeated, so whatever next changes the target must be fenced.
    unfenced_read: bool,
}

fn random_bytes(rng: &mut SmallRng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes[..]);
    bytes
}

/// Three SGEs, of which any may be empty, that cover `length` bytes from `start`.
fn split(rng: &mut SmallRng, region: &Mr, start: usize, length: usize) -> [Sge; 3] {
    let first = rng.random_range(0..=length);
    let second = rng.random_range(first..=length);
    [(0, first), (first, second), (second, length)]
        .map(|(from, to)| region.sge(start + from, to - from))
}

impl Flow {
    pub(super) fn new(
        fabric: &mut Fabric<impl Cable>,
        rng: &mut SmallRng,
        kind: Kind,
        [from, to]: [&mut Qp; 2],
    ) -> Self {
        let (pd, xrcd) = (fabric.nodes[to.side].pd, fabric.nodes[to.side].xrcd);
        let srq = (kind == Kind::XrcInitiator).then(|| fabric.srq(to.side, pd, Some(xrcd)));
        from.remote_srq = srq.as_ref().map(|srq| srq.id);
        let initial = random_bytes(rng, TARGET);
        Self {
            kind,
            local: fabric.register(from.side, vec![0; MAX_REQUESTS * SLOT]),
            target: fabric.register(to.side, initial.clone()),
            inbox: fabric.register(to.side, vec![0; MAX_REQUESTS * SLOT]),
            srq,
            results: Vec::new(),
            history: vec![initial],
            messages: Vec::new(),
            receives: 0,
            unfenced_read: false,
        }
    }

    /// The memory at the requester's end, or at the responder's.
    pub(super) fn memory(&self, end: usize) -> [&Buffer; 2] {
        [
            [&self.local.buffer; 2],
            [&self.target.buffer, &self.inbox.buffer],
        ][end]
    }

    fn is_reliable(&self) -> bool {
        matches!(self.kind, Kind::Rc | Kind::XrcInitiator)
    }

    fn choose(&self, rng: &mut SmallRng) -> (Operation, usize, usize) {
        let length = [
            *[0, 1, 256, 512, 1024].choose(rng).unwrap(),
            rng.random_range(0..=MAX_LENGTH),
        ][rng.random_range(0..2)];
        let (offset, word) = (
            rng.random_range(0..=TARGET - length),
            8 * rng.random_range(0..4),
        );
        let (remote, at_word, number) = (
            self.target.at(offset),
            self.target.at(word),
            self.results.len() as u32,
        );
        let held = u64::from_ne_bytes(*self.history.last().unwrap()[word..].first_chunk().unwrap());
        let swap = Operation::CompareSwap {
            remote: at_word,
            compare: held ^ rng.random_range(0..2),
            swap: rng.random(),
        };
        let flush = Operation::Flush {
            remote,
            length: length as u32,
            placement: Placement::GLOBAL,
            whole_region: false,
        };
        let choices = [
            (Operation::Send, 0, length),
            (Operation::SendWithImm(number), 0, length),
            (Operation::Write(remote), offset, length),
            (Operation::WriteWithImm(remote, number), offset, length),
            (Operation::Read(remote), offset, length),
            (Operation::Read(remote), offset, length),
            (Operation::FetchAdd(at_word, rng.random()), word, 8),
            (swap, word, 8),
            (Operation::AtomicWrite(at_word, rng.random()), word, 0),
            (flush, 0, 0),
        ];
        let count = match self.kind {
            Kind::Ud => 2,
            Kind::Uc => 4,
            _ => choices.len(),
        };
        *choices[..count].choose(rng).unwrap()
    }

    /// Applies a request to the model, and returns what it leaves in its local buffer.
    fn model(&mut self, operation: Operation, offset: usize, mut data: Vec<u8>) -> Vec<u8> {
        let mut target = self.history.last().unwrap().clone();
        let (length, place) = (data.len(), &mut target[offset..]);
        let mut update = |change: &dyn Fn(u64) -> u64| {
            let word = place.first_chunk_mut().unwrap();
            std::mem::replace(word, change(u64::from_ne_bytes(*word)).to_ne_bytes()).to_vec()
        };
        match operation {
            Operation::FetchAdd(_, addend) => data = update(&|held| held.wrapping_add(addend)),
            Operation::CompareSwap { compare, swap, .. } => {
                data = update(&|held| if held == compare { swap } else { held })
            }
            Operation::AtomicWrite(_, bytes) => place[..8].copy_from_slice(&bytes),
            Operation::Write(_) | Operation::WriteWithImm(..) => {
                place[..length].copy_from_slice(&data)
            }
            Operation::Read(_) => data = place[..length].to_vec(),
            _ => {}
        }
        let message = match operation {
            Operation::Send => Some((WcOpcode::Recv, None, data.clone())),
            Operation::SendWithImm(value) => Some((WcOpcode::Recv, Some(value), data.clone())),
            Operation::WriteWithImm(_, value) => {
                Some((WcOpcode::RecvWriteWithImm, Some(value), vec![]))
            }
            _ => None,
        };
        let number = self.results.len();
        self.messages
            .extend(message.map(|(opcode, immediate, bytes)| {
                (
                    number,
                    Message {
                        opcode,
                        immediate,
                        length,
                        bytes,
                    },
                )
            }));
        self.history.push(target);
        data
    }

    pub(super) fn post(
        &mut self,
        fabric: &mut Fabric<impl Cable>,
        rng: &mut SmallRng,
        qp: &mut Qp,
    ) {
        if self.results.len() == MAX_REQUESTS {
            return;
        }
        let (operation, offset, length) = self.choose(rng);
        let (slot, data) = (self.results.len() * SLOT, random_bytes(rng, length));
        self.local.buffer.bytes.borrow_mut()[slot..][..length].copy_from_slice(&data);
        let result = self.model(operation, offset, data.clone());
        self.results.push(result);

        let changes = matches!(&self.history[..], [.., before, after] if before != after);
        let fenced = changes && std::mem::take(&mut self.unfenced_read);
        self.unfenced_read |= matches!(operation, Operation::Read(_));
        qp.stage(
            if fenced {
                SendFlags::FENCE
            } else {
                SendFlags::NONE
            },
            operation,
            &split(rng, &self.local, slot, length),
        );
        if operation.opcode().sends_payload() && length <= 320 && rng.random() {
            qp.send.set_inline([&data[..]].into_iter()).unwrap();
        }
        fabric.commit(qp);
    }

    /// Posts a receive for each message that has none yet.
    pub(super) fn post_receives(&mut self, fabric: &mut Fabric<impl Cable>, qp: &mut Qp) {
        for index in self.receives..self.messages.len() {
            let sges = [
                self.inbox.sge(index * SLOT, 300),
                self.inbox.sge(index * SLOT + 300, SLOT - 300),
            ];
            match &mut self.srq {
                Some(srq) => srq.post(index as u64, &sges),
                None => fabric.post_recv(qp, index as u64, &sges),
            }
        }
        self.receives = self.messages.len();
    }

    /// Checks the flow once all is idle, and returns whether every request succeeded.
    pub(super) fn check(
        &mut self,
        fabric: &mut Fabric<impl Cable>,
        [from, to]: [&mut Qp; 2],
        promise: Promise,
    ) -> bool {
        let sent = from.sent.poll();
        assert_eq!(
            sent.len(),
            self.results.len(),
            "each request completes once"
        );
        let succeeded = successes(&sent, &[WcStatus::RetryExceeded, WcStatus::Flushed]);
        assert!(
            succeeded == sent.len() || promise == Promise::Integrity,
            "{sent:?}"
        );
        for (index, result) in self.results.iter().enumerate().take(succeeded) {
            assert_eq!(
                &self.local.buffer.get(index * SLOT, result.len()),
                result,
                "request {index}"
            );
        }

        let received = self
            .srq
            .as_mut()
            .map_or(&mut to.received, |srq| &mut srq.cq)
            .poll();
        if self.srq.is_none() && fabric.state(to) == QpState::Error {
            assert_eq!(received.len(), self.receives, "each receive completes once");
        }
        let arrived = successes(&received, &[WcStatus::Flushed]);
        let arrived: Vec<_> = received[..arrived]
            .iter()
            .map(|completion| self.message(completion))
            .collect();
        if self.is_reliable() || promise == Promise::All {
            self.check_exact(succeeded, &arrived);
        } else {
            self.check_intact(&arrived);
        }
        succeeded == sent.len()
    }

    fn message(&self, completion: &Completion) -> Message {
        let skip = if self.kind == Kind::Ud { GRH } else { 0 };
        let (opcode, length) = (completion.opcode, completion.byte_len as usize - skip);
        let stored = if opcode == WcOpcode::Recv { length } else { 0 };
        Message {
            opcode,
            immediate: completion
                .flags
                .contains(WcFlags::WITH_IMM)
                .then_some(completion.imm_or_key),
            length,
            bytes: self
                .inbox
                .buffer
                .get(completion.wr_id as usize * SLOT + skip, stored),
        }
    }

    /// Some first requests, all that succeeded among them, ran once each and in order. The next
    /// may have run in part.
    fn check_exact(&self, succeeded: usize, arrived: &[Message]) {
        assert!(arrived.iter().eq(self
            .messages
            .iter()
            .map(|(_, message)| message)
            .take(arrived.len())));
        let target = self.target.buffer.all();
        let explains = |ran: usize| {
            let (before, after) = (
                &self.history[ran],
                self.history.get(ran + 1).unwrap_or(&self.history[ran]),
            );
            self.messages
                .iter()
                .filter(|(number, _)| *number < ran)
                .count()
                == arrived.len()
                && (target == *before
                    || (0..TARGET).all(|at| target[at] == before[at] || target[at] == after[at]))
        };
        assert!(
            (succeeded..self.history.len()).any(explains),
            "the responder's state fits no point in the flow"
        );
    }

    /// Whatever arrived was sent.
    fn check_intact(&self, arrived: &[Message]) {
        for message in arrived {
            assert!(
                self.messages.iter().any(|(_, sent)| sent == message),
                "{message:?}"
            );
        }
        for (at, byte) in self.target.buffer.all().into_iter().enumerate() {
            assert!(self.history.iter().any(|state| state[at] == byte));
        }
    }
}

/// Checks that completions are in order, and that only flushes follow a first error that is one of
/// `errors`. Returns how many succeeded.
fn successes(completions: &[Completion], errors: &[WcStatus]) -> usize {
    assert!(completions
        .iter()
        .map(|completion| completion.wr_id)
        .eq(0..completions.len() as u64));
    let count = completions
        .iter()
        .take_while(|completion| completion.status == WcStatus::Success)
        .count();
    if let [first, rest @ ..] = &completions[count..] {
        assert!(errors.contains(&first.status), "{first:?}");
        assert!(rest
            .iter()
            .all(|completion| completion.status == WcStatus::Flushed));
    }
    count
}
