// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! One direction of a cable: noise, skew and dead lanes.

use crate::burst::{funnel, Slot, Word};
use crate::{counters::add, Ber, Burst, Error, Extent, Lanes, MAX_LANES, MAX_SKEW};

/// The longest error burst, in bits.
pub const MAX_ERROR_BURST: u8 = 64;

/// What a cable does to the bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Impairments {
    /// The share of the noisy lanes' bits that are flipped, whatever `burst` is.
    pub ber: Ber,
    /// The length of each error in bits, from 1 to [`MAX_ERROR_BURST`]. Its first and last bits are
    /// flipped, and each of those between with a chance of one half.
    pub burst: u8,
    /// Chooses the errors.
    pub seed: u64,
    /// The lanes that get errors.
    pub noisy: Lanes,
    /// How many bits late each lane arrives, up to [`MAX_SKEW`].
    pub skew: [u16; MAX_LANES],
    /// The lanes that carry only zeros.
    pub dead: Lanes,
}

impl Impairments {
    /// A perfect cable.
    pub const NONE: Self = Self {
        ber: Ber::ZERO,
        burst: 1,
        seed: 0,
        noisy: Lanes::ALL,
        skew: [0; MAX_LANES],
        dead: Lanes::NONE,
    };

    /// Checks that the values are in range.
    pub fn check(&self) -> Result<(), Error> {
        if !(1..=MAX_ERROR_BURST).contains(&self.burst) {
            Err(Error::Burst)
        } else if self.skew.iter().any(|&skew| skew > MAX_SKEW) {
            Err(Error::Skew)
        } else {
            Ok(())
        }
    }
}

impl Default for Impairments {
    fn default() -> Self {
        Self::NONE
    }
}

/// The errors of one lane, which do not depend on how its bits are cut into bursts.
#[derive(Clone, Copy, Debug, Default)]
struct Noise {
    random: u64,
    /// The clean bits before the next error.
    gap: u64,
    /// The part of the last error that lay beyond its burst.
    spill: u64,
}

impl Noise {
    /// SplitMix64.
    fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mix = |z: u64, shift: u32, factor: u64| (z ^ (z >> shift)).wrapping_mul(factor);
        let z = mix(self.random, 30, 0xbf58_476d_1ce4_e5b9);
        mix(mix(z, 27, 0x94d0_49bb_1331_11eb), 31, 1)
    }

    /// Draws from the geometric distribution by inverting it: -ln(uniform) times `scale`.
    fn draw_gap(&mut self, scale: u64) -> u64 {
        const LN_2: u64 = 0xb172_17f8;
        let uniform = self.random() | 1;
        // Each squaring of the mantissa gives one more bit of its logarithm.
        let mut mantissa = uniform << uniform.leading_zeros();
        let mut minus_log2 = u64::from(uniform.leading_zeros());
        for _ in 0..24 {
            let square = (u128::from(mantissa).wrapping_pow(2) >> 64) as u64;
            let below_two = !square >> 63;
            minus_log2 = (minus_log2 << 1) | below_two;
            mantissa = square << below_two;
        }
        let minus_ln = minus_log2.wrapping_mul(LN_2) >> 32;
        (u128::from(minus_ln).wrapping_mul(scale.into()) >> (24 + 8)) as u64
    }

    /// Flips bits in a lane of `rows` words, one in every `stride` of `words`. Returns how many.
    fn corrupt(&mut self, shape: Shape, words: &mut [Word], stride: usize, rows: usize) -> u64 {
        let (mut flipped, mut spill) = (0, 0);
        let mut flip = |row: usize, pattern: u64| {
            match words.get_mut(row.wrapping_mul(stride)) {
                Some(word) => {
                    word.set(word.get() ^ pattern);
                    add(&mut flipped, pattern.count_ones().into());
                }
                None => spill ^= pattern,
            };
        };
        flip(0, self.spill);
        let bits = (rows as u64).wrapping_mul(64);
        while self.gap < bits {
            let last = 1u64.wrapping_shl(u32::from(shape.burst).wrapping_sub(1));
            let pattern = (self.random() & last.wrapping_sub(1)) | last | 1;
            let placed = u128::from(pattern) << (self.gap % 64);
            let row = (self.gap / 64) as usize;
            flip(row, placed as u64);
            flip(row.wrapping_add(1), (placed >> 64) as u64);
            let step = self.draw_gap(shape.scale).wrapping_add(1);
            self.gap = self.gap.saturating_add(step);
        }
        self.gap = self.gap.wrapping_sub(bits);
        self.spill = spill;
        flipped
    }
}

/// How far apart errors are, and how long.
#[derive(Clone, Copy, Debug)]
struct Shape {
    /// -1 / ln(1 - p) in 256ths, where p is the chance that an error starts at a given bit.
    scale: u64,
    burst: u8,
}

impl Shape {
    fn new(&Impairments { ber, burst, .. }: &Impairments) -> Option<Self> {
        let twice_mean_flips = match u64::from(burst) {
            1 => 2,
            bits => bits.wrapping_add(2),
        };
        let one = (Ber::SCALE * 128).wrapping_mul(twice_mean_flips);
        let inverse = one.checked_div(ber.parts())?;
        // The series is 1/p - 1/2 - p/12 - ...
        let correction = (256 * 256 / 12u64).checked_div(inverse)?.wrapping_add(128);
        let scale = inverse.saturating_sub(correction);
        Some(Self { scale, burst })
    }
}

