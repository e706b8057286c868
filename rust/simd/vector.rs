// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Permission to use the vector registers.

use core::marker::PhantomData;

/// A set of instructions. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// General registers only, on any CPU.
    Scalar,
    /// x86-64 with PCLMULQDQ.
    Pclmul,
    /// AVX2 as well.
    Avx2,
    /// AVX-512 F, BW, VL, VBMI and VBMI2, and VPCLMULQDQ, as well.
    Avx512,
}

impl Level {
    /// Every level, lowest first.
    pub const ALL: [Self; 4] = [Self::Scalar, Self::Pclmul, Self::Avx2, Self::Avx512];

    /// The level's name in logs and benchmarks.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            Self::Pclmul => "pclmul",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    /// Every level up to [`Self::detect`], lowest first.
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        let highest = Self::detect();
        Self::ALL.into_iter().filter(move |&level| level <= highest)
    }

    /// The highest level that the CPU has and the operating system has turned on.
    ///
    /// This is slow in a virtual machine: ask once.
    pub fn detect() -> Self {
        use core::arch::{asm, x86_64::__cpuid_count};

        let has = |register: u32, bits: &[u32]| bits.iter().all(|bit| (register >> bit) & 1 == 1);
        // SAFETY: Every x86-64 CPU has CPUID.
        let [highest, basic, extended] = [0, 1, 7].map(|leaf| unsafe { __cpuid_count(leaf, 0) });
        let (pclmulqdq, osxsave, avx) = (1, 27, 28);
        if !has(basic.ecx, &[pclmulqdq]) {
            return Self::Scalar;
        }
        if highest.eax < 7 || !has(basic.ecx, &[osxsave, avx]) {
            return Self::Pclmul;
        }
        let saved: u32;
        // SAFETY: OSXSAVE says that XGETBV works, and register 0 always exists.
        unsafe {
            asm!("xgetbv", in("ecx") 0, out("eax") saved, out("edx") _, options(nomem, nostack));
        }
        let (avx2, f, bw, vl) = (5, 16, 30, 31);
        let (vbmi, vbmi2, vpclmulqdq) = (1, 6, 10);
        let (ymm_state, zmm_state) = ([1, 2], [5, 6, 7]);
        if !has(saved, &ymm_state) || !has(extended.ebx, &[avx2]) {
            Self::Pclmul
        } else if has(saved, &zmm_state)
            && has(extended.ebx, &[f, bw, vl])
            && has(extended.ecx, &[vbmi, vbmi2, vpclmulqdq])
        {
            Self::Avx512
        } else {
            Self::Avx2
        }
    }
}

/// Proof that this thread may use the instructions of a [`Level`] for the lifetime `'a`.
///
/// # Invariants
///
/// The CPU has `level`, and its registers may be overwritten on this thread during `'a`.
#[derive(Clone, Copy, Debug)]
pub struct Vector<'a> {
    level: Level,
    /// Neither `Send` nor `Sync`: in the kernel the permission belongs to one CPU.
    scope: PhantomData<(&'a (), *const ())>,
}

impl Vector<'_> {
    /// No vector instructions, which is allowed anywhere.
    // INVARIANT: The scalar level needs no CPU feature and uses no vector register.
    pub const SCALAR: Self = Self {
        level: Level::Scalar,
        scope: PhantomData,
    };

    /// Permits `level`.
    ///
    /// # Safety
    ///
    /// `level` must be at most [`Level::detect`]. In the kernel, unless it is [`Level::Scalar`],
    /// the lifetime must lie between `kernel_fpu_begin` and `kernel_fpu_end` on this thread.
    #[inline]
    pub(crate) const unsafe fn new(level: Level) -> Self {
        Self {
            level,
            scope: PhantomData,
        }
    }

    /// The level that is permitted.
    #[inline]
    pub const fn level(self) -> Level {
        self.level
    }
}

#[cfg(not(kernel))]
impl Vector<'static> {
    /// Every level that this process can use, lowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        // SAFETY: The level was detected, and a process owns its vector registers.
        Level::available().map(|level| unsafe { Self::new(level) })
    }

    /// The highest level that this process can use.
    pub fn detect() -> Self {
        Self::available().last().unwrap_or(Self::SCALAR)
    }
}
