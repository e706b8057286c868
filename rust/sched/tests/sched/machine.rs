// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! A machine with any number of CPUs, whose threads carry out the scheduler's decisions as the
//! driver does. Each locking, unlocking and decision is a step, and the CPUs' steps interleave.

use crate::fabric::{Burst, Fabric, Node, Turn};
use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_sched::{Cpu, Decision, Pool, Role, Run, Target, Workers};
use softib_time::{Duration, Instant};
use std::rc::Rc;

/// How long a task runs before its equals get the CPU.
const SLICE: Duration = Duration::from_millis(3);

/// A task runs only while no task of a higher class wants its CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Idle,
    Normal,
    HighPriority,
    RealTime,
}

pub(crate) enum Program {
    /// Posts so many bursts, at most `depth` at a time, and polls in between unless it is deaf.
    Process {
        burst: Burst,
        left: u64,
        posted: u64,
        depth: u64,
        polls: bool,
    },
    Worker {
        node: usize,
        role: Role,
        pool: Pool,
    },
    Hog,
}

struct Running<'a> {
    origin: usize,
    run: Run<'a, Rc<Node>>,
    /// The turn that is under way, with its node locked.
    turn: Option<(Target<Rc<Node>>, Turn)>,
}

struct Task<'a> {
    class: Class,
    program: Program,
    has_started: bool,
    /// While this is present, the task cannot be preempted.
    running: Option<Running<'a>>,
}

#[derive(Default)]
struct Processor<'a> {
    now: Instant,
    slice_end: Instant,
    /// The first has the CPU.
    tasks: Vec<Task<'a>>,
}

impl Cpu for Processor<'_> {
    fn now(&self) -> Instant {
        self.now
    }

    fn should_yield(&self) -> bool {
        let [current, others @ ..] = &self.tasks[..] else {
            return false;
        };
        let is_over = self.now >= self.slice_end;
        (others.iter()).any(|it| it.class > current.class || (it.class == current.class && is_over))
    }

    fn is_otherwise_idle(&self) -> bool {
        self.tasks.len() == 1
    }
}

pub(crate) struct Machine<'a> {
    fabric: &'a Fabric,
    cpus: Vec<Processor<'a>>,
    workers: Workers,
    /// For each node: when its timer expires, and on which CPU.
    timers: Vec<Option<(Instant, usize)>>,
    random: SmallRng,
    pub(crate) wakeups: u64,
}

impl<'a> Machine<'a> {
    pub(crate) fn new(fabric: &'a Fabric, cpus: usize, seed: u64) -> Self {
        Self {
            fabric,
            cpus: (0..cpus).map(|_| Processor::default()).collect(),
            workers: Workers::default(),
            timers: vec![None; fabric.nodes.len()],
            random: SmallRng::seed_from_u64(seed),
            wakeups: 0,
        }
    }

    pub(crate) fn now(&self) -> Instant {
        self.cpus.iter().map(Cpu::now).min().unwrap()
    }

    pub(crate) fn spawn(&mut self, cpu: usize, class: Class, program: Program) {
        self.cpus[cpu].tasks.push(Task {
            class,
            program,
            has_started: false,
            running: None,
        });
    }

    /// Runs until `is_done`, which must be before `limit`. Returns how long that took.
    #[track_caller]
    pub(crate) fn run_until(
        &mut self,
        limit: Duration,
        is_done: impl Fn(&Self) -> bool,
    ) -> Duration {
        let start = self.now();
        while !is_done(self) {
            let cpu = (0..self.cpus.len())
                .min_by_key(|&cpu| self.cpus[cpu].now)
                .unwrap();
            assert!(self.cpus[cpu].now.since(start) < limit, "stalled");
            let length = self
                .step(cpu)
                .plus(Duration::from_micros(self.random.random_range(0..2)));
            self.cpus[cpu].now = self.cpus[cpu].now.plus(length);
        }
        self.now().since(start)
    }

    pub(crate) fn set_timer(&mut self, node: usize, time: Instant, cpu: usize) {
        let timer = &mut self.timers[node];
        *timer = timer.filter(|(due, _)| *due <= time).or(Some((time, cpu)));
    }

    fn step(&mut self, cpu: usize) -> Duration {
        let now = self.cpus[cpu].now;
        for node in 0..self.timers.len() {
            if self.timers[node]
                .take_if(|&mut (due, at)| at == cpu && due <= now)
                .is_some()
            {
                self.wake(node, cpu);
            }
        }
        let processor = &mut self.cpus[cpu];
        let Some(current) = processor.tasks.first_mut() else {
            return Duration::from_micros(10);
        };
        if let Some(running) = current.running.take() {
            return self.continue_run(cpu, running);
        }
        if processor.should_yield() {
            processor.tasks.rotate_left(1);
            processor
                .tasks
                .sort_by_key(|task| std::cmp::Reverse(task.class));
            processor.slice_end = now.plus(SLICE);
        }
        self.run_program(cpu)
    }

