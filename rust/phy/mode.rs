// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Speeds, widths and FEC, the combinations that exist, and how two ports agree on one.

use core::{fmt, marker::PhantomData, str::FromStr};

/// The most lanes that a port has.
pub const MAX_LANES: usize = 12;

/// A setting that was refused. Its text says what is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// Not a [`Speed`].
    Speed,
    /// Not a [`Width`].
    Width,
    /// Not a [`Fec`].
    Fec,
    /// The speed cannot carry the FEC.
    Combination(Speed, Fec),
    /// Not a [`Ber`](crate::Ber).
    Ber,
    /// The length of an error burst is out of range.
    Burst,
    /// There is no such lane.
    Lane,
    /// The skew is out of range.
    Skew,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Speed => write!(f, "the speeds are {}", Set::<Speed>::all()),
            Self::Width => write!(f, "the widths are {}", Set::<Width>::all()),
            Self::Fec => write!(f, "the FEC modes are {}", Set::<Fec>::all()),
            Self::Combination(speed, fec) => write!(
                f,
                "{speed} cannot have FEC {fec}: sdr, ddr and qdr take none; fdr and edr take {}",
                Set::<Fec>::all()
            ),
            Self::Ber => f.write_str("a bit-error rate is 0, or from 1e-15 to 0.5"),
            Self::Burst => write!(f, "an error burst is 1 to {} bits", crate::MAX_ERROR_BURST),
            Self::Lane => write!(f, "the lanes are 0 to {}", MAX_LANES - 1),
            Self::Skew => write!(f, "skew is 0 to {} bits", crate::MAX_SKEW),
        }
    }
}

impl core::error::Error for Error {}

/// One of a few named values that a port can enable.
pub trait Choice: Copy + fmt::Display + 'static {
    /// Every value, lowest first.
    const ALL: &'static [Self];

    /// The value's place in [`Self::ALL`].
    fn index(self) -> u8;
}

macro_rules! choice {
    ($(#[$doc:meta])* $type:ident { $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $type {
            $($(#[$variant_doc])* $variant,)*
        }

        impl Choice for $type {
            const ALL: &'static [Self] = &[$(Self::$variant),*];

            fn index(self) -> u8 {
                self as u8
            }
        }

        impl $type {
            /// The name that settings use.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                // A width is often written "4X".
                let text = text.trim();
                let digits = text.strip_suffix(['x', 'X']).filter(|it| it.parse::<u8>().is_ok());
                let named = |it: &Self| it.name().eq_ignore_ascii_case(digits.unwrap_or(text));
                Self::ALL.iter().copied().find(named).ok_or(Error::$type)
            }
        }
    };
}

choice! {
    /// A lane's signalling rate.
    Speed {
        /// 2.5 GT/s, 8b/10b.
        Sdr = "sdr",
        /// 5 GT/s, 8b/10b.
        Ddr = "ddr",
        /// 10 GT/s, 8b/10b.
        Qdr = "qdr",
        /// 14.0625 GT/s, 64b/66b.
        Fdr = "fdr",
        /// 25.78125 GT/s, 64b/66b.
        Edr = "edr",
    }
}

choice! {
    /// The number of lanes.
    Width {
        /// One lane.
        X1 = "1",
        /// Four lanes.
        X4 = "4",
        /// Eight lanes.
        X8 = "8",
        /// Twelve lanes.
        X12 = "12",
    }
}

choice! {
    /// Forward error correction. [`Choice::index`] is PortInfoExtended's FECModeActive.
    Fec {
        /// No correction.
        None = "none",
        /// The (2112,2080) Fire code on each lane.
        Fire = "fire",
        /// RS(528,514) across the lanes.
        Rs528 = "rs528",
        /// The low-latency RS(271,257) across the lanes.
        Rs271 = "rs271",
    }
}

impl Speed {
    /// Whether this is an extended speed, which uses 64b/66b and can have FEC.
    pub const fn is_extended(self) -> bool {
        matches!(self, Self::Fdr | Self::Edr)
    }

    /// The FEC that the speed has unless told otherwise.
    pub const fn default_fec(self) -> Fec {
        match self {
            Self::Sdr | Self::Ddr | Self::Qdr => Fec::None,
            Self::Fdr => Fec::Fire,
            Self::Edr => Fec::Rs528,
        }
    }
}

impl Width {
    /// The number of lanes.
    pub const fn lanes(self) -> usize {
        match self {
            Self::X1 => 1,
            Self::X4 => 4,
            Self::X8 => 8,
            Self::X12 => 12,
        }
    }
}

/// A speed, width and FEC that can exist together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    speed: Speed,
    width: Width,
    fec: Fec,
}

