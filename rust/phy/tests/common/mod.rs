// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Two ports and a cable, on a virtual clock.

// Each test program uses its own part of this.
#![allow(dead_code, unreachable_pub)]

pub mod reference;

use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_phy::*;
use softib_simd::Vector;
use zerocopy::FromZeros;

pub const SLOT_BYTES: usize = 36 * 1024;

pub fn rng(seed: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed)
}

pub fn mode(speed: Speed, width: Width, fec: Fec) -> Mode {
    Mode::new(speed, width, fec).unwrap()
}

/// Every width of each of the five codings.
pub fn codings() -> impl Iterator<Item = Mode> {
    Mode::all().filter(|it| matches!(it.speed(), Speed::Qdr | Speed::Fdr))
}

pub fn noise(ber: &str, seed: u64) -> Impairments {
    Impairments {
        ber: ber.parse().unwrap(),
        seed,
        ..Impairments::NONE
    }
}

pub fn random_bytes(rng: &mut SmallRng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    rng.fill(&mut bytes[..]);
    bytes
}

/// Link packets, and short and long frames.
pub fn random_frames(rng: &mut SmallRng, count: usize) -> Vec<Vec<u8>> {
    let frame = |_| {
        let length = match rng.random_range(0..8) {
            0 => LINK_PACKET_BYTES,
            1 => MAX_FRAME_BYTES,
            2 => rng.random_range(1..=MAX_FRAME_BYTES),
            _ => rng.random_range(1..300),
        };
        random_bytes(rng, length)
    };
    (0..count).map(frame).collect()
}

/// One lane of a burst, a bit at a time.
pub fn lane_bits(burst: &[u8], lane: usize) -> Vec<bool> {
    let words = Burst::parse(burst).unwrap().lane(lane).unwrap();
    let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
    reference::bits(&bytes)
}

pub struct Cable {
    pub ports: [Phy; 2],
    /// What each port's bursts pass through.
    pub channels: [Channel; 2],
    pub vector: Vector<'static>,
    pub scratch: Box<Scratch>,
    pub slot: Vec<u8>,
    pub now: u64,
    pub training_bursts: usize,
}

impl Cable {
    pub fn new(enabled: [Enabled; 2]) -> Self {
        let mut ports = enabled.map(Phy::new);
        ports.iter_mut().for_each(|port| port.plug(0));
        Self {
            ports,
            channels: Default::default(),
            vector: Vector::detect(),
            scratch: Box::new(Scratch::new_zeroed()),
            slot: vec![0xa5; SLOT_BYTES],
            now: 0,
            training_bursts: 0,
        }
    }

    pub fn trained(mode: Mode) -> Self {
        let mut cable = Self::new([Enabled::up_to(mode); 2]);
        cable.settle();
        assert_eq!(cable.modes(), [Some(mode); 2]);
        cable
    }

    pub fn impair(&mut self, impairments: Impairments) {
        for (i, channel) in (0..).zip(&mut self.channels) {
            let seed = impairments.seed * 2 + i;
            channel
                .set(Impairments {
                    seed,
                    ..impairments
                })
                .unwrap();
        }
    }

    pub fn modes(&self) -> [Option<Mode>; 2] {
        self.ports.each_ref().map(Phy::mode)
    }

    pub fn states(&self) -> [PhysicalState; 2] {
        self.ports.each_ref().map(Phy::state)
    }

    pub fn is_up(&self) -> bool {
        self.states() == [PhysicalState::LinkUp; 2]
    }

    /// The training burst that a port owes, as it leaves the channel.
    pub fn training_burst(&mut self, from: usize) -> Option<Vec<u8>> {
        if self.ports[from].train(self.vector.into(), &mut self.scratch, &mut self.slot) == 0 {
            return None;
        }
        self.training_bursts += 1;
        let length = self.channels[from].apply(&mut self.slot);
        Some(self.slot[..length].to_vec())
    }

    pub fn receive(&mut self, to: usize, burst: &[u8]) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        let keep = |frame: &[u8]| frames.push(frame.to_vec());
        self.ports[to].receive(self.now, self.vector.into(), &mut self.scratch, burst, keep);
        frames
    }

    /// Exchanges training bursts until neither port has more to say.
    pub fn settle(&mut self) {
        for _ in 0..20 {
            for from in 0..2 {
                if let Some(burst) = self.training_burst(from) {
                    self.receive(1 - from, &burst);
                }
            }
        }
        assert!(!self.ports.iter().any(Phy::owes_training), "endless talk");
    }

    /// Lets this many milliseconds pass.
    pub fn run(&mut self, milliseconds: u64) {
        let end = self.now + milliseconds * 1_000_000;
        self.settle();
        while self.now < end {
            let deadlines = self.ports.iter().filter_map(Phy::deadline);
            self.now = deadlines.fold(end, u64::min);
            self.ports.iter_mut().for_each(|port| port.expire(self.now));
            self.settle();
        }
    }

    /// Takes as many frames as fit one burst from port 0, and returns it as it leaves the channel.
    pub fn burst(&mut self, frames: &mut &[Vec<u8>]) -> Vec<u8> {
        let port = &mut self.ports[0];
        let mut burst = port
            .transmit(self.vector.into(), &mut self.scratch, &mut self.slot)
            .unwrap();
        while let Some(frame) = frames.first() {
            let fits = burst.fits(frame.len());
            assert_eq!(burst.push(frame), fits);
            if !fits {
                break;
            }
            *frames = &frames[1..];
        }
        assert!(burst.finish() > 0);
        let length = self.channels[0].apply(&mut self.slot);
        self.slot[..length].to_vec()
    }

    /// Sends frames from port 0, and returns those that port 1 delivers.
    pub fn send(&mut self, mut frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
        let mut delivered = Vec::new();
        while !frames.is_empty() {
            let burst = self.burst(&mut frames);
            delivered.extend(self.receive(1, &burst));
        }
        delivered
    }
}