    fn run_program(&mut self, cpu: usize) -> Duration {
        let processor = &mut self.cpus[cpu];
        let is_alone = processor.is_otherwise_idle();
        let (origin, role) = match &mut processor.tasks[0].program {
            Program::Hog => return Duration::from_micros(20),
            Program::Worker {
                role: Role::IdleWorker,
                ..
            } if !is_alone => {
                self.workers.note_no_idle_cpu(processor.now);
                processor.tasks.remove(0);
                return Duration::from_micros(5);
            }
            Program::Worker { node, role, .. } => (*node, *role),
            Program::Process {
                burst,
                left,
                posted,
                depth,
                polls,
            } => {
                let node = &self.fabric.nodes[burst.from];
                let batch = (*left).min(*depth - (*posted - node.completions.get().min(*posted)));
                node.inbox.borrow_mut().extend((0..batch).map(|_| *burst));
                (*left, *posted) = (*left - batch, *posted + batch);
                match batch {
                    0 if *polls && node.state.wants_poller() => (burst.from, Role::Poller),
                    0 => return Duration::from_micros(5),
                    _ => (burst.from, Role::Poster),
                }
            }
        };
        let run = Run::new(&self.fabric.nodes[origin].state, role);
        processor.tasks[0].has_started = true;
        processor.tasks[0].running = Some(Running {
            origin,
            run,
            turn: None,
        });
        Duration::from_micros(1)
    }

    fn continue_run(&mut self, cpu: usize, mut running: Running<'a>) -> Duration {
        let (fabric, now, origin) = (self.fabric, self.cpus[cpu].now, running.origin);
        let node_of = |target: &Target<Rc<Node>>| match target {
            Target::Origin => &fabric.nodes[origin],
            Target::Other(node) => &fabric.nodes[node.index],
        };
        let mut length = Duration::from_micros(1);
        if let Some((target, turn)) = running.turn.take() {
            let again = self.end_turn(cpu, node_of(&target), turn, &mut running.run);
            running.run.turn_taken(target, again);
        } else {
            match running.run.next(&self.cpus[cpu]) {
                Decision::Turn(target) => {
                    assert!(
                        !self.cpus[cpu].should_yield(),
                        "a turn on a CPU that is wanted"
                    );
                    let node = node_of(&target);
                    if !node.is_locked.replace(true) {
                        node.state.begin_turn();
                        let turn = fabric.step(node, now);
                        length = length.plus(turn.length);
                        running.turn = Some((target, turn));
                    }
                }
                Decision::Wake(target) => self.wake(node_of(&target).index, cpu),
                Decision::WakeAt(time) => self.set_timer(origin, time, cpu),
                Decision::Spin => {}
                Decision::Done => {
                    let tasks = &mut self.cpus[cpu].tasks;
                    if let Program::Worker { pool, .. } = tasks[0].program {
                        tasks.remove(0);
                        if pool == Pool::HighPriority {
                            self.workers.charge(now, now);
                        }
                    }
                    return length;
                }
            }
        }
        self.cpus[cpu].tasks[0].running = Some(running);
        length
    }

    /// Returns whether the node needs another turn.
    fn end_turn(
        &mut self,
        cpu: usize,
        node: &Node,
        turn: Turn,
        run: &mut Run<'a, Rc<Node>>,
    ) -> bool {
        let now = self.cpus[cpu].now;
        for (next, burst) in turn.sent {
            let neighbour = &self.fabric.nodes[next];
            neighbour.inbox.borrow_mut().push_back(burst);
            for end in [node, neighbour]
                .into_iter()
                .filter(|_| burst.traffic.is_bulk())
            {
                if run.note_bulk(&end.state, burst.traffic, now)
                    && self.workers.may_have_idle_cpu(now)
                {
                    self.queue_work(end.index, Role::IdleWorker, Pool::Normal, cpu);
                }
            }
            if run.enqueue(neighbour, burst.traffic).is_err() {
                self.wake(next, cpu);
            }
        }
        if let Some((due, _)) = node.delayed.get() {
            self.set_timer(node.index, due, cpu);
        }
        node.state.end_turn(now, node.completions.get());
        node.is_locked.set(false);
        turn.has_more || node.state.missed_request()
    }

    fn wake(&mut self, node: usize, cpu: usize) {
        if self.fabric.nodes[node].state.request_worker() {
            let Processor { now, tasks, .. } = &self.cpus[cpu];
            let is_real_time = tasks
                .first()
                .is_some_and(|task| task.class == Class::RealTime);
            self.queue_work(
                node,
                Role::Worker,
                self.workers.pool(*now, is_real_time),
                cpu,
            );
        }
    }

    /// As in the kernel, a work item that has not yet started is not queued again.
    fn queue_work(&mut self, node: usize, role: Role, pool: Pool, waker: usize) {
        let is_queued = |task: &Task<'_>| {
            let is_same = |it| it == (node, role, pool);
            !task.has_started
                && matches!(task.program, Program::Worker { node, role, pool } if is_same((node, role, pool)))
        };
        if self.cpus.iter().flat_map(|cpu| &cpu.tasks).any(is_queued) {
            return;
        }
        let load = |cpu: &usize| {
            let tasks = &self.cpus[*cpu].tasks;
            (tasks.iter().map(|task| task.class).max(), tasks.len())
        };
        let (cpu, class) = match pool {
            Pool::HighPriority => (waker, Class::HighPriority),
            Pool::Normal => (
                (0..self.cpus.len()).min_by_key(load).unwrap(),
                Class::Normal,
            ),
        };
        self.wakeups += 1;
        self.spawn(cpu, class, Program::Worker { node, role, pool });
    }
}