impl Mode {
    /// 4X FDR with the Fire code.
    pub const DEFAULT: Self = Self {
        speed: Speed::Fdr,
        width: Width::X4,
        fec: Fec::Fire,
    };

    /// Checks a combination.
    pub const fn new(speed: Speed, width: Width, fec: Fec) -> Result<Self, Error> {
        if speed.is_extended() || matches!(fec, Fec::None) {
            Ok(Self { speed, width, fec })
        } else {
            Err(Error::Combination(speed, fec))
        }
    }

    /// Every combination that exists.
    pub fn all() -> impl Iterator<Item = Self> {
        Speed::ALL.iter().flat_map(|&speed| {
            Width::ALL.iter().flat_map(move |&width| {
                let valid = move |&fec| Self::new(speed, width, fec).ok();
                Fec::ALL.iter().filter_map(valid)
            })
        })
    }

    /// The lanes' speed.
    pub const fn speed(self) -> Speed {
        self.speed
    }

    /// The number of lanes.
    pub const fn width(self) -> Width {
        self.width
    }

    /// The error correction.
    pub const fn fec(self) -> Fec {
        self.fec
    }
}

impl Default for Mode {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { speed, width, fec } = self;
        write!(f, "speed={speed} width={width} fec={fec}")
    }
}

/// A set of speeds, widths or FEC modes. Collect one from an iterator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Set<T>(u8, PhantomData<T>);

impl<T: Choice> Set<T> {
    /// Every value.
    pub fn all() -> Self {
        T::ALL.iter().copied().collect()
    }

    /// One value.
    pub fn only(value: T) -> Self {
        [value].into_iter().collect()
    }

    /// One value and those below it.
    pub fn up_to(limit: T) -> Self {
        let within = |it: &T| it.index() <= limit.index();
        Self::all().iter().filter(within).collect()
    }

    /// The values whose [`Choice::index`] is a set bit. Other bits are ignored.
    pub fn from_bits(bits: u8) -> Self {
        Self(bits & Self::all().0, PhantomData)
    }

    /// A bit for each value, at its [`Choice::index`].
    pub fn bits(self) -> u8 {
        self.0
    }

    /// Whether `value` is in the set.
    pub fn contains(self, value: T) -> bool {
        (self.0 >> value.index()) & 1 == 1
    }

    /// The values that are in both sets.
    pub fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0, PhantomData)
    }

    /// The values, lowest first.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = T> {
        T::ALL.iter().copied().filter(move |&it| self.contains(it))
    }
}

impl<T: Choice> FromIterator<T> for Set<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let add = |bits, value: T| bits | (1 << value.index());
        Self(values.into_iter().fold(0, add), PhantomData)
    }
}

impl<T: Choice> fmt::Display for Set<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().enumerate().try_for_each(|(i, value)| {
            let separator = if i == 0 { "" } else { ", " };
            write!(f, "{separator}{value}")
        })
    }
}

/// What a port is willing to train to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Enabled {
    /// The speeds.
    pub speeds: Set<Speed>,
    /// The widths.
    pub widths: Set<Width>,
    /// The FEC modes for the extended speeds. The other speeds have no FEC, whatever this says.
    pub fecs: Set<Fec>,
}

impl Enabled {
    /// Everything.
    pub fn all() -> Self {
        Self {
            speeds: Set::all(),
            widths: Set::all(),
            fecs: Set::all(),
        }
    }

    /// What a cable rated for `mode` carries: that FEC, and that speed and width or lower ones.
    pub fn up_to(mode: Mode) -> Self {
        Self {
            speeds: Set::up_to(mode.speed),
            widths: Set::up_to(mode.width),
            fecs: Set::only(mode.fec),
        }
    }

    /// What both enable.
    pub fn intersection(self, other: Self) -> Self {
        Self {
            speeds: self.speeds.intersection(other.speeds),
            widths: self.widths.intersection(other.widths),
            fecs: self.fecs.intersection(other.fecs),
        }
    }

    /// The best mode that both ends enable and that needs at most `lanes` working lanes: the
    /// widest and fastest, with that speed's default FEC or else the strongest.
    pub fn negotiate(self, peer: Self, lanes: usize) -> Option<Mode> {
        let both = self.intersection(peer);
        let width = both.widths.iter().rfind(|width| width.lanes() <= lanes)?;
        both.speeds.iter().rev().find_map(|speed| {
            let preferred = speed.default_fec();
            [preferred, Fec::Rs528, Fec::Rs271, Fec::Fire, Fec::None]
                .into_iter()
                .filter(|&fec| both.fecs.contains(fec) || !speed.is_extended())
                .find_map(|fec| Mode::new(speed, width, fec).ok())
        })
    }
}