/// One direction of a cable.
#[derive(Clone, Debug)]
pub struct Channel {
    impairments: Impairments,
    /// Whether no lane is skewed or dead.
    is_straight: bool,
    shape: Option<Shape>,
    noise: [Noise; MAX_LANES],
    carried: u64,
    flipped: u64,
}

impl Default for Channel {
    fn default() -> Self {
        Self::new()
    }
}

impl Channel {
    /// A perfect channel.
    pub fn new() -> Self {
        Self {
            impairments: Impairments::NONE,
            is_straight: true,
            shape: None,
            noise: Default::default(),
            carried: 0,
            flipped: 0,
        }
    }

    /// Changes the impairments and starts their errors from the seed. The counts go on.
    pub fn set(&mut self, impairments: Impairments) -> Result<(), Error> {
        impairments.check()?;
        self.impairments = impairments;
        self.shape = Shape::new(&impairments);
        self.is_straight =
            impairments.dead == Lanes::NONE && impairments.skew == Impairments::NONE.skew;
        let mut seeds = Noise {
            random: impairments.seed,
            ..Noise::default()
        };
        for noise in &mut self.noise {
            noise.random = seeds.random();
            noise.gap = noise.draw_gap(self.shape.map_or(0, |shape| shape.scale));
            noise.spill = 0;
        }
        Ok(())
    }

    /// The impairments in force.
    pub fn impairments(&self) -> &Impairments {
        &self.impairments
    }

    /// The bits that have entered the channel.
    pub fn bits_carried(&self) -> u64 {
        self.carried
    }

    /// The bits that noise has flipped.
    pub fn bits_flipped(&self) -> u64 {
        self.flipped
    }

    /// Passes the burst at the start of `slot` through the channel, and returns its new length in
    /// bytes: 0 if there is no burst. Give it the whole slot, because skew lengthens a burst.
    #[inline]
    pub fn apply(&mut self, slot: &mut [u8]) -> usize {
        let Some(Burst { lanes, rows, words }) = Burst::parse(slot) else {
            return 0;
        };
        add(&mut self.carried, (words.len() as u64).wrapping_mul(64));
        Slot::new(slot).map_or(0, |slot| {
            if self.is_straight && self.shape.is_none() {
                return slot.seal(lanes, rows);
            }
            let rows = self.impair(slot.words, lanes, rows);
            slot.seal(lanes, rows)
        })
    }

    /// Whether a burst that starts as `extent` will arrive as it was sent, however long it grows.
    #[inline]
    pub fn spares(&self, extent: &Extent) -> bool {
        let bits = u64::from(extent.most_bits);
        let is_clear = |lane| {
            self.noise
                .get(lane)
                .is_none_or(|it: &Noise| it.spill == 0 && it.gap >= bits)
        };
        self.is_straight && (self.shape.is_none() || self.noisy(extent.lanes).iter().all(is_clear))
    }

    /// Does what [`Self::apply`] would for a burst that it [spares](Self::spares).
    #[inline]
    pub fn pass(&mut self, extent: &Extent) {
        let bits = extent.bits();
        add(
            &mut self.carried,
            bits.wrapping_mul(extent.lanes.count() as u64),
        );
        if self.shape.is_none() {
            return;
        }
        for lane in self.noisy(extent.lanes).iter() {
            if let Some(noise) = self.noise.get_mut(lane) {
                noise.gap = noise.gap.saturating_sub(bits);
            }
        }
    }

    /// Those of `lanes` that get errors.
    fn noisy(&self, lanes: Lanes) -> Lanes {
        Lanes::from_bits(lanes.bits() & self.impairments.noisy.bits())
    }

    /// Returns the new number of rows.
    fn impair(&mut self, words: &mut [Word], lanes: Lanes, rows: usize) -> usize {
        let (skews, stride) = (&self.impairments.skew, lanes.count());
        let skew = |lane: usize| skews.get(lane).map_or(0, |&bits| usize::from(bits));
        let latest = lanes.iter().map(skew).max().unwrap_or(0);
        let room = words.len().checked_div(stride).unwrap_or(0);
        let new_rows = rows.wrapping_add(latest.div_ceil(64)).min(room);
        for (column, lane) in lanes.iter().enumerate() {
            let Some(words) = words.get_mut(column..new_rows.wrapping_mul(stride)) else {
                continue;
            };
            if self.impairments.dead.contains(lane) {
                words.iter_mut().step_by(stride).for_each(|it| it.set(0));
                continue;
            }
            let sent = words.get_mut(..rows.wrapping_mul(stride).wrapping_sub(column));
            let noisy = self.shape.filter(|_| self.impairments.noisy.contains(lane));
            if let (Some(shape), Some(noise), Some(sent)) = (noisy, self.noise.get_mut(lane), sent)
            {
                add(&mut self.flipped, noise.corrupt(shape, sent, stride, rows));
            }
            if latest != 0 {
                delay(words, stride, rows, skew(lane));
            }
        }
        new_rows
    }
}

/// Moves a lane of `rows` words `bits` later, with zeros before and after it.
fn delay(words: &mut [Word], stride: usize, rows: usize, bits: usize) {
    for (row, index) in (0..words.len()).step_by(stride).enumerate().rev() {
        // A row before the first wraps round, and so is past the last as well.
        let sent = |row: usize| {
            let word = words.get(row.wrapping_mul(stride)).filter(|_| row < rows);
            word.map_or(0, |it| it.get())
        };
        let from = row.wrapping_sub(bits.div_ceil(64));
        let value = funnel(sent(from), sent(from.wrapping_add(1)), bits.wrapping_neg());
        if let Some(word) = words.get_mut(index) {
            word.set(value);
        }
    }
}
